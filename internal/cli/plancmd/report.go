package plancmd

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

// report is what belay plan prints.
type report struct {
	// These hide the plan's own, so that a cost of which nothing is known is null and not zero.
	CostBefore *float64 `json:"costBefore"`
	CostAfter  *float64 `json:"costAfter"`
	LowerBound *float64 `json:"lowerBound"`
	consolidation.Plan
	Notes []string `json:"notes,omitempty"`

	snap      *snapshot.Snapshot
	market    *catalog.Market
	minSaving float64
	now       time.Time
}

func newReport(snap *snapshot.Snapshot, market *catalog.Market, plan consolidation.Plan, minSaving float64, now time.Time) *report {
	r := &report{Plan: plan, snap: snap, market: market, minSaving: minSaving, now: now}
	if plan.CostBefore > 0 || len(plan.Unpriced) == 0 {
		r.CostBefore, r.CostAfter, r.LowerBound = &plan.CostBefore, &plan.CostAfter, &plan.LowerBound
	}
	if plan.Interrupted {
		r.notef("The search was stopped early. This is the best plan so far.")
	}
	switch {
	case !market.HasPrices():
		r.notef("Without --catalog, only deletes are planned. A catalog adds costs, a lower bound, replacements by cheaper nodes, and Returns to preferred pools.")
	case len(plan.Unpriced) > 0:
		r.notef("The catalog has no price for %s (%s). The costs leave them out. They may be deleted, but are not replaced.",
			count(len(plan.Unpriced), "node"), some(r.unpricedOfferings()))
	}
	if missing := missingNodes(snap); len(missing) > 0 {
		r.notef("Some Pods run on nodes that the input lacks (%s). The plan leaves them out of its spreads and affinities.", some(missing))
	}
	for _, pool := range snap.Pools {
		if keys := market.Undecided(pool.Name); len(keys) > 0 {
			r.notef("The pool %s requires %s, which the catalog does not give for every instance type. Those types are not launched.", pool.Name, some(keys))
		}
	}
	return r
}

func (r *report) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func missingNodes(snap *snapshot.Snapshot) (names []string) {
	for _, pod := range snap.Pods {
		if pod.Node != "" && pod.Active() && snap.Node(pod.Node) == nil {
			names = append(names, pod.Node)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *report) unpricedOfferings() (offerings []string) {
	for _, name := range r.Unpriced {
		node := r.snap.Node(name)
		offerings = append(offerings, strings.TrimSpace(node.CapacityType()+" "+node.InstanceType()))
	}
	slices.Sort(offerings)
	return slices.Compact(offerings)
}

// undone returns how Karpenter would undo a Return, or "".
func (r *report) undone(m consolidation.Move) string {
	return savings.WouldUndo(r.snap, r.market, m.Spec(v1alpha1.ReasonReturn), r.now)
}

// HoursPerMonth is a twelfth of a year.
const HoursPerMonth = 730

// Monthly formats what a cost per hour comes to in a month.
func Monthly(cost float64) string { return fmt.Sprintf("$%.0f", cost*HoursPerMonth) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some joins the first few names.
func some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
