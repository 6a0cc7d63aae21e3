package consolidation

import (
	"math"
	"math/bits"
	"slices"
)

// draft is a Move in the search's own terms.
type draft struct {
	retired  []*host
	launches []*offer
	// alternatives holds, for each launch, the further types that its pool's minValues call for.
	alternatives [][]string
	trips        []trip
	// spreads are those whose counts the draft changes.
	spreads []*spread
	// retiredCost counts only the prices that are known.
	retiredCost, launchedCost float64
	score                     float64
}

// trip sends an item to a host or, if to is nil, to one of the draft's launches.
type trip struct {
	item   *item
	to     *host
	launch int
}

func (d *draft) saving() float64 { return d.retiredCost - d.launchedCost }

func (d *draft) pods() (n int) {
	for _, t := range d.trips {
		n += len(t.item.pods)
	}
	return n
}

// retiredFrom counts the retired nodes of one pool.
func (d *draft) retiredFrom(p *pool) (n int) {
	for _, h := range d.retired {
		if h.pool == p {
			n++
		}
	}
	return n
}

// split cuts the packing into the smallest Moves that can stand alone, and returns those that are worth making.
// Leaving out the others only frees room.
func (k *packing) split() (drafts []*draft, score float64) {
	k.work += 6 * len(k.pieces)
	at := k.straightened()
	parts := newPartition(len(k.bins) + len(k.spreads))
	changed := make([]bool, len(k.spreads))
	for i, to := range at {
		pc := &k.pieces[i]
		if to >= len(k.sites) {
			parts.join(pc.site, to)
		}
		if to >= 0 && pc.spread >= 0 && (pc.item.crowded || k.bins[to].zone != pc.item.home.cell.zone) {
			parts.join(pc.site, len(k.bins)+pc.spread)
			changed[pc.spread] = true
		}
	}
	for left := k.retired(); left != 0; {
		d, root := &draft{}, parts.find(bits.TrailingZeros64(left))
		var bins []int
		for set := k.launched; set != 0; set &= set - 1 {
			if i := k.launchBin(set); parts.find(i) == root {
				bins, d.launches = append(bins, i), append(d.launches, k.bins[i].offer)
				d.launchedCost += k.bins[i].price
			}
		}
		for set := left; set != 0; set &= set - 1 {
			if i := bits.TrailingZeros64(set); parts.find(i) == root {
				left &^= 1 << i
				k.addSite(d, &k.sites[i], at, bins)
			}
		}
		for i, s := range k.spreads {
			if changed[i] && parts.find(len(k.bins)+i) == root {
				d.spreads = append(d.spreads, s)
			}
		}
		if k.judge(d, bins) {
			drafts, score = append(drafts, d), score+d.score
		}
	}
	return drafts, score
}

func (k *packing) addSite(d *draft, s *site, at, launchBins []int) {
	d.retired = append(d.retired, s.host)
	if s.priced {
		d.retiredCost += s.price
	}
	for _, i := range s.pieces {
		t := trip{item: k.pieces[i].item, launch: slices.Index(launchBins, at[i])}
		if t.launch < 0 {
			t.to = k.sites[at[i]].host
		}
		d.trips = append(d.trips, t)
	}
}

// straightened returns where each piece goes, once twins have swapped places so that as many as can stay in their
// zone. Two Pods that trade zones gain nothing, and one at a time the scheduler would not let them.
func (k *packing) straightened() []int {
	at := slices.Clone(k.at)
	var strays []int
	strayed := func(i int) bool { return k.bins[at[i]].zone != k.pieces[i].item.home.cell.zone }
	for i := range k.pieces {
		if at[i] >= 0 && k.pieces[i].spread >= 0 && strayed(i) {
			strays = append(strays, i)
		}
	}
	for _, i := range strays {
		for _, j := range strays {
			a, b := &k.pieces[i], &k.pieces[j]
			if strayed(i) && strayed(j) && k.bins[at[j]].zone == a.item.home.cell.zone && twins(a, b) && k.takes(at[j], a) && k.takes(at[i], b) {
				at[i], at[j] = at[j], at[i]
			}
		}
	}
	return at
}

func twins(a, b *piece) bool {
	return a.spread == b.spread && a.need == b.need && slices.Equal(a.marks, b.marks) && slices.Equal(a.caps, b.caps)
}

// takes reports whether the piece may stand in for its twin in the bin.
func (k *packing) takes(bin int, pc *piece) bool {
	b := &k.bins[bin]
	if slices.ContainsFunc(pc.caps, func(l limit) bool { return l.soft && b.counts[l.counter] > l.most+1 }) {
		return false
	}
	if bin < len(k.sites) {
		return pc.sites&(1<<bin) != 0
	}
	return pc.shapes&(1<<b.shape) != 0
}

// pricePrecision is the least saving that is not a rounding error.
const pricePrecision = 1e-9

// judge scores a draft, and reports whether it meets the rules that hold for a Move as a whole.
func (k *packing) judge(d *draft, launchBins []int) bool {
	var retired float64
	for _, h := range d.retired {
		retired += h.price
	}
	d.score = k.score(retired, d.launchedCost, len(d.retired)+len(d.launches))
	spare := math.Inf(1)
	if !k.returning {
		if len(d.launches) > 0 && d.saving() < max(pricePrecision, d.retiredCost*k.MinSaving/100) ||
			d.score <= 0 || !balancedEnough(d.retired, retired-d.launchedCost) {
			return false
		}
		spare = d.saving()/float64(max(1, len(d.launches))) - pricePrecision
	}
	for _, i := range launchBins {
		b := &k.bins[i]
		types, enough := b.offer.alternatives(&b.load, b.price+spare, k.suitable(b))
		if !enough {
			return false
		}
		d.alternatives = append(d.alternatives, types)
	}
	return true
}

// suitable returns the shapes that all of a launch's pieces accept.
func (k *packing) suitable(b *bin) (shapes []*shape) {
	for set := k.shapesFor(b); set != 0; set &= set - 1 {
		shapes = append(shapes, k.shapes[bits.TrailingZeros64(set)])
	}
	return shapes
}
