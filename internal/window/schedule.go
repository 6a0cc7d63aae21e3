// Package window says when a policy may act on a pool: maintenance windows,
// exclusions and freezes, and which policy governs the pool in the first place.
package window

import "time"

const (
	day  = 24 * time.Hour
	week = 7 * day

	// horizon is how far Next looks.
	horizon = 160 * week
)

// Schedule is a union of weekly windows, less some excluded days. A window is
// open exactly while the wall clock in its zone shows a time inside it.
type Schedule struct {
	windows    []weekly
	exclusions []exclusion
}

type weekly struct {
	zone   *time.Location
	days   [7]bool
	start  time.Duration
	length time.Duration
}

func (w weekly) within(bounds Interval) []Interval {
	return onWallClock(w.zone, bounds, func(shown Interval) []Interval {
		var readings []Interval
		// Begin a day early, for a window that crosses midnight.
		for midnight := shown.Start.Truncate(day).Add(-day); midnight.Before(shown.End); midnight = midnight.Add(day) {
			if w.days[midnight.Weekday()] {
				opens := midnight.Add(w.start)
				readings = append(readings, Interval{opens, opens.Add(w.length)})
			}
		}
		return readings
	})
}

type exclusion struct {
	name string
	zone *time.Location
	// days holds wall-clock readings, written as UTC.
	days Interval
}

func (e exclusion) within(bounds Interval) []Interval {
	near, ok := Interval{e.days.Start.Add(-day), e.days.End.Add(day)}.clip(bounds)
	if !ok {
		return nil
	}
	return onWallClock(e.zone, near, func(Interval) []Interval { return []Interval{e.days} })
}

// Zone is the first window's time zone, in which people expect to read its times.
func (s *Schedule) Zone() *time.Location { return s.windows[0].zone }

// Between lists the open periods, in order, merged, and cut off at from and to.
func (s *Schedule) Between(from, to time.Time) []Interval {
	bounds := Interval{from, to}
	var open, excluded []Interval
	for _, window := range s.windows {
		open = append(open, window.within(bounds)...)
	}
	for _, exclusion := range s.exclusions {
		excluded = append(excluded, exclusion.within(bounds)...)
	}
	return subtract(merge(open), merge(excluded))
}

// Open reports whether a Move may start at t.
func (s *Schedule) Open(t time.Time) bool {
	return len(s.Between(t, t.Add(time.Nanosecond))) > 0
}

// Excluded describes the exclusion that covers t, if one does.
func (s *Schedule) Excluded(t time.Time) (name string, excluded bool) {
	for _, exclusion := range s.exclusions {
		if len(exclusion.within(Interval{t, t.Add(time.Nanosecond)})) > 0 {
			return exclusion.name, true
		}
	}
	return "", false
}

// Next gives what is left of the window that is open at t, or else the next
// one. It looks about three years ahead, and cuts a longer window off there.
func (s *Schedule) Next(t time.Time) (Interval, bool) {
	for span := 2 * week; ; span = min(4*span, horizon) {
		limit := t.Add(span)
		open := s.Between(t, limit)
		if len(open) > 0 && (open[0].End.Before(limit) || span == horizon) {
			return open[0], true
		}
		if span == horizon {
			return Interval{}, false
		}
	}
}

// Last gives the last n open periods between from and to, or all of them if
// there are fewer. They are in order, and cut off at from and to.
func (s *Schedule) Last(n int, from, to time.Time) []Interval {
	for begin := to.Add(-week); ; begin = begin.Add(-to.Sub(begin)) {
		if begin.Before(from) {
			begin = from
		}
		// The first period may be cut off at begin, so it counts only at from.
		open := s.Between(begin, to)
		if len(open) > n || begin.Equal(from) {
			return open[max(0, len(open)-n):]
		}
	}
}

// Cadence describes an ordinary week: one with no exclusion and no change of clocks.
type Cadence struct {
	// AlwaysOpen says that the windows cover the whole week.
	AlwaysOpen bool
	// Period is the longest time from one opening to the next, or a minute when always open.
	Period time.Duration
	// Shortest is the length of the shortest window.
	Shortest time.Duration
	// ShortestGap is the shortest time from a closing to the next opening.
	ShortestGap time.Duration
	// Windows holds the length of each window of the week.
	Windows []time.Duration
}

// Cadence describes an ordinary week, with each zone's offset as it is at t.
func (s *Schedule) Cadence(t time.Time) Cadence {
	var steady Schedule
	for _, window := range s.windows {
		window.zone = time.FixedZone(t.In(window.zone).Zone())
		steady.windows = append(steady.windows, window)
	}
	open := steady.Between(t.Add(-week), t.Add(3*week))
	if len(open) == 1 {
		return Cadence{AlwaysOpen: true, Period: time.Minute, Shortest: week, Windows: []time.Duration{week}}
	}
	cadence := Cadence{Shortest: week, ShortestGap: week}
	for i, window := range open {
		if !(Interval{t, t.Add(week)}).Contains(window.Start) {
			continue
		}
		next := open[i+1].Start
		cadence.Period = max(cadence.Period, next.Sub(window.Start))
		cadence.Shortest = min(cadence.Shortest, window.Length())
		cadence.ShortestGap = min(cadence.ShortestGap, next.Sub(window.End))
		cadence.Windows = append(cadence.Windows, window.Length())
	}
	return cadence
}
