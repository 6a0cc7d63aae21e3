package snapshot

import (
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
)

// Object is a typed Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store collects objects and makes snapshots of them. It is safe for concurrent use.
type Store struct {
	shelves map[reflect.Type]shelf

	mu      sync.Mutex
	current *Snapshot
	changed chan struct{}

	pools            collection[*karpv1.NodePool]
	claims           collection[*karpv1.NodeClaim]
	nodes            collection[*Node]
	pods             collection[*Pod]
	daemonSets       collection[*Pod]
	deployments      collection[*Workload]
	replicaSets      collection[*Workload]
	statefulSets     collection[*Workload]
	pdbs             collection[*PDB]
	events           collection[*Event]
	namespaces       collection[labels.Set]
	claimed          collection[string]
	volumes          collection[*Volume]
	volumeLimits     collection[map[string]int]
	rotationPolicies collection[*rotationv1.RotationPolicy]
	moves            collection[*v1alpha1.Move]
	brakes           collection[*v1alpha1.Brake]

	consolidationPolicies collection[*v1alpha1.ConsolidationPolicy]
	liveConfigs           collection[*v1alpha1.LiveConfig]
}

// shelf is a collection seen without its type.
type shelf struct {
	// compact does the costly part outside the lock, and returns the part that needs it.
	compact func(Object) (put func() bool)
	delete  func(objectKey)
	remove  func(gone func(objectKey) bool)
}

func shelve[O Object, T any](s *Store, c *collection[T], compact func(O) T) {
	s.shelves[reflect.TypeFor[O]()] = shelf{
		compact: func(object Object) func() bool {
			key, version, value := keyOf(object), object.GetResourceVersion(), compact(object.(O))
			return func() bool { return c.put(key, version, value) }
		},
		delete: c.delete,
		remove: c.remove,
	}
}

func whole[O Object](object O) O {
	object.SetManagedFields(nil)
	return object
}

// NewStore returns an empty store.
func NewStore() *Store {
	s := &Store{shelves: map[reflect.Type]shelf{}, changed: make(chan struct{})}
	// The runtime holds the interner for its cleanups. As a field, it would keep the Store alive for ever.
	in := &interner{}
	// A pool keeps its managed fields: they tell who has asked for its replicas.
	shelve(s, &s.pools, func(p *karpv1.NodePool) *karpv1.NodePool { return p })
	shelve(s, &s.claims, whole[*karpv1.NodeClaim])
	shelve(s, &s.nodes, nodeOf)
	shelve(s, &s.pods, in.pod)
	shelve(s, &s.daemonSets, in.daemonSet)
	shelve(s, &s.deployments, in.deployment)
	shelve(s, &s.replicaSets, func(r *appsv1.ReplicaSet) *Workload {
		return in.workload(KindReplicaSet, &r.ObjectMeta, r.Spec.Replicas, &r.Spec.Template)
	})
	shelve(s, &s.statefulSets, func(r *appsv1.StatefulSet) *Workload {
		return in.workload(KindStatefulSet, &r.ObjectMeta, r.Spec.Replicas, &r.Spec.Template)
	})
	shelve(s, &s.pdbs, func(b *policyv1.PodDisruptionBudget) *PDB { return pdbOf(whole(b)) })
	shelve(s, &s.events, eventOf)
	shelve(s, &s.namespaces, func(n *corev1.Namespace) labels.Set {
		return labels.Merge(n.Labels, labels.Set{corev1.LabelMetadataName: n.Name})
	})
	shelve(s, &s.claimed, func(c *corev1.PersistentVolumeClaim) string { return c.Spec.VolumeName })
	shelve(s, &s.volumes, volumeOf)
	shelve[*storagev1.CSINode](s, &s.volumeLimits, volumeLimitsOf)
	shelve(s, &s.rotationPolicies, whole[*rotationv1.RotationPolicy])
	shelve(s, &s.moves, whole[*v1alpha1.Move])
	shelve(s, &s.brakes, whole[*v1alpha1.Brake])
	shelve(s, &s.consolidationPolicies, whole[*v1alpha1.ConsolidationPolicy])
	shelve(s, &s.liveConfigs, whole[*v1alpha1.LiveConfig])
	return s
}

// Of returns a snapshot of the objects.
func Of(objects ...Object) *Snapshot {
	store := NewStore()
	for _, object := range objects {
		store.Put(object)
	}
	return store.Snapshot()
}

// Put adds or replaces an object, unless the store has a later version or Kinds does not list it. The store keeps
// parts of the object, so the caller must not change it afterwards.
func (s *Store) Put(object Object) {
	if shelf, ok := s.shelves[reflect.TypeOf(object)]; ok {
		s.change(shelf.compact(object))
	}
}

// Delete removes an object.
func (s *Store) Delete(object Object) {
	if shelf, ok := s.shelves[reflect.TypeOf(object)]; ok {
		s.change(func() bool { shelf.delete(keyOf(object)); return true })
	}
}

// Retain removes the objects of the example's kind that keep does not accept.
func (s *Store) Retain(example Object, keep func(namespace, name string) bool) {
	if shelf, ok := s.shelves[reflect.TypeOf(example)]; ok {
		s.change(func() bool { shelf.remove(func(k objectKey) bool { return !keep(k.namespace, k.name) }); return true })
	}
}

func (s *Store) change(apply func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if apply() && s.current != nil {
		s.current = nil
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// Snapshot returns the cluster as the store knows it now.
func (s *Store) Snapshot() *Snapshot {
	snap, _ := s.Watch()
	return snap
}

// Braked reports whether there is a Brake, without the cost of a snapshot.
func (s *Store) Braked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.brakes.entries) > 0
}

// Watch returns a snapshot, and a channel that closes once the snapshot is out of date.
func (s *Store) Watch() (*Snapshot, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.current = s.assemble()
	}
	return s.current, s.changed
}

func (s *Store) assemble() *Snapshot {
	snap := &Snapshot{
		Pools: s.pools.sorted(), Claims: s.claims.sorted(), Pods: s.pods.sorted(), DaemonSets: s.daemonSets.sorted(),
		Workloads: slices.Concat(s.deployments.sorted(), s.replicaSets.sorted(), s.statefulSets.sorted()),
		PDBs:      s.pdbs.sorted(), Events: s.events.sorted(),
		RotationPolicies: s.rotationPolicies.sorted(), Moves: s.moves.sorted(), Brakes: s.brakes.sorted(),
		ConsolidationPolicies: s.consolidationPolicies.sorted(), LiveConfigs: s.liveConfigs.sorted(),
		namespaces: s.namespaces.byKey(), claimed: s.claimed.byKey(), volumes: s.volumes.byKey(),
	}
	limits := s.volumeLimits.byKey()
	for _, stored := range s.nodes.sorted() {
		node := *stored
		node.VolumeLimits = limits[objectKey{name: node.Name}]
		snap.Nodes = append(snap.Nodes, &node)
	}
	snap.link()
	return snap
}
