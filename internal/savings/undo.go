package savings

import (
	"fmt"
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// longAfter is past every consolidateAfter, which only puts an undoing off.
const longAfter = 365 * 24 * time.Hour

// WouldUndo returns how Karpenter's consolidation would undo a Return, or "" if it would not.
//
// Karpenter ignores weight when it fills existing nodes. So it takes a new node away again if that node's Pods fit
// the spare room of a lower-weight pool, either all of them or enough for a cheaper node to hold the rest.
func WouldUndo(snap *snapshot.Snapshot, market *catalog.Market, spec v1alpha1.MoveSpec, now time.Time) string {
	if !slices.ContainsFunc(spec.Launch, func(launch v1alpha1.Launch) bool { return consolidates(snap.Pool(launch.NodePool)) }) {
		return ""
	}
	after := outcomeOf(snap, market, spec)
	karpenter, state := simulate.New(after, market, simulate.Options{Now: now.Add(longAfter)}), fit.New(after)
	for _, launch := range spec.Launch {
		node, pool := after.Node(launch.Name), snap.Pool(launch.NodePool)
		if node == nil || !consolidates(pool) {
			continue
		}
		outcome := karpenter.Probe(node)
		if !outcome.Acts() {
			continue
		}
		would := fmt.Sprintf("Karpenter would undo it, by consolidating the new %s of pool %s", launch.InstanceType, pool.Name)
		spilled := simulate.Reschedulable(node)
		for _, replacement := range outcome.Launches {
			if weight(snap.Pool(replacement.Pool)) < weight(pool) {
				return would + " into a new node of pool " + replacement.Pool
			}
			spilled = slices.DeleteFunc(spilled, func(pod *snapshot.Pod) bool { return slices.Contains(replacement.Pods, pod) })
		}
		for _, other := range after.Nodes {
			takes := func(pod *snapshot.Pod) bool { return state.Fits(pod, state.Node(other.Name)) }
			if other.InService() && weight(snap.Pool(other.Pool())) < weight(pool) && slices.ContainsFunc(spilled, takes) {
				return would + " into the spare room of node " + other.Name
			}
		}
	}
	return ""
}

// consolidates reports whether Karpenter ever disrupts a node of the pool for being underutilized.
func consolidates(pool *karpv1.NodePool) bool {
	if pool == nil || pool.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty || pool.Spec.Disruption.ConsolidateAfter.Duration == nil {
		return false
	}
	return !slices.ContainsFunc(pool.Spec.Disruption.Budgets, func(budget karpv1.Budget) bool {
		covers := budget.Reasons == nil || slices.Contains(budget.Reasons, karpv1.DisruptionReasonUnderutilized)
		return covers && budget.Schedule == nil && (budget.Nodes == "0" || budget.Nodes == "0%")
	})
}

// outcomeOf returns the cluster as the Move would leave it.
func outcomeOf(snap *snapshot.Snapshot, market *catalog.Market, spec v1alpha1.MoveSpec) *snapshot.Snapshot {
	var added []*snapshot.Node
	for _, launch := range spec.Launch {
		for _, option := range market.Options(launch.NodePool) {
			if option.InstanceType == launch.InstanceType && option.Zone == launch.Zone && option.CapacityType == launch.CapacityType {
				added = append(added, &snapshot.Node{
					Name: launch.Name, Labels: option.Labels(), Taints: snap.Pool(option.Pool).Spec.Template.Spec.Taints,
					Ready: true, Capacity: option.Capacity, Allocatable: option.Allocatable,
				})
			}
		}
	}
	moved := map[string]string{}
	for _, placement := range spec.Pods {
		moved[placement.Pod] = placement.To
	}
	return snap.Supposing(spec.Retire, added, moved)
}
