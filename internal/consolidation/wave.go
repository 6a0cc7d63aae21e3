package consolidation

import (
	"cmp"
	"context"
	"slices"
)

// wave searches for Moves that do not depend on each other: no Pod moves twice, and no Move uses another's launch.
type wave struct {
	*cluster
	dice   *dice
	groups []*group
	size   int
	round  int
	drafts []*draft
}

func (c *cluster) newWave(d *dice) *wave {
	w := &wave{cluster: c, dice: d, groups: c.groups()}
	for _, g := range w.groups {
		w.size += g.size
	}
	return w
}

// These were tuned on generated fleets. The result is not sensitive to them.
const (
	// A wave has up to mostRounds, as long as each gets leastSteps for every unit of size.
	mostRounds, leastSteps = 20, 400
	// handySize is the size of the hosts of a Move that is not too large.
	handySize = 160
	// A patch has up to spareSites more sites than it may retire. Of those, spareChoices may be retired instead.
	spareSites, spareChoices = 12, 5
)

// search spends the steps over a number of rounds. Each round cuts every group into patches anew, and gives each
// patch its share. The early rounds are short, and make small Moves.
func (w *wave) search(ctx context.Context, steps int, afterRound func(spent int)) {
	if w.size == 0 {
		return
	}
	rounds := min(mostRounds, max(3, steps/w.size/leastSteps))
	for w.round = 1; w.round <= rounds && ctx.Err() == nil; w.round++ {
		share := steps * (w.round + rounds) / (rounds * (3*rounds + 1) / 2)
		var patches []*patch
		for _, g := range w.groups {
			patches = append(patches, w.cut(g, share)...)
		}
		slices.SortStableFunc(patches, func(a, b *patch) int { return cmp.Compare(b.steps, a.steps) })
		results, found := make([][]*draft, len(patches)), make([]bool, len(patches))
		inParallel(len(patches), func(i int) {
			if ctx.Err() == nil {
				results[i], found[i] = patches[i].search(ctx)
				patches[i].compiled = compiled{}
			}
		})
		for i, p := range patches {
			if found[i] && w.sound(results[i]) {
				w.replace(p.drafts, results[i])
			}
		}
		afterRound(share)
	}
}

// cut deals a group's hosts out to patches.
func (w *wave) cut(g *group, steps int) (patches []*patch) {
	if g.size == 0 {
		return nil
	}
	order := slices.DeleteFunc(slices.Clone(g.hosts), func(h *host) bool {
		return !h.candidate() && h.retiredBy == nil && (!h.receives || h.room[slots] == 0)
	})
	shuffle(w.dice, order)
	// Nodes of one pool and zone have most to offer each other, but not everything.
	if roll := w.dice.below(4); roll > 0 {
		slices.SortStableFunc(order, func(a, b *host) int {
			if roll == 1 {
				return cmp.Compare(a.cell.id, b.cell.id)
			}
			return cmp.Compare(a.pool.id, b.pool.id)
		})
	}
	total, most := 0, min(w.MaxNodes, g.handy())
	for i, h := range order {
		if h.claimedIn == w.round {
			continue
		}
		if p := w.gather(order[i:], g, most); p.steps > 0 {
			patches, total = append(patches, p), total+p.steps
		}
	}
	for _, p := range patches {
		p.steps = int(float64(steps) * float64(g.size) / float64(w.size) * float64(p.steps) / float64(total))
	}
	return patches
}

// handy returns how many of the group's nodes make a Move of a handy size, in Pods and, going by the drafts so far,
// in launches.
func (g *group) handy() int {
	var retired, launched float64
	for _, h := range g.hosts {
		if d := h.retiredBy; d != nil {
			retired, launched = retired+1, launched+float64(len(d.launches))/float64(len(d.retired))
		}
	}
	most := handySize * len(g.hosts) / g.size
	if launched > 0 {
		most = min(most, int(manyLaunches*retired/launched))
	}
	return max(3, most)
}

// gather makes a patch of the first host and of others near it in the order. Its steps are set to its size.
func (w *wave) gather(order []*host, g *group, most int) *patch {
	p := &patch{cluster: w.cluster, dice: w.dice.fork(), offered: g.shapes, anyCapacityType: w.AnyCapacityType}
	p.most = min(most, 1+w.round*most/10+w.dice.below(most))
	if d := order[0].retiredBy; d != nil {
		p.most = max(p.most, len(d.retired))
	}
	wanted := min(maxSites, p.most+1+w.dice.below(min(spareSites, 4*most)))
	for _, h := range order[:min(len(order), 4*wanted)] {
		switch {
		case len(p.sites) >= wanted && h.retiredBy == nil || len(p.sites) == maxSites:
		case h.claimedIn == w.round:
		case h.retiredBy == nil:
			w.claim(p, h)
		case p.canTake(h.retiredBy):
			w.adopt(p, h.retiredBy)
		}
	}
	w.chooseRetirable(p, min(spareChoices, most))
	return p
}

func (w *wave) claim(p *patch, h *host) {
	if !slices.ContainsFunc(p.sites, func(s site) bool { return s.host == h }) {
		p.sites = append(p.sites, site{host: h, shared: h.claimedIn == w.round})
		h.claimedIn = w.round
	}
}

func (w *wave) adopt(p *patch, d *draft) {
	p.drafts = append(p.drafts, d)
	for _, h := range d.hosts() {
		w.claim(p, h)
	}
}

// hosts returns the nodes that the draft retires or sends Pods to.
func (d *draft) hosts() []*host {
	hosts := slices.Clone(d.retired)
	for _, t := range d.trips {
		if t.to != nil && !slices.Contains(hosts, t.to) {
			hosts = append(hosts, t.to)
		}
	}
	return hosts
}

// canTake reports whether the patch's drafts and this one would still make one allowed Move.
func (p *patch) canTake(next *draft) bool {
	var all draft
	pods := 0
	for _, d := range append(slices.Clip(p.drafts), next) {
		all.retired, all.launches, pods = append(all.retired, d.retired...), append(all.launches, d.launches...), pods+d.pods()
	}
	return len(all.retired) <= p.most && (len(p.drafts) == 0 || len(all.launches) <= manyLaunches) && (p.MaxPods == 0 || pods <= p.MaxPods) &&
		all.withinBudgets() && withinLimits(all.launches) && len(p.sites)+len(next.hosts()) <= maxSites
}

func (d *draft) withinBudgets() bool {
	return !slices.ContainsFunc(d.retired, func(h *host) bool { return d.retiredFrom(h.pool) > h.pool.budget })
}

// chooseRetirable picks a few more sites than the patch may retire, and borrows the spreads of their items.
func (w *wave) chooseRetirable(p *patch, extra int) {
	left := p.most + extra
	for _, d := range p.drafts {
		left -= len(d.retired)
	}
	for i := range p.sites {
		s := &p.sites[i]
		if s.retirable = s.retiredBy != nil; !s.retirable {
			foreign := slices.ContainsFunc(s.guests, func(g guest) bool { return !slices.Contains(p.drafts, g.draft) })
			if left == 0 || s.shared || foreign || !s.candidate() || s.pool.budget == 0 {
				continue
			}
			s.retirable, left = true, left-1
		}
		p.steps += s.size()
		for _, it := range s.items {
			if z := it.spread; z != nil && z.lentIn != w.round {
				z.lentTo = nil
				if z.owner == nil && !z.frozen || slices.Contains(p.drafts, z.owner) {
					z.lentTo, z.lentIn = p, w.round
				}
			}
		}
	}
}

// sound tries the drafts that the search cannot vouch for on the fit check, and learns from a refusal.
func (w *wave) sound(drafts []*draft) bool {
	for _, d := range drafts {
		if len(d.spreads) == 0 && !slices.ContainsFunc(d.trips, func(t trip) bool { return t.item.unsure }) {
			continue
		}
		r := w.rehearse(d, "trial", 0)
		r.undo()
		if r.refused == nil {
			continue
		}
		if z := r.refused.spread; z != nil && !r.refused.unsure {
			z.frozen = true
		} else {
			r.refused.home.strikes++
		}
		return false
	}
	return true
}

func (w *wave) replace(old, better []*draft) {
	for _, d := range old {
		for _, h := range d.hosts() {
			h.retiredBy = nil
			h.guests = slices.DeleteFunc(h.guests, func(g guest) bool { return g.draft == d })
		}
		for _, z := range d.spreads {
			z.owner = nil
		}
		w.drafts = slices.DeleteFunc(w.drafts, func(other *draft) bool { return other == d })
	}
	for _, d := range better {
		for _, h := range d.retired {
			h.retiredBy = d
		}
		for _, t := range d.trips {
			if t.to != nil {
				t.to.guests = append(t.to.guests, guest{t.item, d})
			}
		}
		for _, z := range d.spreads {
			z.owner = d
		}
		w.drafts = append(w.drafts, d)
	}
}

func (w *wave) saving() (total float64) {
	for _, d := range w.drafts {
		total += d.saving()
	}
	return total
}
