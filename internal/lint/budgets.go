package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

const budgetsField = "spec.disruption.budgets"

func fieldOf(b *budget.Budget, name string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s[%d].%s", budgetsField, b.Index, name), ".")
}

// budgetCheck is what the rules about one pool's budgets share.
type budgetCheck struct {
	snap    *snapshot.Snapshot
	pool    *karpv1.NodePool
	budgets budget.Set
	now     time.Time
	// rotation is nil unless a valid RotationPolicy governs the pool.
	rotation *rotation.Policy
	cycle    window.Interval
	segments []budget.Segment
}

func checkBudgets(snap *snapshot.Snapshot, pool *karpv1.NodePool, now time.Time) []remark {
	c := &budgetCheck{snap: snap, pool: pool, budgets: budget.Of(pool), now: now, rotation: rotationOf(snap, pool)}
	c.cycle = c.budgets.Cycle(now)
	var remarks []remark
	for _, b := range c.budgets {
		remarks = slices.Concat(remarks, c.schedule(b), c.reasons(b))
	}
	// While one budget is unreadable or refused, what the others add up to does not matter.
	if c.budgets.Unreadable() != nil || slices.ContainsFunc(c.budgets, refused) {
		return remarks
	}
	c.segments = c.budgets.Segments(c.cycle)
	return slices.Concat(remarks, c.uncapped(), c.neverAllows(), c.shadowed(), c.ignoresExpiry(), c.backlog())
}

// refused is true of the budgets that the schema rule reports, and that would otherwise be misread as zero or idle.
func refused(b *budget.Budget) bool {
	return (b.Schedule == nil) != (b.Duration == nil) || !regexp.MustCompile(`^[0-9]+%?$`).MatchString(b.Nodes) ||
		slices.ContainsFunc(b.Reasons, func(reason karpv1.DisruptionReason) bool {
			return reason != unhealthy && !slices.Contains(budget.Reasons, reason)
		})
}

// unhealthy is the reason that Karpenter 1.15 adds. A pool that names it is still worth checking for the others.
const unhealthy karpv1.DisruptionReason = "Unhealthy"

func (c *budgetCheck) schedule(b *budget.Budget) []remark {
	switch gap, repeats := b.ShortestGap(); {
	case b.Schedule == nil:
	case b.Err != nil:
		return []remark{{
			rule: BudgetBadSchedule, field: fieldOf(b, "schedule"), fix: mendSchedule(*b.Schedule),
			message: fmt.Sprintf("Karpenter cannot read the schedule %q (%v). It then allows no disruption in this pool, for any reason, and says so only in its log.", *b.Schedule, b.Err),
		}}
	case b.NeverFires:
		return []remark{{
			rule: BudgetNeverFires, field: fieldOf(b, "schedule"), fix: "Correct the day or the month, or remove the budget.",
			message: fmt.Sprintf("The schedule %q names no date that exists, and Karpenter takes such a budget to be active at all times.", *b.Schedule),
		}}
	case b.Duration != nil && b.Length() == 0:
		return []remark{{
			rule: BudgetNeverFires, field: fieldOf(b, "duration"), fix: "Set the duration to how long the budget should last after each hit.",
			message: fmt.Sprintf("%s lasts for no time, so it is never active.", b.Name()),
		}}
	case repeats && gap < b.Length():
		alone := budget.Set{b}
		cycle := alone.Cycle(c.now)
		return []remark{{
			rule: BudgetOverlappingHits, field: fieldOf(b, "schedule"),
			message: fmt.Sprintf("The schedule %q fires again after %s, and each hit lasts %s, so the budget is active %s.",
				*b.Schedule, rotation.Span(gap), rotation.Span(b.Length()), alone.Describe(b.Active(cycle), cycle)),
			fix: `Let the schedule name only the start, as in "0 9 * * 1-5", and the duration the length.`,
		}}
	}
	return nil
}

func mendSchedule(schedule string) string {
	fields := strings.Fields(strings.ToLower(schedule))
	switch {
	case strings.Contains(schedule, "TZ="):
		return `Remove the time zone: schedules are always in UTC. "belay budgets generate" converts a local window.`
	case len(fields) != 5:
		return "Write five fields: minute, hour, day of the month, month and weekday."
	case wraps(strings.Join(fields[:4], " ")):
		return `A range cannot wrap. Name only the start, as in "0 22 * * *", and let the duration give the length.`
	case strings.ContainsAny(fields[4], "-7"):
		return `Weekdays run from 0 (sun) to 6 (sat), and a range cannot wrap. Write a list, such as "sat,sun" or "0,6".`
	}
	return "Write minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-6), each as a number, range, list or step."
}

// wraps reports whether a range of numbers, such as 22-6, ends below its start.
func wraps(fields string) bool {
	return slices.ContainsFunc(regexp.MustCompile(`([0-9]+)-([0-9]+)`).FindAllStringSubmatch(fields, -1), func(ends []string) bool {
		first, _ := strconv.Atoi(ends[1])
		last, _ := strconv.Atoi(ends[2])
		return first > last
	})
}

func (c *budgetCheck) reasons(b *budget.Budget) []remark {
	switch idle := slices.DeleteFunc(slices.Clone(b.Reasons), c.applies); {
	case refused(b):
	case b.Reasons == nil && b.Zero() && c.applies(karpv1.DisruptionReasonEmpty):
		rest := "Drifted"
		if c.applies(karpv1.DisruptionReasonUnderutilized) {
			rest += ", Underutilized"
		}
		return []remark{{
			rule: BudgetBlocksEmpty, field: fieldOf(b, ""), fix: fmt.Sprintf(`Add "reasons: [%s]".`, rest),
			message: fmt.Sprintf("%s is zero and has no reasons, so it also stops the removal of empty nodes. They run nothing, and cost money while it is active.", b.Name()),
		}}
	case b.Reasons != nil && len(b.Reasons) == 0:
		return []remark{{
			rule: BudgetEmptyReasons, field: fieldOf(b, "reasons"), fix: "Remove \"reasons: []\" to cover every reason, or list the ones you mean.",
			message: fmt.Sprintf("%s has an empty list of reasons, which covers none, so it has no effect.", b.Name()),
		}}
	case len(idle) > 0:
		return []remark{{
			rule: BudgetIdleReason, field: fieldOf(b, "reasons"), fix: "Remove the reason, or change the setting that rules it out.",
			message: fmt.Sprintf("%s in %s has no effect, because the pool has %s.", and(idle), b.Name(), budget.RuledOutBy(c.pool)),
		}}
	}
	return nil
}

func (c *budgetCheck) applies(reason karpv1.DisruptionReason) bool {
	return budget.Applies(c.pool, reason)
}

func and[T ~string](names []T) string { return joinWith(names, "and") }

// joinWith lists names as a sentence does.
func joinWith[T ~string](names []T, conjunction string) string {
	var text strings.Builder
	for i, name := range names {
		switch {
		case i == 0:
		case i == len(names)-1:
			text.WriteString(" " + conjunction + " ")
		default:
			text.WriteString(", ")
		}
		text.WriteString(string(name))
	}
	return text.String()
}
