package simulate

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// packing is one run of Karpenter's scheduler. It changes the Simulator's state until it is undone.
type packing struct {
	*Simulator
	nodes   []*snapshot.Node
	leaving map[*fit.Node]bool
	pods    []*snapshot.Pod
	// keys are the node labels that can matter to the Pods.
	keys    []string
	explain bool

	claims   []*claim
	stranded []*snapshot.Pod
	refusals []Refusal
}

func (s *Simulator) newPacking(nodes []*snapshot.Node, explain bool) *packing {
	p := &packing{Simulator: s, nodes: nodes, leaving: map[*fit.Node]bool{}, explain: explain}
	for _, node := range nodes {
		p.leaving[s.state.Node(node.Name)] = true
		p.pods = append(p.pods, Reschedulable(node)...)
	}
	slices.SortStableFunc(p.pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(b.Spec.Requests.MilliCPU, a.Spec.Requests.MilliCPU), cmp.Compare(b.Spec.Requests.Memory, a.Spec.Requests.Memory),
			a.Created.Compare(b.Created), cmp.Compare(a.UID, b.UID))
	})
	for _, pod := range p.pods {
		s.state.Remove(pod)
	}
	p.keys = s.keysOf(p.pods)
	return p
}

func (p *packing) undo() {
	for _, pod := range p.pods {
		p.state.Place(pod, p.state.Node(pod.Node))
	}
	for _, claim := range p.claims {
		p.state.Retire(claim.node)
	}
}

// pack tries a Pod again after the others, because it may have been waiting for one that it wants to be near.
func (p *packing) pack() {
	for waiting := p.pods; ; waiting = p.stranded {
		p.stranded = nil
		for _, pod := range waiting {
			if !p.schedule(pod) {
				p.stranded = append(p.stranded, pod)
			}
		}
		if len(p.stranded) == 0 || len(p.stranded) == len(waiting) {
			break
		}
	}
	for _, pod := range p.stranded {
		var wishes []preference
		if !p.market.HasPrices() {
			wishes = p.preferences(pod)
		}
		p.refuse(pod, wishes)
	}
}

// schedule takes the Pod's preferences as requirements, and drops one only when even a new node cannot meet them.
// Without a catalog that is never known.
func (p *packing) schedule(pod *snapshot.Pod) bool {
	for wishes := p.preferences(pod); ; wishes = wishes[1:] {
		if p.toExisting(pod, wishes) {
			return true
		}
		if p.toClaim(pod, wishes) {
			p.refuse(pod, wishes)
			return true
		}
		if len(wishes) == 0 || !p.market.HasPrices() {
			return false
		}
	}
}

func (p *packing) toExisting(pod *snapshot.Pod, wishes []preference) bool {
	for _, node := range p.admittedFor(pod) {
		if pod.Spec.Requests.Within(node.Free()) && !p.leaving[node] && p.state.Fits(pod, node) && unmet(wishes, node) == nil {
			p.state.Place(pod, node)
			return true
		}
	}
	return false
}

func (s *Simulator) admittedFor(pod *snapshot.Pod) []*fit.Node {
	placement := s.state.Placement(pod)
	nodes, known := s.admitted[placement]
	if !known {
		for _, node := range s.destinations {
			if placement.Admits(node) {
				nodes = append(nodes, node)
			}
		}
		s.admitted[placement] = nodes
	}
	return nodes
}

// toClaim prefers the new node with the fewest Pods, and then the first pool that can launch another.
func (p *packing) toClaim(pod *snapshot.Pod, wishes []preference) bool {
	slices.SortStableFunc(p.claims, func(a, b *claim) int { return cmp.Compare(len(a.pods), len(b.pods)) })
	for _, claim := range p.claims {
		if p.add(claim, pod, wishes) {
			return true
		}
	}
	return slices.ContainsFunc(p.pools, func(pool *karpv1.NodePool) bool {
		claim := &claim{pool: pool, variants: p.withinLimits(pool, p.variantsOf(pool, p.keys))}
		if p.add(claim, pod, wishes) {
			claim.largest, p.claims = largest(claim.variants), append(p.claims, claim)
			return true
		}
		if claim.node != nil {
			p.state.Retire(claim.node)
		}
		return false
	})
}
