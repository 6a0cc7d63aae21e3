// Package explain says why a node stays: every reason, in the order of Karpenter's steps, each with its remedy.
// It works from the cluster's state, because Karpenter reports only its first reason, in Events that expire.
package explain

import (
	"fmt"
	"slices"
	"sync"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Explainer explains the nodes of one snapshot, and shares its work between them. It is not safe for concurrent use.
type Explainer struct {
	snap    *snapshot.Snapshot
	now     time.Time
	catalog *catalog.Catalog
	market  *catalog.Market
	sim     *simulate.Simulator

	retiring  map[string]string
	events    map[subject][]Event
	budgets   map[budgetKey][]Reason
	ruledOut  map[offerKey][]offer
	forecasts func() []forecast.Pool
	// halted and caveats hold for the whole cluster.
	halted  []Reason
	caveats []string
}

// New returns an Explainer. Without a catalog it cannot tell whether a cheaper node would do, and says so.
func New(snap *snapshot.Snapshot, prices *catalog.Catalog, options simulate.Options) *Explainer {
	e := &Explainer{
		snap: snap, now: options.Now, catalog: prices, market: catalog.Resolve(prices, snap),
		retiring: karpenter.Retiring(snap), events: eventsBySubject(snap),
		budgets: map[budgetKey][]Reason{}, ruledOut: map[offerKey][]offer{},
		halted: launchesPending(snap), caveats: caveats(snap),
	}
	e.sim = simulate.New(snap, e.market, options)
	e.forecasts = sync.OnceValue(func() []forecast.Pool {
		return forecast.Run(snap, forecast.Request{From: options.Now, Limits: move.DefaultLimits})
	})
	return e
}

// Node explains one node.
func (e *Explainer) Node(node *snapshot.Node) Node {
	n := Node{
		Name: node.Name, NodePool: node.Pool(), InstanceType: node.InstanceType(), Zone: node.Zone(), CapacityType: node.CapacityType(),
		Pods: len(simulate.Reschedulable(node)), Reasons: []Reason{},
		Rotation: e.rotation(node), Notes: e.notes(node), Events: e.eventsOf(node),
	}
	if price, known := e.market.NodePrice(node); known {
		n.Price = &price
	}
	if node.Claim != nil {
		n.Expires, _ = karpenter.Expiry(node.Claim)
	}
	if node.Deleting() || node.Disrupted() || e.retiring[node.Name] != "" {
		e.leaving(&n, node)
	} else {
		n.decide(e.attempts(node))
	}
	return n
}

// attempt is one method applied to one node.
type attempt struct {
	method  Method
	reasons []Reason
	action  *Action
}

// attempts are in the order in which Karpenter tries its methods.
func (e *Explainer) attempts(node *snapshot.Node) []attempt {
	if !drifted(node) {
		return []attempt{e.consolidation(node)}
	}
	if simulate.Empty(node) {
		return []attempt{e.consolidation(node), e.drift(node)}
	}
	return []attempt{e.drift(node), e.consolidation(node)}
}

func drifted(node *snapshot.Node) bool {
	return node.Claim != nil && karpenter.IsTrue(node.Claim.Status.Conditions, karpv1.ConditionTypeDrifted)
}

func (e *Explainer) consolidation(node *snapshot.Node) attempt {
	a, reason := attempt{method: Consolidation, reasons: e.blockers(node, true)}, karpv1.DisruptionReasonUnderutilized
	if simulate.Empty(node) {
		a.method, reason = Emptiness, karpv1.DisruptionReasonEmpty
	}
	pool := e.snap.Pool(node.Pool())
	if pool == nil || node.Claim == nil {
		return a
	}
	if a.reasons = append(a.reasons, e.gates(node, pool)...); karpenter.Static(pool) {
		return a
	}
	a.reasons = append(a.reasons, e.budget(pool, reason)...)
	if a.method == Emptiness {
		a.action = &Action{Method: Emptiness, Message: "deletes it, because it is empty"}
		return a
	}
	outcome := e.sim.Explain(node)
	if a.action = e.action(node, outcome); a.action == nil {
		a.reasons = append(a.reasons, e.simulated(node, outcome)...)
	}
	return a
}

func (e *Explainer) drift(node *snapshot.Node) attempt {
	// With a grace period, drift goes ahead whatever the Pods say.
	a := attempt{method: Drift, reasons: e.blockers(node, node.Claim.Spec.TerminationGracePeriod == nil)}
	pool := e.snap.Pool(node.Pool())
	if pool == nil {
		return a
	}
	a.reasons = append(a.reasons, e.budget(pool, karpv1.DisruptionReasonDrifted)...)
	cause := karpenter.Condition(node.Claim.Status.Conditions, karpv1.ConditionTypeDrifted).Reason
	a.action = &Action{Method: Drift, Replace: true, Message: fmt.Sprintf("replaces it, because it has drifted (%s)", cause)}
	if karpenter.Static(pool) {
		a.reasons = append(a.reasons, e.atNodeLimit(pool)...)
		return a
	}
	switch outcome := e.sim.Explain(node); {
	case outcome.Verdict == simulate.PodsDoNotFit:
		a.reasons, a.action = append(a.reasons, e.stranded(outcome)...), nil
	case len(outcome.Launches)+len(outcome.Stranded) == 0:
		a.action.Replace, a.action.Message = false, fmt.Sprintf("deletes it, because it has drifted (%s)", cause)
	}
	return a
}

var steps = []Step{Candidate, Policy, Budget, Simulation, Price, Drain}

// decide lets the node go if any method is unhindered, and otherwise merges the reasons of them all.
func (n *Node) decide(attempts []attempt) {
	if i := slices.IndexFunc(attempts, func(a attempt) bool { return len(a.reasons) == 0 }); i >= 0 {
		n.Verdict, n.Action = Goes, attempts[i].action
		n.Summary = "Nothing keeps it: Karpenter " + n.Action.Message + "."
		return
	}
	n.Verdict = Stays
	for _, a := range attempts {
		if n.Action == nil {
			n.Action = a.action
		}
		if a.turnsOnPrices() {
			n.Verdict = Unknown
		}
		for _, reason := range a.reasons {
			i := slices.IndexFunc(n.Reasons, func(r Reason) bool { return r.Message == reason.Message })
			if i < 0 {
				i, n.Reasons = len(n.Reasons), append(n.Reasons, reason)
			}
			n.Reasons[i].Stops = append(n.Reasons[i].Stops, a.method)
		}
	}
	slices.SortStableFunc(n.Reasons, func(a, b Reason) int { return slices.Index(steps, a.Step) - slices.Index(steps, b.Step) })
	n.Summary = "It stays, for " + count(len(n.Reasons), "reason") + "."
	if n.Verdict == Unknown {
		n.Summary = "Nothing blocks it. Whether it goes depends on prices that are not known."
	}
}

func (a attempt) turnsOnPrices() bool {
	return a.reasons[len(a.reasons)-1].Kind == Kind(simulate.NeedsPrices) && slices.Index(steps, a.reasons[0].Step) >= slices.Index(steps, Simulation)
}
