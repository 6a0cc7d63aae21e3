package consolidation

import (
	"context"
	"math"
	"math/bits"
)

// These were tuned on generated fleets.
const (
	// The temperature falls from hot to cold, in shares of a node's price.
	hot, cold = 0.02, 0.002
	// The weights, beside the cost, of gathered spare room and of falling short of the least saving.
	gatheredWeight, shortfallWeight = 0.05, 0.5
	// churnCharge is the part of the least saving that every further retired node has to earn.
	churnCharge = 0.15
)

// search looks for better Moves than the patch's drafts, by taking a packing apart and putting it together again,
// and by accepting a worse one now and then. It returns false if it finds none.
func (p *patch) search(ctx context.Context) (best []*draft, found bool) {
	p.compile()
	k := newPacking(p)
	if k.retirable == 0 {
		return nil, false
	}
	var bestScore, scale float64
	for _, d := range p.drafts {
		bestScore += d.score
	}
	for set := k.retirable; set != 0; set &= set - 1 {
		scale += k.sites[bits.TrailingZeros64(set)].price / float64(bits.OnesCount64(k.retirable))
	}
	energy, _ := k.energy()
	tolerance, judged := scale*1e-6, math.Inf(1)
	for round := 0; k.work < p.steps && (round%256 != 0 || ctx.Err() == nil); round++ {
		k.work += 40
		before := bits.OnesCount64(k.retired())
		if !k.ruin() || !k.recreate() || k.overgrown(before) {
			k.undo()
			continue
		}
		next, promise := k.energy()
		if promise > bestScore+tolerance && promise != judged {
			judged = promise
			if drafts, score := k.split(); score > bestScore+tolerance {
				best, bestScore, found = drafts, score, true
			}
		}
		if next <= energy || k.risks((next-energy)/scale) {
			energy = next
			k.keep()
		} else {
			k.undo()
		}
	}
	return best, found
}

// risks decides whether to accept a packing that is worse by this share of a node's price.
func (k *packing) risks(loss float64) bool {
	const hopeless = 10
	if loss > hopeless*hot {
		return false
	}
	temperature := hot * math.Pow(cold/hot, float64(k.work)/float64(k.steps))
	return k.dice.chance(math.Exp(-loss / temperature))
}

func (k *packing) overgrown(retiredBefore int) bool {
	return bits.OnesCount64(k.retired()) > max(1, retiredBefore) && bits.OnesCount64(k.launched) > manyLaunches
}

// energy is what the search lowers. promise is about the score that the packing would get as Moves.
func (k *packing) energy() (energy, promise float64) {
	var retired, launched, gathered float64
	for set := k.retired(); set != 0; set &= set - 1 {
		retired += k.sites[bits.TrailingZeros64(set)].price
	}
	for set := k.launched; set != 0; set &= set - 1 {
		b := &k.bins[k.launchBin(set)]
		launched += b.price
		// Prices move in steps, so most changes leave the cost alone. Spare room that is gathered in one node is a
		// step towards a smaller one.
		spare := k.rate.of(&b.free)
		gathered += spare * spare / b.price
	}
	promise = k.score(retired, launched, bits.OnesCount64(k.retired())+bits.OnesCount64(k.launched))
	shortfall := max(0, retired*k.MinSaving/100-(retired-launched))
	if k.returning {
		shortfall = 0
	}
	energy = shortfallWeight*shortfall - promise - gatheredWeight*gathered
	if shortfall > 0 {
		return energy, 0
	}
	return energy, promise
}

// score is a Move's saving, less a charge for its churn. The charge grows with the number of nodes, so that two
// small Moves beat a large one that saves the same.
func (p *patch) score(retired, launched float64, nodes int) float64 {
	const perNode, bounty = 0.0001, 1e6
	if p.returning {
		return bounty*retired - launched*(1+perNode*float64(nodes))
	}
	return retired*(1-churnCharge*p.MinSaving/100-perNode*float64(nodes)) - launched
}

// ruin sets some pieces loose. It returns false if there was nothing to do.
func (k *packing) ruin() bool {
	retired := k.retired()
	switch roll := k.dice.below(100); {
	case retired == 0:
		k.retireSome(1 + k.dice.below(k.most))
	case roll < 12 && !k.returning:
		k.retireSome(1 + k.dice.below(2))
		k.closeSome(k.dice.below(3))
	case roll < 18 && !k.returning:
		k.restore(k.dice.bit(retired))
		k.closeSome(1 + k.dice.below(2))
	case roll < 24 && !k.returning:
		k.restore(k.dice.bit(retired))
		k.retireSome(1)
		k.closeSome(k.dice.below(3))
	case roll < 60:
		k.closeSome(1 + k.dice.below(3))
		k.thinSome(k.dice.below(3))
	default:
		k.thinSome(2 + k.dice.below(3))
	}
	return len(k.journal) > 0 && (k.MaxPods == 0 || k.movedPods <= k.MaxPods)
}

// retireSome leans towards the sites that waste most.
func (k *packing) retireSome(n int) {
	for range n {
		open := k.retirable & k.kept
		if open == 0 || bits.OnesCount64(k.retired()) >= k.most {
			return
		}
		i, rival := k.dice.bit(open), k.dice.bit(open)
		if k.sites[rival].idle > k.sites[i].idle {
			i = rival
		}
		if p := k.sites[i].pool; k.returning || k.retiredIn[p.id] < p.budget {
			k.retire(i)
		}
	}
}

// closeSome leans towards the launches that waste most.
func (k *packing) closeSome(n int) {
	for ; n > 0 && k.launched != 0; n-- {
		i, rival := len(k.sites)+k.dice.bit(k.launched), len(k.sites)+k.dice.bit(k.launched)
		if a, b := &k.bins[i], &k.bins[rival]; b.value*a.price < a.value*b.price {
			i = rival
		}
		k.close(i)
	}
}

// thinSome takes a few pieces each from some bins.
func (k *packing) thinSome(n int) {
	k.scratch = k.scratch[:0]
	for i := range k.bins {
		if len(k.bins[i].members) > 0 {
			k.scratch = append(k.scratch, i)
		}
	}
	for ; n > 0 && len(k.scratch) > 0; n-- {
		b := &k.bins[k.scratch[k.dice.below(len(k.scratch))]]
		for taken := 1 + k.dice.below(4); taken > 0 && len(b.members) > 0; taken-- {
			k.move(b.members[k.dice.below(len(b.members))], loose)
		}
	}
}
