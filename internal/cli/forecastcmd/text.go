package forecastcmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/rotation"
)

func (r report) print(out *term.Printer, all bool) error {
	for i, pool := range r.Pools {
		if i > 0 {
			out.Linef("")
		}
		pool.print(out, all)
	}
	if len(r.Ungoverned) > 0 {
		out.Linef("")
		out.Linef("No RotationPolicy selects: %s", strings.Join(r.Ungoverned, ", "))
	}
	return out.Err()
}

func (p poolReport) print(out *term.Printer, all bool) {
	out.Linef("%s, under the RotationPolicy %s", term.Strong.Of("NodePool "+p.Name), p.Policy)
	if p.Problem == "" {
		out.Linef("%s Times are in %s.", lifetime(p.forecast.Today.Lead), p.forecast.Today.Policy.Schedule.Zone())
		p.printNodes(out, all)
		p.printSummary(out)
	}
	for _, warning := range p.Warnings {
		out.Linef("%s %s; %s", term.Warn.Of(string(warning.Code)+":"), warning.Message, warning.Fix)
	}
}

func lifetime(lead rotation.Lead) string {
	switch {
	case !lead.ByAge:
		return "New nodes never expire."
	case !lead.Expires:
		return fmt.Sprintf("New nodes are due at age %s, and never expire.", rotation.Span(lead.Age))
	case lead.Age <= 0:
		return fmt.Sprintf("New nodes expire at age %s.", rotation.Span(lead.ExpireAfter))
	}
	return fmt.Sprintf("New nodes are due at age %s, and expire at %s.", rotation.Span(lead.Age), rotation.Span(lead.ExpireAfter))
}

func (p poolReport) printNodes(out *term.Printer, all bool) {
	// Enough to show that replacements expire too, without burying today's nodes.
	const mostReplacements = 10
	var (
		rows   [][]term.Span
		window time.Time
	)
	shown, hidden := 0, 0
	for _, life := range p.forecast.Lives {
		if life.Replaces != "" && !all {
			if life.Fate != forecast.Expires || shown == mostReplacements {
				hidden++
				continue
			}
			shown++
		}
		row := p.row(life)
		if !life.Window.IsZero() && life.Window.Equal(window) {
			row[0].Text = ""
		}
		rows, window = append(rows, row), life.Window
	}
	out.Linef("")
	if len(rows) > 0 {
		out.Table([]string{"WINDOW", "STARTS", "NODE", "EXPIRES", "OUTCOME"}, rows)
	}
	if hidden > 0 {
		out.Linef("%s", term.Faint.Of(fmt.Sprintf("and %d of their replacements, which --all lists", hidden)))
	}
	if len(rows) > 0 {
		out.Linef("")
	}
}

func (p poolReport) row(life forecast.Life) []term.Span {
	const dayAndTime = "Mon 2006-01-02 15:04"
	outcome := term.Good.Of("rotated")
	switch margin, has := life.Margin(); {
	case has:
		outcome.Text += ", " + spare(margin) + " to spare"
	case life.Fate == forecast.Forced:
		outcome = term.Warn.Of("forceful fallback")
	case life.Fate == forecast.Expires:
		outcome = term.Bad.Of("expires: " + life.Why)
	case life.Fate == forecast.Stays:
		outcome = term.Faint.Of("stays: " + life.Why)
	}
	// In a window of many days, the hour alone would not say when.
	start := "15:04"
	if life.Start.Sub(life.Window) >= 24*time.Hour {
		start = dayAndTime
	}
	return append(term.Normal.Row(p.clock(life.Window, dayAndTime), p.clock(life.Start, start), life.Node, p.clock(life.Expires, dayAndTime)), outcome)
}

// spare drops the seconds of a margin, which rests on estimates, unless they are all there is.
func spare(margin time.Duration) string {
	return rotation.Span(cmp.Or(margin.Truncate(time.Minute), margin))
}

func (p poolReport) clock(t time.Time, layout string) string {
	if t.IsZero() {
		return "-"
	}
	return t.In(p.forecast.Today.Policy.Schedule.Zone()).Format(layout)
}

func (p poolReport) printSummary(out *term.Printer) {
	counts := fmt.Sprintf("%d rotated", p.Rotated)
	if p.Forced > 0 {
		counts += fmt.Sprintf(", %d by forceful fallback", p.Forced)
	}
	expiring := term.Good.Of("none expired")
	if p.Expiring > 0 {
		expiring = term.Bad.Of(fmt.Sprintf("%d expired", p.Expiring))
	}
	out.Linef("By %s: %s, %s.", p.forecast.Today.When(p.Until.Truncate(time.Minute)), counts, expiring)
	if p.Cut {
		out.Linef("%s", term.Warn.Of("The forecast stops there: the pool has too many rotations to follow any further."))
	}
	if tightest := p.forecast.Tightest(); tightest != nil {
		margin, _ := tightest.Margin()
		out.Linef("The smallest margin is %s, for %s.", spare(margin), tightest.Node)
	}
	if len(p.Fixes) > 0 {
		out.Linef("Each of these changes would help by itself:")
	}
	for _, fix := range p.Fixes {
		left := "none expires"
		if fix.Expiring > 0 {
			left = fmt.Sprintf("%d still expiring", fix.Expiring)
		}
		out.Linef("  - %s (%s)", fix.Change, left)
	}
}
