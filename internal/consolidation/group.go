package consolidation

import (
	"github.com/belay-sh/belay/internal/fit"
)

// group is a set of hosts and shapes that exchange no Pods with any other.
type group struct {
	hosts  []*host
	shapes []*shape
	// size measures how much there is to search.
	size int
}

// partition is a union-find over small numbers.
type partition []int

func newPartition(n int) partition {
	p := make(partition, n)
	for i := range p {
		p[i] = i
	}
	return p
}

func (p partition) find(i int) int {
	for p[i] != i {
		p[i] = p[p[i]]
		i = p[i]
	}
	return i
}

func (p partition) join(a, b int) { p[p.find(a)] = p.find(b) }

// groups joins the cell of every Pod that can move to each cell that would take it.
func (c *cluster) groups() []*group {
	type origin struct {
		cell      *cell
		placement *fit.Placement
	}
	cells, seen := newPartition(len(c.cells)), map[origin]bool{}
	for _, h := range c.hosts {
		if !h.candidate() {
			continue
		}
		for _, it := range h.items {
			from := origin{h.cell, it.placements[0]}
			if seen[from] {
				continue
			}
			seen[from] = true
			for _, to := range c.cells {
				if cells.find(to.id) != cells.find(h.cell.id) && to.pool.weight >= h.pool.weight && c.admits(from.placement)[to.id] {
					cells.join(to.id, h.cell.id)
				}
			}
		}
	}
	var groups []*group
	byRoot := make([]*group, len(c.cells))
	for _, h := range c.hosts {
		root := cells.find(h.cell.id)
		if byRoot[root] == nil {
			byRoot[root] = &group{}
			groups = append(groups, byRoot[root])
		}
		byRoot[root].hosts = append(byRoot[root].hosts, h)
		byRoot[root].size += h.size()
	}
	for _, s := range c.allShapes {
		if g := byRoot[cells.find(s.id)]; g != nil {
			g.shapes = append(g.shapes, s)
		}
	}
	return groups
}

// size is the host's share of the search: its items, and a few more for the choice of the node itself.
func (h *host) size() int {
	const perNode = 4
	if !h.candidate() {
		return 0
	}
	return perNode + len(h.items)
}

// lowerBound returns what the group would cost if Pods could be cut up, and poured into fractions of nodes.
func (g *group) lowerBound(anyCapacityType bool) float64 {
	var fixed float64
	var demand vector
	var supplies []*supply
	inUse := map[string]bool{}
	for _, h := range g.hosts {
		inUse[h.capacityType] = true
		whole := h.room
		if h.kept == "" {
			for _, it := range h.items {
				demand.add(&it.need)
				whole.add(&it.need)
			}
		}
		switch {
		case h.kept == "" && h.priced:
			supplies = append(supplies, &supply{whole, h.price})
			continue
		case h.priced && h.karpenters:
			fixed += h.price
		}
		if h.kept == "" || h.receives {
			demand.subtract(&whole)
		}
	}
	for _, s := range g.shapes {
		if !anyCapacityType && !inUse[s.capacityType] {
			continue
		}
		for _, o := range s.all {
			supplies = append(supplies, &o.supply)
		}
	}
	demand.floor()
	const refinements = 8
	r := fairRate(&demand, supplies, 0, refinements)
	return fixed + r.of(&demand)
}
