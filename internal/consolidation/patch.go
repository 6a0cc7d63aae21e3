package consolidation

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
)

// patch is a small part of a group, searched by itself. The patches of a round share no room, so they can be searched
// side by side, and their results cannot clash.
type patch struct {
	*cluster
	dice  *dice
	sites []site
	// drafts are the Moves that the search starts from, and that its result replaces.
	drafts []*draft
	// offered are the shapes to choose from.
	offered []*shape
	// most is how many nodes may be retired, and steps how much work may be done.
	most, steps int
	// returning makes the search retire the first site whatever it costs, into new nodes only.
	returning       bool
	anyCapacityType bool

	compiled
}

// compiled is the part of a patch that exists only during its search.
type compiled struct {
	pieces  []piece
	shapes  []*shape
	inZone  []uint64
	spreads []*spread
	slots   map[counter]counter
	rate    rate
	limited bool
}

// maxSites is the width of the bit sets that say where a piece may go. It also limits a patch's shapes.
const maxSites = 64

// site is a host in a patch.
type site struct {
	*host
	// shared is true if another patch has the host. Only the room that this patch's drafts hold there is on offer.
	shared    bool
	retirable bool

	vacancy supply
	pieces  []int
	// idle is the share of the price that buys nothing.
	idle float64
}

// piece is an item in a patch, with its constraints in the patch's own numbering.
type piece struct {
	need  vector
	value float64
	// sites and shapes are bit sets of where it may go.
	sites, shapes uint64
	marks         []counter
	caps          []limit
	// gives and minds are digests of marks and caps. If one piece's minds miss another's gives, they get along.
	gives, minds uint64
	// spread is an index into the patch's spreads, or -1 if the piece is pinned or has none.
	spread int
	site   int
	item   *item
}

func (p *patch) compile() {
	var demand vector
	type entry struct {
		value float64
		site  int
		*item
	}
	var entries []entry
	for i := range p.sites {
		s := &p.sites[i]
		p.measure(s)
		if !s.retirable {
			continue
		}
		for _, it := range s.items {
			entries = append(entries, entry{site: i, item: it})
			demand.add(&it.need)
		}
	}
	p.chooseShapes()
	p.price(&demand)
	// A Pod that asks for nothing still takes a slot.
	least := p.rate.of(&demand)/float64(100*max(1, len(entries))) + 1e-9
	for i := range entries {
		entries[i].value = max(least, p.rate.of(&entries[i].need))
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.value, a.value) })
	p.pieces = make([]piece, len(entries))
	for i, e := range entries {
		p.pieces[i] = piece{need: e.need, value: e.value, spread: -1, site: e.site, item: e.item}
	}
	p.number()
	admitted := map[*fit.Placement]reach{}
	for i := range p.pieces {
		pc := &p.pieces[i]
		p.route(pc, admitted)
		s := &p.sites[pc.site]
		s.pieces = append(s.pieces, i)
		s.idle -= pc.value / s.price
		if pc.sites|pc.shapes == 0 && s.retiredBy == nil {
			s.retirable = false
		}
	}
}

// measure works out the room that the site offers to this patch.
func (p *patch) measure(s *site) {
	s.vacancy.price, s.idle = s.price, 1
	if !s.shared {
		s.vacancy.room = s.room
	}
	for _, g := range s.guests {
		switch own := slices.Contains(p.drafts, g.draft); {
		case own && s.shared:
			s.vacancy.room.add(&g.need)
		case !own && !s.shared:
			s.vacancy.room.subtract(&g.need)
		}
	}
}

// chooseShapes takes those that the drafts use, and then others that some piece could use, at random if there are
// too many.
func (p *patch) chooseShapes() {
	for _, d := range p.drafts {
		for _, launch := range d.launches {
			if !slices.Contains(p.shapes, launch.shape) {
				p.shapes = append(p.shapes, launch.shape)
			}
		}
	}
	var admitted [][]bool
	var capacityTypes []string
	var seen []*fit.Placement
	for _, s := range p.sites {
		if !s.retirable {
			continue
		}
		capacityTypes = append(capacityTypes, s.capacityType)
		for _, it := range s.items {
			if placement := it.placements[0]; !slices.Contains(seen, placement) {
				seen, admitted = append(seen, placement), append(admitted, p.admitted[placement])
			}
		}
	}
	others := slices.DeleteFunc(slices.Clone(p.offered), func(s *shape) bool {
		return len(s.best) == 0 || slices.Contains(p.shapes, s) ||
			!p.anyCapacityType && !slices.Contains(capacityTypes, s.capacityType) ||
			!slices.ContainsFunc(admitted, func(byCell []bool) bool { return byCell[s.id] })
	})
	shuffle(p.dice, others)
	p.shapes = append(p.shapes, others[:min(len(others), maxSites-len(p.shapes))]...)
	p.inZone = make([]uint64, len(p.zones))
	for i, s := range p.shapes {
		p.inZone[s.zone] |= 1 << i
		p.limited = p.limited || len(s.pool.limits) > 0
	}
}

// price finds what room is worth here.
func (p *patch) price(demand *vector) {
	var supplies []*supply
	for i, s := range p.shapes {
		// Zones mostly repeat each other.
		if slices.ContainsFunc(p.shapes[:i], s.sameOffers) {
			continue
		}
		for _, o := range s.best {
			supplies = append(supplies, &o.supply)
		}
	}
	if len(supplies) == 0 {
		for _, s := range p.sites {
			supplies = append(supplies, &supply{s.allocatable, s.price})
		}
	}
	// Packing by one resource alone wastes the other.
	const margin = 0.15
	p.rate = fairRate(demand, supplies, margin, 1)
}

// number gives the counters that any piece minds small numbers, and finds the spreads that the patch may change.
func (p *patch) number() {
	p.slots = map[counter]counter{}
	for i := range p.pieces {
		pc := &p.pieces[i]
		pc.caps = slices.Clone(pc.item.caps)
		for j := range pc.caps {
			slot, known := p.slots[pc.caps[j].counter]
			if !known {
				slot = counter(len(p.slots))
				p.slots[pc.caps[j].counter] = slot
			}
			pc.caps[j].counter = slot
			pc.minds |= 1 << (slot % 64)
		}
		if s := pc.item.spread; s != nil && s.lentTo == p {
			if !slices.Contains(p.spreads, s) {
				p.spreads = append(p.spreads, s)
			}
			pc.spread = slices.Index(p.spreads, s)
		}
	}
	for i := range p.pieces {
		pc := &p.pieces[i]
		for _, mark := range pc.item.marks {
			if slot, ok := p.slots[mark]; ok {
				pc.marks = append(pc.marks, slot)
				pc.gives |= 1 << (slot % 64)
			}
		}
	}
}

// reach is where a placement allows a Pod, as bit sets.
type reach struct{ sites, shapes uint64 }

func (p *patch) reachOf(placement *fit.Placement) (r reach) {
	byCell, byName := p.admitted[placement], slices.Contains(placement.Keys(), hostname)
	for i := range p.sites {
		if s := &p.sites[i]; s.receives && !p.returning && (byName && placement.Admits(s.Node) || !byName && byCell[s.cell.id]) {
			r.sites |= 1 << i
		}
	}
	for i, s := range p.shapes {
		if byCell[s.id] {
			r.shapes |= 1 << i
		}
	}
	return r
}

// route works out where the piece may go.
func (p *patch) route(pc *piece, admitted map[*fit.Placement]reach) {
	it, anyZone := pc.item, pc.spread >= 0
	if it.crowded && !anyZone {
		return
	}
	r := reach{^uint64(0) &^ (1 << pc.site), ^uint64(0)}
	for _, placement := range it.placements {
		allowed, known := admitted[placement]
		if !known {
			allowed = p.reachOf(placement)
			admitted[placement] = allowed
		}
		r.sites, r.shapes = r.sites&allowed.sites, r.shapes&allowed.shapes
	}
	counted := func(zone int) bool { return !anyZone || slices.Contains(it.spread.zones, zone) }
	// A spot node's spare room is free, but the Pod would lose the guarantee that its old node gave it.
	takesSpot := p.anyCapacityType || it.home.capacityType == karpv1.CapacityTypeSpot
	for i := range p.sites {
		if s := &p.sites[i]; r.sites&(1<<i) != 0 && pc.need.within(&s.vacancy.room) && counted(s.cell.zone) &&
			(takesSpot || s.capacityType != karpv1.CapacityTypeSpot) && it.welcomes(s.Node, s.cell, anyZone) {
			pc.sites |= 1 << i
		}
	}
	// A node whose price is not known cannot be compared with a new one.
	if !it.home.priced {
		return
	}
	for i, s := range p.shapes {
		if r.shapes&(1<<i) != 0 && (p.anyCapacityType || s.capacityType == it.home.capacityType) &&
			counted(s.zone) && it.welcomes(s.sample, s.cell, anyZone) && it.tolerates(s.marks) {
			pc.shapes |= 1 << i
		}
	}
}

// tolerates reports whether the item gets along with a new node's DaemonSet Pods. Its old node ran them too, so a
// mere preference is no worse off.
func (it *item) tolerates(marks []counter) bool {
	return !slices.ContainsFunc(it.caps, func(l limit) bool { return !l.soft && slices.Contains(marks, l.counter) })
}
