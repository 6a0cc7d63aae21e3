package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// price words an outcome in which the Pods have a place, but Karpenter does not think the change worth it.
func (e *Explainer) price(node *snapshot.Node, outcome simulate.Outcome) Reason {
	r := Reason{Step: Price, Kind: Kind(outcome.Verdict)}
	switch outcome.Verdict {
	case simulate.NeedsPrices:
		r.Message, r.Remedy = "Without prices, Belay cannot tell whether Karpenter would find a saving.", "Pass --catalog: a CSV file, or Karpenter's /metrics."
		if e.market.HasPrices() {
			r.Message = fmt.Sprintf("The catalog has no %s price for %s in %s.", node.CapacityType(), node.InstanceType(), node.Zone())
			r.Remedy = "Add it to the catalog. If Karpenter does not know the type either, it never consolidates the node: replace it with `belay move`."
		}
	case simulate.LowScore:
		pool := e.snap.Pool(node.Pool())
		r.Message = fmt.Sprintf("NodePool %s is Balanced. The share of its cost that would be saved is %.2f times the share of its Pods that would move, and %v is needed.",
			pool.Name, outcome.Score, simulate.MinScore)
		r.Remedy, r.Command = "Let the pool take every saving, or lower the Pods' pod-deletion-cost or priority.", consolidateUnderused(pool)
	case simulate.SpotToSpotOff:
		r.Message = fmt.Sprintf("Karpenter replaces no spot node with another unless its feature gate SpotToSpotConsolidation is on. It would have %s.", count(outcome.CheaperTypes, "cheaper type"))
		r.Remedy = "Turn the gate on. If it is on already, pass --spot-to-spot."
		if outcome.CheaperTypes < simulate.MinSpotTypes {
			r.Remedy = fmt.Sprintf("The gate alone would not help, because one spot node is replaced only with %d cheaper types. Lower the Pods' requests, or let NodePool %s use more families and sizes, and turn the gate on.",
				simulate.MinSpotTypes, outcome.Launches[0].Pool)
		}
	case simulate.TooFewSpotTypes:
		r.Message = fmt.Sprintf("To replace one spot node with another Karpenter wants %d cheaper instance types, and has %d.", simulate.MinSpotTypes, outcome.CheaperTypes)
		r.Remedy = fmt.Sprintf("Let NodePool %s use more families and sizes.", outcome.Launches[0].Pool)
	case simulate.TooFewValues:
		r.Message = fmt.Sprintf("NodePool %s wants a choice of %d values of %s (minValues), which the %s cannot give.",
			outcome.Launches[0].Pool, *outcome.Unmet.MinValues, outcome.Unmet.Key, count(outcome.CheaperTypes, "cheaper instance type"))
		r.Remedy = "Lower minValues, or let the pool use more instance types."
	default:
		return e.notCheaper(node, outcome)
	}
	return r
}

func (e *Explainer) notCheaper(node *snapshot.Node, outcome simulate.Outcome) Reason {
	launch := outcome.Launches[0]
	r := Reason{
		Step: Price, Kind: Kind(outcome.Verdict),
		Message: fmt.Sprintf("No cheaper node holds %s: the best of NodePool %s is %s at %s, and this one costs %s.",
			amount(launch.Load), launch.Pool, launch.Option.InstanceType, money(launch.Price), money(outcome.Cost)),
		Remedy: "Lower the Pods' requests, or run `belay plan`, which also tries to regroup the Pods of several nodes.",
	}
	if launch.Option.Price < outcome.Cost {
		r.Details = append(r.Details, fmt.Sprintf("It costs %s in %s, but Karpenter counts the dearest zone that it might get.", money(launch.Option.Price), launch.Option.Zone))
	}
	holds := func(o *catalog.Option) bool { return o.Price < outcome.Cost && launch.Load.Within(o.Allocatable) }
	options := e.market.Options(launch.Pool)
	if launch.Pool != node.Pool() && e.snap.Pool(node.Pool()) != nil && simulate.Launches(e.snap.Pool(node.Pool())) {
		r.Kind = OtherPoolFirst
		r.Details = append(r.Details, fmt.Sprintf("Karpenter takes the first pool, by weight, that can host the Pods. It does not go on to try %s.", node.Pool()))
		r.Remedy = fmt.Sprintf("To go back to %s although it costs more, use the Returns of `belay plan`. To shrink the node in %s, have its Pods select that pool.", launch.Pool, node.Pool())
	} else if i := slices.IndexFunc(options, holds); i >= 0 && options[i].InstanceType != launch.Option.InstanceType {
		r.Details = append(r.Details, fmt.Sprintf("%s at %s in %s is large enough, but the Pods' constraints or the pool's limits rule it out.",
			options[i].InstanceType, money(options[i].Price), options[i].Zone))
	} else if cheaper, found := e.cheapestRuledOut(node, launch.Load); found && cheaper.price < outcome.Cost {
		r.Details = append(r.Details, fmt.Sprintf("%s at %s is large enough, but the pool's requirements rule it out.", cheaper.Name, money(cheaper.price)))
		r.Remedy = fmt.Sprintf("Let NodePool %s use %s, if that suits the Pods. %s", launch.Pool, cheaper.Name, "Or lower their requests, or run `belay plan`.")
	}
	r.Details = append(r.Details, e.withOthers(node)...)
	return r
}

// withOthers says how multi-node consolidation passes the node by.
func (e *Explainer) withOthers(node *snapshot.Node) []string {
	search := e.sim.MultiNode()
	rank := slices.Index(search.Order, node) + 1
	var sizes []string
	for _, probe := range search.Probes {
		if probe.Size >= rank {
			sizes = append(sizes, strconv.Itoa(probe.Size))
		}
	}
	switch {
	case rank == 0 || len(search.Probes) == 0:
		return nil
	case len(sizes) == 0:
		return []string{fmt.Sprintf("Karpenter never tries it together with others: it is candidate %d of %d, and the search ends before it.", rank, len(search.Order))}
	}
	return []string{fmt.Sprintf("It is candidate %d of %d. Karpenter tries it together with others only as one of the first %s, which fails.", rank, len(search.Order), list(sizes))}
}

// offer is an instance type at its lowest price for one capacity type.
type offer struct {
	*catalog.InstanceType
	price float64
}

type offerKey struct{ pool, architecture, capacityType string }

// cheapestRuledOut looks among the types like the node's that its pool may not launch.
func (e *Explainer) cheapestRuledOut(node *snapshot.Node, load snapshot.Resources) (offer, bool) {
	key := offerKey{node.Pool(), node.Labels[corev1.LabelArchStable], node.CapacityType()}
	offers, known := e.ruledOut[key]
	if !known {
		offers = e.offersRuledOut(key)
		e.ruledOut[key] = offers
	}
	if i := slices.IndexFunc(offers, func(o offer) bool { return load.Within(o.Allocatable) }); i >= 0 {
		return offers[i], true
	}
	return offer{}, false
}

func (e *Explainer) offersRuledOut(key offerKey) []offer {
	allowed := map[string]bool{}
	for _, option := range e.market.Options(key.pool) {
		allowed[option.InstanceType] = true
	}
	var offers []offer
	for _, t := range e.catalog.Types {
		for _, offering := range t.Offerings {
			if !allowed[t.Name] && t.Architecture == key.architecture && offering.CapacityType == key.capacityType && !offering.Unavailable {
				offers = append(offers, offer{t, offering.Price})
			}
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(a.price, b.price) })
	return offers
}
