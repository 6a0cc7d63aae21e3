package savings

import (
	"cmp"
	"fmt"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// WouldUndo returns how Karpenter's consolidation would undo a Return, or "" if it would not.
//
// Karpenter ignores weight when it fills existing nodes. So it takes a new node away again if that node's Pods fit
// the spare room of a lower-weight pool, either all of them or enough for a cheaper node to hold the rest.
func WouldUndo(snap *snapshot.Snapshot, market *catalog.Market, spec v1alpha1.MoveSpec) string {
	for _, launch := range spec.Launch {
		pool, option := snap.Pool(launch.NodePool), optionOf(market, launch)
		if option == nil || !consolidates(pool) {
			continue
		}
		state := after(snap, market, spec)
		fallback, rest := spill(snap, state, state.Node(launch.Name), weight(pool))
		if fallback == nil {
			continue
		}
		cheaper := slices.DeleteFunc(slices.Clone(market.Options(pool.Name)), func(o *catalog.Option) bool { return o.Price >= option.Price })
		if len(rest) == 0 || cheapestHost(state, pool, cheaper, rest) != nil {
			return fmt.Sprintf("Karpenter would undo it: it would consolidate the new %s in pool %s onto the spare room of node %s in pool %s",
				launch.InstanceType, pool.Name, fallback.Name, fallback.Pool())
		}
	}
	return ""
}

func optionOf(market *catalog.Market, launch v1alpha1.Launch) *catalog.Option {
	for _, option := range market.Options(launch.NodePool) {
		if option.InstanceType == launch.InstanceType && option.Zone == launch.Zone && option.CapacityType == launch.CapacityType {
			return option
		}
	}
	return nil
}

// consolidates reports whether Karpenter ever disrupts a node of the pool for being underutilized.
func consolidates(pool *karpv1.NodePool) bool {
	disruption := pool.Spec.Disruption
	if disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty || disruption.ConsolidateAfter.Duration == nil {
		return false
	}
	return !slices.ContainsFunc(disruption.Budgets, func(budget karpv1.Budget) bool {
		covers := budget.Reasons == nil || slices.Contains(budget.Reasons, karpv1.DisruptionReasonUnderutilized)
		return covers && budget.Schedule == nil && (budget.Nodes == "0" || budget.Nodes == "0%")
	})
}

// after returns the cluster as the Move would leave it.
func after(snap *snapshot.Snapshot, market *catalog.Market, spec v1alpha1.MoveSpec) *fit.State {
	state := fit.New(snap)
	for _, launch := range spec.Launch {
		if option := optionOf(market, launch); option != nil {
			state.Launch(templateOf(launch.Name, snap.Pool(launch.NodePool), option))
		}
	}
	for _, placement := range spec.Pods {
		if pod, to := snap.Pod(placement.Pod), state.Node(placement.To); pod != nil && to != nil {
			state.Place(pod, to)
		}
	}
	for _, name := range spec.Retire {
		if node := state.Node(name); node != nil {
			state.Retire(node)
		}
	}
	return state
}

// spill empties a node into the existing ones as Karpenter's simulation does: largest Pod first, nodes by name. It
// returns a node of lower weight that took a Pod, if any did, and the Pods that found no room.
func spill(snap *snapshot.Snapshot, state *fit.State, from *fit.Node, above int32) (fallback *snapshot.Node, rest []*snapshot.Pod) {
	pods := slices.DeleteFunc(slices.Clone(from.Pods()), (*snapshot.Pod).Daemon)
	slices.SortStableFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(b.Spec.Requests.MilliCPU, a.Spec.Requests.MilliCPU), cmp.Compare(b.Spec.Requests.Memory, a.Spec.Requests.Memory))
	})
	state.Retire(from)
	for _, pod := range pods {
		i := slices.IndexFunc(snap.Nodes, func(node *snapshot.Node) bool {
			to := state.Node(node.Name)
			return to != nil && node.InService() && state.Fits(pod, to)
		})
		if i < 0 {
			rest = append(rest, pod)
			continue
		}
		state.Place(pod, state.Node(snap.Nodes[i].Name))
		if fallback == nil && weight(snap.Pool(snap.Nodes[i].Pool())) < above {
			fallback = snap.Nodes[i]
		}
	}
	return fallback, rest
}
