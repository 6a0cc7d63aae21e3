package budget

import (
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/window"
)

// Segment is a time during which the same budgets are active.
type Segment struct {
	window.Interval
	Active Set
}

// Segments cuts the span wherever a budget starts or ends.
func (s Set) Segments(span window.Interval) []Segment {
	ahead := make([][]window.Interval, len(s))
	for i, b := range s {
		ahead[i] = b.Active(span)
	}
	var segments []Segment
	for at := span.Start; at.Before(span.End); {
		segment := Segment{Interval: window.Interval{Start: at, End: span.End}}
		for i, b := range s {
			if len(ahead[i]) > 0 && !ahead[i][0].End.After(at) {
				ahead[i] = ahead[i][1:]
			}
			if len(ahead[i]) == 0 {
				continue
			}
			change := ahead[i][0].Start
			if ahead[i][0].Contains(at) {
				segment.Active, change = append(segment.Active, b), ahead[i][0].End
			}
			if change.Before(segment.End) {
				segment.End = change
			}
		}
		segments, at = append(segments, segment), segment.End
	}
	return segments
}

// Where returns the times of the segments whose active budgets pass the test, merged.
func Where(segments []Segment, test func(active Set) bool) []window.Interval {
	var times []window.Interval
	for _, segment := range segments {
		if test(segment.Active) {
			times = join(times, segment.Interval)
		}
	}
	return times
}

// Weekly reports whether every week is the same.
func (s Set) Weekly() bool {
	return !slices.ContainsFunc(s, func(b *Budget) bool { return !b.Weekly() })
}

// Cycle returns a span, from the start of now's week in UTC, that holds every way in which the budgets combine. That
// is one week or, if a schedule names dates, the years in which every date falls on every weekday.
func (s Set) Cycle(now time.Time) window.Interval {
	span := WeekOf(now.UTC())
	if !s.Weekly() {
		// Schedules that fire hundreds of times a day get a shorter span.
		const mostChanges, days = 100_000, 12 * 366
		daily := 1
		for _, b := range s {
			daily += len(b.daily)
		}
		span.End = span.Start.AddDate(0, 0, min(days, max(31, mostChanges/daily)))
	}
	return span
}

// WeekOf returns the week around t, from Monday to Monday in t's zone.
func WeekOf(t time.Time) window.Interval {
	monday := t.Day() - (int(t.Weekday())+6)%7
	return window.Interval{Start: midnight(t, monday), End: midnight(t, monday+7)}
}

func midnight(month time.Time, day int) time.Time {
	return time.Date(month.Year(), month.Month(), day, 0, 0, 0, 0, month.Location())
}

// Unreadable returns the first budget that Karpenter cannot read, or nil.
func (s Set) Unreadable() *Budget {
	if i := slices.IndexFunc(s, func(b *Budget) bool { return b.Err != nil }); i >= 0 {
		return s[i]
	}
	return nil
}

// Strictest returns the budget that allows the fewest of so many nodes for the reason, or nil if none covers it.
func (s Set) Strictest(reason karpv1.DisruptionReason, nodes int) *Budget {
	// In an empty pool every percentage allows nothing. The first node shows which budget matters.
	nodes = max(nodes, 1)
	var strictest *Budget
	for _, b := range s {
		if b.Covers(reason) && (strictest == nil || b.Allows(nodes) < strictest.Allows(nodes)) {
			strictest = b
		}
	}
	return strictest
}

// Stretch is a time during which one budget binds.
type Stretch struct {
	window.Interval
	// Binding is nil while nothing caps the reason.
	Binding *Budget
	// Allowed is karpenter.Uncapped while nothing does.
	Allowed int
}

// Blocked reports whether nothing may be disrupted, whatever the pool's size.
func (s Stretch) Blocked() bool {
	return s.Binding != nil && (s.Binding.Err != nil || s.Binding.Zero())
}

// Timeline returns what a pool of so many nodes is allowed for one reason, over the whole span.
func (s Set) Timeline(reason karpv1.DisruptionReason, nodes int, span window.Interval) []Stretch {
	if broken := s.Unreadable(); broken != nil {
		return []Stretch{{Interval: span, Binding: broken}}
	}
	var timeline []Stretch
	for _, segment := range s.Segments(span) {
		next := Stretch{Interval: segment.Interval, Binding: segment.Active.Strictest(reason, nodes), Allowed: karpenter.Uncapped}
		if next.Binding != nil {
			next.Allowed = next.Binding.Allows(nodes)
		}
		if last := len(timeline) - 1; last >= 0 && timeline[last].Binding == next.Binding {
			timeline[last].End = next.End
		} else {
			timeline = append(timeline, next)
		}
	}
	return timeline
}

// Ahead is Timeline from now on, for long enough to reach every budget's next turn. The last stretch is cut off.
func (s Set) Ahead(reason karpv1.DisruptionReason, nodes int, now time.Time) []Stretch {
	return s.Timeline(reason, nodes, window.Interval{Start: now, End: now.Add(min(s.Cycle(now).Length(), 4*366*day) + week)})
}

// Opening returns the first stretch that allows something, and false if none does.
func Opening(timeline []Stretch) (Stretch, bool) {
	if i := slices.IndexFunc(timeline, func(s Stretch) bool { return !s.Blocked() }); i >= 0 {
		return timeline[i], true
	}
	return Stretch{}, false
}
