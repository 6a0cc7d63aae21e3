package karpenter

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/internal/snapshot"
)

// LimitNodes is the key in a pool's limits that counts nodes.
const LimitNodes corev1.ResourceName = "nodes"

// Static reports whether the pool keeps a fixed number of nodes.
func Static(pool *karpv1.NodePool) bool { return pool.Spec.Replicas != nil }

// Requirements returns what the pool demands of a node's labels: its requirements, its template's labels and its name.
func Requirements(pool *karpv1.NodePool) scheduling.Requirements {
	// Karpenter normalizes the values in place.
	template := pool.Spec.Template.DeepCopy()
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(template.Spec.Requirements...)
	requirements.Add(scheduling.NewLabelRequirements(template.Labels).Values()...)
	requirements.Add(scheduling.NewRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpIn, pool.Name))
	return requirements
}

// Expiry returns when Karpenter deletes the NodeClaim, and false if it never does.
func Expiry(claim *karpv1.NodeClaim) (time.Time, bool) {
	lifetime := claim.Spec.ExpireAfter.Duration
	if lifetime == nil {
		return time.Time{}, false
	}
	return claim.CreationTimestamp.Add(*lifetime), true
}

// Usage returns what counts against a pool's limits: the capacity of its nodes that are not being deleted, those
// still launching included, with their number under LimitNodes.
func Usage(snap *snapshot.Snapshot, pool string) snapshot.Resources {
	var used snapshot.Resources
	for _, claim := range snap.Claims {
		if claim.Labels[karpv1.NodePoolLabelKey] != pool || claim.DeletionTimestamp != nil {
			continue
		}
		capacity := snapshot.ResourcesOf(claim.Status.Capacity)
		if node := snap.NodeOfClaim(claim.Name); node != nil && node.Initialized() {
			capacity = Capacity(node)
		}
		used = used.Plus(OneNode(capacity))
	}
	return used
}

// Capacity returns a node's capacity. It is never below the allocatable, although KWOK nodes can say so.
func Capacity(node *snapshot.Node) snapshot.Resources {
	if node.Allocatable.Within(node.Capacity) {
		return node.Capacity
	}
	return node.Allocatable
}

// OneNode returns what a node of this capacity adds to a pool's Usage.
func OneNode(capacity snapshot.Resources) snapshot.Resources {
	return capacity.Plus(snapshot.Resources{Extended: map[corev1.ResourceName]int64{LimitNodes: 1}})
}

// OverLimits returns the resources, sorted, in which this usage exceeds the pool's limits.
func OverLimits(pool *karpv1.NodePool, usage snapshot.Resources) []corev1.ResourceName {
	used := usage.List()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pool.Spec.Limits)), func(name corev1.ResourceName) bool {
		amount := used[name]
		return amount.Cmp(pool.Spec.Limits[name]) <= 0
	})
}
