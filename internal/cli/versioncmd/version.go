// Package versioncmd holds `belay version`.
package versioncmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/version"
)

// Commands returns `belay version`.
func Commands(app *command.App) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this build's version",
		Long:  "Print this build's version, and the version of Karpenter whose rules it applies. It contacts no cluster.",
		Args:  cobra.NoArgs,
	}
	format := command.AddOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		build := version.Get()
		if *format == command.JSON {
			return command.WriteJSON(app.Out, build)
		}
		text := "belay " + build.Version + "\n"
		for _, line := range [][2]string{{"commit", build.Commit}, {"karpenter", build.Karpenter}, {"go", build.Go + " " + build.Platform}} {
			if line[1] != "" {
				text += fmt.Sprintf("  %-10s %s\n", line[0], line[1])
			}
		}
		_, err := fmt.Fprint(app.Out, text)
		return err
	}
	return []*cobra.Command{cmd}
}
