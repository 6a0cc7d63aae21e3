// Package cli puts Belay's commands together.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/configcmd"
	"github.com/belay-sh/belay/internal/cli/explaincmd"
	"github.com/belay-sh/belay/internal/cli/forecastcmd"
	"github.com/belay-sh/belay/internal/cli/inspectcmd"
	"github.com/belay-sh/belay/internal/cli/movecmd"
	"github.com/belay-sh/belay/internal/cli/operatorcmd"
	"github.com/belay-sh/belay/internal/cli/plancmd"
	"github.com/belay-sh/belay/internal/cli/reportcmd"
	"github.com/belay-sh/belay/internal/cli/savingscmd"
	"github.com/belay-sh/belay/internal/cli/versioncmd"
)

// New returns the belay command.
func New(app *command.App) *cobra.Command {
	root := command.NewRoot(app, versioncmd.Commands)
	for _, section := range []struct {
		id, title string
		groups    []command.Group
	}{
		{"look", "See what Karpenter and Belay will do (read-only):", []command.Group{
			forecastcmd.Commands,
			plancmd.Commands,
			inspectcmd.Commands,
			explaincmd.Commands,
			reportcmd.Commands,
		}},
		{"change", "Change a cluster:", []command.Group{
			movecmd.Commands,
			savingscmd.Commands,
			configcmd.Commands,
		}},
		{"run", "Run Belay:", []command.Group{operatorcmd.Commands}},
	} {
		root.AddGroup(&cobra.Group{ID: section.id, Title: section.title})
		for _, group := range section.groups {
			for _, cmd := range group(app) {
				cmd.GroupID = section.id
				root.AddCommand(cmd)
			}
		}
	}
	return root
}
