package catalog

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Market is a catalog as one cluster sees it: corrected by the live nodes, and narrowed by each pool's requirements.
// It is safe for concurrent use.
type Market struct {
	catalog *Catalog
	// seen and seenInPool hold the least allocatable among the live nodes of a type.
	seen       map[string]snapshot.Resources
	seenInPool map[poolAndType]snapshot.Resources
	typeLabels map[string]map[string]string
	// zoneLabels has an entry for every zone in use.
	zoneLabels map[string]map[string]string
	pools      map[string]func() poolOptions
}

type poolAndType struct{ pool, instanceType string }

// Resolve applies a catalog to a cluster. A nil catalog gives a market without prices and without options.
func Resolve(catalog *Catalog, snap *snapshot.Snapshot) *Market {
	m := &Market{
		catalog:    catalog,
		seen:       map[string]snapshot.Resources{},
		seenInPool: map[poolAndType]snapshot.Resources{},
		typeLabels: map[string]map[string]string{},
		zoneLabels: map[string]map[string]string{},
		pools:      map[string]func() poolOptions{},
	}
	if catalog == nil {
		return m
	}
	for _, node := range snap.Nodes {
		m.learn(node)
	}
	for _, pool := range snap.Pools {
		m.pools[pool.Name] = sync.OnceValue(func() poolOptions { return m.optionsOf(pool, snap.PoolNodes(pool.Name)) })
	}
	return m
}

// HasPrices reports whether there is a catalog.
func (m *Market) HasPrices() bool { return m.catalog != nil }

// NodePrice returns what a node costs per hour, and whether that is known.
func (m *Market) NodePrice(node *snapshot.Node) (float64, bool) { return m.catalog.NodePrice(node) }

// NodeCapacity returns what a node counts against its pool's limits. KWOK's nodes understate their capacity, so it is
// never taken to be less than their allocatable.
func (m *Market) NodeCapacity(node *snapshot.Node) snapshot.Resources {
	if node.Allocatable.Within(node.Capacity) {
		return node.Capacity
	}
	if t := m.catalog.Type(node.InstanceType()); t != nil {
		return t.Capacity
	}
	return node.Allocatable
}

// Options returns what a pool's requirements let it launch now, at a known price, cheapest first. It does not look at
// the pool's limits or minValues. The result is shared, and must not be changed.
func (m *Market) Options(pool string) []*Option { return m.pool(pool).options }

// Undecided returns the keys of the pool's requirements that the catalog cannot answer for some instance types.
// Options leaves those types out.
func (m *Market) Undecided(pool string) []string { return m.pool(pool).undecided }

func (m *Market) pool(name string) poolOptions {
	if options := m.pools[name]; options != nil {
		return options()
	}
	return poolOptions{}
}

func (m *Market) learn(node *snapshot.Node) {
	if zone := node.Zone(); zone != "" {
		learnLabels(m.zoneLabels, zone, node, describesZone)
	}
	// Until a node is initialized, its device plugins may not have reported.
	if name := node.InstanceType(); name != "" && node.Initialized() && node.Allocatable.MilliCPU > 0 {
		learnLabels(m.typeLabels, name, node, describesType)
		keepLeast(m.seen, name, node.Allocatable)
		keepLeast(m.seenInPool, poolAndType{node.Pool(), name}, node.Allocatable)
	}
}

func learnLabels(learned map[string]map[string]string, subject string, node *snapshot.Node, relevant func(key string) bool) {
	if learned[subject] == nil {
		learned[subject] = map[string]string{}
	}
	for key, value := range node.Labels {
		if relevant(key) {
			learned[subject][key] = value
		}
	}
}

func keepLeast[K comparable](least map[K]snapshot.Resources, key K, r snapshot.Resources) {
	if known, ok := least[key]; ok {
		r.MilliCPU, r.Memory = min(r.MilliCPU, known.MilliCPU), min(r.Memory, known.Memory)
		r.Storage, r.Pods = min(r.Storage, known.Storage), min(r.Pods, known.Pods)
		r.Extended = maps.Clone(r.Extended)
		for name, amount := range r.Extended {
			r.Extended[name] = min(amount, known.Extended[name])
		}
	}
	least[key] = r
}

// nodeClassTraits are what a pool's live nodes reveal about settings that Belay cannot read.
type nodeClassTraits struct {
	// maxPods is zero unless the kubelet allows fewer Pods than the catalog says.
	maxPods int64
	storage int64
	labels  map[string]string
}

func (m *Market) traitsOfPool(pool *karpv1.NodePool, nodes []*snapshot.Node) nodeClassTraits {
	var class nodeClassTraits
	for _, node := range nodes {
		if !node.Initialized() {
			continue
		}
		if t := m.catalog.Type(node.InstanceType()); t != nil && node.Allocatable.Pods < t.Allocatable.Pods {
			class.maxPods = max(class.maxPods, node.Allocatable.Pods)
		}
		if class.storage == 0 || node.Allocatable.Storage < class.storage {
			class.storage = node.Allocatable.Storage
		}
		// Labels that people put on a Node are not on its NodeClaim, and a new node would not have them.
		if node.Claim == nil || node.Claim.Annotations[karpv1.NodePoolHashAnnotationKey] != pool.Annotations[karpv1.NodePoolHashAnnotationKey] {
			continue
		}
		if class.labels == nil {
			class.labels = maps.Clone(node.Claim.Labels)
		}
		maps.DeleteFunc(class.labels, func(key, value string) bool { return node.Claim.Labels[key] != value || variesByNode(key) })
	}
	return class
}

func variesByNode(key string) bool {
	return describesType(key) || describesZone(key) ||
		slices.Contains([]string{corev1.LabelHostname, karpv1.CapacityTypeLabelKey, "kwok-partition"}, key)
}

func (m *Market) allocatable(pool string, t *InstanceType, class nodeClassTraits) snapshot.Resources {
	if seen, ok := m.seenInPool[poolAndType{pool, t.Name}]; ok {
		return seen
	}
	allocatable, ok := m.seen[t.Name]
	if !ok {
		allocatable = t.Allocatable
	}
	if class.maxPods > 0 {
		allocatable.Pods = min(allocatable.Pods, class.maxPods)
	}
	// The disk is set by the pool's node class, so another pool's node says nothing about it.
	switch {
	case t.Allocatable.Storage > 0:
		allocatable.Storage = t.Allocatable.Storage
	case class.storage > 0:
		allocatable.Storage = class.storage
	default:
		allocatable.Storage = lowStorage
	}
	return allocatable
}
