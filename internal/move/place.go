package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// placer finds room for Pods: on the existing nodes of their own pool first, then on nodes to launch.
type placer struct {
	snap  *snapshot.Snapshot
	spec  v1alpha1.MoveSpec
	state *fit.State
	// offLimits holds the nodes whose room may not be used.
	offLimits map[string]bool
	// earlier are the launches that the Move already has.
	earlier []v1alpha1.LaunchStatus
	// nodeStays is true if a Pod is to stay on the old node. A static pool would then have no node to give back.
	nodeStays bool

	spare  map[*snapshot.Node][]*fit.Node
	drafts []*draft
}

func newPlacer(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, state *fit.State, busy map[string]string) *placer {
	p := &placer{snap: snap, spec: spec, state: state, offLimits: map[string]bool{}, spare: map[*snapshot.Node][]*fit.Node{}}
	names := slices.Concat(spec.Retire, spec.Avoid, slices.Collect(maps.Keys(busy)))
	for _, other := range snap.Moves {
		if other.Status.Phase == "" || other.Status.Phase == v1alpha1.MovePending {
			names = append(names, other.Spec.Retire...)
		}
	}
	for _, name := range names {
		p.offLimits[name] = true
	}
	for _, name := range spec.Retire {
		if node := state.Node(name); node != nil {
			state.Cordon(node)
		}
	}
	return p
}

func (p *placer) lay(pods []*snapshot.Pod) (Layout, []Obstacle) {
	pods = slices.Clone(pods)
	slices.SortStableFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(b.Spec.Requests.MilliCPU, a.Spec.Requests.MilliCPU), cmp.Compare(b.Spec.Requests.Memory, a.Spec.Requests.Memory))
	})
	var layout Layout
	// A Pod with affinity to another may fit only after that one has found its place.
	for placed := true; placed && len(pods) > 0; {
		placed = false
		pods = slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool {
			entry := newEntry(p.snap, pod)
			if entry.To = p.place(pod); entry.To == "" {
				return false
			}
			layout.Pods, placed = append(layout.Pods, entry), true
			return true
		})
	}
	var obstacles []Obstacle
	for _, pod := range pods {
		if entry := newEntry(p.snap, pod); p.spec.Mode == v1alpha1.ModePartial && len(layout.Pods) > 0 {
			leaveBehind(&entry)
			layout.Pods = append(layout.Pods, entry)
		} else {
			obstacles = append(obstacles, p.whyNot(pod))
		}
	}
	for _, d := range p.drafts {
		if len(d.pods) > 0 {
			launch, notices, refusals := p.request(d)
			layout.Launches, layout.Notices = append(layout.Launches, launch), append(layout.Notices, notices...)
			obstacles = append(obstacles, refusals...)
		}
	}
	return layout, append(obstacles, overLimits(p.snap, layout.Launches)...)
}

// place moves the Pod in the state and returns where to, or "".
func (p *placer) place(pod *snapshot.Pod) string {
	source := p.snap.Node(pod.Node)
	p.state.Remove(pod)
	for _, node := range p.spareFor(source) {
		if p.state.Fits(pod, node) {
			p.state.Place(pod, node)
			return node.Name()
		}
	}
	for d := range p.draftsFor(source) {
		if p.state.Fits(pod, d.node) {
			p.state.Place(pod, d.node)
			d.pods = append(d.pods, pod)
			return d.node.Name()
		}
	}
	p.state.Place(pod, p.state.Node(pod.Node))
	return ""
}

func (p *placer) whyNot(pod *snapshot.Pod) Obstacle {
	message := fmt.Sprintf("Pod %s fits on no other node", pod.Key())
	p.state.Remove(pod)
	defer p.state.Place(pod, p.state.Node(pod.Node))
	for d := range p.draftsFor(p.snap.Node(pod.Node)) {
		if reasons := p.state.Why(pod, d.node); len(reasons) > 0 {
			message = fmt.Sprintf("Pod %s fits on no other node, nor on a new one like its own: %s", pod.Key(), reasons[0])
		}
	}
	return Obstacle{Kind: CannotLaunch, Pod: pod, Message: message}
}

// spareFor returns the existing nodes that may take a node's Pods. The emptiest is first, as kube-scheduler would
// choose it too, and a Move then locks few nodes.
func (p *placer) spareFor(source *snapshot.Node) []*fit.Node {
	if nodes, known := p.spare[source]; known {
		return nodes
	}
	var nodes []*fit.Node
	pool := p.poolFor(source)
	// A static pool keeps its size, so a node that it does not launch first it would launch afterwards.
	if !karpenter.Static(pool) || !mayRaise(p.snap, pool) || len(p.earlier) > 0 || p.nodeStays {
		like := labels.SelectorFromValidatedSet(p.shared(source, p.match().RequiredKeys()))
		for _, node := range p.snap.PoolNodes(pool.Name) {
			if node.InService() && !p.offLimits[node.Name] && like.Matches(node.Labels) {
				nodes = append(nodes, p.state.Node(node.Name))
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b *fit.Node) int { return cmp.Compare(b.Free().MilliCPU, a.Free().MilliCPU) })
	p.spare[source] = nodes
	return nodes
}

func (p *placer) match() rotationv1.MatchNodeRequirements {
	return ptr.Deref(p.spec.Surge.MatchNodeRequirements, rotationv1.MatchNodeRequirements{})
}

func (p *placer) poolFor(source *snapshot.Node) *karpv1.NodePool {
	if preferred := p.snap.Pool(p.spec.PreferredPool); preferred != nil && !karpenter.Static(preferred) {
		return preferred
	}
	return p.snap.Pool(source.Pool())
}

// shared returns the source's labels for these keys. A preferred pool is often preferred for differing in one of
// them, such as the capacity type, so there only the values that it allows are kept.
func (p *placer) shared(source *snapshot.Node, keys []string) labels.Set {
	pool := p.poolFor(source)
	allowed := karpenter.Requirements(pool)
	set := labels.Set{}
	for _, key := range keys {
		if value, ok := source.Labels[key]; ok && (pool.Name == source.Pool() || allowed.Get(key).Has(value)) {
			set[key] = value
		}
	}
	return set
}
