package fit

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Template describes a node that does not exist yet.
type Template struct {
	// Name must differ from that of every node in the State.
	Name   string
	Labels map[string]string
	// Taints are those that stay once the node has started.
	Taints       []corev1.Taint
	Allocatable  snapshot.Resources
	VolumeLimits map[string]int
}

// daemon is a Pod that comes with a node.
type daemon struct {
	pod *snapshot.Pod
	// seen is set for one that is known only from its Pods. It is then expected in the pool where it was seen.
	seen bool
	pool string
}

// Launch adds a node, with its hostname label and the DaemonSet Pods that it would run.
func (s *State) Launch(template Template) *Node {
	node := &Node{
		name:         template.Name,
		labels:       labels.Merge(template.Labels, labels.Set{corev1.LabelHostname: template.Name}),
		taints:       template.Taints,
		free:         template.Allocatable,
		volumeLimits: template.VolumeLimits,
		ownsPods:     true,
	}
	s.add(node)
	for _, d := range s.allDaemons() {
		if (!d.seen || d.pool == node.labels[karpv1.NodePoolLabelKey]) && s.Placement(d.pod).Admits(node) {
			m := s.member(d.pod)
			if repelsOthers(d.pod) {
				s.compile(m)
			}
			s.bind(m, node)
		}
	}
	return node
}

// Daemons returns the Pods that Launch chooses from.
func (s *State) Daemons() []*snapshot.Pod {
	var pods []*snapshot.Pod
	for _, d := range s.allDaemons() {
		pods = append(pods, d.pod)
	}
	return pods
}

// allDaemons also covers mirror Pods, and the DaemonSets that the input lacks, so that a new node's room is never
// overstated.
func (s *State) allDaemons() []daemon {
	if s.daemons != nil {
		return s.daemons
	}
	type identity struct {
		namespace, owner, pool string
		mirror                 *snapshot.PodSpec
	}
	known := map[identity]bool{}
	s.daemons = []daemon{}
	for _, pod := range s.snap.DaemonSets {
		known[identity{namespace: pod.Namespace, owner: pod.Owner.Name}] = true
		s.daemons = append(s.daemons, daemon{pod: pod})
	}
	for _, node := range s.snap.Nodes {
		for _, pod := range node.Pods {
			id := identity{namespace: pod.Namespace, owner: pod.Owner.Name}
			if !pod.Daemon() || pod.Terminating() || known[id] {
				continue
			}
			if id.pool = node.Pool(); pod.Owner.Kind == snapshot.KindNode {
				id.owner, id.mirror = "", pod.Spec
			}
			if !known[id] {
				known[id] = true
				template := &snapshot.Pod{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Owner: pod.Owner, Spec: pod.Spec}
				s.daemons = append(s.daemons, daemon{pod: template, seen: true, pool: id.pool})
			}
		}
	}
	return s.daemons
}
