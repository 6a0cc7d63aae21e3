package inspectcmd

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/window"
)

const cellLength = 30 * time.Minute

func printViews(w io.Writer, views []budget.View, at time.Time, withWeek bool) error {
	out := term.New(w)
	if len(views) == 0 {
		out.Linef("There are no NodePools.")
	}
	for i, view := range views {
		if i > 0 {
			out.Linef("")
		}
		out.Linef("%s, %s, at %s", term.Strong.Of("NodePool "+view.Pool.Name), count(view.Reasons[0].Nodes, "node"), at.Format(timeLayout))
		printMoment(out, view)
		if withWeek {
			printWeeks(out, view)
		}
	}
	return out.Err()
}

func printMoment(out *term.Printer, view budget.View) {
	var rows [][]term.Span
	var idle []string
	for _, r := range view.Reasons {
		row := term.Normal.Row("  "+string(r.Reason), "all", strconv.Itoa(r.Leaving), strconv.Itoa(r.NotReady), "all", "none", "always")
		row[4].Tone = term.Bad
		if r.Binding != nil {
			row[1].Text, row[4], row[5].Text = strconv.Itoa(r.Allowed), term.Strong.Of(strconv.Itoa(r.Remaining())), r.Binding.Name()+": "+r.Binding.Nodes
		}
		if !r.Until.IsZero() {
			row[6].Text = r.Until.Format(timeLayout)
		}
		if !r.Applies {
			idle = append(idle, string(r.Reason))
		}
		rows = append(rows, row)
	}
	out.Table([]string{"  REASON", "ALLOWED", "- LEAVING", "- NOT READY", "= MAY GO", "BINDING BUDGET", "UNTIL"}, rows)
	if broken := view.Budgets.Unreadable(); broken != nil {
		out.Linef("  %s", term.Bad.Of(fmt.Sprintf("Karpenter cannot read the schedule of %s (%v), so it allows nothing.", broken.Name(), broken.Err)))
	}
	if len(idle) > 0 {
		out.Linef("  Karpenter does not disrupt for %s, because the pool has %s.", strings.Join(idle, " or "), budget.RuledOutBy(view.Pool))
	}
}

// printWeeks draws one week for all the reasons that have the same one.
func printWeeks(out *term.Printer, view budget.View) {
	rest := slices.DeleteFunc(slices.Clone(view.Reasons), func(r budget.ReasonView) bool { return !r.Applies })
	for len(rest) > 0 {
		week := rest[0].Week
		var reasons []string
		rest = slices.DeleteFunc(rest, func(r budget.ReasonView) bool {
			same := slices.EqualFunc(r.Week, week, func(a, b budget.Stretch) bool { return a.Binding == b.Binding && a.End.Equal(b.End) })
			if same {
				reasons = append(reasons, string(r.Reason))
			}
			return same
		})
		out.Linef("")
		out.Linef("  %s, in the week of %s (%s)", term.Strong.Of(strings.Join(reasons, ", ")), view.Week.Start.Format(time.DateOnly), view.Week.Start.Location())
		if len(week) > 1 {
			printGrid(out, week, view.Week)
		}
		printLegend(out, week, view.Week)
	}
	if !view.Budgets.Weekly() {
		out.Linef("  A schedule names dates, so other weeks differ.")
	}
}

func printGrid(out *term.Printer, week []budget.Stretch, span window.Interval) {
	out.Linef("       %s", term.Faint.Of("00    03    06    09    12    15    18    21"))
	for d := range 7 {
		year, month, day := span.Start.Add(time.Duration(24*d+12) * time.Hour).Date()
		clock := func(cell int) time.Time {
			return time.Date(year, month, day, 0, cell*int(cellLength/time.Minute), 0, 0, span.Start.Location())
		}
		cells := []any{time.Weekday((d + 1) % 7).String()[:3]}
		for cell := range int(24 * time.Hour / cellLength) {
			cells = append(cells, glyph(loosest(week, window.Interval{Start: clock(cell), End: clock(cell).Add(cellLength)})))
		}
		out.Linef("  %s  "+strings.Repeat("%s", len(cells)-1), cells...)
	}
}

// loosest returns the stretch that allows the most during a cell, so that no short opening is hidden.
func loosest(week []budget.Stretch, cell window.Interval) budget.Stretch {
	first, _ := slices.BinarySearchFunc(week, cell.Start.Add(time.Nanosecond), func(s budget.Stretch, t time.Time) int { return s.End.Compare(t) })
	first = min(first, len(week)-1)
	found := week[first]
	for _, s := range week[first:] {
		if !s.Start.Before(cell.End) {
			break
		}
		if s.Allowed > found.Allowed || found.Blocked() && !s.Blocked() {
			found = s
		}
	}
	return found
}

func glyph(s budget.Stretch) term.Span {
	switch {
	case s.Binding == nil:
		return term.Bad.Of("!")
	case s.Blocked():
		return term.Faint.Of(".")
	case s.Allowed > 9:
		return term.Good.Of("+")
	}
	return term.Good.Of(strconv.Itoa(s.Allowed))
}

func printLegend(out *term.Printer, week []budget.Stretch, span window.Interval) {
	var firsts []budget.Stretch
	times := map[*budget.Budget][]window.Interval{}
	for _, s := range week {
		if times[s.Binding] == nil {
			firsts = append(firsts, s)
		}
		times[s.Binding] = append(times[s.Binding], s.Interval)
	}
	var rows [][]term.Span
	for _, s := range firsts {
		mark, allows, name := glyph(s), count(s.Allowed, "node"), "no budget"
		if s.Binding == nil {
			allows = "uncapped"
		} else {
			name = s.Binding.Name() + ": " + s.Binding.Nodes
		}
		mark.Text = "  " + mark.Text
		rows = append(rows, append([]term.Span{mark}, term.Normal.Row(allows, name, budget.DescribeWeekly(times[s.Binding], span))...))
	}
	out.Table(nil, rows)
}
