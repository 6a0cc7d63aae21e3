package inspectcmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

func snapshotCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save what Belay reads of a cluster, without secrets",
		Long: `Save the objects that Belay's commands read, as a Kubernetes List in JSON. Every command gives the same answer with
-f FILE as it gave on the cluster at that moment. A FILE that ends in .gz is compressed; without one, the list goes to standard output.

Environment values, commands, arguments, images, probes, references to Secrets, the settings of LiveConfigs and other tools'
annotations are left out. Names, labels and provider IDs stay.`,
		Example: `  belay snapshot cluster.json.gz
  belay snapshot -f examples/clusters/three.json.gz > cluster.json`,
		Args: cobra.MaximumNArgs(1),
	}
	files := input.AddFlags(cmd, app)
	command.AddOutputFlag(cmd)
	cmd.Flags().Lookup("output").Hidden = true // -o json is accepted as on every command, but there is no other form
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		save := func(out io.Writer) error { return archive(cmd.Context(), app, files, out) }
		if len(args) == 0 || args[0] == "-" {
			return save(app.Out)
		}
		if slices.ContainsFunc(files.Files, func(path string) bool { return sameFile(path, args[0]) }) {
			return fmt.Errorf("%s is also the input, and would lose what a snapshot leaves out; name another file", args[0])
		}
		return command.WriteWhole(args[0], save)
	}
	return cmd
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func archive(ctx context.Context, app *command.App, files *input.Flags, out io.Writer) error {
	saved := source.NewArchive(out, app.Now())
	if _, err := files.Read(ctx, source.Request{Need: []snapshot.Kind{source.NodePool}, Archive: saved}); err != nil {
		return err
	}
	if err := saved.Close(); err != nil {
		return err
	}
	input.Notef(app, "saved %s", count(saved.Objects, "object"))
	return nil
}
