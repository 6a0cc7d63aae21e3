package rotation

import (
	"fmt"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// Code names a kind of warning. It is also the reason of its Event.
type Code string

// The kinds of warning. WarningCodes says what each means.
const (
	PolicyConflict                        Code = "PolicyConflict"
	PolicyInvalid                         Code = "PolicyInvalid"
	ANonPositive                          Code = "ANonPositive"
	OverrideGBelowOne                     Code = "OverrideGBelowOne"
	FreezeUnreadable                      Code = "FreezeUnreadable"
	KBelowTwo                             Code = "KBelowTwo"
	OverrideGBelowK                       Code = "OverrideGBelowK"
	AVeryAggressive                       Code = "AVeryAggressive"
	NeverDue                              Code = "NeverDue"
	ShortLead                             Code = "ShortLead"
	ExclusionOutlastsNodes                Code = "ExclusionOutlastsNodes"
	FreezeOutlastsNodes                   Code = "FreezeOutlastsNodes"
	ThroughputBelowArrival                Code = "ThroughputBelowArrival"
	ThroughputBurstShortfall              Code = "ThroughputBurstShortfall"
	RotationSpansNextWindow               Code = "RotationSpansNextWindow"
	RetryBackoffShort                     Code = "RetryBackoffShort"
	DrainEstimateAboveTGP                 Code = "DrainEstimateAboveTGP"
	ProvisioningEstimateAboveReadyTimeout Code = "ProvisioningEstimateAboveReadyTimeout"
	DriftBudgetOpen                       Code = "DriftBudgetOpen"
	RotationKeepsFallback                 Code = "RotationKeepsFallback"
	TGPUnset                              Code = "TGPUnset"
	HardCapExceeded                       Code = "HardCapExceeded"
)

// Severity says how much a warning matters.
type Severity int

// The severities, least first.
const (
	// Info is worth knowing, and often intended.
	Info Severity = iota
	// Risk means that nodes may expire, or rotate more than intended.
	Risk
	// Blocking means that nothing starts in the pool.
	Blocking
)

// WarningCode describes one kind of warning.
type WarningCode struct {
	Code     Code
	Severity Severity
	// Field is the path, below the policy's spec, that is most to blame.
	Field   string
	Summary string
}

// WarningCodes lists every kind of warning.
var WarningCodes = []WarningCode{
	{PolicyConflict, Blocking, "nodePoolSelector", "Two policies select a pool equally well."},
	{PolicyInvalid, Blocking, "", "The pool's policy has a bad value."},
	{ANonPositive, Blocking, "maintenanceWindows", "Nodes expire too soon to get minRotationChances windows."},
	{OverrideGBelowOne, Blocking, "ageThreshold", "The explicit age leaves no sure window before expiry."},
	{FreezeUnreadable, Blocking, "", "The pool's freeze annotation is not a time."},
	{KBelowTwo, Risk, "minRotationChances", "One missed window lets a node expire."},
	{OverrideGBelowK, Risk, "ageThreshold", "The explicit age leaves fewer windows than minRotationChances."},
	{AVeryAggressive, Risk, "ageThreshold", "Nodes are due before the next window after their birth."},
	{NeverDue, Risk, "ageThreshold", "Nodes never expire, so an automatic threshold never makes them due."},
	{ShortLead, Risk, "maintenanceWindows", "Some existing nodes expire too soon to get minRotationChances windows."},
	{ExclusionOutlastsNodes, Risk, "exclusions", "No window opens for longer than a node lives."},
	{FreezeOutlastsNodes, Risk, "", "Some nodes have their last window during the freeze."},
	{ThroughputBelowArrival, Risk, "surge.maxUnavailable", "Nodes become due faster than the windows can rotate them."},
	{ThroughputBurstShortfall, Risk, "surge.maxUnavailable", "If the pool's nodes were born together, some would expire."},
	{RotationSpansNextWindow, Risk, "surge.cooldownAfter", "A late rotation and its cooldown run into the next window."},
	{RetryBackoffShort, Risk, "surge.retryBackoff", "A failed node is retried sooner than one attempt may take."},
	{DrainEstimateAboveTGP, Risk, "surge.drainEstimate", "The drain estimate is above the pool's grace period."},
	{ProvisioningEstimateAboveReadyTimeout, Risk, "surge.provisioningEstimate", "The launch estimate is above readyTimeout."},
	{DriftBudgetOpen, Risk, "rotateDrifted", "Karpenter still replaces drifted nodes outside the windows."},
	{RotationKeepsFallback, Info, "", "Rotation renews a fallback pool's nodes, which expiry would have sent back."},
	{TGPUnset, Info, "", "The pool has no terminationGracePeriod, so an hour is assumed."},
	{HardCapExceeded, Info, "", "expireAfter and the grace period exceed EKS Auto Mode's 21 days."},
}

// Warning is a setting that keeps rotation from doing its job in one pool.
type Warning struct {
	WarningCode
	// Message gives the consequence, with this pool's figures. Fix says what to change.
	Message, Fix string
}

// Reason gives the warning as the status shows it.
func (w Warning) Reason() nrv1.Reason { return reason(string(w.Code), "%s; %s", w.Message, w.Fix) }

func warn(code Code, fix, format string, args ...any) Warning {
	warning := Warning{Message: fmt.Sprintf(format, args...), Fix: fix}
	for _, known := range WarningCodes {
		if known.Code == code {
			warning.WarningCode = known
		}
	}
	return warning
}

type warnings []Warning

func (w *warnings) when(applies bool, code Code, fix, format string, args ...any) {
	if applies {
		*w = append(*w, warn(code, fix, format, args...))
	}
}

// Warnings gives everything that is wrong with the pool's settings, the blocking ones first.
func (p *Pool) Warnings(snap *snapshot.Snapshot, now time.Time) []Warning {
	if p.Policy == nil {
		return []Warning{p.problem()}
	}
	var w warnings
	warning, unworkable := p.unworkable()
	if unworkable {
		w = append(w, warning)
	}
	p.checkFreeze(&w, now)
	if !unworkable {
		p.checkLead(&w)
		p.checkExclusions(&w, now)
		p.checkThroughput(&w)
	}
	p.checkDurations(&w)
	p.checkDrift(&w, now)
	p.checkFallback(&w, snap)
	p.checkLifetime(&w)
	return w
}

func (p *Pool) problem() Warning {
	if len(p.Policies) > 1 {
		return warn(PolicyConflict, "add a term to the selector that should win", "nothing rotates, because %s", p.Problem)
	}
	return warn(PolicyInvalid, "correct the policy", "nothing rotates, because %s", p.Problem)
}

// unworkable finds a schedule under which rotating would only churn, or come too late.
func (p *Pool) unworkable() (Warning, bool) {
	switch lead := p.Lead; {
	case p.Policy.Age == 0 && lead.Short():
		return warn(ANonPositive, "add windows, lower minRotationChances or raise the pool's expireAfter",
			"nothing rotates, because nodes expire after %s, and %d windows up to %s apart plus %s for one rotation take %s",
			Span(lead.ExpireAfter), p.Policy.Chances, Span(p.Cadence.Period), Span(lead.Bound), Span(lead.Wanted)), true
	case lead.Chances < 1:
		return warn(OverrideGBelowOne, "lower ageThreshold or set it to auto, add windows, or raise the pool's expireAfter",
			"nothing rotates, because nodes are due at %s and expire at %s, while windows are up to %s apart and one rotation may take %s",
			Span(lead.Age), Span(lead.ExpireAfter), Span(p.Cadence.Period), Span(lead.Bound)), true
	}
	return Warning{}, false
}

func (p *Pool) checkFreeze(w *warnings, now time.Time) {
	freeze := window.Freeze(p.NodePool.Annotations, now)
	w.when(freeze.Unreadable, FreezeUnreadable, "write it like 2030-01-31T09:00:00Z, or remove it",
		"nothing rotates, because the pool's %s annotation, %.64q, is not a time", nrv1.FreezeAnnotation, p.NodePool.Annotations[nrv1.FreezeAnnotation])
	if freeze.Until.IsZero() {
		return
	}
	lost := count(p.Nodes, func(n *Node) bool { return !n.Expires.IsZero() && !n.LastWindow.End.After(freeze.Until) })
	w.when(lost > 0, FreezeOutlastsNodes, "shorten the freeze, or replace them first with belay move",
		"the freeze covers the last window of %s, and a freeze does not stop expiry", nodes(lost))
}

func (p *Pool) checkLead(w *warnings) {
	lead := p.Lead
	w.when(p.Policy.Chances < 2, KBelowTwo, "set minRotationChances to 2 or more", "a node gets one window, so one failure lets it expire")
	w.when(lead.Chances < p.Policy.Chances, OverrideGBelowK, "lower ageThreshold or set it to auto",
		"with ageThreshold %s a node is sure of %d of the %d windows that minRotationChances asks for", Span(lead.Age), lead.Chances, p.Policy.Chances)
	w.when(lead.ByAge && lead.Age < p.Cadence.Period, AVeryAggressive, "add windows, or raise the threshold or the pool's expireAfter",
		"nodes are due at %s and windows are up to %s apart, so new nodes rotate again at once", Span(lead.Age), Span(p.Cadence.Period))
	w.when(!lead.ByAge && !p.Policy.Source.Spec.RotateDrifted, NeverDue, "set ageThreshold to a duration, or give the pool an expireAfter",
		"the pool's nodes never expire, so with ageThreshold auto they never rotate")
	short := count(p.Nodes, func(n *Node) bool { return n.Lead.Short() })
	w.when(short > 0, ShortLead, "replace them with belay move if no window comes in time",
		"the expireAfter of %s is too short for %d windows", nodes(short), p.Policy.Chances)
}

func (p *Pool) checkExclusions(w *warnings, now time.Time) {
	if !p.Lead.Expires || len(p.Policy.Source.Spec.Exclusions) == 0 {
		return
	}
	// Whole days keep the message the same from one pass to the next.
	from := now.Truncate(day)
	to := from.AddDate(2, 0, 0)
	closed := from
	if last := p.Policy.Schedule.Last(1, from.AddDate(-1, 0, 0), from); len(last) > 0 {
		closed = last[0].End
	}
	for _, open := range append(p.Policy.Schedule.Between(from, to), window.Interval{Start: to}) {
		if open.Start.Sub(closed) > p.Lead.ExpireAfter-p.Lead.Bound {
			*w = append(*w, warn(ExclusionOutlastsNodes, "shorten the exclusion, or raise the pool's expireAfter well before it",
				"after %s no window opens for longer than the %s that a node lives, so nodes will expire then", p.When(closed), Span(p.Lead.ExpireAfter)))
			return
		}
		closed = open.End
	}
}

func (p *Pool) checkThroughput(w *warnings) {
	const fix = "raise surge.maxUnavailable, lower surge.cooldownAfter, or lengthen the windows"
	lead, size := p.Lead, len(p.Nodes)
	if !lead.ByAge {
		return
	}
	weekly := 0
	for _, length := range p.Cadence.Windows {
		weekly += p.StartsIn(length)
	}
	arriving := float64(size) * float64(week) / float64(lead.Age)
	w.when(float64(weekly) < arriving, ThroughputBelowArrival, fix,
		"about %.0f nodes become due each week, and the windows fit %d rotations", arriving, weekly)

	burst := lead.Chances * p.StartsIn(p.Cadence.Shortest)
	if p.Cadence.AlwaysOpen {
		burst = p.StartsIn(lead.ExpireAfter - lead.Age - lead.Estimate())
	}
	w.when(lead.Expires && size > burst, ThroughputBurstShortfall, fix+", or raise minRotationChances",
		"if the pool's %s were born together, only %d would be rotated before they expire", nodes(size), burst)

	cycle := lead.Estimate() + p.Policy.Cooldown
	w.when(!p.Cadence.AlwaysOpen && cycle > p.Cadence.ShortestGap, RotationSpansNextWindow, "lower surge.cooldownAfter, or join the two windows",
		"a rotation and its cooldown take %s, and two windows are only %s apart, so the second starts late", Span(cycle), Span(p.Cadence.ShortestGap))
}

func (p *Pool) checkDurations(w *warnings) {
	policy, surge := p.Policy, p.Policy.Source.Spec.Surge
	w.when(policy.RetryBackoff < policy.ReadyTimeout, RetryBackoffShort, "raise surge.retryBackoff",
		"a failed node is retried after %s, although one attempt may take %s", Span(policy.RetryBackoff), Span(policy.ReadyTimeout))
	w.when(surge.DrainEstimate != "" && policy.DrainEstimate > p.Lead.Drain, DrainEstimateAboveTGP, "lower surge.drainEstimate",
		"drainEstimate is %s, so forecasts use the pool's terminationGracePeriod of %s instead", Span(policy.DrainEstimate), Span(p.Lead.Grace))
	w.when(surge.ProvisioningEstimate != "" && policy.ProvisioningEstimate > policy.ReadyTimeout, ProvisioningEstimateAboveReadyTimeout,
		"raise surge.readyTimeout, or lower the estimate",
		"a launch is expected to take %s, but is given up after %s", Span(policy.ProvisioningEstimate), Span(policy.ReadyTimeout))
}

// checkDrift looks for a zero budget that covers drift. It takes scheduled ones
// to be always active, since the user may have timed them with the windows.
func (p *Pool) checkDrift(w *warnings, now time.Time) {
	if !p.Policy.Source.Spec.RotateDrifted {
		return
	}
	pool := *p.NodePool
	pool.Spec.Disruption.Budgets = nil
	for _, budget := range p.NodePool.Spec.Disruption.Budgets {
		budget.Schedule, budget.Duration = nil, nil
		pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, budget)
	}
	allowed := pool.MustGetAllowedDisruptions(karpenter.ClockAt(now), max(1, len(p.Nodes)), karpv1.DisruptionReasonDrifted)
	w.when(allowed > 0, DriftBudgetOpen, `give the pool the budget {nodes: "0", reasons: [Drifted]}`,
		"no budget stops Karpenter's own drift, so it replaces drifted nodes at any hour, before a window opens")
}

func (p *Pool) checkLifetime(w *warnings) {
	lead := p.Lead
	w.when(lead.Expires && !lead.GraceSet, TGPUnset, "set the pool's terminationGracePeriod",
		"the pool has no terminationGracePeriod, so the lead time assumes that a drain takes at most %s", Span(assumedGrace))
	w.when(lead.Expires && lead.ExpireAfter > karpenter.AutoModeLifetime-lead.Grace, HardCapExceeded, "on EKS Auto Mode, lower the pool's expireAfter",
		"expireAfter and the grace period come to %s, and EKS Auto Mode ends a node after %s", Span(lead.ExpireAfter+lead.Grace), Span(karpenter.AutoModeLifetime))
}
