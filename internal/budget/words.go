package budget

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/internal/window"
)

// mostPhrases bounds the length of a description.
const mostPhrases = 4

// DescribeWeekly words the times of one week as they recur, such as "Mon-Fri 09:00-17:00", in the week's zone.
func DescribeWeekly(times []window.Interval, week window.Interval) string {
	last := len(times) - 1
	switch {
	case last < 0:
		return "never"
	case times[0].Length() == week.Length():
		return "all week"
	case times[0].Start.Equal(week.Start) && times[last].End.Equal(week.End):
		// Sunday night runs into Monday morning.
		times = slices.Concat(times[1:last], []window.Interval{{Start: times[last].Start, End: week.End.Add(times[0].Length())}})
	}
	var phrases []string
	days := map[string][]time.Weekday{}
	for _, i := range times {
		start, end := i.Start.In(week.Start.Location()), i.End.In(week.Start.Location())
		if i.Length() > day {
			phrases = append(phrases, start.Format("Mon 15:04")+" to "+end.Format("Mon 15:04"))
			continue
		}
		hours := start.Format("15:04-") + strings.Replace(end.Format("15:04"), "00:00", "24:00", 1)
		if days[hours] == nil {
			phrases = append(phrases, hours)
		}
		days[hours] = append(days[hours], start.Weekday())
	}
	for i, phrase := range phrases {
		if days[phrase] != nil {
			phrases[i] = describeDays(days[phrase]) + " " + phrase
		}
	}
	return listSome(phrases)
}

func describeDays(days []time.Weekday) string {
	first, last := days[0], days[len(days)-1]
	if len(days) == 7 {
		return "every day"
	}
	if len(days) > 2 && int(last-first+7)%7 == len(days)-1 {
		return first.String()[:3] + "-" + last.String()[:3]
	}
	names := make([]string, len(days))
	for i, d := range days {
		names[i] = d.String()[:3]
	}
	return strings.Join(names, ",")
}

func listSome(phrases []string) string {
	if len(phrases) > mostPhrases {
		return strings.Join(phrases[:mostPhrases], "; ") + " and more"
	}
	return strings.Join(phrases, "; ")
}

// Describe words times within the set's Cycle, in UTC: as they recur if every week is the same, or else by date.
func (s Set) Describe(times []window.Interval, cycle window.Interval) string {
	if len(times) == 1 && times[0].Length() == cycle.Length() {
		return "at all times"
	}
	if s.Weekly() {
		return DescribeWeekly(times, cycle) + " UTC"
	}
	var phrases []string
	for _, i := range times[:min(len(times), mostPhrases+1)] {
		const layout = "2006-01-02 15:04"
		phrases = append(phrases, fmt.Sprintf("%s to %s UTC", i.Start.UTC().Format(layout), i.End.UTC().Format(layout)))
	}
	return listSome(phrases)
}
