// Package fit says whether a Pod can run on a node, and why not. It follows kube-scheduler's filters, and it is the
// only such check in Belay: rotation, consolidation and explain all ask it.
package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/belay-sh/belay/internal/snapshot"
)

// State is a changeable copy of a cluster. It builds its indexes on demand, so even its questions change it, and it
// is not safe for concurrent use.
type State struct {
	snap   *snapshot.Snapshot
	nodes  []*Node
	byName map[string]*Node
	serial int

	members map[*snapshot.Pod]*member
	// strangers are the members that the snapshot's Pods do not include.
	strangers []*member
	daemons   []daemon

	placements   map[string]*Placement
	bySpec       map[*snapshot.PodSpec]*Placement
	rules        map[rulesKey][]Rule
	tallies      map[tallyKey]*Tally
	tallyList    []*Tally
	scopes       map[scopeKey]*scope
	byLabel      map[string]map[string][]*snapshot.Pod
	repelIndexed bool
}

// Node is a node of a State: one of the snapshot's, or one that was launched.
type Node struct {
	id           int
	name         string
	labels       labels.Set
	taints       []corev1.Taint
	cordoned     bool
	free         snapshot.Resources
	volumeLimits map[string]int
	// pods may be the snapshot's own list, so it is copied before its first change.
	pods     []*snapshot.Pod
	ownsPods bool
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Free returns what the node's Pods leave of its allocatable.
func (n *Node) Free() snapshot.Resources { return n.free }

// Labels returns the node's labels, which must not be changed.
func (n *Node) Labels() labels.Set { return n.labels }

// Cordoned reports whether the node is closed to Pods.
func (n *Node) Cordoned() bool { return n.cordoned }

// Taints returns the node's taints, which must not be changed.
func (n *Node) Taints() []corev1.Taint { return n.taints }

// Pods returns the Pods on the node. The list is good until the node next changes.
func (n *Node) Pods() []*snapshot.Pod { return n.pods }

// member is what a State knows about one Pod. It is made when the Pod is first asked about.
type member struct {
	pod *snapshot.Pod
	// on has one node at most, except for a daemon's template, which stands for its Pod on every launched node.
	on []*Node
	// tallies count the Pod, and repels are those of its own required anti-affinity.
	tallies, repels []*Tally
	placement       *Placement
	rules           []Rule
	compiled        bool
}

// New returns the cluster as the snapshot has it.
func New(snap *snapshot.Snapshot) *State {
	s := &State{
		snap:       snap,
		byName:     make(map[string]*Node, len(snap.Nodes)),
		members:    map[*snapshot.Pod]*member{},
		placements: map[string]*Placement{},
		bySpec:     map[*snapshot.PodSpec]*Placement{},
		rules:      map[rulesKey][]Rule{},
		tallies:    map[tallyKey]*Tally{},
		scopes:     map[scopeKey]*scope{},
		byLabel:    map[string]map[string][]*snapshot.Pod{},
	}
	for _, from := range snap.Nodes {
		node := &Node{
			name: from.Name, labels: from.Labels, taints: from.Taints, cordoned: from.Cordoned,
			free: from.Allocatable, volumeLimits: from.VolumeLimits, pods: from.Pods,
		}
		for _, pod := range from.Pods {
			node.free = node.free.Minus(pod.Spec.Requests)
		}
		s.add(node)
	}
	return s
}

// Node returns the node of that name, or nil.
func (s *State) Node(name string) *Node { return s.byName[name] }

// NodeOf returns the node that the Pod is on, or nil.
func (s *State) NodeOf(pod *snapshot.Pod) *Node {
	if m := s.member(pod); len(m.on) > 0 {
		return m.on[0]
	}
	return nil
}

// Cordon closes the node to every Pod, even one that tolerates a cordon. Spread constraints that honour taints stop
// counting its Pods, as they do once Kubernetes has tainted a cordoned node.
func (s *State) Cordon(node *Node) {
	if !node.cordoned {
		node.cordoned = true
		s.retaint(node, append(slices.Clone(node.taints), cordonTaint))
	}
}

// Uncordon undoes Cordon.
func (s *State) Uncordon(node *Node) {
	node.cordoned = false
	s.retaint(node, slices.DeleteFunc(slices.Clone(node.taints), func(t corev1.Taint) bool { return t.MatchTaint(&cordonTaint) }))
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (s *State) retaint(node *Node, taints []corev1.Taint) {
	count := func(delta int) {
		for _, pod := range node.pods {
			if m := s.members[pod]; m != nil {
				m.count(node, delta)
			}
		}
		for _, scope := range s.scopes {
			scope.count(node, delta)
		}
	}
	count(-1)
	node.taints = taints
	for _, scope := range s.scopes {
		if scope.taints != nil {
			scope.covered[node.id] = undecided
		}
	}
	count(1)
}

// Remove takes the Pod off its node, if it is on one.
func (s *State) Remove(pod *snapshot.Pod) {
	if m := s.member(pod); len(m.on) > 0 {
		s.unbind(m, m.on[0])
	}
}

// Place moves the Pod to the node, whether it fits or not.
func (s *State) Place(pod *snapshot.Pod, node *Node) {
	s.Remove(pod)
	m := s.member(pod)
	if repelsOthers(pod) {
		s.compile(m)
	}
	s.bind(m, node)
}

// Retire takes the node out of the cluster, along with the Pods that are still on it.
func (s *State) Retire(node *Node) {
	for len(node.pods) > 0 {
		s.unbind(s.member(node.pods[len(node.pods)-1]), node)
	}
	s.nodes = withoutLast(s.nodes, node)
	delete(s.byName, node.name)
	for _, scope := range s.scopes {
		scope.count(node, -1)
	}
}

func (s *State) add(node *Node) {
	node.id = s.serial
	s.serial++
	s.nodes = append(s.nodes, node)
	s.byName[node.name] = node
	for _, scope := range s.scopes {
		scope.count(node, 1)
	}
}

func (s *State) member(pod *snapshot.Pod) *member {
	if m := s.members[pod]; m != nil {
		return m
	}
	if s.inSnapshot(pod) {
		return s.resident(pod)
	}
	m := &member{pod: pod}
	s.members[pod] = m
	s.strangers = append(s.strangers, m)
	for _, tally := range s.tallyList {
		if tally.selects(s.snap, pod) {
			tally.enrol(m)
		}
	}
	return m
}

func (s *State) inSnapshot(pod *snapshot.Pod) bool {
	if node := s.snap.Node(pod.Node); node != nil && slices.Contains(node.Pods, pod) {
		return true
	}
	return s.snap.Pod(pod.Key()) == pod
}

// resident is member for a Pod that is known to be the snapshot's.
func (s *State) resident(pod *snapshot.Pod) *member {
	m := s.members[pod]
	if m == nil {
		m = &member{pod: pod}
		if node := s.byName[pod.Node]; node != nil && !pod.Terminal() && s.snap.Node(pod.Node) != nil {
			m.on = []*Node{node}
		}
		s.members[pod] = m
	}
	return m
}

func (s *State) bind(m *member, node *Node) {
	node.ownPods()
	node.pods = append(node.pods, m.pod)
	node.free = node.free.Minus(m.pod.Spec.Requests)
	m.on = append(m.on, node)
	m.count(node, 1)
}

func (s *State) unbind(m *member, node *Node) {
	node.ownPods()
	node.pods = withoutLast(node.pods, m.pod)
	node.free = node.free.Plus(m.pod.Spec.Requests)
	m.on = withoutLast(m.on, node)
	m.count(node, -1)
}

func (m *member) count(node *Node, delta int) {
	for _, tally := range m.tallies {
		tally.count(node, delta)
	}
	for _, tally := range m.repels {
		tally.repelling.add(node, tally.Key, delta)
	}
}

func (n *Node) ownPods() {
	if !n.ownsPods {
		n.pods, n.ownsPods = slices.Clone(n.pods), true
	}
}

// withoutLast searches from the end, because what is removed has mostly just been added.
func withoutLast[T comparable](list []T, item T) []T {
	for i := len(list) - 1; i >= 0; i-- {
		if list[i] == item {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
