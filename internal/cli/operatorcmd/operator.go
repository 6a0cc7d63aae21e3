// Package operatorcmd has the commands that run the operator and clean up after it.
package operatorcmd

import (
	"context"
	"flag"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator"
)

// Commands returns operator and cleanup.
func Commands(app *command.App) []*cobra.Command {
	return []*cobra.Command{operatorCommand(app), cleanupCommand(app)}
}

func operatorCommand(app *command.App) *cobra.Command {
	var options operator.Options
	var logging zap.Options
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Run the operator",
		Long: `Run the controllers for Moves, RotationPolicies, ConsolidationPolicies and LiveConfigs. The Helm chart does this.

It stops at once, and says what to do, if karpenter.sh/v1, one of Belay's CRDs or a permission is missing.`,
		Example: "  belay operator --namespace belay-system --priority-class belay-placeholder --leader-elect",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := zap.New(zap.UseFlagOptions(&logging), zap.WriteTo(app.Err))
			log.SetLogger(logger)
			klog.SetLogger(logger)
			config, err := app.RESTConfig()
			if err != nil {
				return err
			}
			if err := operator.Run(cmd.Context(), config, options, logger); err != nil {
				return command.Exit(command.ExitFindings, err)
			}
			return nil
		},
		PreRunE: func(*cobra.Command, []string) error { return options.Validate() },
	}
	options.AddFlags(cmd.Flags())
	zapFlags := flag.NewFlagSet("zap", flag.ContinueOnError)
	logging.BindFlags(zapFlags)
	cmd.Flags().AddGoFlagSet(zapFlags)
	app.AddClusterFlags(cmd)
	return cmd
}

func cleanupCommand(app *command.App) *cobra.Command {
	var placeholders move.PlaceholderOptions
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Undo Moves in flight and remove Belay's marks, once the operator is gone",
		Long: `Undo every Move that has not finished, then remove Belay's placeholders, cordons, protections and extra replicas.
A cordon or do-not-disrupt that a person set stays. So do the policies and the history.

helm uninstall runs this for you. It refuses while an operator holds its Lease.`,
		Example: "  belay cleanup --namespace belay-system",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := app.RESTConfig()
			if err != nil {
				return err
			}
			log.SetLogger(zap.New(zap.WriteTo(app.Err), zap.ConsoleEncoder()))
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			out := term.New(app.Out)
			if err := operator.Cleanup(ctx, config, placeholders, func(line string) { out.Linef("%s", line) }); err != nil {
				return command.Exit(command.ExitFindings, err)
			}
			out.Linef("No Move is in flight, and none of Belay's marks is left.")
			return out.Err()
		},
	}
	operator.AddPlaceholderFlags(cmd.Flags(), &placeholders, "belay-system", "belay-placeholder")
	cmd.Flags().DurationVar(&timeout, "timeout", 4*time.Minute, "how long to try")
	app.AddClusterFlags(cmd)
	return cmd
}
