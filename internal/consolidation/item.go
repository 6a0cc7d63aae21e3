package consolidation

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// item is what the search moves: one Pod, or several that hostname affinity holds together. It restates the fit
// check's rules as numbers, erring on the strict side. The fit check itself has the last word on every Move.
type item struct {
	pods       []*snapshot.Pod
	home       *host
	need       vector
	placements []*fit.Placement
	// marks are the counters that the item raises on its node, and caps say what it tolerates there.
	marks []counter
	caps  []limit
	// pins are the topology keys whose value must stay the same, so that no spread or affinity changes.
	pins []string
	// spread is set if one zonal rule is all that ties the item to its zone. The search may then lift the pin.
	spread *spread
	// crowded is true if the scheduler would not let the item back into its own zone.
	crowded bool
	// unsure is true if the numbers do not tell the whole story.
	unsure bool
}

// counter identifies something that is counted on each node.
type counter int32

type counterKey struct {
	tally *fit.Tally
	role  role
	port  corev1.ContainerPort
}

type role uint8

const (
	matching role = iota
	repelling
	shunning
)

// limit is the highest count at which an item may join a node.
type limit struct {
	counter counter
	most    int16
	// soft stands for a preference, which is not made worse by Pods that already share a node.
	soft bool
}

// spread is a zonal spread constraint or anti-affinity, as counts by zone.
type spread struct {
	tally  *fit.Tally
	counts []int
	// zones are those that count towards the minimum. They include the ones where a node could be launched, as in
	// Karpenter, so that no launch can put another Move's Pods in the wrong.
	zones   []int
	maxSkew int
	// fromZero is true if the skew is measured from zero rather than from the emptiest zone.
	fromZero bool

	// Only one Move of a wave may change the counts, so that the Moves can run in any order. It is the owner. While
	// there is none, each round lends the right to one patch.
	owner  *draft
	lentTo *patch
	lentIn int
	frozen bool
}

type spreadKey struct {
	tally               *fit.Tally
	maxSkew, minDomains int
}

func (s *spread) least(counts []int) int {
	if s.fromZero {
		return 0
	}
	least := counts[s.zones[0]]
	for _, zone := range s.zones[1:] {
		least = min(least, counts[zone])
	}
	return least
}

func (c *cluster) counter(key counterKey) counter {
	id, known := c.counters[key]
	if !known {
		id = counter(len(c.counters))
		c.counters[key] = id
	}
	return id
}

// portCounter ignores the address, so it may see a clash where there is none.
func (c *cluster) portCounter(port corev1.ContainerPort) counter {
	return c.counter(counterKey{port: corev1.ContainerPort{HostPort: port.HostPort, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP)}})
}

func (c *cluster) appendMarks(marks []counter, pod *snapshot.Pod) []counter {
	for _, port := range pod.Spec.HostPorts {
		marks = append(marks, c.portCounter(port))
	}
	for _, tally := range c.state.Tallies(pod) {
		if tally.Key == hostname {
			marks = append(marks, c.counter(counterKey{tally: tally}))
		}
	}
	for _, rule := range c.state.Rules(pod) {
		switch {
		case rule.Tally.Key != hostname || rule.Kind == fit.PodAffinity:
		case rule.Preferred:
			// A spread of Pods that count themselves is kept by their own caps.
			if rule.Kind == fit.PodAntiAffinity {
				marks = append(marks, c.counter(counterKey{tally: rule.Tally, role: shunning}))
			}
		case rule.Kind == fit.PodAntiAffinity:
			marks = append(marks, c.counter(counterKey{tally: rule.Tally, role: repelling}))
		}
	}
	return marks
}

// prepare works out each host's room and items from the fit check's present state.
func (c *cluster) prepare() {
	spreads := map[spreadKey]*spread{}
	var demand vector
	for _, p := range c.pools {
		p.cost, p.disruption = 0, 0
	}
	for _, h := range c.hosts {
		h.room, h.items, h.marks, h.stuck = h.allocatable, nil, nil, ""
		h.retiredBy, h.guests, h.claimedIn = nil, nil, 0
		h.disruption = simulate.DisruptionCost(&snapshot.Node{Pods: h.Pods()})
		h.pool.cost, h.pool.disruption = h.pool.cost+h.price, h.pool.disruption+h.disruption
		for _, pod := range h.Pods() {
			need, whole := c.dimensions.need(pod.Spec.Requests, c.state.Volumes(pod))
			h.room.subtract(&need)
			from := len(h.marks)
			h.marks = c.appendMarks(h.marks, pod)
			if h.blocked == "" && movable(pod) {
				it := &item{pods: []*snapshot.Pod{pod}, home: h, need: need, marks: slices.Clip(h.marks[from:]), unsure: !whole}
				c.constrain(it, spreads)
				h.items = append(h.items, it)
				demand.add(&need)
			}
		}
		h.room.floor()
		c.glue(h)
	}
	inParallel(len(c.allShapes), func(i int) { c.allShapes[i].chooseBest(&demand) })
}

func (c *cluster) constrain(it *item, spreads map[spreadKey]*spread) {
	pod := it.pods[0]
	it.placements = []*fit.Placement{c.state.Placement(pod)}
	c.admits(it.placements[0])
	for _, port := range pod.Spec.HostPorts {
		it.caps = append(it.caps, limit{counter: c.portCounter(port)})
	}
	tallies := c.state.Tallies(pod)
	var wide []fit.Rule
	for _, rule := range c.state.Rules(pod) {
		if rule.Tally.Key == hostname {
			c.capByRule(it, rule, slices.Contains(tallies, rule.Tally))
		} else {
			wide = append(wide, rule)
			it.pin(rule.Tally.Key)
		}
	}
	alone := len(wide) == 1
	for _, tally := range tallies {
		if tally.Key != hostname {
			it.pin(tally.Key)
			alone = alone && tally == wide[0].Tally
			continue
		}
		if c.repelled[tally] {
			it.caps = append(it.caps, limit{counter: c.counter(counterKey{tally: tally, role: repelling})})
		}
		if c.shunned[tally] {
			it.caps = append(it.caps, limit{counter: c.counter(counterKey{tally: tally, role: shunning}), soft: true})
		}
	}
	c.constrainWide(it, wide, alone, spreads)
}

func (it *item) pin(key string) {
	if !slices.Contains(it.pins, key) {
		it.pins = append(it.pins, key)
	}
}

func (c *cluster) capByRule(it *item, rule fit.Rule, countsItself bool) {
	l := limit{counter: c.counter(counterKey{tally: rule.Tally}), soft: rule.Preferred}
	switch rule.Kind {
	case fit.PodAffinity:
		it.unsure = it.unsure || !rule.Preferred
		return
	case fit.TopologySpread:
		// Some node nearly always has none of the Pods, and a new one always starts so.
		if l.most = int16(min(rule.MaxSkew, 1<<14)); countsItself {
			l.most--
		}
	}
	it.caps = append(it.caps, l)
}

// constrainWide deals with the rules whose domains hold several nodes.
func (c *cluster) constrainWide(it *item, rules []fit.Rule, alone bool, spreads map[spreadKey]*spread) {
	pod, h := it.pods[0], it.home
	tallies := c.state.Tallies(pod)
	// A Pod that is pinned without a rule of its own may still be repelled by another's.
	unchecked := len(rules) == 0 && len(it.pins) > 0
	for _, rule := range rules {
		if rule.Preferred {
			continue
		}
		if rule.Tally.Key != zoneKey || rule.Kind == fit.PodAffinity || !slices.Contains(tallies, rule.Tally) || !rule.Tally.Covers(h.Node) {
			unchecked = true
			continue
		}
		s := c.spreadOf(rule, spreads)
		it.crowded = it.crowded || s.counts[h.cell.zone]-s.least(s.counts) > s.maxSkew
		if alone {
			it.spread = s
		}
	}
	if it.crowded && it.spread == nil {
		h.stuck = fmt.Sprintf("Pod %s is in a zone that its own constraints would not let it back into", pod.Key())
	}
	if unchecked {
		for _, why := range c.state.Why(pod, h.Node) {
			if slices.Contains(it.pins, why.Subject) && (why.Kind == fit.TopologySpread || why.Kind == fit.PodAffinity || why.Kind == fit.PodAntiAffinity) {
				h.stuck = fmt.Sprintf("Pod %s %s", pod.Key(), why)
			}
		}
	}
}

func (c *cluster) spreadOf(rule fit.Rule, spreads map[spreadKey]*spread) *spread {
	key := spreadKey{rule.Tally, rule.MaxSkew, rule.MinDomains}
	if spreads[key] == nil {
		s := &spread{tally: rule.Tally, counts: make([]int, len(c.zones)), maxSkew: max(1, rule.MaxSkew)}
		for _, cell := range c.cells {
			if rule.Tally.Covers(cell.sample) && !slices.Contains(s.zones, cell.zone) {
				s.zones = append(s.zones, cell.zone)
				s.counts[cell.zone] = rule.Tally.Matching(cell.sample)
			}
		}
		s.fromZero = rule.Kind == fit.PodAntiAffinity || len(s.zones) < max(1, rule.MinDomains)
		spreads[key] = s
	}
	return spreads[key]
}

// glue joins each Pod that seeks another's company on its node to the item of that Pod.
func (c *cluster) glue(h *host) {
	for i := 0; i < len(h.items); i++ {
		j := slices.IndexFunc(h.items, func(other *item) bool { return other != h.items[i] && c.seeks(h.items[i], other) })
		if j < 0 {
			continue
		}
		seeker, sought := h.items[i], h.items[j]
		sought.pods = append(sought.pods, seeker.pods...)
		sought.need.add(&seeker.need)
		sought.placements = append(sought.placements, seeker.placements...)
		sought.marks, sought.caps = slices.Concat(sought.marks, seeker.marks), append(sought.caps, seeker.caps...)
		sought.pins = append(sought.pins, seeker.pins...)
		sought.spread, sought.crowded, sought.unsure = nil, sought.crowded || seeker.crowded, true
		h.items = slices.Delete(h.items, i, i+1)
		i = -1
	}
}

// seeks reports whether one item wants a Pod that the other has, and has none itself.
func (c *cluster) seeks(seeker, other *item) bool {
	for _, pod := range seeker.pods {
		if affinity := pod.Spec.Affinity; affinity == nil || affinity.PodAffinity == nil {
			continue
		}
		for _, rule := range c.state.Rules(pod) {
			matches := func(p *snapshot.Pod) bool { return p != pod && slices.Contains(c.state.Tallies(p), rule.Tally) }
			if rule.Kind == fit.PodAffinity && rule.Tally.Key == hostname &&
				slices.ContainsFunc(other.pods, matches) && (rule.Preferred || !slices.ContainsFunc(seeker.pods, matches)) {
				return true
			}
		}
	}
	return false
}

// welcomes reports whether a node suits the item as well as its home does, apart from room and hostname rules. It
// takes the placements' own Admits for granted.
func (it *item) welcomes(node *fit.Node, in *cell, anyZone bool) bool {
	if in.pool.weight < it.home.pool.weight {
		return false
	}
	if !anyZone && in != it.home.cell {
		for _, key := range it.pins {
			if key == zoneKey && in.zone != it.home.cell.zone || key != zoneKey && node.Labels()[key] != it.home.Labels()[key] {
				return false
			}
		}
	}
	for _, placement := range it.placements {
		if !placement.Prefers(node, it.home.Node) {
			return false
		}
	}
	return true
}
