package consolidation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// cluster is the snapshot in the form that the search needs, with the Moves of the finished waves applied.
type cluster struct {
	Options
	snap   *snapshot.Snapshot
	market *catalog.Market
	state  *fit.State

	dimensions dimensions
	pools      []*pool
	unpooled   *pool
	hosts      []*host
	shapes     []*shape
	// keys are the node labels that any constraint reads, apart from the hostname.
	keys     []string
	cells    []*cell
	cellOf   map[string]*cell
	zones    []string
	counters map[counterKey]counter
	// repelled and shunned hold the hostname tallies that some Pod must, or would rather, stay away from.
	repelled, shunned map[*fit.Tally]bool
	admitted          map[*fit.Placement][]bool
	launched          int
}

// host is a node that exists, or that an earlier wave launches.
type host struct {
	*fit.Node
	id                 int
	pool               *pool
	cell               *cell
	capacityType       string
	capacity           snapshot.Resources
	allocatable        vector
	priced, karpenters bool
	// price is only a stand-in, to guide the search, unless priced is set.
	price float64

	// blocked says why no Move may retire the node. kept adds the reasons that hold for consolidation alone.
	blocked, kept string
	receives      bool
	// changed is true once a Move of the plan has launched the node or sent Pods to it.
	changed bool
	gone    bool

	// These are worked out anew for each wave.
	room       vector
	items      []*item
	marks      []counter
	disruption float64
	// stuck says why the Pods can go nowhere as things stand.
	stuck string

	// These belong to the wave's search.
	retiredBy *draft
	guests    []guest
	claimedIn int
	strikes   int
}

// guest is an item that a draft sends to a host.
type guest struct {
	*item
	draft *draft
}

// maxStrikes is how often the fit check may refuse a host's Pods before the search stops trying them.
const maxStrikes = 3

func (h *host) candidate() bool { return h.kept == "" && h.stuck == "" && h.strikes < maxStrikes }

// movable reports whether a Move has to find room for the Pod.
func movable(pod *snapshot.Pod) bool { return pod.Occupant() && !pod.Terminating() }

func newCluster(snap *snapshot.Snapshot, market *catalog.Market, options Options) *cluster {
	c := &cluster{
		Options: options, snap: snap, market: market, state: fit.New(snap),
		cellOf: map[string]*cell{}, counters: map[counterKey]counter{}, admitted: map[*fit.Placement][]bool{},
		repelled: map[*fit.Tally]bool{}, shunned: map[*fit.Tally]bool{},
	}
	c.readPools()
	c.survey()
	c.readHosts()
	c.reserveForPending()
	c.readShapes()
	return c
}

// survey learns which resources, labels and tallies matter to any Pod.
func (c *cluster) survey() {
	keys := map[string]bool{}
	seen := map[*fit.Placement]bool{}
	for _, pod := range slices.Concat(c.snap.Pods, c.state.Daemons()) {
		if pod.Terminal() {
			continue
		}
		if placement := c.state.Placement(pod); !seen[placement] {
			seen[placement] = true
			for _, key := range placement.Keys() {
				keys[key] = true
			}
		}
		for _, rule := range c.state.Rules(pod) {
			switch {
			case rule.Tally.Key != hostname:
				keys[rule.Tally.Key] = true
			case rule.Kind == fit.PodAntiAffinity && !rule.Preferred:
				c.repelled[rule.Tally] = true
			case rule.Kind != fit.PodAffinity && rule.Preferred:
				c.shunned[rule.Tally] = true
			}
		}
		if movable(pod) {
			c.includeExtras(pod)
		}
	}
	delete(keys, hostname)
	c.keys = slices.Sorted(maps.Keys(keys))
}

func (c *cluster) includeExtras(pod *snapshot.Pod) {
	if extended := pod.Spec.Requests.Extended; len(extended) > 0 {
		for _, name := range slices.Sorted(maps.Keys(extended)) {
			c.dimensions.include(extra{resource: name})
		}
	}
	for _, volume := range c.state.Volumes(pod) {
		c.dimensions.include(extra{driver: volume.Driver})
	}
}

func (c *cluster) readHosts() {
	retiring := karpenter.Retiring(c.snap)
	c.hosts = make([]*host, len(c.snap.Nodes))
	for i, node := range c.snap.Nodes {
		h := &host{
			Node: c.state.Node(node.Name), pool: c.poolOf(node), capacityType: node.CapacityType(),
			capacity: c.market.NodeCapacity(node), allocatable: c.dimensions.room(node.Allocatable, node.VolumeLimits),
			karpenters: node.Claim != nil || node.Pool() != "",
		}
		h.cell = c.cell(h.pool, h.Node)
		if h.price, h.priced = c.market.NodePrice(node); !h.priced {
			h.price = standInRate.of(&h.allocatable) + standInRate[cpu]
		}
		busy := retiring[node.Name] != "" || node.Move() != ""
		h.receives = node.InService() && !busy && (c.Avoid == nil || !c.Avoid(node)) &&
			(h.pool == c.unpooled || !karpenter.Settling(h.pool.NodePool, node, c.Now))
		switch {
		case busy:
			h.blocked = "a Move is using it"
		case c.Keep != nil:
			h.blocked = c.Keep(node)
		}
		c.hosts[i] = h
	}
	inParallel(len(c.hosts), func(i int) {
		h, node := c.hosts[i], c.snap.Nodes[i]
		if h.blocked == "" {
			h.blocked = c.whyBlocked(node, h.pool)
		}
		if h.kept = h.blocked; h.kept == "" {
			h.kept = karpenter.Unconsolidatable(h.pool.NodePool, node, c.Now)
		}
	})
}

// standInRate is about what a cloud charges per millicore and per byte.
var standInRate = rate{cpu: 0.03 / 1000, memory: 0.004 / (1 << 30)}

func (c *cluster) whyBlocked(node *snapshot.Node, p *pool) string {
	if p != c.unpooled && !p.inScope {
		return fmt.Sprintf("the pool %s is not being planned", p.Name)
	}
	if blockers := karpenter.Blockers(c.snap, node, c.Now); len(blockers) > 0 {
		return blockers[0].Message
	}
	switch {
	case karpenter.Static(p.NodePool):
		return karpenter.Unconsolidatable(p.NodePool, node, c.Now)
	case !node.Ready:
		return "it is not Ready"
	}
	for _, pod := range node.Pods {
		if why := c.whyFixed(pod); why != "" {
			return why
		}
	}
	return ""
}

func (c *cluster) whyFixed(pod *snapshot.Pod) string {
	switch {
	case pod.Placeholder():
		return "it holds room for a Move"
	case !movable(pod):
		return ""
	case pod.Owner.Kind == "":
		return fmt.Sprintf("Pod %s has no owner to make it again", pod.Key())
	case !pod.Replaceable():
		return fmt.Sprintf("Pod %s belongs to a Job, and is left to finish", pod.Key())
	}
	// Karpenter lets a Pod that tolerates its taint go down with the node, but a Move evicts it.
	if !karpenter.Drains(pod) {
		if blockers := karpenter.PodBlockers(c.snap, pod, c.Now); len(blockers) > 0 {
			return blockers[0].Message
		}
	}
	if reasons := fit.Immovable(c.snap, pod); len(reasons) > 0 {
		return fmt.Sprintf("Pod %s %s", pod.Key(), reasons[0])
	}
	return ""
}

// reserveForPending sets room aside for the Pods that are about to need it, as Karpenter's simulation does.
func (c *cluster) reserveForPending() {
	// Room only shrinks here, so a Pod need not try the hosts that refused its twin.
	type twins struct {
		spec      *snapshot.PodSpec
		placement *fit.Placement
	}
	next := map[twins]int{}
	for _, pod := range c.snap.Pods {
		node := c.snap.Node(pod.Node)
		leaving := node != nil && (node.Deleting() || node.Disrupted()) && pod.Replaceable()
		if !movable(pod) || pod.Node != "" && !leaving {
			continue
		}
		key := twins{pod.Spec, c.state.Placement(pod)}
		for ; next[key] < len(c.hosts); next[key]++ {
			if h := c.hosts[next[key]]; h.receives && pod.Spec.Requests.Within(h.Free()) && c.state.Fits(pod, h.Node) {
				c.state.Place(&snapshot.Pod{Spec: &snapshot.PodSpec{Requests: pod.Spec.Requests}}, h.Node)
				if h.blocked == "" {
					h.blocked = fmt.Sprintf("Pod %s is about to need its room", pod.Key())
					h.kept = h.blocked
				}
				break
			}
		}
	}
}

// cost returns what Karpenter's nodes cost, as far as that is known.
func (c *cluster) cost() (total float64) {
	for _, h := range c.hosts {
		if h.priced && h.karpenters {
			total += h.price
		}
	}
	return total
}
