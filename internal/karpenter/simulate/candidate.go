package simulate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/disruption"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Gate is a reason, other than a karpenter.Blocker, why consolidation does not look at a node.
type Gate string

// The gates.
const (
	StaticPool Gate = "StaticPool"
	// Disabled: the pool has consolidateAfter: Never.
	Disabled Gate = "Disabled"
	// OnlyWhenEmpty: the pool's policy is WhenEmpty, and the node is not.
	OnlyWhenEmpty Gate = "OnlyWhenEmpty"
	// Unlabelled: the node lacks its zone or capacity type label.
	Unlabelled Gate = "Unlabelled"
	// Settling: consolidateAfter has not passed since the node's last Pod event.
	Settling Gate = "Settling"
)

// Gates returns every gate that the node fails. A node without a NodeClaim or a pool fails none: it has a blocker.
func (s *Simulator) Gates(node *snapshot.Node) []Gate {
	pool := s.snap.Pool(node.Pool())
	if pool == nil || node.Claim == nil {
		return nil
	}
	if karpenter.Static(pool) {
		return []Gate{StaticPool}
	}
	var gates []Gate
	if pool.Spec.Disruption.ConsolidateAfter.Duration == nil {
		gates = append(gates, Disabled)
	}
	if !Empty(node) && pool.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty {
		gates = append(gates, OnlyWhenEmpty)
	}
	if !Empty(node) && (node.Zone() == "" || node.CapacityType() == "") {
		gates = append(gates, Unlabelled)
	}
	if s.settling(node) {
		gates = append(gates, Settling)
	}
	return gates
}

func (s *Simulator) settling(node *snapshot.Node) bool {
	return Settles(s.snap.Pool(node.Pool()), node).After(s.Now)
}

// Settles returns when consolidateAfter will have passed for the node, or the zero time if there is nothing to wait
// for. Until then consolidation neither removes the node nor sends Pods to it.
func Settles(pool *karpv1.NodePool, node *snapshot.Node) time.Time {
	if pool == nil || node.Claim == nil {
		return time.Time{}
	}
	wait, status := pool.Spec.Disruption.ConsolidateAfter.Duration, node.Claim.Status
	initialized := karpenter.Condition(status.Conditions, karpv1.ConditionTypeInitialized)
	switch {
	case wait == nil || *wait == 0 || initialized == nil || initialized.Status != metav1.ConditionTrue:
		return time.Time{}
	case status.LastPodEventTime.IsZero():
		return initialized.LastTransitionTime.Add(*wait)
	}
	return status.LastPodEventTime.Add(*wait)
}

// Reschedulable returns the Pods that Karpenter finds a new place for when it removes the node.
func Reschedulable(node *snapshot.Node) []*snapshot.Pod {
	return slices.DeleteFunc(slices.Clone(node.Pods), func(pod *snapshot.Pod) bool { return !reschedulable(pod) })
}

func reschedulable(pod *snapshot.Pod) bool {
	return !pod.Daemon() && (pod.Active() || pod.Terminating() && pod.Owner.Kind == snapshot.KindStatefulSet)
}

// Empty reports whether Karpenter would delete the node without a simulation.
func Empty(node *snapshot.Node) bool { return DisruptionCost(node) <= 1 }

// DisruptionCost is what Karpenter weighs a node's price against: 1, and about 1 more for each Pod.
func DisruptionCost(node *snapshot.Node) float64 {
	quiet := logr.NewContext(context.Background(), logr.Discard())
	cost, view := 1.0, &corev1.Pod{}
	for _, pod := range node.Pods {
		if reschedulable(pod) {
			view.Annotations, view.Spec.Priority = pod.Annotations, &pod.Spec.Priority
			cost += max(0, disruption.EvictionCost(quiet, view))
		}
	}
	return cost
}

// maxPrefix is the most nodes that multi-node consolidation takes at once.
const maxPrefix = 101

// Search is one run of multi-node consolidation.
type Search struct {
	// Order lists the candidates, dearest for their disruption first, as far as each pool's budget goes. Karpenter
	// breaks ties at random; here the name decides.
	Order []*snapshot.Node
	// Probes are in the order of the binary search.
	Probes []Prefix
	// Found is the longest prefix that works. Its Size is zero if none does.
	Found Prefix
}

// Prefix is the simulation of the first Size nodes of the order.
type Prefix struct {
	Size int
	Outcome
}

// MultiNode returns what multi-node consolidation does with the whole cluster. The result is shared.
func (s *Simulator) MultiNode() *Search {
	if s.search != nil {
		return s.search
	}
	s.search = &Search{Order: s.order()}
	for low, high := 1, min(len(s.search.Order), maxPrefix)-1; low <= high; {
		middle := (low + high) / 2
		prefix := Prefix{Size: middle + 1, Outcome: s.Probe(s.search.Order[:middle+1]...)}
		s.search.Probes = append(s.search.Probes, prefix)
		if prefix.Acts() {
			s.search.Found, low = prefix, middle+1
		} else {
			high = middle - 1
		}
	}
	return s.search
}

func (s *Simulator) order() []*snapshot.Node {
	var candidates []*snapshot.Node
	ratio := map[*snapshot.Node]float64{}
	for _, node := range s.snap.Nodes {
		if !Empty(node) && len(s.Gates(node)) == 0 && len(karpenter.Blockers(s.snap, node, s.Now)) == 0 {
			price, _ := s.market.NodePrice(node)
			candidates, ratio[node] = append(candidates, node), price/DisruptionCost(node)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *snapshot.Node) int { return cmp.Compare(ratio[b], ratio[a]) })
	budget := map[string]int{}
	for _, pool := range s.snap.Pools {
		budget[pool.Name] = karpenter.Budget(s.snap, pool, karpv1.DisruptionReasonUnderutilized, s.Now).Remaining()
	}
	var order []*snapshot.Node
	for _, node := range candidates {
		if budget[node.Pool()] > 0 {
			budget[node.Pool()]--
			order = append(order, node)
		}
	}
	return order
}
