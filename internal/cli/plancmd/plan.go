// Package plancmd is belay plan.
package plancmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/apply"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

type options struct {
	app             *command.App
	files           *input.Flags
	format          *command.Format
	search          *Search
	all, apply, yes bool
}

// Commands returns belay plan.
func Commands(app *command.App) []*cobra.Command {
	o := &options{app: app}
	cmd := &cobra.Command{
		Use:   "plan [NODEPOOL...]",
		Short: "Find the savings that Karpenter's consolidation misses",
		Long: `Plan searches for nodes that can be deleted, or replaced by cheaper ones, several at a time and across pools. It
prints an ordered list of small Moves. Each is valid and cheaper by itself, so it is fine to stop half-way. It also
prints a lower bound, why Karpenter does not find each Move, and the way back for nodes in fallback pools.

It respects what Karpenter respects: blockers, consolidateAfter, WhenEmpty, Balanced, requirements, limits and
budgets. It never sends a Pod to a pool of lower weight. With pool names, it retires and launches in those alone.

Nothing is changed without --apply, which needs Belay's operator in the cluster.`,
		Example: `  # A saved cluster
  belay plan -f examples/clusters/fleet.json.gz --catalog examples/plan/catalog.csv

  # The live cluster, at the prices that Karpenter sees, through a port-forward to its metrics
  belay plan --catalog http://localhost:8080/metrics

  # Carry out the plan for one pool
  belay plan general --catalog prices.csv --apply`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	o.search = AddSearchFlags(cmd, app)
	flags := cmd.Flags()
	flags.BoolVar(&o.all, "all", false, "list every Move, Pod and kept node")
	flags.BoolVar(&o.apply, "apply", false, "carry the plan out, after a confirmation")
	flags.BoolVarP(&o.yes, "yes", "y", false, "with --apply, do not ask")
	o.files, o.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	return []*cobra.Command{cmd}
}

func (o *options) run(cmd *cobra.Command, pools []string) error {
	ctx := cmd.Context()
	switch {
	case o.apply && !o.files.Live():
		return errors.New("--apply changes the live cluster, so it cannot plan from files; leave out -f")
	case o.yes && !o.apply:
		return errors.New("--yes confirms --apply, which was not given")
	case len(pools) > 0:
		o.search.options.Pools = pools
	}
	if err := o.search.Prepare(ctx); err != nil {
		return err
	}
	result, err := o.plan(ctx)
	if err != nil {
		return err
	}
	if *o.format == command.JSON {
		err = command.WriteJSON(o.app.Out, result)
	} else {
		err = result.print(term.New(o.app.Out), o.all)
	}
	if err != nil || !o.apply || len(result.Moves) == 0 {
		return err
	}
	return o.carryOut(ctx, result.Plan)
}

func (o *options) plan(ctx context.Context) (*report, error) {
	// Without the Pods, every node would look empty.
	need := []snapshot.Kind{source.NodePool, source.NodeClaim, source.Node, source.Pod}
	in, err := o.files.Read(ctx, source.Request{Need: need, Expect: []snapshot.Kind{source.PDB}, Also: source.AllBut(source.Event)})
	if err != nil {
		return nil, err
	}
	if err := checkPools(in.Snapshot, o.search.options.Pools); err != nil {
		return nil, err
	}
	now, market := in.Moment(o.app.Now()), o.search.Market(in.Snapshot)
	return newReport(in.Snapshot, market, o.search.Run(ctx, in.Snapshot, market, now), o.search.options.MinSaving, now), nil
}

func checkPools(snap *snapshot.Snapshot, names []string) error {
	for _, name := range names {
		if snap.Pool(name) == nil {
			var known []string
			for _, pool := range snap.Pools {
				known = append(known, pool.Name)
			}
			return fmt.Errorf("there is no NodePool %q; the input has: %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// carryOut runs the first wave. A later one names nodes and Pods that do not exist yet, so it is planned again from
// the cluster as it then is.
func (o *options) carryOut(ctx context.Context, plan consolidation.Plan) error {
	first, waves := firstWave(plan), 1
	for _, m := range plan.Moves {
		waves = max(waves, m.Wave)
	}
	confirmation := apply.Options{Yes: o.yes}
	if waves > 1 {
		confirmation.Question = fmt.Sprintf("Make the %s of wave 1, and then plan and make up to %s?", count(len(first), "Move"), count(waves-1, "further wave"))
	}
	if err := apply.Run(ctx, o.app, first, confirmation); err != nil {
		return err
	}
	o.search.options.Returns = false
	for wave := 2; wave <= waves; wave++ {
		term.New(o.app.Err).Linef("Planning wave %d.", wave)
		next, err := o.plan(ctx)
		if err != nil || len(next.Moves) == 0 {
			return err
		}
		if err := apply.Run(ctx, o.app, firstWave(next.Plan), apply.Options{Yes: true}); err != nil {
			return err
		}
	}
	return nil
}

func firstWave(plan consolidation.Plan) (specs []v1alpha1.MoveSpec) {
	for _, m := range plan.Moves {
		if m.Wave == 1 {
			specs = append(specs, m.Spec(v1alpha1.ReasonConsolidation))
		}
	}
	return specs
}
