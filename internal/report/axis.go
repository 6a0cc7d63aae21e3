package report

import (
	"math"
	"strconv"
	"time"

	"github.com/belay-sh/belay/internal/window"
)

const (
	day       = 24 * time.Hour
	moment    = "Mon 2 Jan 15:04"
	mostTicks = 11
	// lastTick leaves room for its label.
	lastTick percent = 92
)

// percent is a length or a position, as CSS takes it.
type percent float64

// share returns part of whole, from 0 to 100.
func share[N int64 | float64 | time.Duration](part, whole N) percent {
	if whole <= 0 {
		return 0
	}
	return percent(100 * min(1, max(0, float64(part)/float64(whole))))
}

func (p percent) String() string {
	return strconv.FormatFloat(math.Round(float64(p)*100)/100, 'f', -1, 64) + "%"
}

// axis is the time that a chart's width stands for. Its start is in the reader's zone.
type axis struct{ window.Interval }

type tick struct {
	Left  percent
	Label string
}

// span is a stretch of an axis.
type span struct {
	Left, Width        percent
	Class, Label, Hint string
}

func (a axis) at(t time.Time) percent { return share(t.Sub(a.Start), a.Length()) }

func (a axis) format(t time.Time) string { return t.In(a.Start.Location()).Format(moment) }

func (a axis) span(times window.Interval) span {
	return span{Left: a.at(times.Start), Width: a.at(times.End) - a.at(times.Start), Hint: a.format(times.Start) + " to " + a.format(times.End)}
}

// Ticks returns midnights at even steps, or hours for an axis of up to two days.
func (a axis) Ticks() []tick {
	days, hours, layout := int(math.Ceil(float64(a.Length())/float64(mostTicks*day))), 0, "Mon 2 Jan"
	if a.Length() <= 2*day {
		days, hours, layout = 0, 6, "Mon 15:04"
	}
	year, month, date := a.Start.Date()
	var ticks []tick
	for i := 0; ; i++ {
		switch t := time.Date(year, month, date+i*days, i*hours, 0, 0, 0, a.Start.Location()); {
		case a.at(t) > lastTick:
			return ticks
		case a.Contains(t):
			ticks = append(ticks, tick{a.at(t), t.Format(layout)})
		}
	}
}
