package consolidation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// karpentersOrder returns the list whose prefixes Karpenter's multi-node search tries: its candidates by falling
// price per disruption, as far as their pools' budgets go.
func (c *cluster) karpentersOrder() []*host {
	order := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return h.kept != "" || len(h.items) == 0 })
	slices.SortStableFunc(order, func(a, b *host) int { return cmp.Compare(b.rank(), a.rank()) })
	taken := map[*pool]int{}
	return slices.DeleteFunc(order, func(h *host) bool {
		taken[h.pool]++
		return taken[h.pool] > h.pool.budget
	})
}

func (h *host) rank() float64 { return h.price / h.disruption }

// probedSizes returns the prefixes that the binary search tries among n candidates, while each try fails.
func probedSizes(n int) (sizes []int) {
	const longest = 100
	for high := min(n-1, longest); high >= 1; {
		middle := (1 + high) / 2
		sizes, high = append(sizes, middle+1), middle-1
	}
	return sizes
}

func miss(kind MissKind, format string, args ...any) Miss {
	return Miss{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// whyMissed names the first of Karpenter's rules that hides the draft from it.
func (c *cluster) whyMissed(d *draft, wave int, order []*host) Miss {
	switch {
	case len(d.trips) == 0:
		return miss(NotMissed, "it removes an empty node by itself, once its budget allows")
	case len(d.launches) > 1:
		return miss(SeveralLaunches, "it launches one node at most, and this takes %d", len(d.launches))
	case wave > 1 && slices.ContainsFunc(d.hosts(), func(h *host) bool { return h.changed }):
		return miss(LaterWave, "this becomes possible only after earlier Moves of the plan")
	}
	outcome, probed := c.probe(d)
	if probed && !outcome.Acts() && outcome.Verdict != simulate.NeedsPrices {
		return refused(d, outcome)
	}
	if len(d.retired) > 1 {
		if m, ok := missedPrefix(d, order); ok {
			return m
		}
	}
	if probed && len(outcome.Launches) == 1 && outcome.Acts() && outcome.Launches[0].Option.Price > d.launchedCost+pricePrecision {
		return miss(GreedyPacking, "its greedy packing would save less, by launching a %s", outcome.Launches[0].Option.InstanceType)
	}
	return miss(NotMissed, "it may find this by itself, when its search next gets to these nodes")
}

// probeBudget bounds the number of simulations times the number of nodes that each has to look at.
const probeBudget = 20_000

// probe asks what Karpenter would make of the draft's nodes, if it did try them together.
func (c *cluster) probe(d *draft) (outcome simulate.Outcome, ok bool) {
	if c.probes == 0 {
		return outcome, false
	}
	c.probes--
	var nodes []*snapshot.Node
	for _, h := range d.retired {
		nodes = append(nodes, c.snap.Node(h.Name()))
	}
	return c.rival.Probe(nodes...), true
}

func refused(d *draft, outcome simulate.Outcome) Miss {
	switch outcome.Verdict {
	case simulate.SpotToSpotOff, simulate.TooFewSpotTypes:
		return miss(SpotToSpot, "it replaces spot with spot only behind a feature gate, and a single node only given %d cheaper types", simulate.MinSpotTypes)
	case simulate.SeveralLaunches:
		return miss(GreedyPacking, "its greedy packing of these Pods needs %d new nodes, and it launches one at most", len(outcome.Launches))
	case simulate.PodsDoNotFit:
		return miss(GreedyPacking, "its greedy packing finds no place for some of these Pods")
	}
	if len(outcome.Launches) == 1 && len(d.launches) == 1 && outcome.Launches[0].Pool != d.launches[0].Pool {
		return miss(OtherPoolFirst, "it would launch in the pool %s, and tries no other when that is not cheaper", outcome.Launches[0].Pool)
	}
	return miss(GreedyPacking, "its greedy packing of these Pods ignores price, and ends with a node that does not save enough")
}

func missedPrefix(d *draft, order []*host) (Miss, bool) {
	last := slices.MinFunc(d.retired, func(a, b *host) int { return cmp.Compare(a.rank(), b.rank()) })
	// Karpenter breaks ties at random, so only a node that ranks strictly higher is surely in the way.
	if i := slices.IndexFunc(order, func(h *host) bool { return !slices.Contains(d.retired, h) }); i >= 0 && order[i].rank() > last.rank() {
		return miss(NotAPrefix, "it tries only the first nodes of one sorted list, where %s comes before %s", order[i].Name(), last.Name()), true
	}
	sizes := probedSizes(len(order))
	if len(sizes) > 0 && !slices.Contains(sizes, len(d.retired)) {
		var words []string
		for _, size := range sizes {
			words = append(words, strconv.Itoa(size))
		}
		return miss(SizeNotProbed, "its binary search tries to merge %s nodes, and if that fails it never tries %d",
			strings.Join(words, ", then "), len(d.retired)), true
	}
	if len(order) > len(d.retired) {
		return miss(TiedOrder, "it tries only the first nodes of one sorted list, and finds these only if ties happen to put them first"), true
	}
	return Miss{}, false
}
