// Package movecmd has the commands that start a Move by hand and that stop all Moves.
package movecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/follow"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

// Commands returns move, pause and resume.
func Commands(app *command.App) []*cobra.Command {
	return []*cobra.Command{moveCommand(app), pauseCommand(app), resumeCommand(app)}
}

type moveFlags struct {
	files                      *input.Flags
	format                     *command.Format
	dryRun, wait, surgePods    bool
	readyTimeout, drainTimeout time.Duration
	match                      []string
}

func moveCommand(app *command.App) *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "move NODE...",
		Short: "Replace nodes make-before-break, now",
		Long: `Create a Move that holds room for the nodes' Pods, hands the Pods over and retires the nodes, and show its progress.
Spare room in the same pool is used first. NODE is the name of a Node or of its NodeClaim.

The operator carries the Move out, so it goes on if you stop watching. Deleting the Move undoes it.
Exits with 1 if the nodes cannot be moved, or the Move does not succeed.`,
		Example: `  belay move ip-10-0-1-23.ec2.internal --dry-run
  belay move ip-10-0-1-23.ec2.internal --surge-pods`,
		Args: cobra.RangeArgs(1, 100),
		RunE: func(cmd *cobra.Command, names []string) error { return runMove(cmd.Context(), app, flags, names) },
	}
	flags.files, flags.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only print what the Move would do")
	cmd.Flags().BoolVar(&flags.wait, "wait", true, "show the progress until the Move has finished")
	cmd.Flags().BoolVar(&flags.surgePods, "surge-pods", false, "start the new Pod first where a Deployment would otherwise have no Ready Pod")
	cmd.Flags().DurationVar(&flags.readyTimeout, "ready-timeout", v1alpha1.DefaultReadyTimeout, "undo the Move if room is not ready by then")
	cmd.Flags().DurationVar(&flags.drainTimeout, "drain-timeout", v1alpha1.DefaultDrainTimeout, "put the nodes back into service after this long without progress")
	cmd.Flags().StringSliceVar(&flags.match, "match", rotationv1.MatchNodeRequirements{}.RequiredKeys(), "labels that the new room must share with the old node")
	return cmd
}

func runMove(ctx context.Context, app *command.App, flags moveFlags, names []string) error {
	if !flags.dryRun && !flags.files.Live() {
		return errors.New("a Move needs a live cluster; with -f, add --dry-run")
	}
	if flags.readyTimeout <= 0 || flags.drainTimeout <= 0 {
		return errors.New("--ready-timeout and --drain-timeout must be above zero")
	}
	in, err := flags.files.Read(ctx, source.Request{
		Need: []snapshot.Kind{source.NodePool, source.NodeClaim, source.Node, source.Pod}, Also: source.AllBut(source.Event),
	})
	if err != nil {
		return err
	}
	spec, err := flags.spec(in.Snapshot, names)
	if err != nil {
		return err
	}
	spec.Avoid = dueNodes(in.Snapshot, spec.Retire, app.Now())
	// The operator's own caps are not known here. It applies them, and the progress shows if they hold the Move up.
	layout, obstacles := move.Prepare(in.Snapshot, spec, move.Limits{MaxMoves: math.MaxInt, MaxNotReady: intstr.FromString("100%")}, app.Now())
	lasting := slices.ContainsFunc(obstacles, func(o move.Obstacle) bool { return !o.Passing })
	if flags.dryRun || lasting {
		if err := printPreview(app, *flags.format, newPreview(spec, layout, obstacles)); err != nil || len(obstacles) == 0 {
			return err
		}
		return command.Exit(command.ExitFindings, nil)
	}
	return create(ctx, app, flags, spec)
}

func (f moveFlags) spec(snap *snapshot.Snapshot, names []string) (v1alpha1.MoveSpec, error) {
	spec := v1alpha1.MoveSpec{Reason: v1alpha1.ReasonManual, Mode: v1alpha1.ModeComplete, Surge: v1alpha1.MoveSurge{
		ReadyTimeout: &metav1.Duration{Duration: f.readyTimeout}, DrainTimeout: &metav1.Duration{Duration: f.drainTimeout},
		Pods: f.surgePods, MatchNodeRequirements: &rotationv1.MatchNodeRequirements{Required: f.match},
	}}
	for _, name := range names {
		name = strings.TrimPrefix(name, "node/")
		node := cmp.Or(snap.Node(name), snap.NodeOfClaim(name))
		if node == nil {
			return spec, fmt.Errorf("there is no Node or NodeClaim named %q; see kubectl get nodes", name)
		}
		if !slices.Contains(spec.Retire, node.Name) {
			spec.Retire = append(spec.Retire, node.Name)
		}
	}
	// A misspelt label would match nothing, and so let the Pods change zone or architecture.
	for _, key := range f.match {
		carries := func(name string) bool { return snap.Node(name).Labels.Has(key) }
		if !slices.Contains(rotationv1.MatchNodeRequirements{}.RequiredKeys(), key) && !slices.ContainsFunc(spec.Retire, carries) {
			return spec, fmt.Errorf("--match names the label %q, which no node to retire has; give label keys, such as topology.kubernetes.io/zone", key)
		}
	}
	return spec, nil
}

func create(ctx context.Context, app *command.App, flags moveFlags, spec v1alpha1.MoveSpec) error {
	c, err := app.Client()
	if err != nil {
		return err
	}
	m := &v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{GenerateName: "manual-"}, Spec: spec}
	if err := c.Create(ctx, m); err != nil {
		return fmt.Errorf("creating the Move: %w", command.Installed(err))
	}
	progress := term.New(app.Out)
	if *flags.format == command.JSON {
		progress = term.New(app.Err)
	}
	progress.Linef("Created the Move %s.", m.Name)
	if flags.wait {
		if m, err = follow.Move(ctx, c, progress, m.Name); err != nil {
			return command.Exit(command.ExitFindings, err)
		}
	}
	if *flags.format == command.JSON {
		m.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Move"))
		m.ManagedFields = nil
		if err := command.WriteJSON(app.Out, m); err != nil {
			return err
		}
	}
	if m.Status.Cause != "" {
		return command.Exit(command.ExitFindings, nil)
	}
	return progress.Err()
}

// dueNodes names the nodes that are about to be rotated themselves, in the pools of the nodes to retire.
func dueNodes(snap *snapshot.Snapshot, retire []string, now time.Time) []string {
	var due []string
	for _, pool := range rotation.Pools(snap, now) {
		if !slices.ContainsFunc(retire, func(name string) bool { return snap.Node(name).Pool() == pool.Name() }) {
			continue
		}
		for _, node := range pool.Nodes {
			if node.IsDue(now) {
				due = append(due, node.Name)
			}
		}
	}
	return due
}
