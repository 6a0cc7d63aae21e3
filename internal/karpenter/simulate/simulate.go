// Package simulate works out what Karpenter's own consolidation would do with some nodes, and why.
//
// It follows Karpenter's steps with Belay's fit check, because Karpenter's scheduler cannot be linked into the
// operator. It leaves out pending Pods and those of nodes that are being deleted, which Karpenter adds to every
// simulation while they last.
package simulate

import (
	"cmp"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Options are what a snapshot does not say.
type Options struct {
	Now time.Time
	// SpotToSpot is Karpenter's feature gate SpotToSpotConsolidation, which is off by default.
	SpotToSpot bool
}

// Simulator answers questions about one snapshot. It is not safe for concurrent use.
type Simulator struct {
	Options
	snap   *snapshot.Snapshot
	market *catalog.Market
	state  *fit.State
	// pools can launch nodes, and are in the order in which Karpenter tries them.
	pools []*karpv1.NodePool
	// destinations can be given Pods, and are in the order in which Karpenter tries them.
	destinations []*fit.Node
	// scouts are empty nodes that make every zone in which a pool can launch count in topology spreads.
	scouts []*fit.Node

	// admitted has the destinations that a placement admits, and eligible all such nodes.
	admitted map[*fit.Placement][]*fit.Node
	eligible map[*fit.Placement][]*snapshot.Node
	variants map[variantsKey][]*variant
	totals   map[string]poolTotals
	usage    map[string]snapshot.Resources
	search   *Search
	launches int
}

// New returns a Simulator. With a market that has no prices it can judge only deletes.
func New(snap *snapshot.Snapshot, market *catalog.Market, options Options) *Simulator {
	s := &Simulator{
		Options: options, snap: snap, market: market, state: fit.New(snap),
		admitted: map[*fit.Placement][]*fit.Node{}, eligible: map[*fit.Placement][]*snapshot.Node{},
		variants: map[variantsKey][]*variant{},
		totals:   map[string]poolTotals{}, usage: map[string]snapshot.Resources{},
	}
	s.pools = slices.DeleteFunc(slices.Clone(snap.Pools), func(pool *karpv1.NodePool) bool { return !Launches(pool) })
	slices.SortFunc(s.pools, func(a, b *karpv1.NodePool) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Weight, 0), ptr.Deref(a.Spec.Weight, 0)), cmp.Compare(b.Name, a.Name))
	})
	for _, node := range snap.Nodes {
		if node.InService() && !s.settling(node) {
			s.destinations = append(s.destinations, s.state.Node(node.Name))
		}
	}
	for _, pool := range s.pools {
		zones := map[string]bool{}
		for _, option := range market.Options(pool.Name) {
			if !zones[option.Zone] {
				zones[option.Zone] = true
				s.scouts = append(s.scouts, s.launch(pool, option))
			}
		}
	}
	return s
}

// Launches reports whether Karpenter would launch a replacement from the pool.
func Launches(pool *karpv1.NodePool) bool {
	ready := karpenter.Condition(pool.Status.Conditions, status.ConditionReady)
	return !karpenter.Static(pool) && pool.DeletionTimestamp == nil && (ready == nil || ready.Status == metav1.ConditionTrue)
}

// Verdict is the end of one simulation.
type Verdict string

// Karpenter acts on the first two.
const (
	Delete  Verdict = "Delete"
	Replace Verdict = "Replace"
	// PodsDoNotFit: a Pod fits no node, and no pool can launch one for it.
	PodsDoNotFit Verdict = "PodsDoNotFit"
	// SeveralLaunches: the Pods need two or more new nodes.
	SeveralLaunches Verdict = "SeveralLaunches"
	// NotCheaper: no new node that holds the Pods costs less.
	NotCheaper Verdict = "NotCheaper"
	// TooFewValues: the cheaper types do not meet the pool's minValues.
	TooFewValues Verdict = "TooFewValues"
	// SpotToSpotOff: spot would replace spot, and the feature gate is off.
	SpotToSpotOff Verdict = "SpotToSpotOff"
	// TooFewSpotTypes: a single spot node has fewer than MinSpotTypes cheaper types to go to.
	TooFewSpotTypes Verdict = "TooFewSpotTypes"
	// SameType: of several nodes, one could as well stay as be replaced by its own type.
	SameType Verdict = "SameType"
	// LowScore: the saving is too small for the Balanced policy.
	LowScore Verdict = "LowScore"
	// NeedsPrices: the answer depends on a price that is not known.
	NeedsPrices Verdict = "NeedsPrices"
)

// Outcome is what Karpenter would make of a set of nodes.
type Outcome struct {
	Verdict Verdict
	// Cost is that of the nodes, per hour, as far as it is known.
	Cost float64
	// Launches are the new nodes that the Pods need.
	Launches []Launch
	// Stranded are the Pods that fit nowhere.
	Stranded []*snapshot.Pod
	// Refusals say why Pods found no room on the other nodes. Only Explain fills them in, for one Pod of each kind.
	Refusals []Refusal
	// PoolRefusals say why each pool launches nothing for the first stranded Pod. Only Explain fills them in.
	PoolRefusals []PoolRefusal
	// CheaperTypes counts the instance types of the one launch that cost less than the nodes.
	CheaperTypes int
	// Unmet is the requirement whose minValues make the verdict TooFewValues.
	Unmet *karpv1.NodeSelectorRequirementWithMinValues
	// Score is the lowest of the Balanced pools' scores. It is set if the verdict is LowScore.
	Score float64
}

// Acts reports whether Karpenter would delete or replace the nodes.
func (o Outcome) Acts() bool { return o.Verdict == Delete || o.Verdict == Replace }

// Launch is a new node in a simulation.
type Launch struct {
	Pool string
	Pods []*snapshot.Pod
	// Load is what the Pods and the DaemonSets request.
	Load snapshot.Resources
	// Option is the cheapest that would do.
	Option *catalog.Option
	// Price is what Karpenter compares: that of the cheapest type in its dearest zone.
	Price float64
}

// Probe simulates the removal of these nodes together. It does not ask whether they are candidates, or whether the
// budgets allow it.
func (s *Simulator) Probe(nodes ...*snapshot.Node) Outcome { return s.probe(nodes, false) }

// Explain is Probe for one node, with Refusals.
func (s *Simulator) Explain(node *snapshot.Node) Outcome {
	return s.probe([]*snapshot.Node{node}, true)
}

func (s *Simulator) probe(nodes []*snapshot.Node, explain bool) Outcome {
	p := s.newPacking(nodes, explain)
	defer p.undo()
	p.pack()

	outcome := Outcome{Verdict: Delete, Stranded: p.stranded, Refusals: p.refusals, PoolRefusals: p.poolRefusals()}
	priced := true
	for _, node := range nodes {
		price, known := s.market.NodePrice(node)
		outcome.Cost, priced = outcome.Cost+price, priced && known
	}
	var types []typePrice
	for _, claim := range p.claims {
		types = claim.types()
		outcome.Launches = append(outcome.Launches, Launch{
			Pool: claim.pool.Name, Pods: claim.pods, Load: claim.load.Plus(claim.variants[0].daemons), Option: types[0].cheapest, Price: types[0].worst,
		})
	}
	switch {
	case len(p.stranded) > 0 && !s.market.HasPrices():
		outcome.Verdict = NeedsPrices
	case len(p.stranded) > 0:
		outcome.Verdict = PodsDoNotFit
	case len(p.claims) > 1:
		outcome.Verdict = SeveralLaunches
	case len(p.claims) == 1 && !priced:
		outcome.Verdict = NeedsPrices
	case len(p.claims) == 1:
		outcome.Verdict = s.judgeReplacement(&outcome, nodes, p.claims[0].pool, types)
	}
	if outcome.Acts() {
		s.judgeBalance(&outcome, nodes, priced)
	}
	return outcome
}
