package rotation

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	// assumedGrace stands in for a terminationGracePeriod that is not set.
	assumedGrace = time.Hour
	// buffer covers the steps around a launch and a drain.
	buffer = 2 * time.Minute
)

// Lifetime is what a pool's template, or one NodeClaim, says about the end of a node.
type Lifetime struct {
	// Expires is false for expireAfter: Never.
	Expires     bool
	ExpireAfter time.Duration
	// Grace is the terminationGracePeriod, or an hour if GraceSet is false.
	Grace    time.Duration
	GraceSet bool
}

func lifetimeOf(expireAfter karpv1.NillableDuration, grace *metav1.Duration) Lifetime {
	lifetime := Lifetime{Grace: assumedGrace}
	if expireAfter.Duration != nil {
		lifetime.Expires, lifetime.ExpireAfter = true, *expireAfter.Duration
	}
	if grace != nil {
		lifetime.GraceSet, lifetime.Grace = true, min(grace.Duration, longestDuration)
	}
	return lifetime
}

// DrainLimit is how long a drain may take before it counts as stuck.
func (l Lifetime) DrainLimit() time.Duration {
	if !l.GraceSet {
		return assumedGrace
	}
	return l.Grace + buffer
}

// Lead is how far ahead of expiry a policy acts, for nodes of one Lifetime.
type Lead struct {
	Lifetime
	// Bound is the longest that one rotation is expected to take.
	Bound time.Duration
	// Wanted is the time that minRotationChances windows and Bound take.
	Wanted time.Duration
	// ByAge is false when age never makes such a node due: it does not expire, and the threshold is auto.
	ByAge bool
	// Age is the age at which the node is due. It is not positive when the lifetime is shorter than Wanted.
	Age time.Duration
	// Chances is how many windows the node is sure to get once it is due.
	Chances int
	// Provisioning and Drain are the estimates, within their caps.
	Provisioning, Drain time.Duration
}

// Estimate is how long one rotation usually takes.
func (l Lead) Estimate() time.Duration { return l.Provisioning + l.Drain }

// Short reports whether the node expires too soon to get minRotationChances windows.
func (l Lead) Short() bool { return l.Expires && l.ExpireAfter <= l.Wanted }

func (p *Policy) lead(lifetime Lifetime, period time.Duration) Lead {
	lead := Lead{
		Lifetime:     lifetime,
		Bound:        p.ReadyTimeout + lifetime.Grace + buffer,
		ByAge:        lifetime.Expires || p.Age > 0,
		Age:          p.Age,
		Chances:      p.Chances,
		Provisioning: min(p.ProvisioningEstimate, p.ReadyTimeout),
		Drain:        p.DrainEstimate,
	}
	if lifetime.GraceSet {
		lead.Drain = min(lead.Drain, lifetime.Grace)
	}
	lead.Wanted = periods(p.Chances, period) + lead.Bound
	switch {
	case !lifetime.Expires:
	case p.Age == 0:
		lead.Age = lifetime.ExpireAfter - lead.Wanted
	default:
		lead.Chances = max(0, int((lifetime.ExpireAfter-lead.Bound-p.Age)/period))
	}
	return lead
}

// periods is n times the period, but never so long as to overflow.
func periods(n int, period time.Duration) time.Duration {
	return time.Duration(min(n, int(longestDuration/period))) * period
}

// StartsIn is how many rotations the pool can start in a window of this length.
func (p *Pool) StartsIn(length time.Duration) int {
	cycle := p.Lead.Estimate() + p.Policy.Cooldown
	return p.Policy.Slots(len(p.Nodes)) * int((length+cycle-1)/cycle)
}
