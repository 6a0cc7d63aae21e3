// Package check judges the output of `belay plan -o json`. It imports nothing of Belay's: kube-scheduler's own filter
// plugins decide whether a Pod fits, and Karpenter's own code reads budgets, requirements and annotations.
package check

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

// tolerance absorbs the rounding of costs in the plan's JSON, per hour.
const tolerance = 1e-4

// Plan is the documented part of the planner's output.
type Plan struct {
	CostBefore float64 `json:"costBefore"`
	CostAfter  float64 `json:"costAfter"`
	Moves      []Move  `json:"moves"`
}

// Move retires nodes, launches others and says where each Pod goes.
type Move struct {
	Retire []string    `json:"retire"`
	Launch []Launch    `json:"launch"`
	Pods   []Placement `json:"pods"`
}

// Launch is a new node.
type Launch struct {
	Name         string `json:"name"`
	NodePool     string `json:"nodePool"`
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
}

// Placement sends a Pod, as namespace/name, to a node or a launch.
type Placement struct {
	Pod string `json:"pod"`
	To  string `json:"to"`
}

// Check replays the plan on the cluster, Move by Move, and returns its first fault. Each Move must save at least
// minSaving percent of what its retired nodes cost.
func Check(ctx context.Context, cluster *fleet.Cluster, catalog fleet.Catalog, plan Plan, minSaving float64) error {
	cost, err := cluster.Cost(catalog)
	if err != nil {
		return err
	}
	if math.Abs(cost-plan.CostBefore) > tolerance {
		return fmt.Errorf("costBefore is %.4f, but the cluster costs %.4f", plan.CostBefore, cost)
	}
	r, err := newReplay(ctx, cluster, catalog)
	if err != nil {
		return err
	}
	for i, move := range plan.Moves {
		saving, err := r.run(ctx, move, minSaving)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("move %d: %w", i+1, err)
		}
		cost -= saving
	}
	if math.Abs(cost-plan.CostAfter) > tolerance {
		return fmt.Errorf("costAfter is %.4f, but the Moves lead to %.4f", plan.CostAfter, cost)
	}
	return nil
}
