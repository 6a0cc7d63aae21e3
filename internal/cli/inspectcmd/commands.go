// Package inspectcmd holds the commands that tell what Karpenter will do: lint, budgets and drift, and snapshot,
// which saves their input.
package inspectcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
)

// Commands returns lint, budgets, drift and snapshot.
func Commands(app *command.App) []*cobra.Command {
	return []*cobra.Command{lintCommand(app), budgetsCommand(app), driftCommand(app), snapshotCommand(app)}
}

const timeLayout = "Mon 2006-01-02 15:04 MST"

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func complete[T ~string](cmd *cobra.Command, flag string, values ...T) {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}
