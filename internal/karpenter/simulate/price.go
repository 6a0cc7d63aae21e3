package simulate

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// MinSpotTypes is how many cheaper types Karpenter wants before it replaces one spot node with another.
	MinSpotTypes = 15
	// MinScore is the least that the Balanced policy accepts.
	MinScore = 1 / float64(karpv1.BalancedK)
)

var (
	capacityTypeOrder = []string{karpv1.CapacityTypeReserved, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand}
	offeringKeys      = []string{corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey}
)

// typePrice is an instance type in the first capacity type that it is offered in.
type typePrice struct {
	cheapest *catalog.Option
	// worst is the price in the dearest zone that the claim may end up in.
	worst float64
}

// types returns the instance types that hold the claim's Pods, cheapest first. There is at least one.
func (c *claim) types() []typePrice {
	var types []typePrice
	position := map[string]int{}
	for _, v := range c.variants {
		load := c.load.Plus(v.daemons)
		for _, option := range v.options {
			if !load.Within(option.Allocatable) {
				continue
			}
			if i, seen := position[option.InstanceType]; seen {
				types[i].include(option)
			} else {
				position[option.InstanceType], types = len(types), append(types, typePrice{option, option.Price})
			}
		}
	}
	slices.SortStableFunc(types, func(a, b typePrice) int { return cmp.Compare(a.worst, b.worst) })
	return types
}

func (t *typePrice) include(option *catalog.Option) {
	switch order := slices.Index(capacityTypeOrder, option.CapacityType) - slices.Index(capacityTypeOrder, t.cheapest.CapacityType); {
	case order < 0:
		*t = typePrice{option, option.Price}
	case order == 0 && option.Price < t.cheapest.Price:
		t.cheapest = option
	case order == 0:
		t.worst = max(t.worst, option.Price)
	}
}

func (t typePrice) spot() bool { return t.cheapest.CapacityType == karpv1.CapacityTypeSpot }

func below(types []typePrice, price float64) []typePrice {
	return slices.DeleteFunc(slices.Clone(types), func(t typePrice) bool { return t.worst >= price })
}

func (s *Simulator) judgeReplacement(outcome *Outcome, nodes []*snapshot.Node, pool *karpv1.NodePool, types []typePrice) Verdict {
	spotToSpot := slices.ContainsFunc(types, typePrice.spot) &&
		!slices.ContainsFunc(nodes, func(node *snapshot.Node) bool { return node.CapacityType() != karpv1.CapacityTypeSpot })
	if spotToSpot {
		types = slices.DeleteFunc(types, func(t typePrice) bool { return !t.spot() })
	}
	cheaper := below(types, outcome.Cost)
	outcome.CheaperTypes = len(cheaper)
	switch {
	case spotToSpot && !s.SpotToSpot:
		return SpotToSpotOff
	case len(cheaper) == 0:
		return NotCheaper
	}
	if len(nodes) > 1 {
		if cheaper = below(cheaper, s.sameTypePrice(nodes, cheaper)); len(cheaper) == 0 {
			return SameType
		}
	}
	if outcome.Unmet = unmetMinValues(pool, cheaper); outcome.Unmet != nil {
		return TooFewValues
	}
	if spotToSpot && len(nodes) == 1 && len(cheaper) < MinSpotTypes {
		return TooFewSpotTypes
	}
	return Replace
}

// sameTypePrice returns the price of the cheapest node whose own type could be the replacement.
func (s *Simulator) sameTypePrice(nodes []*snapshot.Node, types []typePrice) float64 {
	least := math.Inf(1)
	for _, node := range nodes {
		if slices.ContainsFunc(types, func(t typePrice) bool { return t.cheapest.InstanceType == node.InstanceType() }) {
			price, _ := s.market.NodePrice(node)
			least = min(least, price)
		}
	}
	return least
}

// unmetMinValues passes a key that does not follow from the instance type, such as the zone: price does not narrow it.
func unmetMinValues(pool *karpv1.NodePool, types []typePrice) *karpv1.NodeSelectorRequirementWithMinValues {
	for i, requirement := range pool.Spec.Template.Spec.Requirements {
		if requirement.MinValues == nil || slices.Contains(offeringKeys, requirement.Key) {
			continue
		}
		values := map[string]bool{}
		for _, t := range types {
			if value, ok := t.cheapest.Lookup(requirement.Key); ok {
				values[value] = true
			}
		}
		if len(values) < *requirement.MinValues {
			return &pool.Spec.Template.Spec.Requirements[i]
		}
	}
	return nil
}

type poolTotals struct{ price, disruption float64 }

func (s *Simulator) totalsOf(nodes []*snapshot.Node) (totals poolTotals) {
	for _, node := range nodes {
		price, _ := s.market.NodePrice(node)
		totals.price, totals.disruption = totals.price+price, totals.disruption+DisruptionCost(node)
	}
	return totals
}

// judgeBalance compares, in each Balanced pool, the share of its cost that is saved with the share that is disrupted.
func (s *Simulator) judgeBalance(outcome *Outcome, nodes []*snapshot.Node, priced bool) {
	saving := outcome.Cost
	for _, launch := range outcome.Launches {
		saving -= launch.Option.Price
	}
	balanced := map[string][]*snapshot.Node{}
	for _, node := range nodes {
		if pool := s.snap.Pool(node.Pool()); pool != nil && pool.Spec.Disruption.ConsolidationPolicy.IsBalanced() && !Empty(node) {
			balanced[pool.Name] = append(balanced[pool.Name], node)
		}
	}
	if len(balanced) > 0 && !priced {
		outcome.Verdict = NeedsPrices
		return
	}
	score := math.Inf(1)
	for pool, members := range balanced {
		if _, known := s.totals[pool]; !known {
			s.totals[pool] = s.totalsOf(s.snap.PoolNodes(pool))
		}
		part, whole := s.totalsOf(members), s.totals[pool]
		score = min(score, (saving*part.price/outcome.Cost/whole.price)/(part.disruption/whole.disruption))
	}
	if score < MinScore {
		outcome.Verdict, outcome.Score = LowScore, score
	}
}
