package simulate

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// preference is a soft constraint. Its reason's message is a phrase whose subject is the Pod.
type preference struct {
	fit.Reason
	metBy func(*fit.Node) bool
}

func unmet(wishes []preference, node *fit.Node) *preference {
	for i := range wishes {
		if !wishes[i].metBy(node) {
			return &wishes[i]
		}
	}
	return nil
}

func unmetByLabels(wishes []preference, node *fit.Node) bool {
	return slices.ContainsFunc(wishes, func(wish preference) bool { return wish.Kind == fit.NodeAffinity && !wish.metBy(node) })
}

// preferences lists the Pod's preferences in the order in which Karpenter gives them up.
func (p *packing) preferences(pod *snapshot.Pod) []preference {
	wishes := nodePreferences(pod.Spec)
	for _, rule := range p.state.Rules(pod) {
		if !rule.Preferred {
			continue
		}
		tally := rule.Tally
		wish := preference{Reason: fit.Reason{Kind: rule.Kind, Subject: tally.Key}}
		switch rule.Kind {
		case fit.PodAffinity:
			wish.Message = "prefers to share its " + tally.Key + " with certain Pods"
			wish.metBy = func(node *fit.Node) bool { return tally.Matching(node) > 0 }
		case fit.PodAntiAffinity:
			wish.Message = "prefers not to share its " + tally.Key + " with certain Pods"
			wish.metBy = func(node *fit.Node) bool { return tally.Matching(node) == 0 }
		default:
			most := p.emptiest(tally) + rule.MaxSkew
			wish.Message = "prefers an even spread over " + tally.Key
			wish.metBy = func(node *fit.Node) bool { return tally.Matching(node) < most }
		}
		wishes = append(wishes, wish)
	}
	order := []fit.Kind{fit.PodAffinity, fit.PodAntiAffinity, fit.NodeAffinity, fit.TopologySpread}
	slices.SortStableFunc(wishes, func(a, b preference) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	return wishes
}

// emptiest returns the fewest Pods that a domain has. A new node is always an empty hostname domain.
func (p *packing) emptiest(tally *fit.Tally) int {
	if tally.Key == corev1.LabelHostname {
		return 0
	}
	least := math.MaxInt32
	for _, nodes := range [][]*fit.Node{p.scouts, p.destinations} {
		for _, node := range nodes {
			if tally.Covers(node) {
				least = min(least, tally.Matching(node))
			}
		}
	}
	return least
}

// nodePreferences returns only the heaviest term. Karpenter goes on to the lighter ones if no pool can meet it.
func nodePreferences(spec *snapshot.PodSpec) []preference {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || len(spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		return nil
	}
	heaviest := slices.MaxFunc(spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
		func(a, b corev1.PreferredSchedulingTerm) int { return cmp.Compare(a.Weight, b.Weight) })
	selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{heaviest.Preference}})
	if err != nil {
		return nil
	}
	return []preference{{
		Reason: fit.Reason{Kind: fit.NodeAffinity, Message: "prefers nodes with other labels"},
		metBy: func(node *fit.Node) bool {
			return selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name(), Labels: node.Labels()}})
		},
	}}
}
