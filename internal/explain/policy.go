package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

func (e *Explainer) gates(node *snapshot.Node, pool *karpv1.NodePool) []Reason {
	var reasons []Reason
	for _, gate := range e.sim.Gates(node) {
		r := Reason{Step: Policy, Kind: Kind(gate)}
		switch gate {
		case simulate.StaticPool:
			r.Message = fmt.Sprintf("NodePool %s is static: it keeps %s and never consolidates.", pool.Name, count(int(*pool.Spec.Replicas), "node"))
			r.Remedy = "Lower its replicas. Karpenter chooses which node goes, empty ones first."
		case simulate.Disabled:
			r.Message = fmt.Sprintf("NodePool %s has consolidateAfter: Never, which keeps even empty nodes.", pool.Name)
			r.Remedy, r.Command = "Set consolidateAfter to a duration.", patchDisruption(pool, "consolidateAfter", "30s")
		case simulate.OnlyWhenEmpty:
			r.Message = fmt.Sprintf("NodePool %s has consolidationPolicy: WhenEmpty, and the node is not empty.", pool.Name)
			r.Remedy, r.Command = "Let the pool consolidate underused nodes, or move the Pods off this one.", consolidateUnderused(pool)
			r.Pods = keys(simulate.Reschedulable(node))
		case simulate.Unlabelled:
			r.Message = fmt.Sprintf("The node lacks the label %s or %s, so Karpenter cannot price it.", corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey)
			r.Remedy = "Copy the label from the NodeClaim to the Node."
		case simulate.Settling:
			wait := *pool.Spec.Disruption.ConsolidateAfter.Duration
			r.Until = simulate.Settles(pool, node)
			r.Message = fmt.Sprintf("Its Pods last changed at %s, and NodePool %s has consolidateAfter: %s.", e.when(r.Until.Add(-wait)), pool.Name, rotation.Span(wait))
			r.Remedy = fmt.Sprintf("Wait until %s, or shorten consolidateAfter. Each Pod that starts or ends on the node starts the wait again.", e.when(r.Until))
		}
		reasons = append(reasons, r)
	}
	return reasons
}

func consolidateUnderused(pool *karpv1.NodePool) string {
	return patchDisruption(pool, "consolidationPolicy", string(karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized))
}

func patchDisruption(pool *karpv1.NodePool, field, value string) string {
	return shell("kubectl", "patch", "nodepool", pool.Name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"disruption":{%q:%q}}}`, field, value))
}

func (e *Explainer) atNodeLimit(pool *karpv1.NodePool) []Reason {
	if !slices.Contains(karpenter.OverLimits(pool, karpenter.OneNode(karpenter.Usage(e.snap, pool.Name))), karpenter.LimitNodes) {
		return nil
	}
	return []Reason{{
		Step: Simulation, Kind: AtNodeLimit, Message: fmt.Sprintf("NodePool %s is at limits.nodes, so the replacement cannot be launched.", pool.Name),
		Remedy: "Raise limits.nodes above replicas.",
	}}
}

type budgetKey struct {
	pool   string
	reason karpv1.DisruptionReason
}

// budget returns one reason at most.
func (e *Explainer) budget(pool *karpv1.NodePool, reason karpv1.DisruptionReason) []Reason {
	key := budgetKey{pool.Name, reason}
	reasons, known := e.budgets[key]
	if !known {
		// A pool none of whose nodes is initialized has a percentage of nothing, which passes by itself.
		if allowance := karpenter.Budget(e.snap, pool, reason, e.now); allowance.Remaining() == 0 && allowance.Nodes > 0 {
			reasons = []Reason{e.spent(pool, reason, allowance)}
		}
		e.budgets[key] = reasons
	}
	return reasons
}

func (e *Explainer) spent(pool *karpv1.NodePool, reason karpv1.DisruptionReason, allowance karpenter.Allowance) Reason {
	budgets := budget.Of(pool)
	if broken := budgets.Unreadable(); broken != nil {
		return Reason{
			Step: Budget, Kind: BudgetBroken, Details: []string{broken.Err.Error()},
			Message: fmt.Sprintf("Karpenter cannot read %s of NodePool %s, and so allows no disruption for any reason.", broken, pool.Name),
			Remedy:  "Correct that budget. `belay lint` says how.",
		}
	}
	ahead := budgets.Ahead(reason, allowance.Nodes, e.now)
	if allowance.Allowed > 0 {
		return Reason{
			Step: Budget, Kind: BudgetUsedUp, Details: e.budgetUsers(pool),
			Message: fmt.Sprintf("NodePool %s allows %s at a time for %s, by %s, less %d leaving and %d not ready.",
				pool.Name, count(allowance.Allowed, "node"), reason, ahead[0].Binding, allowance.Leaving, allowance.NotReady),
			Remedy: "Let those nodes finish leaving, repair or delete those that are not ready, or raise the budget.",
		}
	}
	r := Reason{
		Step: Budget, Kind: BudgetZero, Message: fmt.Sprintf("NodePool %s allows no disruption for %s, by %s.", pool.Name, reason, ahead[0].Binding),
		Remedy: fmt.Sprintf("No schedule ever lifts it. Raise that budget, or give it reasons that leave out %s.", reason),
	}
	if opening, opens := budget.Opening(ahead); opens {
		r.Until = opening.Start
		r.Remedy = fmt.Sprintf("Wait until %s, or raise that budget. `belay budgets` draws the week.", e.when(r.Until))
	}
	return r
}

func (e *Explainer) budgetUsers(pool *karpv1.NodePool) []string {
	var leaving, notReady, details []string
	for _, node := range e.snap.PoolNodes(pool.Name) {
		switch {
		case !node.Initialized():
		case node.Deleting() || node.Disrupted():
			leaving = append(leaving, node.Name)
		case !node.Ready:
			notReady = append(notReady, node.Name)
		}
	}
	if len(leaving) > 0 {
		details = append(details, "Leaving: "+list(leaving)+".")
	}
	if len(notReady) > 0 {
		details = append(details, "Not ready: "+list(notReady)+".")
	}
	return details
}
