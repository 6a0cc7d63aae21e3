package consolidation

import (
	"cmp"
	"context"
	"slices"
)

// returns finds, for each node of a fallback pool, the cheapest way to house its Pods in the pool of the highest
// weight that can take them all. It uses new nodes only, so that no Return takes room that another counts on.
func (c *cluster) returns(ctx context.Context, d *dice) (moves []Move) {
	var weights []int32
	for _, s := range c.allShapes {
		weights = append(weights, s.pool.weight)
	}
	slices.SortFunc(weights, func(a, b int32) int { return cmp.Compare(b, a) })
	weights = slices.Compact(weights)
	drafts, seed := make([]*draft, len(c.hosts)), d.source.Uint64()
	inParallel(len(c.hosts), func(i int) {
		h := c.hosts[i]
		if h.blocked != "" || h.stuck != "" || len(h.items) == 0 {
			return
		}
		for _, weight := range weights {
			// A preferred pool that lacks the node's capacity type is preferred all the same.
			for _, anyCapacityType := range [...]bool{c.AnyCapacityType, true} {
				if weight > h.pool.weight && drafts[i] == nil {
					drafts[i] = c.wayBack(ctx, h, weight, anyCapacityType, newDice(seed, uint64(i)))
				}
			}
		}
	})
	drafts = slices.DeleteFunc(drafts, func(d *draft) bool { return d == nil })
	slices.SortStableFunc(drafts, func(a, b *draft) int { return cmp.Compare(b.saving(), a.saving()) })
	serial, probes := 0, c.probes
	for _, d := range drafts {
		r := c.rehearse(d, "back", serial)
		if r.refused == nil {
			why := miss(DearerPool, "it replaces a node only with a cheaper one, so it never goes back to the pool %s", d.launches[0].Pool)
			if d.saving() > 0 {
				why = c.whyMissed(d, 1, nil)
			}
			moves, serial = append(moves, r.move(1, why)), r.serial
		}
		r.undo()
	}
	c.probes = probes
	return moves
}

// wayBack returns a draft that moves the host's Pods to pools of at least this weight, or nil.
func (c *cluster) wayBack(ctx context.Context, h *host, weight int32, anyCapacityType bool, d *dice) *draft {
	const stepsPerItem = 1500
	p := &patch{
		cluster: c, dice: d, sites: []site{{host: h, retirable: true}}, most: 1, steps: stepsPerItem * h.size(),
		returning: true, anyCapacityType: anyCapacityType,
		offered: slices.DeleteFunc(slices.Clone(c.allShapes), func(s *shape) bool { return s.pool.weight < weight }),
	}
	if drafts, found := p.search(ctx); found {
		return drafts[0]
	}
	return nil
}
