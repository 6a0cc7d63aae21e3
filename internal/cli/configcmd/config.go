// Package configcmd holds `belay config`, which runs a LiveConfig transaction without Kubernetes.
package configcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
)

// Commands returns `belay config`.
func Commands(app *command.App) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Change a database's live config on all servers or none",
		Long: `Change the dynamic settings of Aerospike, Redis or Valkey as one transaction. This is the engine of
LiveConfig, without Kubernetes.

Exit codes: 0 the change is on all targets, or a dry run passed; 1 it is on none, because it was rejected or
rolled back, or "resume" finds that a committed value has changed since; 2 wrong call; 3 degraded: the transaction
is still open, and the targets may disagree until "belay config resume" succeeds.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q: use apply, resume or abandon", args[0])
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(applyCommand(app), resumeCommand(app), abandonCommand(app))
	return []*cobra.Command{cmd}
}
