// Command belay is the Belay operator and CLI. Linked as kubectl-belay, it is a kubectl plugin.
package main

import (
	"os"
	"path/filepath"
	_ "time/tzdata" // Maintenance windows name IANA zones, and a minimal image has no zone files.

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli"
	"github.com/belay-sh/belay/internal/cli/command"
)

func main() {
	root := cli.New(command.NewApp())
	if filepath.Base(os.Args[0]) == "kubectl-belay" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl belay"}
	}
	os.Exit(int(command.Run(root)))
}
