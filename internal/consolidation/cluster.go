package consolidation

import (
	"maps"
	"slices"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// cluster is the snapshot in the form that the search needs, with the Moves of the finished waves applied.
type cluster struct {
	Options
	snap   *snapshot.Snapshot
	market *catalog.Market
	state  *fit.State
	// rival simulates Karpenter on the snapshot. probes is how many more times it may be asked.
	rival  *simulate.Simulator
	probes int

	dimensions dimensions
	pools      []*pool
	unpooled   *pool
	hosts      []*host
	allShapes  []*shape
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
		rival: simulate.New(snap, market, simulate.Options{Now: options.Now}), probes: probeBudget / max(1, len(snap.Nodes)),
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
		h.receives = node.InService() && !busy && (c.Avoid == nil || !c.Avoid(node)) && !c.settling(node, h.pool)
		switch {
		case busy:
			h.blocked = "a Move is using it"
		case c.Keep != nil:
			h.blocked = c.Keep(node)
		}
		c.hosts[i] = h
	}
	inParallel(len(c.hosts), func(i int) {
		if h := c.hosts[i]; h.blocked == "" {
			h.blocked = c.whyBlocked(c.snap.Nodes[i], h.pool)
		}
	})
	for i, h := range c.hosts {
		if h.kept = h.blocked; h.kept == "" {
			h.kept = c.whyGated(c.snap.Nodes[i], h.pool)
		}
	}
}

// standInRate is about what a cloud charges per millicore and per byte.
var standInRate = rate{cpu: 0.03 / 1000, memory: 0.004 / (1 << 30)}

// cost returns what Karpenter's nodes cost, as far as that is known.
func (c *cluster) cost() (total float64) {
	for _, h := range c.hosts {
		if h.priced && h.karpenters {
			total += h.price
		}
	}
	return total
}
