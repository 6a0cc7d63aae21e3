package consolidation

import (
	"fmt"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// whyBlocked returns why no Move may retire the node, or "".
func (c *cluster) whyBlocked(node *snapshot.Node, p *pool) string {
	if p != c.unpooled && !p.inScope {
		return fmt.Sprintf("the pool %s is not being planned", p.Name)
	}
	if blockers := karpenter.Blockers(c.snap, node, c.Now); len(blockers) > 0 {
		return blockers[0].Message
	}
	switch {
	case karpenter.Static(p.NodePool):
		return fmt.Sprintf("the pool %s is static", p.Name)
	case !node.Ready:
		return "it is not Ready"
	}
	for _, pod := range node.Pods {
		if why := c.whyFixed(pod); why != "" {
			return why
		}
	}
	return ""
}

func (c *cluster) whyFixed(pod *snapshot.Pod) string {
	switch {
	case pod.Placeholder():
		return "it holds room for a Move"
	case !movable(pod):
		return ""
	case pod.Owner.Kind == "":
		return fmt.Sprintf("Pod %s has no owner to make it again", pod.Key())
	case !pod.Replaceable():
		return fmt.Sprintf("Pod %s runs to an end, and is left to finish", pod.Key())
	}
	// Karpenter lets a Pod that tolerates its taint go down with the node, but a Move evicts it.
	if !karpenter.Drains(pod) {
		if blockers := karpenter.PodBlockers(c.snap, pod, c.Now); len(blockers) > 0 {
			return blockers[0].Message
		}
	}
	if reasons := fit.Immovable(c.snap, pod); len(reasons) > 0 {
		return fmt.Sprintf("Pod %s %s", pod.Key(), reasons[0])
	}
	return ""
}

// reserveForPending sets room aside for the Pods that are about to need it, as Karpenter's simulation does.
func (c *cluster) reserveForPending() {
	// Room only shrinks here, so a Pod need not try the hosts that refused its twin.
	type twins struct {
		spec      *snapshot.PodSpec
		placement *fit.Placement
	}
	next := map[twins]int{}
	for _, pod := range c.snap.Pods {
		node := c.snap.Node(pod.Node)
		leaving := node != nil && (node.Deleting() || node.Disrupted()) && pod.Replaceable()
		if !movable(pod) || pod.Node != "" && !leaving {
			continue
		}
		key := twins{pod.Spec, c.state.Placement(pod)}
		for ; next[key] < len(c.hosts); next[key]++ {
			if h := c.hosts[next[key]]; h.receives && pod.Spec.Requests.Within(h.Free()) && c.state.Fits(pod, h.Node) {
				c.state.Place(&snapshot.Pod{Spec: &snapshot.PodSpec{Requests: pod.Spec.Requests}}, h.Node)
				if h.blocked == "" {
					h.blocked = fmt.Sprintf("Pod %s is about to need its room", pod.Key())
					h.kept = h.blocked
				}
				break
			}
		}
	}
}

// whyGated returns why the pool's settings keep a node that has no blocker from being consolidated, or "".
func (c *cluster) whyGated(node *snapshot.Node, p *pool) string {
	gates := c.rival.Gates(node)
	if len(gates) == 0 {
		switch {
		case c.settling(node, p):
			return "Karpenter has not marked its NodeClaim as Consolidatable"
		case p.keepsEmpty && simulate.Empty(node):
			return fmt.Sprintf("it is empty, and the Empty budget of the pool %s lets no node go", p.Name)
		}
		return ""
	}
	switch gates[0] {
	case simulate.Disabled:
		return fmt.Sprintf("the pool %s has consolidateAfter: Never", p.Name)
	case simulate.OnlyWhenEmpty:
		return fmt.Sprintf("the pool %s has the policy WhenEmpty", p.Name)
	case simulate.Unlabelled:
		return "it lacks its zone or capacity type label"
	default:
		return fmt.Sprintf("its Pods have not yet stood still for the consolidateAfter of the pool %s", p.Name)
	}
}

// settling reports whether the node is inside its pool's consolidateAfter. A saved cluster may be read long after,
// but its NodeClaims still say how things stood. Those of a static pool are never Consolidatable.
func (c *cluster) settling(node *snapshot.Node, p *pool) bool {
	if p == c.unpooled || node.Claim == nil || !p.waits() {
		return false
	}
	return simulate.Settles(p.NodePool, node).After(c.Now) ||
		!karpenter.Static(p.NodePool) && !karpenter.IsTrue(node.Claim.Status.Conditions, karpv1.ConditionTypeConsolidatable)
}

// waits reports whether the pool has a consolidateAfter above zero.
func (p *pool) waits() bool {
	after := p.Spec.Disruption.ConsolidateAfter.Duration
	return after != nil && *after > 0
}

// settle applies the pool's rules to a node that the plan has just sent Pods to.
func (h *host) settle() {
	rules := h.pool.Spec.Disruption
	h.receives = h.receives && !h.pool.waits()
	if h.kept == "" && (h.pool.waits() || rules.ConsolidateAfter.Duration == nil || rules.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty) {
		h.kept = "it has just gained Pods"
	}
}
