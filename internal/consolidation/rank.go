package consolidation

import (
	"cmp"
	"math"
	"slices"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
)

// merit orders Moves: the best saving per Pod first and, where prices do not tell, the fewest Pods.
type merit struct {
	perPod float64
	pods   int
}

func (d *draft) merit() merit {
	if pods := d.pods(); pods > 0 {
		return merit{d.saving() / float64(pods), pods}
	}
	return merit{perPod: math.Inf(1)}
}

func (m merit) compare(other merit) int {
	return cmp.Or(cmp.Compare(other.perPod, m.perPod), cmp.Compare(m.pods, other.pods))
}

// entry is a Move of the plan, with what decides whether it can trade places with its neighbour.
type entry struct {
	Move
	merit    merit
	launches []*offer
	// nodes are those that it retires, launches or fills.
	nodes []string
	// tallies are those that its Pods' rules read. The value is true if it changes their counts by zone.
	tallies map[*fit.Tally]bool
	stakes  []stake
}

// stake is what a Move does to one pool, and how it finds that pool.
type stake struct {
	*pool
	retired, launched int
	// taken and freed are amounts of the pool's limits.
	taken, freed []int64

	size int
	left []int64
}

// entry describes a rehearsal that has not finished yet.
func (r *rehearsal) entry(m Move) *entry {
	e := &entry{Move: m, merit: r.merit(), launches: r.launches, nodes: slices.Clone(m.Retire), tallies: map[*fit.Tally]bool{}}
	for _, h := range r.done {
		if name := h.to.Name(); !slices.Contains(e.nodes, name) {
			e.nodes = append(e.nodes, name)
		}
		for _, rule := range r.state.Rules(h.pod) {
			e.tallies[rule.Tally] = false
		}
	}
	for _, s := range r.spreads {
		e.tallies[s.tally] = true
	}
	for _, p := range r.pools {
		s := stake{pool: p, size: p.allowance.Nodes, left: slices.Clone(p.headroom), taken: make([]int64, len(p.limits)), freed: make([]int64, len(p.limits))}
		for _, h := range r.retired {
			if h.pool == p {
				s.retired++
				addTo(s.freed, p.amounts(karpenter.OneNode(h.capacity)), 1)
			}
		}
		for _, o := range r.launches {
			if o.shape.pool == p {
				s.launched++
				addTo(s.taken, o.uses, 1)
			}
		}
		if s.retired+s.launched > 0 {
			e.stakes = append(e.stakes, s)
		}
	}
	return e
}

func addTo(sums, amounts []int64, sign int) {
	for i, amount := range amounts {
		sums[i] += int64(sign) * amount
	}
}

// ranked moves each Move of a later wave forward, past those that save less per Pod and that it does not build on.
func (c *cluster) ranked(byWave []*entry) []Move {
	entries := slices.Clone(byWave)
	for i := range entries {
		for j := i; j > 0 && entries[j].merit.compare(entries[j-1].merit) < 0 && c.overtake(entries[j], entries[j-1]); j-- {
			entries[j], entries[j-1] = entries[j-1], entries[j]
		}
	}
	// overtake knows the usual ways in which Moves depend on each other. The fit check knows them all.
	if !slices.Equal(entries, byWave) && !c.fitInOrder(entries) {
		entries = byWave
	}
	moves := make([]Move, len(entries))
	for i, e := range entries {
		moves[i] = e.Move
	}
	return moves
}

// overtake reports whether a Move may run before the one that it now follows. If so, it updates their stakes.
func (c *cluster) overtake(later, earlier *entry) bool {
	if slices.ContainsFunc(later.nodes, func(name string) bool { return slices.Contains(earlier.nodes, name) }) {
		return false
	}
	for tally, changes := range later.tallies {
		if changed, read := earlier.tallies[tally]; changed || read && changes {
			return false
		}
	}
	ahead, behind := slices.Clone(later.stakes), slices.Clone(earlier.stakes)
	for i, a := range later.stakes {
		for j, b := range earlier.stakes {
			if a.pool != b.pool {
				continue
			}
			ahead[i], behind[j] = a.after(b, -1), b.after(a, 1)
			// A Balanced pool has scored each Move against its totals as they were in that wave.
			if a.Spec.Disruption.ConsolidationPolicy.IsBalanced() || !c.allows(ahead[i]) || !c.allows(behind[j]) {
				return false
			}
		}
	}
	later.stakes, earlier.stakes = ahead, behind
	return true
}

// after returns the stake with another Move done before it or, with a sign of -1, no longer done before it.
func (s stake) after(other stake, sign int) stake {
	s.size, s.left = s.size+sign*(other.launched-other.retired), slices.Clone(s.left)
	addTo(s.left, other.freed, sign)
	addTo(s.left, other.taken, -sign)
	return s
}

func (c *cluster) allows(s stake) bool {
	for i, left := range s.left {
		if s.launched > 0 && s.taken[i] > left {
			return false
		}
	}
	return s.retired <= s.allowanceAt(s.size, c.Now).RemainingForMoves()
}

// fitInOrder replays the Moves on the cluster as it was before any of them.
func (c *cluster) fitInOrder(entries []*entry) bool {
	state := fit.New(c.snap)
	for _, e := range entries {
		for i, o := range e.launches {
			state.Launch(template(e.Launch[i].Name, o.shape.pool, o.Option))
		}
		for _, name := range e.Retire {
			state.Cordon(state.Node(name))
		}
		for _, placement := range e.Pods {
			pod, to := c.snap.Pod(placement.Pod), state.Node(placement.To)
			if !state.Fits(pod, to) {
				return false
			}
			state.Place(pod, to)
		}
		for _, name := range e.Retire {
			state.Retire(state.Node(name))
		}
	}
	return true
}
