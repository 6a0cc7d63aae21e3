package karpenter

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// ConsolidateAfter returns how long a node's Pods must have stood still, and false for Never.
func ConsolidateAfter(pool *karpv1.NodePool) (time.Duration, bool) {
	if after := pool.Spec.Disruption.ConsolidateAfter.Duration; after != nil {
		return *after, true
	}
	return 0, false
}

// Settling reports whether the node is inside its consolidateAfter. Consolidation then neither retires it nor
// sends Pods to it.
func Settling(pool *karpv1.NodePool, node *snapshot.Node, now time.Time) bool {
	after, enabled := ConsolidateAfter(pool)
	if !enabled || after == 0 || node.Claim == nil {
		return false
	}
	since := node.Claim.Status.LastPodEventTime.Time
	if initialized := Condition(node.Claim.Status.Conditions, karpv1.ConditionTypeInitialized); since.IsZero() && initialized != nil {
		since = initialized.LastTransitionTime.Time
	}
	return now.Sub(since) < after
}

// Unconsolidatable returns a clause that says why the pool's settings keep a managed node from being consolidated,
// or "".
func Unconsolidatable(pool *karpv1.NodePool, node *snapshot.Node, now time.Time) string {
	after, enabled := ConsolidateAfter(pool)
	switch {
	case Static(pool):
		return fmt.Sprintf("the pool %s is static", pool.Name)
	case !enabled:
		return fmt.Sprintf("the pool %s has consolidateAfter: Never", pool.Name)
	case pool.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty && len(node.Occupants()) > 0:
		return fmt.Sprintf("the pool %s has the policy WhenEmpty, and the node is not empty", pool.Name)
	case Settling(pool, node, now), after > 0 && !IsTrue(node.Claim.Status.Conditions, karpv1.ConditionTypeConsolidatable):
		return fmt.Sprintf("its Pods have not yet stood still for the consolidateAfter of the pool %s (%s)", pool.Name, after)
	}
	return ""
}

// DisruptionCost returns what Karpenter weighs against a node's price when it sorts its candidates, and what a
// Balanced pool weighs against a saving.
func DisruptionCost(pods []*snapshot.Pod) float64 {
	const perDeletionCost, perPriority, most = 1 << 27, 1 << 25, 10
	total := 1.0
	for _, pod := range pods {
		if !pod.Active() || pod.Daemon() {
			continue
		}
		cost := 1 + float64(pod.Spec.Priority)/perPriority
		if text, ok := pod.Annotations[corev1.PodDeletionCost]; ok {
			if deletionCost, err := strconv.ParseInt(text, 10, 64); err == nil {
				cost += float64(deletionCost) / perDeletionCost
			}
		}
		total += min(max(cost, 0), most)
	}
	return total
}
