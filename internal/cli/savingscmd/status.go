package savingscmd

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
	"github.com/belay-sh/belay/internal/window"
)

const none = "-"

func statusCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show pools, their next windows, Moves in flight and recent outcomes",
		Long: `Show what Belay is doing: each pool with its policies, next windows and savings per hour, the Moves that have not
finished, and how the latest ones ended. Times are in each policy's own time zone. It only reads.`,
		Example: "  belay status\n  belay status --recent 20 -o json",
		Args:    cobra.NoArgs,
	}
	files, format := input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	recent := cmd.Flags().Int("recent", 5, "how many finished Moves to show")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *recent < 0 {
			return errors.New("--recent must not be negative")
		}
		in, err := files.Read(cmd.Context(), source.Request{
			Need: []snapshot.Kind{source.NodePool},
			Also: []snapshot.Kind{source.Node, source.NodeClaim, source.RotationPolicy, source.ConsolidationPolicy, source.Move, source.Brake},
		})
		if err != nil {
			return err
		}
		view := overviewOf(in.Snapshot, in.Moment(app.Now()).UTC().Truncate(time.Second), *recent)
		if *format == command.JSON {
			return command.WriteJSON(app.Out, view)
		}
		out := term.New(app.Out)
		view.print(out)
		return out.Err()
	}
	return cmd
}

func (o overview) print(out *term.Printer) {
	for _, brake := range o.Brakes {
		out.Linef("%s by the Brake %s: %s", term.Bad.Of("Paused"), brake.Name, cmp.Or(brake.Reason, "no reason given"))
	}
	var rows [][]term.Span
	for _, pool := range o.Pools {
		rows = append(rows, pool.row(o.At))
	}
	out.Table([]string{"POOL", "NODES", "ROTATION", "DUE", "ROTATION WINDOW", "CONSOLIDATION", "STATE", "CONSOLIDATION WINDOW", "AVAILABLE", "REALISED"}, rows)
	first := true
	for _, pool := range o.Pools {
		for _, note := range pool.Notes {
			if first {
				out.Linef("")
			}
			first = false
			out.Linef("%s: %s", term.Strong.Of(pool.Name), note)
		}
	}
	o.printMoves(out, o.Open, "No Move is in flight.", "IN FLIGHT", "AGE")
	o.printMoves(out, o.Recent, "", "RECENT", "ENDED")
}

func (p pool) row(now time.Time) []term.Span {
	row := []term.Span{term.Strong.Of(p.Name), term.Normal.Of(strconv.Itoa(p.Nodes))}
	if r := p.Rotation; r != nil {
		row = append(row, term.Normal.Row(r.Policy, strconv.Itoa(r.Due), describeWindow(r.Window, now))...)
	} else {
		row = append(row, term.Faint.Row(none, none, none)...)
	}
	c := p.Consolidation
	if c == nil {
		return append(row, term.Faint.Row(none, none, none, none, none)...)
	}
	state := term.Normal.Of(cmp.Or(string(c.State), none))
	if c.State == v1alpha1.PoolStopped {
		state.Tone = term.Bad
	}
	row = append(row, term.Normal.Of(c.Policy+" ("+string(c.Mode)+")"), state)
	return append(row, term.Normal.Row(describeWindow(c.Window, now), money(c.SavingAvailable), money(c.SavingRealised))...)
}

func money(amount string) string {
	if perHour, known := savings.ParseAmount(amount); known {
		return savings.Hourly(perHour)
	}
	return none
}

func describeWindow(next *window.Interval, now time.Time) string {
	const layout, year = "Mon 2 Jan 15:04 MST", 365 * 24 * time.Hour
	switch {
	case next == nil:
		return "none"
	case !next.Contains(now):
		return next.Start.Format(layout)
	case next.Length() > year:
		return "open"
	}
	return "open until " + next.End.Format(layout)
}

func (o overview) printMoves(out *term.Printer, moves []moveLine, ifNone, title, when string) {
	if len(moves) == 0 && ifNone == "" {
		return
	}
	out.Linef("")
	if len(moves) == 0 {
		out.Linef("%s", ifNone)
		return
	}
	var rows [][]term.Span
	for _, move := range moves {
		row := term.Normal.Row(move.Name, string(move.Reason), cmp.Or(strings.Join(move.Pools, ","), none))
		rows = append(rows, append(append(row, move.phase()), term.Normal.Row(cmp.Or(move.Progress, none), duration.HumanDuration(o.At.Sub(move.At)), move.Message)...))
	}
	out.Table([]string{title, "REASON", "POOLS", "PHASE", "PODS", when, "MESSAGE"}, rows)
}

func (m moveLine) phase() term.Span {
	switch {
	case m.Phase == v1alpha1.MoveSucceeded:
		return term.Good.Of(string(m.Phase))
	case m.Cause != "":
		return term.Warn.Of(string(m.Phase) + " (" + string(m.Cause) + ")")
	}
	return term.Normal.Of(cmp.Or(string(m.Phase), "New"))
}
