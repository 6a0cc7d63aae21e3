package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// maxRefusals bounds the Pods that are explained: each costs a question to every node.
const maxRefusals = 3

// Refusal says why no other node takes a Pod.
type Refusal struct {
	Pod *snapshot.Pod
	// Obstacles sort the other nodes by the first thing that keeps the Pod off each, nearest miss first.
	Obstacles []Obstacle
}

// Obstacle keeps a Pod off some nodes. Its reason is worded for the first of them.
type Obstacle struct {
	fit.Reason
	// Preferred is true of a soft constraint, which Karpenter enforces as long as a new node can meet it.
	Preferred bool
	Node      string
	Nodes     int
}

// PoolRefusal is why a pool launches nothing for a Pod.
type PoolRefusal struct {
	Pool string
	fit.Reason
}

// The kinds of reason that are Karpenter's own.
const (
	// Unsettled: the node has room, but is within its consolidateAfter.
	Unsettled fit.Kind = "Unsettled"
	// OutOfService: the node has room, but is not ready, not initialized or leaving.
	OutOfService fit.Kind = "OutOfService"
	// Limits: the pool's limits leave no room for a node that is large enough.
	Limits fit.Kind = "Limits"
	// NoOptions: the pool's requirements match nothing in the catalog.
	NoOptions fit.Kind = "NoOptions"
	// NotLaunching: the pool is static, not ready or being deleted.
	NotLaunching fit.Kind = "NotLaunching"
)

// nearness ranks obstacles: the earlier, the less would have to change.
var nearness = []fit.Kind{
	Unsettled, OutOfService, fit.Cordoned, fit.TopologySpread, fit.PodAntiAffinity, fit.PodAffinity, fit.HostPort, fit.VolumeLimit,
	fit.Resources, fit.VolumeZone, fit.NodeAffinity, fit.NodeSelector, fit.Taint,
}

func (o Obstacle) distance() int {
	if o.Preferred {
		return -1
	}
	return slices.Index(nearness, o.Kind)
}

func (p *packing) refuse(pod *snapshot.Pod, wishes []preference) {
	if p.explain && len(p.refusals) < maxRefusals && !slices.ContainsFunc(p.refusals, func(r Refusal) bool { return r.Pod.Spec == pod.Spec }) {
		p.refusals = append(p.refusals, Refusal{Pod: pod, Obstacles: p.obstacles(pod, wishes)})
	}
}

func (p *packing) poolRefusals() (refusals []PoolRefusal) {
	if p.explain && len(p.stranded) > 0 && p.market.HasPrices() {
		for _, pool := range p.snap.Pools {
			refusals = append(refusals, PoolRefusal{pool.Name, p.poolObstacle(p.stranded[0], pool)})
		}
	}
	return refusals
}

// obstacles leaves out the nodes that the Pod's selectors and tolerations exclude, unless that is all of them.
func (p *packing) obstacles(pod *snapshot.Pod, wishes []preference) []Obstacle {
	others := p.others(pod)
	var obstacles []Obstacle
	full := -1
	for _, other := range others.nodes {
		node := p.state.Node(other.Name)
		if p.leaving[node] {
			continue
		}
		// Wording a reason is slow, and lack of room is by far the most common.
		short := others.admitted && !pod.Spec.Requests.Within(node.Free())
		if short && full >= 0 {
			obstacles[full].Nodes++
			continue
		}
		obstacle, found := p.obstacle(pod, other, wishes)
		if !found {
			continue
		}
		i := slices.IndexFunc(obstacles, func(o Obstacle) bool { return o.Kind == obstacle.Kind && o.Preferred == obstacle.Preferred })
		if i < 0 {
			i, obstacles = len(obstacles), append(obstacles, obstacle)
		}
		if obstacles[i].Nodes++; obstacle.Kind == fit.Resources {
			full = i
		}
	}
	slices.SortStableFunc(obstacles, func(a, b Obstacle) int { return a.distance() - b.distance() })
	return obstacles
}

// neighbours are the nodes worth asking about a Pod.
type neighbours struct {
	nodes    []*snapshot.Node
	admitted bool
}

func (p *packing) others(pod *snapshot.Pod) neighbours {
	placement := p.state.Placement(pod)
	nodes, known := p.eligible[placement]
	if !known {
		nodes = slices.DeleteFunc(slices.Clone(p.snap.Nodes), func(node *snapshot.Node) bool { return !placement.Admits(p.state.Node(node.Name)) })
		p.eligible[placement] = nodes
	}
	if slices.ContainsFunc(nodes, func(node *snapshot.Node) bool { return node.Name != pod.Node }) {
		return neighbours{nodes, true}
	}
	return neighbours{p.snap.Nodes, false}
}

func (p *packing) obstacle(pod *snapshot.Pod, other *snapshot.Node, wishes []preference) (obstacle Obstacle, found bool) {
	node := p.state.Node(other.Name)
	obstacle.Node = other.Name
	if reasons := p.state.Why(pod, node); len(reasons) > 0 {
		obstacle.Reason = reasons[0]
	} else if !other.InService() {
		obstacle.Reason = fit.Reason{Kind: OutOfService, Message: "cannot go to a node that is not ready or is leaving"}
	} else if p.settling(other) {
		obstacle.Reason = fit.Reason{Kind: Unsettled, Message: "cannot go to a node that is within its consolidateAfter"}
	} else if wish := unmet(wishes, node); wish != nil {
		obstacle.Reason, obstacle.Preferred = wish.Reason, true
	}
	return obstacle, obstacle.Kind != ""
}

// poolObstacle reports the furthest step that any of the pool's options gets to.
func (p *packing) poolObstacle(pod *snapshot.Pod, pool *karpv1.NodePool) fit.Reason {
	switch {
	case karpenter.Static(pool):
		return fit.Reason{Kind: NotLaunching, Message: "gets no new node from a static pool"}
	case !Launches(pool):
		return fit.Reason{Kind: NotLaunching, Message: "gets no new node from a pool that is not ready"}
	}
	variants := p.variantsOf(pool, p.keys)
	if len(variants) == 0 {
		return fit.Reason{Kind: NoOptions, Message: "gets no new node, because the requirements match nothing in the catalog"}
	}
	nearest := variants[0]
	if admitted := slices.DeleteFunc(slices.Clone(variants), func(v *variant) bool { return !p.state.Placement(pod).Admits(v.sample) }); len(admitted) > 0 {
		holds := func(v *variant) bool { return v.holds(pod.Spec.Requests) }
		if !slices.ContainsFunc(admitted, holds) {
			return fit.Reason{Kind: fit.Resources, Message: "fits no instance type that the requirements allow"}
		}
		if !slices.ContainsFunc(p.withinLimits(pool, admitted), holds) {
			return fit.Reason{Kind: Limits, Message: "needs a node that the limits leave no room for"}
		}
		nearest = admitted[0]
	}
	node := p.launch(pool, nearest.options[0], pod)
	defer p.state.Retire(node)
	if reasons := p.state.Why(pod, node); len(reasons) > 0 {
		return reasons[0]
	}
	return fit.Reason{Kind: fit.TopologySpread, Subject: corev1.LabelTopologyZone, Message: "may not go to the zones in which a large enough node is offered"}
}
