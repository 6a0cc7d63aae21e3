package fit

import (
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Tally counts, for each value of a topology key, the Pods that one selector matches. All affinity terms and spread
// constraints that ask the same question share one.
type Tally struct {
	// Key is the topology key.
	Key string

	selector   labels.Selector
	namespaces []string
	// namespaceSelector is nil if only the listed namespaces count.
	namespaceSelector labels.Selector
	// scope is nil for affinity, which counts on every node.
	scope *scope

	members  []*member
	matching domains
	// repelling counts the Pods whose required anti-affinity keeps the matching Pods away.
	repelling domains
}

type tallyKey struct {
	key, selector, namespaces, namespaceSelector string
	scope                                        *scope
}

// domains counts by the value of a topology key, and holds no zeros.
type domains map[string]int

func (d domains) add(node *Node, key string, delta int) {
	if value, ok := node.labels[key]; ok {
		if d[value] += delta; d[value] == 0 {
			delete(d, value)
		}
	}
}

func (d domains) at(node *Node, key string) int {
	if value, ok := node.labels[key]; ok {
		return d[value]
	}
	return 0
}

// Matching returns how many matching Pods the node's domain holds.
func (t *Tally) Matching(node *Node) int { return t.matching.at(node, t.Key) }

// Repelling returns how many Pods in the node's domain have a required anti-affinity to the matching Pods.
func (t *Tally) Repelling(node *Node) int { return t.repelling.at(node, t.Key) }

// Covers reports whether Pods on the node count.
func (t *Tally) Covers(node *Node) bool {
	if t.scope != nil {
		return t.scope.covers(node)
	}
	return node.labels.Has(t.Key)
}

func (t *Tally) count(node *Node, delta int) {
	if t.scope == nil || t.scope.covers(node) {
		t.matching.add(node, t.Key, delta)
	}
}

func (t *Tally) selects(snap *snapshot.Snapshot, pod *snapshot.Pod) bool {
	if t.scope != nil && pod.Terminating() {
		return false
	}
	inNamespace := slices.Contains(t.namespaces, pod.Namespace) ||
		t.namespaceSelector != nil && t.namespaceSelector.Matches(snap.NamespaceLabels(pod.Namespace))
	return inNamespace && t.selector.Matches(pod.Labels)
}

// least returns the count of the emptiest domain, as a spread constraint sees it.
func (t *Tally) least(minDomains int) int {
	if known := len(t.scope.nodes); known < minDomains || len(t.matching) < known || known == 0 {
		return 0
	}
	least := math.MaxInt
	for _, count := range t.matching {
		least = min(least, count)
	}
	return least
}

// tally returns the shared Tally that equals t, counting its Pods if it is new.
func (s *State) tally(t *Tally) *Tally {
	key := tallyKey{key: t.Key, selector: selectorText(t.selector), namespaces: strings.Join(t.namespaces, ","), scope: t.scope}
	if t.namespaceSelector != nil {
		key.namespaceSelector = selectorText(t.namespaceSelector)
	}
	if known := s.tallies[key]; known != nil {
		return known
	}
	s.tallies[key] = t
	s.tallyList = append(s.tallyList, t)
	t.matching, t.repelling = domains{}, domains{}
	for _, pod := range s.candidates(t) {
		if t.selects(s.snap, pod) {
			t.enrol(s.resident(pod))
		}
	}
	for _, m := range s.strangers {
		if t.selects(s.snap, m.pod) {
			t.enrol(m)
		}
	}
	return t
}

// selectorText tells the selector of nothing from that of everything, which both print as "".
func selectorText(selector labels.Selector) string {
	if _, selectable := selector.Requirements(); !selectable {
		return "nothing"
	}
	return "{" + selector.String() + "}"
}

func (t *Tally) enrol(m *member) {
	m.tallies, t.members = append(m.tallies, t), append(t.members, m)
	for _, node := range m.on {
		t.count(node, 1)
	}
}

// candidates returns a short list that includes all of the snapshot's Pods that the tally selects.
func (s *State) candidates(t *Tally) []*snapshot.Pod {
	requirements, selectable := t.selector.Requirements()
	if !selectable {
		return nil
	}
	shortest := s.snap.Pods
	if t.namespaceSelector == nil && len(t.namespaces) == 1 {
		shortest = s.snap.PodsIn(t.namespaces[0])
	}
	const worthAnIndex = 64
	for _, requirement := range requirements {
		if op := requirement.Operator(); len(shortest) > worthAnIndex && (op == selection.Equals || op == selection.In) {
			var pods []*snapshot.Pod
			for _, value := range requirement.Values().List() {
				pods = append(pods, s.labelled(requirement.Key())[value]...)
			}
			if len(pods) < len(shortest) {
				shortest = pods
			}
		}
	}
	return shortest
}

func (s *State) labelled(key string) map[string][]*snapshot.Pod {
	if s.byLabel[key] == nil {
		index := map[string][]*snapshot.Pod{}
		for _, pod := range s.snap.Pods {
			if value, ok := pod.Labels[key]; ok {
				index[value] = append(index[value], pod)
			}
		}
		s.byLabel[key] = index
	}
	return s.byLabel[key]
}

// scope is the set of nodes that a spread constraint looks at.
type scope struct {
	scopeKey
	keys []string
	// nodes counts the covered nodes of each domain.
	nodes domains
	// covered remembers the answer of covers, by node id.
	covered []coverage
}

type coverage uint8

const (
	undecided coverage = iota
	inside
	outside
)

type scopeKey struct {
	key, allKeys string
	// affinity and taints are nil where the constraint's inclusion policy ignores them.
	affinity, taints *Placement
}

func (s *State) scope(key scopeKey) *scope {
	if s.scopes[key] == nil {
		made := &scope{scopeKey: key, keys: strings.Split(key.allKeys, ","), nodes: domains{}}
		for _, node := range s.nodes {
			made.count(node, 1)
		}
		s.scopes[key] = made
	}
	return s.scopes[key]
}

func (c *scope) count(node *Node, delta int) {
	if c.covers(node) {
		c.nodes.add(node, c.key, delta)
	}
}

func (c *scope) covers(node *Node) bool {
	if node.id >= len(c.covered) {
		c.covered = append(c.covered, make([]coverage, node.id+1-len(c.covered))...)
	}
	if c.covered[node.id] == undecided {
		c.covered[node.id] = outside
		if !slices.ContainsFunc(c.keys, func(key string) bool { return !node.labels.Has(key) }) &&
			(c.affinity == nil || c.affinity.selects(node)) && (c.taints == nil || c.taints.tolerates(node)) {
			c.covered[node.id] = inside
		}
	}
	return c.covered[node.id] == inside
}
