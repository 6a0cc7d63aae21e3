package configcmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

func resumeCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume --journal FILE",
		Short: "Bring an interrupted or degraded change to all targets or none",
		Long: `Take up the transaction in a journal. An apply that was killed is finished if its time has not run out and
every target is as it was left; otherwise it is rolled back. A rollback, or a degraded transaction, goes on restoring
the old values. A committed one is only read again.

The journal remembers how to reach the targets, except for a password from $` + passwordVariable + `. Flags override it.`,
		Example: "  belay config resume --journal change.json",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().String("journal", "", "journal that belay config apply wrote")
	given := defaultConnection()
	cmd.Flags().AddFlagSet(given.flags())
	output := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		j, err := openJournal(app, *path)
		if err != nil {
			return err
		}
		defer j.unlock()
		kind, err := j.load()
		if err != nil {
			return err
		}
		if err := j.content.Connection.override(cmd.Flags()); err != nil {
			return err
		}
		engine, err := j.content.Connection.engine(app, kind, j)
		if err != nil {
			return err
		}
		ctx, stop := outliveTerminal(cmd.Context())
		defer stop()
		record, err := resume(ctx, engine, j.content.Transaction)
		return finish(app, *output, record, err)
	}
	return cmd
}

func resume(ctx context.Context, engine liveconfig.Engine, record txn.Record) (txn.Record, error) {
	if record.Phase == txn.Committed {
		return reread(ctx, engine, record)
	}
	var err error
	giveUp := time.Now().Add(engine.Limits.Rollback)
	for record.Phase.Open() {
		record, err = engine.Resume(ctx, record)
		if err != nil || ctx.Err() != nil || time.Now().After(giveUp) {
			break
		}
	}
	return record, err
}

var errChangedSince = errors.New("the change was committed, but is not on every target now")

// reread keeps the promise of exit code 0 for a journal that is older than a restart or a hand edit.
func reread(ctx context.Context, engine liveconfig.Engine, record txn.Record) (txn.Record, error) {
	record.Targets = engine.Survey(ctx, record.Targets)
	for i, t := range record.Targets {
		for _, c := range t.Cells {
			if c.State != txn.Applied && t.Problem == "" {
				record.Targets[i].Problem = fmt.Sprintf("%s is now %q", c.Key, c.Observed)
			}
		}
	}
	if problems := record.Problems(); problems != "" {
		return record, fmt.Errorf("%w: %s", errChangedSince, problems)
	}
	return record, nil
}

func abandonCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abandon --journal FILE",
		Short: "Close an open transaction without touching the targets",
		Long: `Take over from a transaction that cannot be finished, as when a target is gone for good. It prints the old,
wanted and last observed values, and closes the journal. Making the targets agree is then up to you.`,
		Example: "  belay config abandon --journal change.json",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().String("journal", "", "journal that belay config apply wrote")
	output := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		j, err := openJournal(app, *path)
		if err != nil {
			return err
		}
		defer j.unlock()
		if _, err := j.load(); err != nil {
			return err
		}
		if phase := j.content.Transaction.Phase; !phase.Open() {
			return fmt.Errorf("the transaction in %s is %s: there is nothing to abandon", j.path, phase)
		}
		record := txn.Abandon(j.content.Transaction)
		if err := j.Save(cmd.Context(), record); err != nil {
			return err
		}
		return render(app.Out, *output, record)
	}
	return cmd
}
