package movecmd

import (
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
)

const brakeName = "pause"

func pauseCommand(app *command.App) *cobra.Command {
	brake := &v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: brakeName}}
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop every further eviction by Belay",
		Long: `Create the Brake "pause". Until belay resume, no Move starts, evicts a Pod or retires a node. Moves in flight keep their room.

Karpenter is not paused: it still expires nodes, and finishes the drains that it has begun.`,
		Example: `  belay pause --reason "incident in progress"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := app.Client()
			if err != nil {
				return err
			}
			out := term.New(app.Out)
			switch err := c.Create(cmd.Context(), brake); {
			case apierrors.IsAlreadyExists(err):
				out.Linef("Belay is already paused. To go on: belay resume")
			case err != nil:
				return fmt.Errorf("creating the Brake: %w", command.Installed(err))
			default:
				out.Linef("Belay is paused. To go on: belay resume")
			}
			return out.Err()
		},
	}
	cmd.Flags().StringVar(&brake.Spec.Reason, "reason", "", "why, shown wherever the brake holds something up")
	app.AddClusterFlags(cmd)
	return cmd
}

func resumeCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume",
		Short:   "Let Belay go on after belay pause",
		Long:    `Delete the Brake "pause". Exits with 1 if another Brake, which someone has created by hand, still holds.`,
		Example: "  belay resume",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := app.Client()
			if err != nil {
				return err
			}
			if err := c.Delete(cmd.Context(), &v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: brakeName}}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting the Brake: %w", command.Installed(err))
			}
			var others v1alpha1.BrakeList
			if err := c.List(cmd.Context(), &others); err != nil {
				return fmt.Errorf("looking for other Brakes: %w", err)
			}
			if len(others.Items) > 0 {
				return command.Exit(command.ExitFindings, fmt.Errorf("still paused by the Brake %[1]s; to lift it: kubectl delete brake %[1]s", others.Items[0].Name))
			}
			out := term.New(app.Out)
			out.Linef("Belay is not paused.")
			return out.Err()
		},
	}
	app.AddClusterFlags(cmd)
	return cmd
}
