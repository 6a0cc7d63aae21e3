package fit

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Fits reports whether the scheduler would let the Pod's successor run on the node. The Pod itself counts as gone
// from wherever it is.
func (s *State) Fits(pod *snapshot.Pod, node *Node) bool {
	if node.cordoned || !s.Placement(pod).Admits(node) {
		return false
	}
	c := check{State: s, pod: pod, node: node}
	c.run()
	return !c.failed
}

// Why returns every reason why the Pod does not fit the node, and none if it does.
func (s *State) Why(pod *snapshot.Pod, node *Node) []Reason {
	c := check{State: s, pod: pod, node: node, explain: true}
	c.placement()
	c.run()
	return c.reasons
}

// check is one question about a Pod and a node. Reasons are worded only when explain is set.
type check struct {
	*State
	pod     *snapshot.Pod
	node    *Node
	explain bool
	failed  bool
	reasons []Reason
}

func (c *check) fail(why func() Reason) {
	c.failed = true
	if c.explain {
		c.reasons = append(c.reasons, why())
	}
}

func (c *check) run() {
	c.indexRepelling()
	m := c.member(c.pod)
	rules := c.compile(m)
	free := c.node.free
	if len(m.on) == 1 {
		from := m.on[0]
		m.count(from, -1)
		defer m.count(from, 1)
		if from == c.node {
			free = free.Plus(c.pod.Spec.Requests)
		}
	}
	if c.resources(free); c.failed && !c.explain {
		return
	}
	c.ports()
	c.attachments()
	c.affinity(m, rules)
	c.antiAffinity(m, rules)
	c.spread(m, rules)
}

// placement words what Fits learns from the cordon and from Placement.Admits.
func (c *check) placement() {
	add := func(r Reason) { c.reasons = append(c.reasons, r) }
	p := c.Placement(c.pod)
	if c.node.cordoned {
		add(reason(Cordoned, "", "cannot go to a cordoned node"))
	}
	for _, key := range slices.Sorted(maps.Keys(p.selector)) {
		if have, ok := c.node.labels[key]; !ok || have != p.selector[key] {
			add(reason(NodeSelector, key, "needs a node labelled %s=%s", key, p.selector[key]))
		}
	}
	if !p.affinity.match(c.node) {
		add(reason(NodeAffinity, "", "has a required node affinity that the node does not match"))
	}
	for i := range c.node.taints {
		if taint := &c.node.taints[i]; p.barredBy(taint) && (!c.node.cordoned || taint.Key != corev1.TaintNodeUnschedulable) {
			add(reason(Taint, taint.Key, "does not tolerate the taint %s", taint.ToString()))
		}
	}
	if !p.reaches(c.node) {
		add(reason(VolumeZone, c.node.labels[corev1.LabelTopologyZone], "has a volume that the node cannot reach"))
	}
}

func (c *check) resources(free snapshot.Resources) {
	if c.pod.Spec.Requests.Within(free) {
		return
	}
	if c.failed = true; !c.explain {
		return
	}
	wanted, left := c.pod.Spec.Requests.List(), free.List()
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		want, have := wanted[name], left[name]
		if have.Sign() < 0 {
			have.Set(0)
		}
		switch {
		case want.Cmp(have) <= 0:
		case name == corev1.ResourcePods:
			c.reasons = append(c.reasons, reason(Resources, string(name), "needs a Pod slot, and none is free"))
		default:
			c.reasons = append(c.reasons, reason(Resources, string(name), "needs %s %s, and %s is free", &want, name, &have))
		}
	}
}

func (c *check) ports() {
	for _, port := range c.pod.Spec.HostPorts {
		for _, other := range c.node.pods {
			if other != c.pod && slices.ContainsFunc(other.Spec.HostPorts, func(used corev1.ContainerPort) bool { return clash(port, used) }) {
				c.fail(func() Reason {
					return reason(HostPort, strconv.Itoa(int(port.HostPort)), "needs host port %d, which %s uses", port.HostPort, other.Key())
				})
				break
			}
		}
	}
}

func clash(a, b corev1.ContainerPort) bool {
	const anyAddress = "0.0.0.0"
	addressA, addressB := cmp.Or(a.HostIP, anyAddress), cmp.Or(b.HostIP, anyAddress)
	return a.HostPort == b.HostPort && cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(addressA == addressB || addressA == anyAddress || addressB == anyAddress)
}

// Volumes returns the Pod's volumes that a CSI driver attaches.
func (s *State) Volumes(pod *snapshot.Pod) []*snapshot.Volume {
	var volumes []*snapshot.Volume
	for _, claims := range [...][]string{pod.Claims, pod.EphemeralClaims} {
		for _, claim := range claims {
			if volume := s.snap.Volume(pod.Namespace, claim); volume != nil && volume.Driver != "" && !slices.Contains(volumes, volume) {
				volumes = append(volumes, volume)
			}
		}
	}
	return volumes
}

func (c *check) attachments() {
	if len(c.node.volumeLimits) == 0 {
		return
	}
	wanted := c.Volumes(c.pod)
	if len(wanted) == 0 {
		return
	}
	attached, used := map[*snapshot.Volume]bool{}, map[string]int{}
	for _, other := range c.node.pods {
		for _, volume := range c.Volumes(other) {
			if other != c.pod && !attached[volume] {
				attached[volume] = true
				used[volume.Driver]++
			}
		}
	}
	for _, volume := range wanted {
		if limit, limited := c.node.volumeLimits[volume.Driver]; limited && !attached[volume] {
			if used[volume.Driver]++; used[volume.Driver] > limit {
				c.fail(func() Reason {
					return reason(VolumeLimit, volume.Driver, "would pass the node's limit of %d volumes of %s", limit, volume.Driver)
				})
				return
			}
		}
	}
}

// affinity follows kube-scheduler, where only a Pod that matches all of the terms satisfies any of them, and where
// the first Pod of a group that seeks its own kind may go anywhere.
func (c *check) affinity(m *member, rules []Rule) {
	var terms []*Tally
	for _, rule := range rules {
		if rule.Kind == PodAffinity && !rule.Preferred {
			terms = append(terms, rule.Tally)
		}
	}
	if len(terms) == 0 {
		return
	}
	counts := c.matchingAll(terms)
	first := matchesAll(m, terms) && !slices.ContainsFunc(counts, func(d domains) bool { return len(d) > 0 })
	for i, term := range terms {
		if !c.node.labels.Has(term.Key) || !first && counts[i].at(c.node, term.Key) == 0 {
			c.fail(func() Reason {
				return reason(PodAffinity, term.Key, "must share its %s with a Pod that matches %s", term.Key, term.selector)
			})
		}
	}
}

func matchesAll(m *member, terms []*Tally) bool {
	return !slices.ContainsFunc(terms, func(t *Tally) bool { return !slices.Contains(m.tallies, t) })
}

func (c *check) matchingAll(terms []*Tally) []domains {
	if len(terms) == 1 {
		return []domains{terms[0].matching}
	}
	counts := make([]domains, len(terms))
	for i, term := range terms {
		counts[i] = domains{}
		for _, other := range terms[0].members {
			if other.pod != c.pod && matchesAll(other, terms) {
				for _, node := range other.on {
					counts[i].add(node, term.Key, 1)
				}
			}
		}
	}
	return counts
}

func (c *check) antiAffinity(m *member, rules []Rule) {
	for _, rule := range rules {
		if tally := rule.Tally; rule.Kind == PodAntiAffinity && !rule.Preferred && tally.Matching(c.node) > 0 {
			c.fail(func() Reason {
				return reason(PodAntiAffinity, tally.Key, "must not share its %s with a Pod that matches %s", tally.Key, tally.selector)
			})
		}
	}
	for _, tally := range m.tallies {
		reported := slices.Contains(m.repels, tally) && tally.Matching(c.node) > 0
		if !reported && tally.Repelling(c.node) > 0 {
			c.fail(func() Reason {
				return reason(PodAntiAffinity, tally.Key, "is kept out of this %s by another Pod's anti-affinity to %s", tally.Key, tally.selector)
			})
		}
	}
}

func (c *check) spread(m *member, rules []Rule) {
	for _, rule := range rules {
		if rule.Kind != TopologySpread || rule.Preferred {
			continue
		}
		tally := rule.Tally
		if !c.node.labels.Has(tally.Key) {
			c.fail(func() Reason {
				return reason(TopologySpread, tally.Key, "spreads over %s, a label that the node lacks", tally.Key)
			})
			continue
		}
		skew := tally.Matching(c.node) - tally.least(rule.MinDomains)
		if slices.Contains(m.tallies, tally) {
			skew++
		}
		if skew > rule.MaxSkew {
			c.fail(func() Reason {
				return reason(TopologySpread, tally.Key, "would raise the skew over %s to %d, and %d is allowed", tally.Key, skew, rule.MaxSkew)
			})
		}
	}
}
