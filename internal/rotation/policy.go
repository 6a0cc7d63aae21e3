// Package rotation decides which node to rotate, and when. It is pure: the
// operator, lint, explain and forecast all call it on a snapshot.
package rotation

import (
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/window"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// longestDuration keeps sums and multiples of a policy's durations from overflowing.
	longestDuration = 20 * 365 * day
)

// Policy is a RotationPolicy that has been checked, with its defaults applied.
type Policy struct {
	// Source is the object that it was made from.
	Source   *nrv1.RotationPolicy
	Schedule *window.Schedule
	// Age is the explicit age threshold, or zero for auto.
	Age     time.Duration
	Chances int

	MaxUnavailable                       intstr.IntOrString
	ReadyTimeout, DrainTimeout           time.Duration
	Cooldown, FailurePause, RetryBackoff time.Duration
	ProvisioningEstimate, DrainEstimate  time.Duration
}

// Compile checks a RotationPolicy. The error has one line for each bad field,
// which starts with the field's path below spec.
func Compile(source *nrv1.RotationPolicy) (*Policy, error) {
	spec, surge := source.Spec, source.Spec.Surge
	var c checker
	policy := &Policy{
		Source:               source,
		Chances:              int(ptr.Deref(spec.MinRotationChances, 2)),
		MaxUnavailable:       ptr.Deref(surge.MaxUnavailable, intstr.FromInt32(1)),
		ReadyTimeout:         c.positive("surge.readyTimeout", surge.ReadyTimeout, v1alpha1.DefaultReadyTimeout),
		DrainTimeout:         c.positive("surge.drainTimeout", surge.DrainTimeout, v1alpha1.DefaultDrainTimeout),
		Cooldown:             c.duration("surge.cooldownAfter", surge.CooldownAfter, 10*time.Minute),
		RetryBackoff:         c.positive("surge.retryBackoff", surge.RetryBackoff, 30*time.Minute),
		DrainEstimate:        c.positive("surge.drainEstimate", surge.DrainEstimate, 10*time.Minute),
		ProvisioningEstimate: c.positive("surge.provisioningEstimate", surge.ProvisioningEstimate, 5*time.Minute),
	}
	policy.FailurePause = c.positive("surge.failurePause", surge.FailurePause, max(10*time.Minute, policy.Cooldown))
	if spec.AgeThreshold != "" && spec.AgeThreshold != nrv1.AgeThresholdAuto {
		policy.Age = c.positive("ageThreshold", nrv1.Duration(spec.AgeThreshold), 0)
	}
	c.require(policy.Chances >= 1, "minRotationChances", "must be at least 1")
	c.require(len(spec.MaintenanceWindows) > 0, "maintenanceWindows", "name at least one window")
	c.require(!spec.PrePull.Enabled, "prePull.enabled", "is reserved and must stay false")
	share, err := intstr.GetScaledValueFromIntOrPercent(&policy.MaxUnavailable, 100, true)
	c.require(err == nil && share >= 1 && (policy.MaxUnavailable.Type == intstr.Int || share <= 100),
		"surge.maxUnavailable", "must be a number of at least 1, or a percentage from 1% to 100%")
	c.labelKeys("surge.matchNodeRequirements.required", surge.MatchNodeRequirements.Required)
	c.labelKeys("surge.matchNodeRequirements.preferred", surge.MatchNodeRequirements.Preferred)

	policy.Schedule, err = window.New(spec.MaintenanceWindows, spec.Exclusions)
	if err := errors.Join(append(c.errs, err, window.CheckSelector(spec.NodePoolSelector))...); err != nil {
		return nil, err
	}
	return policy, nil
}

// OneLine joins the lines of Compile's error.
func OneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// Slots is how many nodes may rotate at once in a pool of this size.
func (p *Policy) Slots(nodes int) int {
	slots, _ := intstr.GetScaledValueFromIntOrPercent(&p.MaxUnavailable, nodes, true) // Compile has checked it.
	return max(1, slots)
}

// backoff is how long a node waits after its rotation has failed this many times.
func (p *Policy) backoff(failures int) time.Duration {
	const mostDoublings = 3
	return p.RetryBackoff << min(max(failures-1, 0), mostDoublings)
}

func (p *Policy) forceful() bool { return p.Source.Spec.Surge.ForcefulFallback.Enabled }

func (p *Policy) moveSurge() v1alpha1.MoveSurge {
	surge := p.Source.Spec.Surge
	return v1alpha1.MoveSurge{
		ReadyTimeout: &metav1.Duration{Duration: p.ReadyTimeout},
		DrainTimeout: &metav1.Duration{Duration: p.DrainTimeout},
		Pods:         surge.Pods,
		MatchNodeRequirements: &nrv1.MatchNodeRequirements{
			Required: surge.MatchNodeRequirements.RequiredKeys(), Preferred: surge.MatchNodeRequirements.Preferred,
		},
	}
}

// checker gathers what is wrong with a policy, so that one error can name it all.
type checker struct{ errs []error }

func (c *checker) require(ok bool, field, problem string) {
	if !ok {
		c.errs = append(c.errs, fmt.Errorf("%s: %s", field, problem))
	}
}

func (c *checker) duration(field string, text nrv1.Duration, fallback time.Duration) time.Duration {
	value, err := text.Or(fallback)
	if err != nil {
		c.require(false, field, err.Error())
		return time.Second
	}
	c.require(value >= 0, field, "must not be negative")
	c.require(value <= longestDuration, field, "must be at most 20 years")
	return value
}

func (c *checker) positive(field string, text nrv1.Duration, fallback time.Duration) time.Duration {
	value := c.duration(field, text, fallback)
	c.require(value != 0, field, "must be above zero")
	return value
}

func (c *checker) labelKeys(field string, keys []string) {
	for _, key := range keys {
		c.require(len(validation.IsQualifiedName(key)) == 0, field, fmt.Sprintf("%q is not a label key", key))
	}
}
