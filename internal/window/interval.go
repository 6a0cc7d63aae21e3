package window

import (
	"slices"
	"time"
)

// Interval is the time from Start up to, but not including, End.
type Interval struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Contains reports whether t lies in the interval.
func (i Interval) Contains(t time.Time) bool {
	return !t.Before(i.Start) && t.Before(i.End)
}

// Length is how long the interval lasts.
func (i Interval) Length() time.Duration { return i.End.Sub(i.Start) }

func (i Interval) clip(bounds Interval) (Interval, bool) {
	if i.Start.Before(bounds.Start) {
		i.Start = bounds.Start
	}
	if i.End.After(bounds.End) {
		i.End = bounds.End
	}
	return i, i.Start.Before(i.End)
}

// merge sorts intervals and joins those that overlap or touch.
func merge(intervals []Interval) []Interval {
	slices.SortFunc(intervals, func(a, b Interval) int { return a.Start.Compare(b.Start) })
	var merged []Interval
	for _, next := range intervals {
		last := len(merged) - 1
		switch {
		case last < 0 || next.Start.After(merged[last].End):
			merged = append(merged, next)
		case next.End.After(merged[last].End):
			merged[last].End = next.End
		}
	}
	return merged
}

// subtract removes cuts from intervals. Both are merged.
func subtract(intervals, cuts []Interval) []Interval {
	var rest []Interval
	for _, interval := range intervals {
		for _, cut := range cuts {
			overlap, ok := cut.clip(interval)
			if !ok {
				continue
			}
			if interval.Start.Before(overlap.Start) {
				rest = append(rest, Interval{interval.Start, overlap.Start})
			}
			interval.Start = overlap.End
		}
		if interval.Length() > 0 {
			rest = append(rest, interval)
		}
	}
	return rest
}

// onWallClock finds the instants within bounds at which a clock in zone shows
// one of the readings. Readings are written as UTC times, and asked for once
// for each stretch in which the zone keeps one offset. So an hour that the
// clock skips never comes, and an hour that it repeats comes twice.
func onWallClock(zone *time.Location, bounds Interval, readings func(shown Interval) []Interval) []Interval {
	var found []Interval
	for from := bounds.Start; from.Before(bounds.End); {
		offset, until := offsetAt(zone, from, bounds.End)
		shown := Interval{from.UTC().Add(offset), until.UTC().Add(offset)}
		for _, reading := range readings(shown) {
			if reading, ok := reading.clip(shown); ok {
				found = append(found, Interval{reading.Start.Add(-offset), reading.End.Add(-offset)})
			}
		}
		from = until
	}
	return found
}

// offsetAt gives the zone's offset at t, and a time, at most limit, until which it holds.
func offsetAt(zone *time.Location, t, limit time.Time) (time.Duration, time.Time) {
	local := t.In(zone)
	_, seconds := local.Zone()
	_, until := local.ZoneBounds()
	if !until.IsZero() && !until.After(t) {
		// Beyond a zone's table of transitions, Go takes every year to have
		// 365 days, and so names an end in the past on a leap year's last day.
		until = t.Truncate(time.Hour).Add(time.Hour)
	}
	if until.IsZero() || until.After(limit) {
		until = limit
	}
	return time.Duration(seconds) * time.Second, until
}
