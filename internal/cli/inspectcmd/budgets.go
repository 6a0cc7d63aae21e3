package inspectcmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

const (
	// assumedNodes makes a percentage read as itself.
	assumedNodes = 100
	mostNodes    = 1_000_000
)

type budgetsOptions struct {
	files        *input.Flags
	format       *command.Format
	at, timezone string
	nodes        int
}

func budgetsCommand(app *command.App) *cobra.Command {
	var o budgetsOptions
	cmd := &cobra.Command{
		Use:   "budgets [NODEPOOL...]",
		Short: "Draw what each pool's disruption budgets allow over the week",
		Long: `Show, for each pool and reason, which budget binds now and how many nodes it lets Karpenter disrupt, less those that
are already leaving or not Ready. Then draw the week.

In JSON, "allowed" is the budget before those nodes are subtracted, and null means that nothing caps the reason.`,
		Example: `  belay budgets --timezone Europe/Berlin
  belay budgets -f examples/lint/office-hours.yaml --at "2027-01-09 03:00" --nodes 40 -o json`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, pools []string) error { return o.run(cmd, app, pools) },
	}
	o.files, o.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	cmd.Flags().StringVar(&o.timezone, "timezone", "UTC", "show times in this IANA `zone`, or in Local")
	cmd.Flags().StringVar(&o.at, "at", "", command.AtUsage("ask about one", "--timezone"))
	cmd.Flags().IntVar(&o.nodes, "nodes", 0, "suppose that each pool has this `number` of nodes, all Ready (default: its real nodes)")
	cmd.AddCommand(generateCommand(app))
	return cmd
}

func (o *budgetsOptions) run(cmd *cobra.Command, app *command.App, names []string) error {
	zone, err := command.LoadZone(o.timezone)
	if err != nil {
		return err
	}
	if o.nodes < 0 || o.nodes > mostNodes {
		return fmt.Errorf("--nodes: give a number from 0 to %d", mostNodes)
	}
	var at time.Time
	if o.at != "" {
		if at, err = command.ParseTime(o.at, zone); err != nil {
			return err
		}
	}
	in, err := o.files.ReadPartial(cmd.Context(), source.Request{
		Need: []snapshot.Kind{source.NodePool}, Also: []snapshot.Kind{source.NodeClaim, source.Node},
	})
	if err != nil {
		return err
	}
	if o.at == "" {
		at = in.Moment(app.Now())
	}
	pools, err := poolsNamed(in.Snapshot, names)
	if err != nil {
		return err
	}
	var views []budget.View
	for _, pool := range pools {
		views = append(views, o.view(cmd, app, in, pool, at.In(zone)))
	}
	if *o.format == command.JSON {
		err = command.WriteJSON(app.Out, allowancesOf(views))
	} else {
		err = printViews(app.Out, views, at.In(zone), o.at == "")
	}
	if err != nil {
		return err
	}
	return input.Outcome(in, false)
}

func poolsNamed(snap *snapshot.Snapshot, names []string) ([]*karpv1.NodePool, error) {
	if len(names) == 0 {
		return snap.Pools, nil
	}
	var pools []*karpv1.NodePool
	for _, name := range names {
		if snap.Pool(name) == nil {
			return nil, fmt.Errorf("there is no NodePool %q; to read a file, use -f", name)
		}
		pools = append(pools, snap.Pool(name))
	}
	return pools, nil
}

func (o *budgetsOptions) view(cmd *cobra.Command, app *command.App, in *source.Input, pool *karpv1.NodePool, at time.Time) budget.View {
	switch {
	case cmd.Flags().Changed("nodes"):
		return budget.Suppose(o.nodes, pool, at)
	case in.Has(source.Node) && in.Has(source.NodeClaim):
		return budget.Look(in.Snapshot, pool, at)
	}
	nodes := assumedNodes
	if pool.Status.Nodes != nil {
		nodes = int(*pool.Status.Nodes)
	} else if karpenter.Static(pool) {
		nodes = int(*pool.Spec.Replicas)
	}
	input.Notef(app, "the input lacks Nodes or NodeClaims, so NodePool %s is taken to have %s; set --nodes", pool.Name, count(nodes, "node"))
	return budget.Suppose(nodes, pool, at)
}

type poolAllowance struct {
	Name string `json:"name"`
	// Allowed is nil for a reason that nothing caps.
	Allowed map[karpv1.DisruptionReason]*int `json:"allowed"`
}

func allowancesOf(views []budget.View) map[string][]poolAllowance {
	pools := []poolAllowance{}
	for _, view := range views {
		allowed := map[karpv1.DisruptionReason]*int{}
		for _, r := range view.Reasons {
			if allowed[r.Reason] = nil; r.Binding != nil {
				allowed[r.Reason] = &r.Allowed
			}
		}
		pools = append(pools, poolAllowance{view.Pool.Name, allowed})
	}
	return map[string][]poolAllowance{"pools": pools}
}
