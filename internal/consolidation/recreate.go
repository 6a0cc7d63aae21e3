package consolidation

import (
	"math"
	"math/bits"
)

// These keep the same pieces from being packed the same way every time.
const (
	// blinkChance is how often a bin is overlooked.
	blinkChance = 0.02
	// Each launch is the best of a few guesses, whose ratings are off by up to guessNoise.
	guesses, guessNoise = 3, 0.3
)

// recreate houses the loose pieces: in spare room first, then in new nodes. It returns false if it cannot.
func (k *packing) recreate() bool {
	rest := k.scratch[:0]
	for word, set := range k.unplaced {
		for ; set != 0; set &= set - 1 {
			rest = append(rest, word*64+bits.TrailingZeros64(set))
		}
	}
	k.scratch = rest
	k.disturb(rest)
	left := rest[:0]
	for _, i := range rest {
		switch to := k.bestFit(&k.pieces[i]); {
		case to >= 0:
			k.move(i, to)
		case k.pieces[i].shapes == 0:
			return false
		default:
			left = append(left, i)
		}
	}
	for len(left) > 0 {
		var ok bool
		if left, ok = k.launchFor(left); !ok {
			return false
		}
	}
	k.shrink()
	return k.spreadsHold() && k.affordable()
}

// disturb upsets the order of falling value: mostly a little, sometimes wholly.
func (k *packing) disturb(pieces []int) {
	if len(pieces) < 2 {
		return
	}
	if k.dice.chance(0.1) {
		shuffle(k.dice, pieces)
		return
	}
	for range k.dice.below(4) {
		i, j := k.dice.below(len(pieces)), k.dice.below(len(pieces))
		pieces[i], pieces[j] = pieces[j], pieces[i]
	}
}

// bestFit returns the open bin that the piece leaves least room in, or -1.
func (k *packing) bestFit(pc *piece) int {
	best, least := -1, math.Inf(1)
	try := func(i int) {
		b := &k.bins[i]
		if spare := k.rate.of(&b.free); spare < least && k.allows(pc, b) && !k.dice.chance(blinkChance) {
			best, least = i, spare
		}
	}
	for set := pc.sites & k.kept; set != 0; set &= set - 1 {
		if i := bits.TrailingZeros64(set); pc.need.within(&k.bins[i].free) {
			try(i)
		}
	}
	for set := k.launched; set != 0; set &= set - 1 {
		if i := k.launchBin(set); pc.shapes&(1<<k.bins[i].shape) != 0 && pc.need.within(&k.bins[i].free) {
			try(i)
		}
	}
	k.work += 2 + bits.OnesCount64(pc.sites&k.kept) + bits.OnesCount64(k.launched)
	return best
}

// launchFor opens the new node that seems to pay best for the first piece and as many others as it holds. It returns
// the pieces that are left.
func (k *packing) launchFor(pieces []int) (left []int, ok bool) {
	first := &k.pieces[pieces[0]]
	shapes := first.shapes
	if first.spread >= 0 {
		for zone, set := range k.inZone {
			if shapes&set != 0 && !k.zoneOpen(first.spread, zone) {
				shapes &^= set
			}
		}
	}
	if shapes == 0 || bits.OnesCount64(k.launched) == maxLaunches {
		return nil, false
	}
	var best bought
	var bestYield float64
	for trial := 0; shapes != 0 && (trial < guesses || best.offer == nil); trial++ {
		shape := k.dice.bit(shapes)
		o := k.guess(pieces, shape)
		if o == nil {
			shapes &^= 1 << shape
		} else if yield := k.yield(pieces, shape, o); yield > bestYield {
			best, bestYield = k.asLaunch(o, shape), yield
		}
	}
	if best.offer == nil {
		return nil, false
	}
	to := k.launchBin(^k.launched)
	k.buy(to, best)
	b, left := &k.bins[to], pieces[:0]
	for _, i := range pieces {
		if pc := &k.pieces[i]; pc.shapes&(1<<b.shape) != 0 && pc.need.within(&b.free) && k.allows(pc, b) {
			k.move(i, to)
		} else {
			left = append(left, i)
		}
	}
	k.work += len(pieces)
	return left, len(b.members) > 0
}

// guess picks an offer that holds the first piece, and whose proportions and size suit the rest.
func (k *packing) guess(pieces []int, shape int) (best *offer) {
	var wanted [slots + 1]float64
	for _, i := range pieces {
		if pc := &k.pieces[i]; pc.shapes&(1<<shape) != 0 {
			wanted[cpu], wanted[memory] = wanted[cpu]+float64(pc.need[cpu]), wanted[memory]+float64(pc.need[memory])
			wanted[slots] += float64(pc.need[slots])
		}
	}
	perCPU, perByte, perSlot := 1/(wanted[cpu]+1e-9), 1/(wanted[memory]+1e-9), 1/wanted[slots]
	first, most, noise := &k.pieces[pieces[0]].need, 0.0, guessNoise
	if k.dice.chance(0.2) {
		noise *= 4
	}
	k.work += len(pieces)
	for _, o := range k.shapes[shape].best {
		if (1+noise)/o.price <= most {
			break
		}
		k.work++
		if !first.within(&o.room) {
			continue
		}
		share := 1.0
		for _, part := range [...]float64{float64(o.room[cpu]) * perCPU, float64(o.room[memory]) * perByte, float64(o.room[slots]) * perSlot} {
			if part < share && part > 0 {
				share = part
			}
		}
		if worth := share / o.price; worth*(1+noise) > most {
			if worth *= 1 + noise*k.dice.fraction(); worth > most {
				best, most = o, worth
			}
		}
	}
	return best
}

// yield estimates the value that an offer would hold per unit of price.
func (k *packing) yield(pieces []int, shape int, o *offer) float64 {
	free, load := o.room, o.room
	var value float64
	var given uint64
	for _, i := range pieces {
		if pc := &k.pieces[i]; pc.shapes&(1<<shape) != 0 && pc.minds&given == 0 && pc.need.within(&free) {
			free.subtract(&pc.need)
			value, given = value+pc.value, given|pc.gives
		}
	}
	k.work += 2*len(pieces) + len(k.shapes[shape].best)/4
	load.subtract(&free)
	if cheaper := k.shapes[shape].cheapest(&load, o.price); cheaper != nil {
		o = cheaper
	}
	return value / o.price
}

// shrink gives each launch that has changed the cheapest offer that holds it.
func (k *packing) shrink() {
	var changed uint64
	for _, c := range k.journal {
		if c.bin >= len(k.sites) {
			changed |= 1 << (c.bin - len(k.sites))
		}
	}
	for set := changed & k.launched; set != 0; set &= set - 1 {
		i := k.launchBin(set)
		b := &k.bins[i]
		if len(b.members) == 0 {
			k.buy(i, bought{})
			continue
		}
		best := b.bought
		for shapes := k.shapesFor(b); shapes != 0; shapes &= shapes - 1 {
			shape := bits.TrailingZeros64(shapes)
			k.work += 1 + len(k.shapes[shape].best)/4
			if o := k.shapes[shape].cheapest(&b.load, best.price); o != nil {
				best = k.asLaunch(o, shape)
			}
		}
		if best != b.bought {
			k.buy(i, best)
		}
	}
}

// shapesFor returns a bit set of the shapes that a launch could change to.
func (k *packing) shapesFor(b *bin) uint64 {
	shapes := ^uint64(0)
	for _, i := range b.members {
		if shapes &= k.pieces[i].shapes; k.pieces[i].spread >= 0 {
			shapes &= k.inZone[b.zone]
		}
	}
	k.work += len(b.members)
	return shapes
}

func (k *packing) affordable() bool {
	if !k.limited {
		return true
	}
	k.launches = k.launches[:0]
	for set := k.launched; set != 0; set &= set - 1 {
		k.launches = append(k.launches, k.bins[k.launchBin(set)].offer)
	}
	return withinLimits(k.launches)
}
