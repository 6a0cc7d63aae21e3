// Package savingscmd holds `belay approve` and `belay status`.
package savingscmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/savings"
)

// Commands returns the commands of this package.
func Commands(app *command.App) []*cobra.Command {
	return []*cobra.Command{approveCommand(app), statusCommand(app)}
}

type approval struct {
	all, reject bool
	format      *command.Format
}

func approveCommand(app *command.App) *cobra.Command {
	var a approval
	cmd := &cobra.Command{
		Use:   "approve [MOVE...]",
		Short: "Let proposed Moves start",
		Long: `Approve Moves that a ConsolidationPolicy in Approve mode has proposed. The operator checks each one against the
cluster again before it starts. Without a name, list the proposals and change nothing.

A rejected Move stays in the history, and its nodes are not proposed again before the policy's retryBackoff.`,
		Example: `  belay approve
  belay approve consolidation-1a2b3c4d
  belay approve --reject consolidation-1a2b3c4d`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if a.all && len(names) > 0 {
				return errors.New("give the names of Moves or --all, not both")
			}
			if a.reject && !a.all && len(names) == 0 {
				return errors.New("--reject needs the names of Moves, or --all")
			}
			cluster, err := app.Client()
			if err != nil {
				return err
			}
			return a.run(cmd.Context(), app, cluster, names)
		},
	}
	cmd.Flags().BoolVar(&a.all, "all", false, "every proposed Move")
	cmd.Flags().BoolVar(&a.reject, "reject", false, "cancel the Moves instead")
	a.format = command.AddOutputFlag(cmd)
	app.AddClusterFlags(cmd)
	return cmd
}

// proposal is one line of the result. Outcome is Proposed, Approved or Rejected.
type proposal struct {
	Name    string            `json:"name"`
	Outcome string            `json:"outcome"`
	Spec    v1alpha1.MoveSpec `json:"spec"`
}

func (a approval) run(ctx context.Context, app *command.App, cluster client.Client, names []string) error {
	result := []proposal{}
	if len(names) == 0 {
		var moves v1alpha1.MoveList
		if err := cluster.List(ctx, &moves); err != nil {
			return explained(err)
		}
		for i := range moves.Items {
			switch move := &moves.Items[i]; {
			case notProposed(move) != nil:
			case a.all:
				names = append(names, move.Name)
			default:
				result = append(result, proposal{move.Name, "Proposed", move.Spec})
			}
		}
	}
	var errs []error
	for _, name := range names {
		if decided, err := a.decide(ctx, cluster, name); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, explained(err)))
		} else {
			result = append(result, decided)
		}
	}
	if err := a.print(app, result, len(errs) > 0); err != nil || len(errs) == 0 {
		return err
	}
	return command.Exit(command.ExitFindings, errors.Join(errs...))
}

func (a approval) decide(ctx context.Context, cluster client.Client, name string) (decided proposal, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var move v1alpha1.Move
		if err := cluster.Get(ctx, client.ObjectKey{Name: name}, &move); err != nil {
			return err
		}
		decided = proposal{name, "Approved", move.Spec}
		if !a.reject && move.Spec.Approval == v1alpha1.ApprovalGranted && !move.Status.Phase.Finished() {
			return nil
		}
		if err := notProposed(&move); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(move.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if a.reject {
			move.Spec.Cancel, decided.Outcome = "it was rejected with belay approve --reject", "Rejected"
		} else {
			move.Spec.Approval = v1alpha1.ApprovalGranted
		}
		decided.Spec = move.Spec
		return cluster.Patch(ctx, &move, patch)
	})
	return decided, err
}

func notProposed(move *v1alpha1.Move) error {
	switch {
	case move.Status.Phase.Finished():
		return fmt.Errorf("the Move has already ended as %s", move.Status.Phase)
	case move.Spec.Cancel != "" || move.DeletionTimestamp != nil:
		return errors.New("the Move has been called off")
	case move.Spec.Approval != v1alpha1.ApprovalRequired:
		return errors.New("the Move does not wait for approval; to undo it, delete it with kubectl")
	}
	return nil
}

func explained(err error) error {
	if apierrors.IsNotFound(err) {
		return errors.New("there is no such Move; a proposal is withdrawn when the cluster changes, and `belay approve` lists the current ones")
	}
	return command.Installed(err)
}

func (a approval) print(app *command.App, result []proposal, failed bool) error {
	if *a.format == command.JSON {
		return command.WriteJSON(app.Out, result)
	}
	out := term.New(app.Out)
	if len(result) == 0 && !failed {
		out.Linef("No Move waits for approval.")
	}
	for _, p := range result {
		out.Linef("%s %s: %s", p.Outcome, term.Strong.Of(p.Name), savings.Describe(p.Spec))
		if p.Outcome == "Proposed" {
			for _, node := range p.Spec.Retire {
				out.Linef("  retire %s", node)
			}
			for _, placement := range p.Spec.Pods {
				out.Linef("  hand over %s to %s", placement.Pod, placement.To)
			}
		}
	}
	return out.Err()
}
