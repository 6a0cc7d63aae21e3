// Package budget lays a NodePool's disruption budgets out over time, and writes budgets for a local-time window.
package budget

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/window"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// longestPause is more than the longest time between two hits of a schedule: that of 29 February.
	longestPause = 9 * 365 * day
)

// Reasons lists what a budget can cap.
var Reasons = []karpv1.DisruptionReason{karpv1.DisruptionReasonEmpty, karpv1.DisruptionReasonDrifted, karpv1.DisruptionReasonUnderutilized}

// Applies reports whether Karpenter ever disrupts the pool's nodes for this reason.
func Applies(pool *karpv1.NodePool, reason karpv1.DisruptionReason) bool {
	disruption := pool.Spec.Disruption
	consolidates := !karpenter.Static(pool) && disruption.ConsolidateAfter.Duration != nil
	switch reason {
	case karpv1.DisruptionReasonEmpty:
		return consolidates
	case karpv1.DisruptionReasonUnderutilized:
		return consolidates && disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmpty
	}
	return true
}

// RuledOutBy names the setting for which Applies is false.
func RuledOutBy(pool *karpv1.NodePool) string {
	switch {
	case karpenter.Static(pool):
		return "a fixed number of replicas"
	case pool.Spec.Disruption.ConsolidateAfter.Duration == nil:
		return "consolidateAfter: Never"
	}
	return "consolidationPolicy: WhenEmpty"
}

// Budget is one entry of a pool's budgets, with its schedule worked out.
type Budget struct {
	karpv1.Budget
	// Index is its place in the pool's list.
	Index int
	// Err says why Karpenter cannot read it, and so allows no disruption of the pool at all.
	Err error
	// NeverFires says that its schedule names no day that exists. Karpenter then takes it to be always active.
	NeverFires bool

	// cron is nil if the budget is active always or never, as constant says.
	cron     cron.Schedule
	constant bool
	// daily holds the active stretches that begin on one day of the schedule, counted from that day's midnight.
	daily []offsets
}

type offsets struct{ start, end time.Duration }

// Set is the budgets of one pool.
type Set []*Budget

// Of works out a pool's budgets.
func Of(pool *karpv1.NodePool) Set {
	set := make(Set, len(pool.Spec.Disruption.Budgets))
	for i, spec := range pool.Spec.Disruption.Budgets {
		set[i] = compile(i, spec)
	}
	return set
}

// epoch is a Monday from which schedules are sampled.
var epoch = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

func compile(index int, spec karpv1.Budget) *Budget {
	b := &Budget{Budget: spec, Index: index}
	if b.constant, b.Err = spec.IsActive(karpenter.ClockAt(epoch)); b.Err != nil {
		_, b.Err = parseSchedule(ptr.Deref(spec.Schedule, ""))
		return b
	}
	if spec.Schedule == nil {
		return b
	}
	// "@every" counts from the moment of asking, so it too is active always or never.
	schedule, _ := parseSchedule(*spec.Schedule)
	if _, calendar := schedule.(*cron.SpecSchedule); !calendar {
		return b
	}
	hit := schedule.Next(epoch.Add(-time.Second))
	if b.NeverFires = hit.IsZero(); b.NeverFires || b.Length() <= 0 {
		return b
	}
	b.cron = schedule
	for midnight := hit.Truncate(day); !hit.IsZero() && hit.Sub(midnight) < day; hit = schedule.Next(hit) {
		start := hit.Sub(midnight)
		if last := len(b.daily) - 1; last >= 0 && start <= b.daily[last].end {
			b.daily[last].end = start + b.reach()
		} else {
			b.daily = append(b.daily, offsets{start, start + b.reach()})
		}
	}
	return b
}

// parseSchedule reads a schedule as Karpenter does. Karpenter's own error wraps the cause in words for its log.
func parseSchedule(schedule string) (cron.Schedule, error) {
	return cron.ParseStandard("TZ=UTC " + schedule)
}

// Length returns how long the budget stays active after each hit.
func (b *Budget) Length() time.Duration {
	if b.Duration == nil {
		return 0
	}
	return b.Duration.Duration
}

// reach is Length, cut to where a longer one makes no difference.
func (b *Budget) reach() time.Duration { return min(b.Length(), longestPause) }

// Covers reports whether the budget caps this reason.
func (b *Budget) Covers(reason karpv1.DisruptionReason) bool {
	return b.Reasons == nil || slices.Contains(b.Reasons, reason)
}

// Allows returns how many of so many nodes the budget lets go while it is active.
func (b *Budget) Allows(nodes int) int {
	// On an error Karpenter returns, and goes by, zero.
	allowed, _ := (&karpv1.Budget{Nodes: b.Nodes}).GetAllowedDisruptions(karpenter.ClockAt(epoch), nodes)
	return allowed
}

// Zero reports whether the budget allows nothing, whatever the pool's size.
func (b *Budget) Zero() bool { return b.Allows(1) == 0 }

// Percentage reports whether the budget grows with the pool.
func (b *Budget) Percentage() bool { return strings.HasSuffix(b.Nodes, "%") }

// AtMost reports whether the budget lets no more nodes go than the other, at every size of the pool.
func (b *Budget) AtMost(other *Budget) bool {
	if b.Percentage() == other.Percentage() {
		return b.Allows(100) <= other.Allows(100)
	}
	// A count beats a percentage most narrowly in a pool of just so many nodes: a smaller one has no more to give.
	count := b.Allows(1)
	return b.Zero() || !b.Percentage() && count <= other.Allows(count)
}

// Name returns how messages refer to the budget.
func (b *Budget) Name() string { return fmt.Sprintf("budgets[%d]", b.Index) }

// String returns the budget's name and what it says.
func (b *Budget) String() string {
	text := b.Nodes
	if b.Reasons != nil {
		text += fmt.Sprintf(" for %v", b.Reasons)
	}
	if b.Schedule != nil {
		text += fmt.Sprintf(", %s from %q", rotation.Span(b.Length()), *b.Schedule)
	}
	return fmt.Sprintf("%s (%s)", b.Name(), text)
}

// Weekly reports whether the budget is the same in every week.
func (b *Budget) Weekly() bool {
	// The cron library sets the top bit of a field that was written as *.
	const star, months = 1 << 63, 0b1111111111110
	spec, ok := b.cron.(*cron.SpecSchedule)
	return !ok || spec.Dom&star != 0 && spec.Month&months == months
}

// ShortestGap returns the least time between two hits, and false if there are no two.
func (b *Budget) ShortestGap() (time.Duration, bool) {
	if b.cron == nil {
		return 0, false
	}
	shortest, hit := longestPause, b.cron.Next(epoch)
	// More hits than a day has minutes, so that every kind of gap comes up.
	for range 2000 {
		next := b.cron.Next(hit)
		if next.IsZero() || next.Sub(epoch) > longestPause {
			break
		}
		shortest, hit = min(shortest, next.Sub(hit)), next
	}
	return shortest, shortest < longestPause
}

// Active returns the times within the span at which the budget is active, in order and merged.
func (b *Budget) Active(span window.Interval) []window.Interval {
	if b.cron == nil {
		if b.constant {
			return []window.Interval{span}
		}
		return nil
	}
	var active []window.Interval
	for midnight := span.Start.UTC().Add(-b.reach()).Truncate(day); ; midnight = midnight.Add(day) {
		hit := b.cron.Next(midnight.Add(-time.Second))
		if hit.IsZero() || !hit.Before(span.End) {
			return active
		}
		midnight = hit.Truncate(day)
		for _, part := range b.daily {
			active = join(active, clip(window.Interval{Start: midnight.Add(part.start), End: midnight.Add(part.end)}, span))
		}
	}
}

func clip(i, span window.Interval) window.Interval {
	if i.Start.Before(span.Start) {
		i.Start = span.Start
	}
	if i.End.After(span.End) {
		i.End = span.End
	}
	return i
}

// join appends an interval that starts and ends no earlier than the last.
func join(intervals []window.Interval, next window.Interval) []window.Interval {
	switch last := len(intervals) - 1; {
	case next.Length() <= 0:
	case last >= 0 && !next.Start.After(intervals[last].End):
		intervals[last].End = next.End
	default:
		intervals = append(intervals, next)
	}
	return intervals
}
