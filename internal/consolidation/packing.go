package consolidation

import (
	"math/bits"
	"slices"
)

// Where a piece can be, apart from in a bin.
const (
	atHome = -1
	loose  = -2
)

const (
	// maxLaunches is the most new nodes that a patch can have.
	maxLaunches = 32
	// manyLaunches is where a Move stops growing. Beyond it, there would be no launches left to house the further
	// Pods well, and a later wave would have to move them again.
	manyLaunches = 12
)

// bin is a node that takes pieces: first the patch's sites, then its launches.
type bin struct {
	bought
	free    vector
	load    vector
	value   float64
	members []int
	counts  []int16
}

// bought is what a bin stands for. It is zero for a retired site, and for a launch that is not in use.
type bought struct {
	*supply
	offer       *offer
	shape, zone int
}

// change is one step that can be undone: a piece has left a bin or, if piece is -1, a bin has been bought anew.
type change struct{ piece, bin int }

// packing is one way to house a patch's pieces.
type packing struct {
	*patch
	bins []bin
	at   []int
	// unplaced is a bit set of the loose pieces, which lists them by falling value.
	unplaced []uint64
	// kept and launched are bit sets of the open sites and of the open launches.
	kept, launched uint64
	retirable      uint64
	retiredIn      []int
	movedPods      int
	// zoneCounts and arrivals hold, by spread and zone, all the Pods and the moved ones.
	zoneCounts, arrivals [][]int
	journal              []change
	// sold holds what each bin that was bought anew stood for before.
	sold []bought
	// work counts the steps taken, as a stand-in for time that is the same on every machine.
	work int

	scratch  []int
	launches []*offer
}

// newPacking returns the packing that the patch's drafts describe.
func newPacking(p *patch) *packing {
	k := &packing{
		patch: p, bins: make([]bin, len(p.sites)+maxLaunches), at: slices.Repeat([]int{atHome}, len(p.pieces)),
		unplaced: make([]uint64, (len(p.pieces)+63)/64), retiredIn: make([]int, len(p.pools)),
		journal: make([]change, 0, 2*len(p.pieces)), scratch: make([]int, 0, len(p.pieces)),
	}
	counts := make([]int16, len(k.bins)*len(p.slots))
	const usualMembers = 16
	members := make([]int, len(k.bins)*usualMembers)
	for i := range k.bins {
		k.bins[i].members = members[i*usualMembers:][:0:usualMembers]
		k.bins[i].counts = counts[i*len(p.slots):][:len(p.slots)]
	}
	for _, s := range p.spreads {
		k.zoneCounts, k.arrivals = append(k.zoneCounts, slices.Clone(s.counts)), append(k.arrivals, make([]int, len(s.counts)))
	}
	for i := range p.sites {
		k.furnish(i)
	}
	k.resume()
	k.keep()
	return k
}

// furnish opens a site with the Pods that stay on it.
func (k *packing) furnish(i int) {
	s, b := &k.sites[i], &k.bins[i]
	b.bought, b.free = k.asKept(i), s.vacancy.room
	k.kept |= 1 << i
	if s.retirable {
		k.retirable |= 1 << i
	}
	if len(k.slots) == 0 {
		return
	}
	note := func(marks []counter) {
		for _, mark := range marks {
			if slot, ok := k.slots[mark]; ok {
				b.counts[slot]++
			}
		}
	}
	note(s.marks)
	for _, g := range s.guests {
		if !slices.Contains(k.drafts, g.draft) {
			note(g.marks)
		}
	}
}

func (k *packing) asKept(site int) bought {
	return bought{supply: &k.sites[site].vacancy, zone: k.sites[site].cell.zone}
}

func (k *packing) asLaunch(o *offer, shape int) bought {
	return bought{supply: &o.supply, offer: o, shape: shape, zone: o.shape.zone}
}

func (k *packing) resume() {
	if len(k.drafts) == 0 {
		return
	}
	pieceOf := make(map[*item]int, len(k.pieces))
	for i := range k.pieces {
		pieceOf[k.pieces[i].item] = i
	}
	siteOf := func(h *host) int { return slices.IndexFunc(k.sites, func(s site) bool { return s.host == h }) }
	next := len(k.sites)
	for _, d := range k.drafts {
		for _, h := range d.retired {
			k.retire(siteOf(h))
		}
		for i, o := range d.launches {
			k.buy(next+i, k.asLaunch(o, slices.Index(k.shapes, o.shape)))
		}
		for _, t := range d.trips {
			if t.to != nil {
				k.move(pieceOf[t.item], siteOf(t.to))
			} else {
				k.move(pieceOf[t.item], next+t.launch)
			}
		}
		next += len(d.launches)
	}
}

// move puts a piece in a bin, at home or loose.
func (k *packing) move(i, to int) {
	k.journal = append(k.journal, change{piece: i, bin: k.at[i]})
	k.shift(i, to)
}

func (k *packing) shift(i, to int) {
	k.work += 4
	k.account(i, k.at[i], -1)
	k.at[i] = to
	k.account(i, to, 1)
}

func (k *packing) account(i, where, sign int) {
	pc := &k.pieces[i]
	switch where {
	case loose:
		k.unplaced[i/64] ^= 1 << (i % 64)
		return
	case atHome:
		k.movedPods -= sign * len(pc.item.pods)
		if pc.spread >= 0 {
			k.zoneCounts[pc.spread][k.sites[pc.site].cell.zone] += sign
		}
		return
	}
	b := &k.bins[where]
	if sign > 0 {
		b.load.add(&pc.need)
		b.free.subtract(&pc.need)
		b.members = append(b.members, i)
	} else {
		b.load.subtract(&pc.need)
		b.free.add(&pc.need)
		last := len(b.members) - 1
		if b.members[last] != i {
			b.members[slices.Index(b.members, i)] = b.members[last]
		}
		b.members = b.members[:last]
	}
	b.value += float64(sign) * pc.value
	for _, mark := range pc.marks {
		b.counts[mark] += int16(sign)
	}
	if pc.spread >= 0 {
		k.zoneCounts[pc.spread][b.zone] += sign
		k.arrivals[pc.spread][b.zone] += sign
	}
}

// buy changes what a bin stands for. Its zone may change only while it holds no piece with a spread.
func (k *packing) buy(i int, what bought) {
	k.journal = append(k.journal, change{piece: -1, bin: i})
	k.sold = append(k.sold, k.bins[i].bought)
	k.swap(i, what)
}

func (k *packing) swap(i int, what bought) {
	b := &k.bins[i]
	if opens := what.supply != nil; opens != (b.supply != nil) {
		switch {
		case i >= len(k.sites):
			k.launched ^= 1 << (i - len(k.sites))
		case opens:
			k.kept |= 1 << i
			k.retiredIn[k.sites[i].pool.id]--
		default:
			k.kept &^= 1 << i
			k.retiredIn[k.sites[i].pool.id]++
		}
	}
	if b.bought = what; what.supply != nil {
		b.free = what.room
		b.free.subtract(&b.load)
	}
}

func (k *packing) undo() {
	for _, c := range slices.Backward(k.journal) {
		if c.piece >= 0 {
			k.shift(c.piece, c.bin)
		} else {
			last := len(k.sold) - 1
			k.swap(c.bin, k.sold[last])
			k.sold = k.sold[:last]
		}
	}
	k.keep()
}

// keep makes the changes so far final.
func (k *packing) keep() { k.journal, k.sold = k.journal[:0], k.sold[:0] }

// empty sets a bin's pieces loose.
func (k *packing) empty(i int) {
	for b := &k.bins[i]; len(b.members) > 0; {
		k.move(b.members[len(b.members)-1], loose)
	}
}

func (k *packing) close(i int) {
	k.empty(i)
	k.buy(i, bought{})
}

func (k *packing) retire(site int) {
	k.close(site)
	for _, i := range k.sites[site].pieces {
		k.move(i, loose)
	}
}

func (k *packing) restore(site int) {
	k.buy(site, k.asKept(site))
	for _, i := range k.sites[site].pieces {
		k.move(i, atHome)
	}
}

// retired returns a bit set of the retired sites.
func (k *packing) retired() uint64 { return k.retirable &^ k.kept }

// launchBin returns the bin of the first launch in a bit set of launches.
func (k *packing) launchBin(set uint64) int { return len(k.sites) + bits.TrailingZeros64(set) }

// allows reports whether the piece's hostname rules and spread let it join the bin.
func (k *packing) allows(pc *piece, b *bin) bool {
	for _, l := range pc.caps {
		if count := b.counts[l.counter]; count > l.most && (!l.soft || count > k.companions(pc, b, l.counter)) {
			return false
		}
	}
	return pc.spread < 0 || k.zoneOpen(pc.spread, b.zone)
}

// companions counts the marks in the bin that come from the piece's own node.
func (k *packing) companions(pc *piece, b *bin, slot counter) (count int16) {
	for _, i := range b.members {
		if other := &k.pieces[i]; other.site == pc.site && slices.Contains(other.marks, slot) {
			count++
		}
	}
	return count
}

func (k *packing) zoneOpen(spread, zone int) bool {
	s, counts := k.spreads[spread], k.zoneCounts[spread]
	return counts[zone]+1-s.least(counts) <= s.maxSkew
}

// spreadsHold reports whether every zone ends within the skew, unless it was beyond it before, gains no Pod and gets
// no worse. The scheduler looks only at the zone that a Pod goes to, so it would let a Move drain the emptiest one.
func (k *packing) spreadsHold() bool {
	for i, s := range k.spreads {
		counts := k.zoneCounts[i]
		least := s.least(counts)
		for _, zone := range s.zones {
			if skew := counts[zone] - least; skew > s.maxSkew && (k.arrivals[i][zone] > 0 || skew > s.counts[zone]-s.least(s.counts)) {
				return false
			}
		}
	}
	k.work += len(k.spreads)
	return true
}
