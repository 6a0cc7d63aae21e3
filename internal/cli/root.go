// Package cli puts Belay's commands together.
package cli

import (
	"slices"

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

// sections arrange the commands in the help.
var sections = []struct {
	title    string
	commands []string
}{
	{"See what Karpenter and Belay do (read-only, except plan --apply):", []string{
		"budgets", "drift", "explain", "forecast", "lint", "plan", "report", "snapshot", "status",
	}},
	{"Change a cluster or a database:", []string{"approve", "config", "move", "pause", "resume"}},
	{"Run Belay:", []string{"cleanup", "operator"}},
}

// New returns the belay command.
func New(app *command.App) *cobra.Command {
	root := command.NewRoot(app,
		configcmd.Commands, explaincmd.Commands, forecastcmd.Commands, inspectcmd.Commands, movecmd.Commands,
		operatorcmd.Commands, plancmd.Commands, reportcmd.Commands, savingscmd.Commands, versioncmd.Commands)
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(section.commands, cmd.Name()) {
				cmd.GroupID = section.title
			}
		}
	}
	return root
}
