package consolidation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// karpentersOrder returns the list whose prefixes Karpenter's multi-node search tries: its candidates by falling
// price per disruption, as far as their pools' budgets go.
func (c *cluster) karpentersOrder() []*host {
	order := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return h.kept != "" || len(h.items) == 0 })
	slices.SortStableFunc(order, func(a, b *host) int { return cmp.Compare(b.rank(), a.rank()) })
	taken := map[*pool]int{}
	return slices.DeleteFunc(order, func(h *host) bool {
		taken[h.pool]++
		return taken[h.pool] > h.pool.budget
	})
}

func (h *host) rank() float64 { return h.price / h.disruption }

// probedSizes returns the prefixes that the binary search tries among n candidates, while each try fails.
func probedSizes(n int) (sizes []int) {
	const longest = 100
	for high := min(n-1, longest); high >= 1; {
		middle := (1 + high) / 2
		sizes, high = append(sizes, middle+1), middle-1
	}
	return sizes
}

func miss(kind MissKind, format string, args ...any) Miss {
	return Miss{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// whyMissed names the first of Karpenter's rules that hides the draft from it.
func (c *cluster) whyMissed(d *draft, wave int, order []*host) Miss {
	allSpot := !slices.ContainsFunc(d.retired, func(h *host) bool { return h.capacityType != karpv1.CapacityTypeSpot })
	switch {
	case len(d.trips) == 0:
		return miss(NotMissed, "Karpenter removes an empty node by itself, once its budget allows")
	case len(d.launches) > 1:
		return miss(SeveralLaunches, "it takes %d new nodes, and Karpenter launches one at most", len(d.launches))
	case wave > 1 && slices.ContainsFunc(d.hosts(), func(h *host) bool { return h.changed }):
		return miss(LaterWave, "it becomes possible only after earlier Moves of this plan")
	case len(d.launches) == 1 && allSpot && d.launches[0].CapacityType == karpv1.CapacityTypeSpot:
		return miss(SpotToSpot, "Karpenter replaces spot with spot only behind a feature gate, and a single node only given 15 cheaper types")
	}
	if len(d.launches) == 1 {
		if first := c.firstChoice(d); first != d.launches[0].shape.pool {
			return miss(OtherPoolFirst, "Karpenter would launch in the pool %s, and tries no other when that is not cheaper", first.Name)
		}
	}
	if len(d.retired) > 1 {
		if m, ok := missedPrefix(d, order); ok {
			return m
		}
	}
	if len(d.retired) == 1 && len(d.hosts())-1+len(d.launches) == 1 {
		return miss(NotMissed, "Karpenter should find this by itself, when its search next gets to the node")
	}
	return miss(GreedyPacking, "Karpenter packs Pods in one greedy pass that ignores price, and may not find this arrangement")
}

// firstChoice returns the pool that Karpenter would launch the draft's new node in.
func (c *cluster) firstChoice(d *draft) *pool {
	first := d.launches[0].shape.pool
	it := d.trips[slices.IndexFunc(d.trips, func(t trip) bool { return t.to == nil })].item
	for _, s := range c.shapes {
		ahead := cmp.Or(cmp.Compare(s.pool.weight, first.weight), cmp.Compare(s.pool.Name, first.Name)) > 0
		if ahead && c.admits(it.placements[0])[s.id] && slices.ContainsFunc(s.best, func(o *offer) bool { return it.need.within(&o.room) }) {
			first = s.pool
		}
	}
	return first
}

func missedPrefix(d *draft, order []*host) (Miss, bool) {
	last := slices.MinFunc(d.retired, func(a, b *host) int { return cmp.Compare(a.rank(), b.rank()) })
	// Karpenter breaks ties at random, so only a node that ranks strictly higher is surely in the way.
	if i := slices.IndexFunc(order, func(h *host) bool { return !slices.Contains(d.retired, h) }); i >= 0 && order[i].rank() > last.rank() {
		return miss(NotAPrefix, "Karpenter tries only the first nodes of one sorted list, where %s comes before %s", order[i].Name(), last.Name()), true
	}
	sizes := probedSizes(len(order))
	if len(sizes) > 0 && !slices.Contains(sizes, len(d.retired)) {
		var words []string
		for _, size := range sizes {
			words = append(words, strconv.Itoa(size))
		}
		return miss(SizeNotProbed, "Karpenter's binary search tries to merge %s nodes, gives up when that fails, and never tries %d",
			strings.Join(words, ", then "), len(d.retired)), true
	}
	if len(order) > len(d.retired) {
		return miss(NotAPrefix, "Karpenter tries only the first nodes of one sorted list, and finds these only if ties happen to put them first"), true
	}
	return Miss{}, false
}
