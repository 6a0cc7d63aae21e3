package lint

import (
	"fmt"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/rotation"
)

// These are the rules about what a pool's budgets add up to.

func (c *budgetCheck) uncapped() []remark {
	var whens []string
	reasons := map[string][]karpv1.DisruptionReason{}
	for _, reason := range budget.Reasons {
		times := budget.Where(c.segments, func(active budget.Set) bool { return active.Strictest(reason, 1) == nil })
		if len(times) == 0 || !c.applies(reason) {
			continue
		}
		when := c.budgets.Describe(times, c.cycle)
		if reasons[when] == nil {
			whens = append(whens, when)
		}
		reasons[when] = append(reasons[when], reason)
	}
	fix := `Add a budget without a schedule or reasons, such as {nodes: "10%"}. The strictest active budget still wins.`
	if slices.ContainsFunc(c.budgets, func(b *budget.Budget) bool { return b.Schedule != nil && !b.Zero() }) {
		fix += ` For "only in these hours", use "belay budgets generate".`
	}
	var remarks []remark
	for _, when := range whens {
		remarks = append(remarks, remark{
			rule: BudgetUncapped, field: budgetsField, fix: fix,
			message: fmt.Sprintf("Nothing caps disruption for %s (%s), so Karpenter may take all such nodes at once. Listing budgets removes the default of 10%%.", and(reasons[when]), when),
		})
	}
	return remarks
}

var whenNeverAllowed = map[karpv1.DisruptionReason]string{
	karpv1.DisruptionReasonEmpty:         "remove an empty node",
	karpv1.DisruptionReasonDrifted:       "replace a drifted node",
	karpv1.DisruptionReasonUnderutilized: "consolidate",
}

func (c *budgetCheck) neverAllows() []remark {
	var blocked []karpv1.DisruptionReason
	var effects []string
	for _, reason := range budget.Reasons {
		handedOver := reason == karpv1.DisruptionReasonDrifted && c.rotation != nil && c.rotation.Source.Spec.RotateDrifted
		if c.applies(reason) && !handedOver && !slices.ContainsFunc(c.segments, func(s budget.Segment) bool { return !s.Active.Blocks(reason) }) {
			blocked, effects = append(blocked, reason), append(effects, whenNeverAllowed[reason])
		}
	}
	if len(blocked) == 0 {
		return nil
	}
	first := c.budgets[slices.IndexFunc(c.budgets, func(b *budget.Budget) bool { return b.Zero() && b.Covers(blocked[0]) })]
	r := remark{
		rule: BudgetNeverAllows, field: fieldOf(first, ""),
		message: fmt.Sprintf("A zero budget is active all week for %s, so Karpenter can never %s.", and(blocked), joinWith(effects, "or")),
		fix:     "Give the zero budget a schedule and a duration that leave some hours open.",
	}
	if c.pool.Spec.Template.Spec.ExpireAfter.Duration != nil {
		r.message += " Expiry still fires."
	}
	// A permanent zero for some named reasons is the usual way to switch those off.
	deliberate := slices.DeleteFunc(slices.Clone(c.budgets), func(b *budget.Budget) bool { return b.Schedule != nil || b.Reasons == nil })
	if len(blocked) < len(budget.Reasons) && !slices.ContainsFunc(blocked, func(reason karpv1.DisruptionReason) bool { return !deliberate.Blocks(reason) }) {
		r.severity = Info
	}
	return []remark{r}
}

// shadowed goes from the last budget to the first, and sets each shadowed one aside, so that of two equal ones only
// the later is reported.
func (c *budgetCheck) shadowed() []remark {
	var remarks []remark
	aside := map[*budget.Budget]bool{}
	for _, b := range slices.Backward(c.budgets) {
		winners := c.winnersOver(b, aside)
		if len(winners) == 0 {
			continue
		}
		aside[b] = true
		var names []string
		for _, winner := range winners {
			names = append(names, winner.String())
		}
		remarks = append(remarks, remark{
			rule: BudgetShadowed, field: fieldOf(b, ""),
			message: fmt.Sprintf("%s has no effect: the strictest active budget wins, and that is always %s.", b, joinWith(names, "or")),
			fix:     "Remove it or, to allow more, narrow the stricter budget with reasons or with a schedule for the other hours.",
		})
	}
	return remarks
}

// winnersOver returns the budgets that between them always allow no more than b, or nil if b ever matters.
func (c *budgetCheck) winnersOver(b *budget.Budget, aside map[*budget.Budget]bool) budget.Set {
	rivals := slices.DeleteFunc(slices.Clone(c.budgets), func(other *budget.Budget) bool { return other == b || aside[other] || !other.AtMost(b) })
	// Permanent budgets come first, so that the fewest are named.
	permanent := slices.DeleteFunc(slices.Clone(rivals), func(other *budget.Budget) bool { return other.Schedule != nil })
	rivals = append(permanent, rivals...)
	reasons := b.Reasons
	if reasons == nil {
		reasons = budget.Reasons
	}
	var winners budget.Set
	for _, segment := range c.segments {
		for _, reason := range reasons {
			if !slices.Contains(segment.Active, b) {
				continue
			}
			i := slices.IndexFunc(rivals, func(other *budget.Budget) bool { return other.Covers(reason) && slices.Contains(segment.Active, other) })
			if i < 0 {
				return nil
			}
			if !slices.Contains(winners, rivals[i]) {
				winners = append(winners, rivals[i])
			}
		}
	}
	return winners
}

func (c *budgetCheck) ignoresExpiry() []remark {
	lifetime := c.pool.Spec.Template.Spec.ExpireAfter.Duration
	zero := slices.IndexFunc(c.budgets, func(b *budget.Budget) bool { return b.Zero() && b.Covers(karpv1.DisruptionReasonDrifted) })
	if lifetime == nil || zero < 0 || c.rotation != nil {
		return nil
	}
	fix := "Add a RotationPolicy, which replaces nodes in a window before they expire."
	if c.pool.Spec.Template.Spec.NodeClassRef.Group != karpenter.AutoModeGroup {
		fix += ` Or set "expireAfter: Never", which drifts today's nodes and does not stop their expiry.`
	}
	return []remark{{
		rule: BudgetIgnoresExpiry, field: fieldOf(c.budgets[zero], ""), fix: fix,
		message: fmt.Sprintf("%s is zero, but budgets do not apply to expiry. Each node is still drained %s after its launch, at any hour and with no replacement launched first.",
			c.budgets[zero].Name(), rotation.Span(*lifetime)),
	}}
}

func (c *budgetCheck) backlog() []remark {
	drifted := 0
	for _, node := range c.snap.PoolNodes(c.pool.Name) {
		if node.Claim != nil && !node.Deleting() && karpenter.IsTrue(node.Claim.Status.Conditions, karpv1.ConditionTypeDrifted) {
			drifted++
		}
	}
	if drifted < 2 {
		return nil
	}
	nodes := karpenter.Budget(c.snap, c.pool, karpv1.DisruptionReasonDrifted, c.now).Nodes
	ahead := c.budgets.Ahead(karpv1.DisruptionReasonDrifted, nodes, c.now)
	opening, opens := budget.Opening(ahead)
	if !ahead[0].Blocked() || !opens || opening.Allowed < 2 {
		return nil
	}
	return []remark{{
		rule: DriftBacklog, field: fieldOf(ahead[0].Binding, ""),
		message: fmt.Sprintf("%d drifted nodes are waiting behind %s. When it ends, on %s, Karpenter starts on %d of them at once.",
			drifted, ahead[0].Binding.Name(), opening.Start.UTC().Format("Mon 2006-01-02 15:04 MST"), min(drifted, opening.Allowed)),
		fix: `To slow the burst, add a budget such as {nodes: "1", reasons: [Drifted]} before then.`,
	}}
}
