package consolidation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// pool is a NodePool as the plan so far leaves it. The nodes that belong to none share one without a NodePool.
type pool struct {
	*karpv1.NodePool
	id      int
	weight  int32
	inScope bool

	allowance karpenter.Allowance
	// budget is how many nodes the next Move may retire.
	budget int
	// keepsEmpty is true while the Empty budget lets no node go.
	keepsEmpty bool
	// headroom is what is left of each of the limits.
	limits   []corev1.ResourceName
	headroom []int64
	// volumeLimits are the lowest seen on the pool's nodes.
	volumeLimits map[string]int
	minValues    map[string]int
	// cost and disruption are the totals that a Balanced pool compares a Move with.
	cost, disruption float64
}

func (c *cluster) readPools() {
	c.unpooled = &pool{}
	c.pools = []*pool{c.unpooled}
	for _, from := range c.snap.Pools {
		p := &pool{
			NodePool: from, id: len(c.pools), weight: ptr.Deref(from.Spec.Weight, 0),
			inScope:      c.Pools == nil || slices.Contains(c.Pools, from.Name),
			allowance:    karpenter.Budget(c.snap, from, karpv1.DisruptionReasonUnderutilized, c.Now),
			limits:       slices.Sorted(maps.Keys(from.Spec.Limits)),
			volumeLimits: map[string]int{}, minValues: map[string]int{},
		}
		p.budget = p.allowance.RemainingForMoves()
		p.keepsEmpty = karpenter.Budget(c.snap, from, karpv1.DisruptionReasonEmpty, c.Now).RemainingForMoves() == 0
		for _, requirement := range from.Spec.Template.Spec.Requirements {
			if least := ptr.Deref(requirement.MinValues, 0); least > 1 {
				p.minValues[requirement.Key] = max(least, p.minValues[requirement.Key])
			}
		}
		usage := karpenter.Usage(c.snap, from.Name)
		for _, node := range c.snap.PoolNodes(from.Name) {
			if node.Claim != nil && node.Initialized() && !node.Deleting() {
				usage = usage.Minus(karpenter.Capacity(node)).Plus(c.market.NodeCapacity(node))
			}
			keepLowest(p.volumeLimits, node.VolumeLimits)
		}
		p.headroom = p.amounts(snapshot.ResourcesOf(corev1.ResourceList(from.Spec.Limits)).Minus(usage))
		c.pools = append(c.pools, p)
	}
	c.guessVolumeLimits()
}

// guessVolumeLimits gives a pool the cluster's lowest limit for each driver that none of its own nodes reports.
func (c *cluster) guessVolumeLimits() {
	lowest := map[string]int{}
	for _, node := range c.snap.Nodes {
		keepLowest(lowest, node.VolumeLimits)
	}
	for _, p := range c.pools[1:] {
		own := p.volumeLimits
		p.volumeLimits = maps.Clone(lowest)
		maps.Copy(p.volumeLimits, own)
	}
}

func keepLowest(lowest, limits map[string]int) {
	for driver, limit := range limits {
		if known, ok := lowest[driver]; !ok || limit < known {
			lowest[driver] = limit
		}
	}
}

func (c *cluster) poolOf(node *snapshot.Node) *pool {
	for _, p := range c.pools[1:] {
		if p.Name == node.Pool() {
			return p
		}
	}
	return c.unpooled
}

// amounts picks out the resources that the pool limits.
func (p *pool) amounts(r snapshot.Resources) []int64 {
	if len(p.limits) == 0 {
		return nil
	}
	amounts := make([]int64, len(p.limits))
	for i, name := range p.limits {
		switch name {
		case corev1.ResourceCPU:
			amounts[i] = r.MilliCPU
		case corev1.ResourceMemory:
			amounts[i] = r.Memory
		case corev1.ResourceEphemeralStorage:
			amounts[i] = r.Storage
		case corev1.ResourcePods:
			amounts[i] = r.Pods
		default:
			amounts[i] = r.Extended[name]
		}
	}
	return amounts
}

// withinLimits reports whether all of these nodes can be launched while the retired ones still run.
func withinLimits(launches []*offer) bool {
	for _, launch := range launches {
		p := launch.shape.pool
		for i, left := range p.headroom {
			for _, other := range launches {
				if other.shape.pool == p {
					left -= other.uses[i]
				}
			}
			if left < 0 {
				return false
			}
		}
	}
	return true
}

// count adds a node to the pool or, with a sign of -1, takes it away.
func (c *cluster) count(h *host, sign int) {
	p := h.pool
	addTo(p.headroom, p.amounts(karpenter.OneNode(h.capacity)), -sign)
	p.allowance = p.allowanceAt(p.allowance.Nodes+sign, c.Now)
	p.budget = p.allowance.RemainingForMoves()
}

// allowanceAt returns what the Underutilized budget would allow if the pool had this many nodes.
func (p *pool) allowanceAt(nodes int, now time.Time) karpenter.Allowance {
	a := p.allowance
	a.Nodes, a.Allowed = nodes, p.MustGetAllowedDisruptions(karpenter.ClockAt(now), nodes, karpv1.DisruptionReasonUnderutilized)
	return a
}

// balancedEnough applies the rule of Balanced pools: a Move's share of the pool's cost saved must be at least half
// its share of the pool's disruption. A saving across pools is split by price.
func balancedEnough(retired []*host, saving float64) bool {
	var total float64
	for _, h := range retired {
		total += h.price
	}
	for _, h := range retired {
		p := h.pool
		if !p.Spec.Disruption.ConsolidationPolicy.IsBalanced() {
			continue
		}
		var price, disruption float64
		for _, other := range retired {
			if other.pool == p && len(other.items) > 0 {
				price, disruption = price+other.price, disruption+other.disruption
			}
		}
		if saving*price/total/p.cost < simulate.MinScore*disruption/p.disruption {
			return false
		}
	}
	return true
}
