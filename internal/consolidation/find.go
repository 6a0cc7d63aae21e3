package consolidation

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// MaxMaxNodes is the highest MaxNodes that the search can honour.
const MaxMaxNodes = 48

// waveShares is how the steps are split between the waves.
var waveShares = []float64{0.5, 0.26, 0.1, 0.04, 0.03, 0.03, 0.02, 0.02}

// worthAWave is the share of the cost that a wave must save for another to follow.
const worthAWave = 0.003

// Find plans the cluster. If ctx ends first, it returns the best plan so far.
func Find(ctx context.Context, snap *snapshot.Snapshot, market *catalog.Market, options Options) Plan {
	options.MaxNodes = min(cmp.Or(options.MaxNodes, DefaultMaxNodes), MaxMaxNodes)
	c, d := newCluster(snap, market, options), newDice(options.Seed, 0)
	c.prepare()
	plan := c.describe()
	w := c.newWave(d.fork())
	for _, g := range w.groups {
		plan.LowerBound += g.lowerBound(options.AnyCapacityType)
	}
	plan.LowerBound = rounded(plan.LowerBound)
	if returnDice := d.fork(); options.Returns {
		plan.Returns = append(plan.Returns, c.returns(ctx, returnDice)...)
	}
	steps, spent := stepsFor(w.size)*cmp.Or(options.Effort, 1), 0.0
	var moves []*entry
	for i, share := range waveShares {
		cost := c.cost()
		w.search(ctx, int(steps*share), func(roundSteps int) {
			if spent += float64(roundSteps); options.Progress != nil {
				options.Progress(Progress{Done: spent / steps, CostBefore: plan.CostBefore, Cost: cost - w.saving(), Moves: len(moves) + len(w.drafts)})
			}
		})
		moves = append(moves, c.carryOut(w.drafts, i+1)...)
		if len(w.drafts) == 0 || c.cost() > cost*(1-worthAWave) || ctx.Err() != nil || i+1 == len(waveShares) {
			break
		}
		c.prepare()
		w = c.newWave(d.fork())
	}
	plan.CostAfter = rounded(c.cost())
	plan.HeldBack = c.heldBack(ctx, d, int(steps/20))
	plan.Interrupted = ctx.Err() != nil
	plan.Moves = c.ranked(moves)
	return plan
}

// stepsFor returns how much work a cluster of this size gets. Small clusters get more for each Pod, because they can
// afford it, and because one node more or less matters more there.
func stepsFor(size int) float64 {
	n := float64(size)
	return min(500e3*n, 120e6+20e3*n, 300e6+5e3*n)
}

// describe returns the plan that changes nothing.
func (c *cluster) describe() Plan {
	plan := Plan{CostBefore: rounded(c.cost()), Returns: []Move{}}
	for _, h := range c.hosts {
		if !h.karpenters {
			continue
		}
		if !h.priced {
			plan.Unpriced = append(plan.Unpriced, h.Name())
		}
		if why := cmp.Or(h.kept, h.stuck); why != "" {
			plan.Kept = append(plan.Kept, Kept{Node: h.Name(), Reason: why})
		}
	}
	return plan
}

// heldBack searches once more, briefly, without the budgets.
func (c *cluster) heldBack(ctx context.Context, d *dice, steps int) (held []HeldBack) {
	allowed, binding := make([]int, len(c.pools)), false
	for i, p := range c.pools[1:] {
		binding = binding || p.inScope && p.budget < min(c.MaxNodes, p.allowance.Nodes)
		allowed[i+1], p.budget = p.budget, karpenter.Uncapped
	}
	if !binding || ctx.Err() != nil {
		return nil
	}
	c.prepare()
	w := c.newWave(d.fork())
	w.search(ctx, steps, func(int) {})
	// Karpenter removes empty nodes under another budget.
	w.drafts = slices.DeleteFunc(w.drafts, func(d *draft) bool { return len(d.trips) == 0 })
	for _, p := range c.pools[1:] {
		h := HeldBack{NodePool: p.Name, Allowed: allowed[p.id]}
		// A draft that several budgets bar is counted for the first.
		w.drafts = slices.DeleteFunc(w.drafts, func(d *draft) bool {
			needed := d.retiredFrom(p)
			if needed > h.Allowed {
				h.Needed, h.Saving = max(h.Needed, needed), rounded(h.Saving+d.saving())
			}
			return needed > h.Allowed
		})
		if h.Needed > 0 {
			held = append(held, h)
		}
	}
	return held
}

// Spec returns the Move as the engine takes it.
func (m Move) Spec(reason v1alpha1.MoveReason) v1alpha1.MoveSpec {
	spec := v1alpha1.MoveSpec{Reason: reason, Retire: m.Retire}
	for _, l := range m.Launch {
		spec.Launch = append(spec.Launch, v1alpha1.Launch{
			Name: l.Name, NodePool: l.NodePool, InstanceType: l.InstanceType, Zone: l.Zone, CapacityType: l.CapacityType,
			Alternatives: l.Alternatives,
		})
	}
	for _, p := range m.Pods {
		spec.Pods = append(spec.Pods, v1alpha1.Placement(p))
	}
	if m.RetiredCost > 0 {
		format := func(cost float64) string { return strconv.FormatFloat(cost, 'f', -1, 64) }
		spec.Cost = &v1alpha1.MoveCost{Retired: format(m.RetiredCost), Launched: format(m.LaunchedCost)}
	}
	return spec
}
