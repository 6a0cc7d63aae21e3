package move

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// overLimits returns the pools whose limits leave no room for these launches. Karpenter gives a placeholder no
// credit for the node that it replaces.
func overLimits(snap *snapshot.Snapshot, launches []v1alpha1.LaunchStatus) []Obstacle {
	var obstacles []Obstacle
	for _, pool := range snap.Pools {
		if !slices.ContainsFunc(launches, func(l v1alpha1.LaunchStatus) bool { return l.NodePool == pool.Name }) {
			continue
		}
		used := karpenter.Usage(snap, pool.Name)
		needed := used
		for _, launch := range launches {
			if launch.NodePool == pool.Name {
				needed = needed.Plus(karpenter.OneNode(leastCapacity(snap, launch)))
			}
		}
		for _, name := range karpenter.OverLimits(pool, needed) {
			limit, inUse, atLeast := pool.Spec.Limits[name], used.List()[name], needed.List()[name]
			obstacles = append(obstacles, Obstacle{Kind: NoHeadroom, Message: fmt.Sprintf(
				"the limits of the pool %s leave no headroom for a new node: %s is limited to %s, %s is in use, and at least %s is needed",
				pool.Name, name, &limit, &inUse, &atLeast)})
		}
	}
	return obstacles
}

// leastCapacity is the smallest node that could answer a launch. Limits count whole instances, whose size is known
// only for the types that are running; for others this errs on the side of trying.
func leastCapacity(snap *snapshot.Snapshot, launch v1alpha1.LaunchStatus) snapshot.Resources {
	requests := snapshot.ResourcesOf(launch.Requests)
	guess := requests
	guess.MilliCPU = (requests.MilliCPU/1000 + 1) * 1000

	allowed := karpenter.Requirements(snap.Pool(launch.NodePool))
	allowed.Add(scheduling.NewNodeSelectorRequirements(launch.DeepCopy().Required...).Values()...)
	types := allowed.Get(corev1.LabelInstanceTypeStable)
	if types.Operator() != corev1.NodeSelectorOpIn {
		return guess
	}
	var least *snapshot.Resources
	for _, name := range slices.Sorted(slices.Values(types.Values())) {
		i := slices.IndexFunc(snap.Nodes, func(n *snapshot.Node) bool { return n.InstanceType() == name })
		if i < 0 {
			return guess
		}
		if capacity := karpenter.Capacity(snap.Nodes[i]); requests.Within(snap.Nodes[i].Allocatable) && (least == nil || capacity.MilliCPU < least.MilliCPU) {
			least = &capacity
		}
	}
	if least == nil {
		return guess
	}
	return *least
}
