package budget

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/window"
)

// Wish is "disrupt for these reasons only inside the windows, so many nodes at a time".
type Wish struct {
	Reasons []karpv1.DisruptionReason
	Windows *window.Schedule
	// Nodes caps the reasons inside the windows. Others caps the remaining reasons at all times.
	Nodes, Others string
}

const (
	minutesPerWeek = int(week / time.Minute)
	// weeksAhead is how far the time zone's changes are followed.
	weeksAhead = 105
	// mostBudgets is the limit in the NodePool's CRD.
	mostBudgets = 50
)

// Generate returns budgets that never allow more than the wish. Karpenter's schedules are in UTC, so they allow only
// the minutes of the week that lie inside a window under every offset that the zone takes in the next two years.
func Generate(wish Wish, now time.Time) ([]karpv1.Budget, error) {
	if err := errors.Join(checkNodes(wish.Nodes), checkNodes(wish.Others)); err != nil {
		return nil, err
	}
	closed := closedMinutes(wish.Windows, now)
	if !slices.Contains(closed, false) {
		return nil, errors.New("the clocks change by as much as the window lasts, so no time in UTC lies inside it all year; lengthen the window")
	}
	var wished, others []karpv1.DisruptionReason
	for _, reason := range Reasons {
		if slices.Contains(wish.Reasons, reason) {
			wished = append(wished, reason)
		} else {
			others = append(others, reason)
		}
	}
	// Any list of budgets replaces the default one, so the other reasons need a cap too.
	budgets := []karpv1.Budget{{Nodes: wish.Nodes}}
	if len(others) > 0 && wish.Others != wish.Nodes {
		budgets = []karpv1.Budget{{Nodes: wish.Nodes, Reasons: wished}, {Nodes: wish.Others, Reasons: others}}
	}
	for _, run := range closedRuns(closed) {
		schedule := fmt.Sprintf("%d %d * * %s", run.minuteOfDay%60, run.minuteOfDay/60, cronDays(run.days))
		length := &metav1.Duration{Duration: time.Duration(run.minutes) * time.Minute}
		budgets = append(budgets, karpv1.Budget{Nodes: "0", Reasons: wished, Schedule: &schedule, Duration: length})
	}
	if len(budgets) > mostBudgets {
		return nil, fmt.Errorf("these windows take %d budgets, and a NodePool holds %d; use fewer windows", len(budgets), mostBudgets)
	}
	return budgets, nil
}

func checkNodes(nodes string) error {
	if !regexp.MustCompile(`^((100|[1-9][0-9]?)%|[1-9][0-9]{0,8})$`).MatchString(nodes) {
		return fmt.Errorf("%q is not a number of nodes from 1, or a percentage from 1%% to 100%%", nodes)
	}
	return nil
}

// closedMinutes marks each minute of the week, from Monday in UTC, that is outside the windows in any week.
func closedMinutes(windows *window.Schedule, now time.Time) []bool {
	from := WeekOf(now.UTC()).Start
	to := from.Add(weeksAhead * week)
	closed, since := make([]bool, minutesPerWeek), from
	for _, open := range append(windows.Between(from, to), window.Interval{Start: to}) {
		for at := since.Sub(from); at < open.Start.Sub(from); at += time.Minute {
			closed[at%week/time.Minute] = true
		}
		since = open.End
	}
	return closed
}

// run is a closed time that starts at the same time of day on several days.
type run struct {
	minuteOfDay, minutes int
	days                 []time.Weekday
}

func closedRuns(closed []bool) []*run {
	const minutesPerDay = minutesPerWeek / 7
	var runs []*run
	for start := range closed {
		if !closed[start] || closed[(start+minutesPerWeek-1)%minutesPerWeek] {
			continue
		}
		next := &run{minuteOfDay: start % minutesPerDay}
		for closed[(start+next.minutes)%minutesPerWeek] {
			next.minutes++
		}
		if i := slices.IndexFunc(runs, func(r *run) bool { return r.minuteOfDay == next.minuteOfDay && r.minutes == next.minutes }); i >= 0 {
			next = runs[i]
		} else {
			runs = append(runs, next)
		}
		next.days = append(next.days, (time.Monday+time.Weekday(start/minutesPerDay))%7)
	}
	return runs
}

func cronDays(days []time.Weekday) string {
	if len(days) == 7 {
		return "*"
	}
	var numbers []string
	for _, d := range slices.Sorted(slices.Values(days)) {
		numbers = append(numbers, strconv.Itoa(int(d)))
	}
	return strings.Join(numbers, ",")
}

// Season is when a reason is allowed by the wall clock, under one of a zone's offsets.
type Season struct {
	// Zone names the offset, such as CEST.
	Zone  string
	Times string
}

// Seasons words when weekly budgets allow a reason, for each offset that the zone takes in the next two years.
func (s Set) Seasons(reason karpv1.DisruptionReason, zone *time.Location, now time.Time) []Season {
	var seasons []Season
	for weeks := range weeksAhead {
		at := now.Add(time.Duration(weeks) * week).In(zone)
		name, offset := at.Zone()
		if slices.ContainsFunc(seasons, func(s Season) bool { return s.Zone == name }) {
			continue
		}
		span := WeekOf(at.In(time.FixedZone(name, offset)))
		open := Where(s.Segments(span), func(active Set) bool { return !active.Blocks(reason) })
		seasons = append(seasons, Season{name, DescribeWeekly(open, span)})
	}
	return seasons
}

// Blocks reports whether one of the budgets allows nothing for the reason.
func (s Set) Blocks(reason karpv1.DisruptionReason) bool {
	return slices.ContainsFunc(s, func(b *Budget) bool { return b.Covers(reason) && b.Zero() })
}
