package consolidation

import (
	"cmp"
	"slices"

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
	returning bool

	// compile fills in the rest.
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
	for i := range p.sites {
		s := &p.sites[i]
		p.measure(s)
		if !s.retirable {
			continue
		}
		for _, it := range s.items {
			p.pieces = append(p.pieces, piece{need: it.need, spread: -1, site: i, item: it})
			demand.add(&it.need)
		}
	}
	p.chooseShapes()
	p.price(&demand)
	slices.SortStableFunc(p.pieces, func(a, b piece) int { return cmp.Compare(b.value, a.value) })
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
	seen := map[*fit.Placement]bool{}
	for i := range p.pieces {
		it := p.pieces[i].item
		if placement := it.placements[0]; !seen[placement] {
			seen[placement], admitted = true, append(admitted, p.admitted[placement])
		}
		if !slices.Contains(capacityTypes, it.home.capacityType) {
			capacityTypes = append(capacityTypes, it.home.capacityType)
		}
	}
	others := slices.DeleteFunc(slices.Clone(p.offered), func(s *shape) bool {
		return len(s.best) == 0 || slices.Contains(p.shapes, s) ||
			!p.anyCapacityType() && !slices.Contains(capacityTypes, s.capacityType) ||
			!slices.ContainsFunc(admitted, func(byShape []bool) bool { return byShape[s.id] })
	})
	shuffle(p.dice, others)
	p.shapes = append(p.shapes, others[:min(len(others), maxSites-len(p.shapes))]...)
	p.inZone = make([]uint64, len(p.zones))
	for i, s := range p.shapes {
		p.inZone[s.zone] |= 1 << i
		p.limited = p.limited || len(s.pool.limits) > 0
	}
}

// anyCapacityType holds for a Return, because the preferred pool's capacity type is part of the preference.
func (p *patch) anyCapacityType() bool { return p.AnyCapacityType || p.returning }

// price gives each piece a value: about what its room is worth.
func (p *patch) price(demand *vector) {
	var supplies []*supply
	for _, s := range p.shapes {
		for _, o := range s.best {
			supplies = append(supplies, &o.supply)
		}
	}
	if len(supplies) == 0 {
		for _, s := range p.sites {
			supplies = append(supplies, &supply{s.allocatable, s.price})
		}
	}
	p.rate = fairRate(demand, supplies, tMargin, 1)
	// A Pod that asks for nothing still takes a slot.
	least := p.rate.of(demand)/float64(100*max(1, len(p.pieces))) + 1e-9
	for i := range p.pieces {
		p.pieces[i].value = max(least, p.rate.of(&p.pieces[i].need))
	}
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
	for i, s := range p.sites {
		if s.receives && !p.returning && placement.Admits(s.Node) {
			r.sites |= 1 << i
		}
	}
	for i, s := range p.shapes {
		if p.admitted[placement][s.id] {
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
	for i := range p.sites {
		if s := &p.sites[i]; r.sites&(1<<i) != 0 && pc.need.within(&s.vacancy.room) && counted(s.cell.zone) && it.welcomes(s.Node, s.pool, anyZone) {
			pc.sites |= 1 << i
		}
	}
	// A node whose price is not known cannot be compared with a new one.
	if !it.home.priced {
		return
	}
	for i, s := range p.shapes {
		if r.shapes&(1<<i) != 0 && (p.anyCapacityType() || s.capacityType == it.home.capacityType) &&
			counted(s.zone) && it.welcomes(s.probe, s.pool, anyZone) && it.tolerates(s.marks) {
			pc.shapes |= 1 << i
		}
	}
}

// tolerates reports whether the item gets along with a new node's DaemonSet Pods. Its old node ran them too, so a
// mere preference is no worse off.
func (it *item) tolerates(marks []counter) bool {
	return !slices.ContainsFunc(it.caps, func(l limit) bool { return !l.soft && slices.Contains(marks, l.counter) })
}
