// Package snapshot is the one model of a cluster that every decision reads. It is compact and read-only, and is
// filled alike from files and from watches.
package snapshot

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
)

// Snapshot is a cluster at one moment. Nothing in it may be changed: snapshots share their parts. Beware of
// Karpenter's StatusConditions method, which changes its object. Every list is sorted by namespace and name.
type Snapshot struct {
	Pools []*karpv1.NodePool
	// Claims includes the NodeClaims that have no Node yet.
	Claims []*karpv1.NodeClaim
	Nodes  []*Node
	// Pods includes those that are pending or terminal.
	Pods []*Pod
	// DaemonSets holds the Pod that each DaemonSet would run on a new node.
	DaemonSets []*Pod
	// Workloads is sorted by kind first.
	Workloads []*Workload
	PDBs      []*PDB
	Events    []*Event

	RotationPolicies []*rotationv1.RotationPolicy
	Moves            []*v1alpha1.Move
	Brakes           []*v1alpha1.Brake

	ConsolidationPolicies []*v1alpha1.ConsolidationPolicy
	LiveConfigs           []*v1alpha1.LiveConfig

	nodes      map[string]*Node
	claimNodes map[string]*Node
	workloads  map[WorkloadKey]*Workload
	pdbs       map[string][]*PDB
	namespaces map[objectKey]labels.Set
	claimed    map[objectKey]string
	volumes    map[objectKey]*Volume
	members    func() map[WorkloadKey][]*Pod
}

// Node returns the Node of that name, or nil.
func (s *Snapshot) Node(name string) *Node { return s.nodes[name] }

// NodeOfClaim returns the Node of the NodeClaim of that name, or nil.
func (s *Snapshot) NodeOfClaim(name string) *Node { return s.claimNodes[name] }

// Pool returns the NodePool of that name, or nil.
func (s *Snapshot) Pool(name string) *karpv1.NodePool { return named(s.Pools, name) }

// Claim returns the NodeClaim of that name, or nil.
func (s *Snapshot) Claim(name string) *karpv1.NodeClaim { return named(s.Claims, name) }

// Move returns the Move of that name, or nil.
func (s *Snapshot) Move(name string) *v1alpha1.Move { return named(s.Moves, name) }

func named[T interface{ GetName() string }](sorted []T, name string) (found T) {
	i, ok := slices.BinarySearchFunc(sorted, name, func(object T, name string) int { return cmp.Compare(object.GetName(), name) })
	if ok {
		return sorted[i]
	}
	return found
}

// PoolNodes returns the Nodes of one NodePool.
func (s *Snapshot) PoolNodes(pool string) []*Node {
	var nodes []*Node
	for _, node := range s.Nodes {
		if node.Pool() == pool {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Pod returns the Pod with the key namespace/name, or nil.
func (s *Snapshot) Pod(key string) *Pod {
	namespace, name, _ := strings.Cut(key, "/")
	if pods := s.PodsIn(namespace); len(pods) > 0 {
		if i, ok := slices.BinarySearchFunc(pods, name, func(p *Pod, name string) int { return cmp.Compare(p.Name, name) }); ok {
			return pods[i]
		}
	}
	return nil
}

// PodsIn returns the Pods of one namespace.
func (s *Snapshot) PodsIn(namespace string) []*Pod {
	from := sort.Search(len(s.Pods), func(i int) bool { return s.Pods[i].Namespace >= namespace })
	to := sort.Search(len(s.Pods), func(i int) bool { return s.Pods[i].Namespace > namespace })
	return s.Pods[from:to:to]
}

// NamespaceLabels returns a namespace's labels. One that the input lacks still has its name label.
func (s *Snapshot) NamespaceLabels(name string) labels.Set {
	if set, ok := s.namespaces[objectKey{name: name}]; ok {
		return set
	}
	return labels.Set{corev1.LabelMetadataName: name}
}

// PDBsOf returns the PDBs that select the Pod.
func (s *Snapshot) PDBsOf(pod *Pod) []*PDB {
	var matching []*PDB
	for _, pdb := range s.pdbs[pod.Namespace] {
		if pdb.Selector.Matches(pod.Labels) {
			matching = append(matching, pdb)
		}
	}
	return matching
}

// Volume returns the volume that a PersistentVolumeClaim is bound to, or nil if the input lacks either.
func (s *Snapshot) Volume(namespace, claim string) *Volume {
	return s.volumes[objectKey{name: s.claimed[objectKey{namespace, claim}]}]
}

// Workload returns a Deployment, ReplicaSet or StatefulSet, or nil.
func (s *Snapshot) Workload(key WorkloadKey) *Workload { return s.workloads[key] }

// WorkloadOf returns the key of the Pod's owner or, through a ReplicaSet, of the owner's owner.
func (s *Snapshot) WorkloadOf(pod *Pod) WorkloadKey {
	key := WorkloadKey{Namespace: pod.Namespace, Owner: pod.Owner}
	if set := s.workloads[key]; set != nil && key.Kind == KindReplicaSet && set.Controller.Kind != "" {
		key.Owner = set.Controller
	}
	return key
}

// Members returns the Pods for which WorkloadOf gives this key.
func (s *Snapshot) Members(key WorkloadKey) []*Pod { return s.members()[key] }

// Setting returns an annotation from the Pod or, failing that, from its workload.
func (s *Snapshot) Setting(pod *Pod, annotation string) string {
	if value, ok := pod.Annotations[annotation]; ok {
		return value
	}
	if workload := s.Workload(s.WorkloadOf(pod)); workload != nil {
		return workload.Annotations[annotation]
	}
	return ""
}

// link joins the objects of a new snapshot, whose Nodes are its own copies.
func (s *Snapshot) link() {
	s.nodes = make(map[string]*Node, len(s.Nodes))
	byProvider := make(map[string]*Node, len(s.Nodes))
	for _, node := range s.Nodes {
		s.nodes[node.Name] = node
		if node.ProviderID != "" {
			byProvider[node.ProviderID] = node
		}
	}
	s.claimNodes = make(map[string]*Node, len(s.Claims))
	for _, claim := range s.Claims {
		node := byProvider[claim.Status.ProviderID]
		if claim.Status.ProviderID == "" {
			node = s.nodes[claim.Status.NodeName]
		}
		if node != nil {
			node.Claim, s.claimNodes[claim.Name] = claim, node
		}
	}
	for _, pod := range s.Pods {
		if node := s.nodes[pod.Node]; node != nil && !pod.Terminal() {
			node.Pods = append(node.Pods, pod)
		}
	}
	s.workloads = make(map[WorkloadKey]*Workload, len(s.Workloads))
	for _, workload := range s.Workloads {
		s.workloads[workload.WorkloadKey] = workload
	}
	s.pdbs = map[string][]*PDB{}
	for _, pdb := range s.PDBs {
		s.pdbs[pdb.Namespace] = append(s.pdbs[pdb.Namespace], pdb)
	}
	s.members = sync.OnceValue(func() map[WorkloadKey][]*Pod {
		members := map[WorkloadKey][]*Pod{}
		for _, pod := range s.Pods {
			if pod.Owner.Kind != "" {
				key := s.WorkloadOf(pod)
				members[key] = append(members[key], pod)
			}
		}
		return members
	})
}
