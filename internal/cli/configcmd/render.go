package configcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// finish prints a record, and gives the exit code that says where the change is.
func finish(app *command.App, format command.Format, record txn.Record, failure error) error {
	if failure != nil && record.Phase == txn.Validated {
		return command.Exit(command.ExitFindings, failure)
	}
	err := cmp.Or(failure, render(app.Out, format, record))
	switch {
	case record.Phase.Open() || record.Phase == txn.Abandoned:
		return command.Exit(command.ExitDegraded, err)
	case record.Phase == txn.Rejected || record.Phase == txn.RolledBack || errors.Is(failure, errChangedSince):
		return command.Exit(command.ExitFindings, err)
	case failure != nil:
		return command.Exit(command.ExitDegraded, fmt.Errorf(
			"the change is on all targets, but its transaction is still open: %w; belay config abandon keeps the change, and a late resume would undo it", failure))
	case err != nil && record.Phase == txn.Committed:
		return command.Exit(command.ExitOK, err) // output that was lost does not undo the change
	case err != nil:
		return command.Exit(command.ExitFindings, err)
	}
	return nil
}

// result is the JSON output.
type result struct {
	Phase   txn.Phase    `json:"phase"`
	Cause   string       `json:"cause,omitempty"`
	Targets []txn.Target `json:"targets"`
}

func render(out io.Writer, format command.Format, record txn.Record) error {
	if format == command.JSON {
		return command.WriteJSON(out, result{record.Phase, record.Cause, record.Targets})
	}
	p := term.New(out)
	var rows [][]term.Span
	for _, t := range record.Targets {
		for _, c := range t.Cells {
			row := term.Normal.Row(t.Name, c.Key, shown(c.Old), shown(c.Wanted), shown(c.Observed))
			rows = append(rows, append(row, toneOf(c.State).Of(string(c.State))))
		}
	}
	if len(rows) > 0 {
		p.Table([]string{"TARGET", "KEY", "OLD", "WANTED", "OBSERVED", "STATE"}, rows)
		p.Linef("")
	}
	for _, t := range record.Targets {
		if t.Problem != "" {
			p.Linef("%s: %s", term.Bad.Of(t.Name), t.Problem)
		}
	}
	tone, summary := summarize(record)
	p.Linef("%s: %s", tone.Of(string(record.Phase)), summary)
	return p.Err()
}

func shown(value string) string { return cmp.Or(value, `""`) }

func toneOf(state txn.State) term.Tone {
	switch state {
	case txn.Applied:
		return term.Good
	case txn.Refused, txn.Unknown, txn.Mismatch, txn.Writing, txn.Drifted:
		return term.Bad
	case txn.Restored:
		return term.Warn
	default:
		return term.Faint
	}
}

func summarize(record txn.Record) (term.Tone, string) {
	scope := fmt.Sprintf("%s on %s", counted(record.Writes(), "value"), counted(len(record.Targets), "target"))
	switch record.Phase {
	case txn.Validated:
		return term.Good, "this would change " + scope + ". Nothing was changed."
	case txn.Committed:
		return term.Good, "changed " + scope + "."
	case txn.Rejected:
		if record.Problems() != "" {
			return term.Bad, "nothing was changed."
		}
		return term.Bad, record.Cause + ". Nothing was changed."
	case txn.RolledBack:
		return term.Warn, "the change is on no target. Cause: " + record.Cause
	case txn.Abandoned:
		return term.Warn, "the targets were left as they are, and may disagree."
	default:
		return term.Bad, "the targets may disagree. Run belay config resume once the problems above are fixed. Cause: " + cmp.Or(record.Cause, "interrupted")
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
