// Package savings decides what a ConsolidationPolicy does: which Move of a plan starts, which must be called off,
// and what the status says. It is pure, and keeps no memory but the Moves and the policy's status.
package savings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// The defaults that the CRD also states, for policies that are read from files.
const (
	defaultMinNodeAge     = time.Hour
	defaultCooldown       = 10 * time.Minute
	defaultRetryBackoff   = 30 * time.Minute
	defaultMaxPodsPerHour = 100
	defaultMaxExtraCost   = 50
)

// Settings are a policy's spec, checked and with its defaults.
type Settings struct {
	Mode     v1alpha1.ConsolidationMode
	Schedule *window.Schedule
	// MinSaving and MaxExtraCost are in percent.
	MinSaving, MaxExtraCost            float64
	MinNodeAge, Cooldown, RetryBackoff time.Duration
	MaxPodsPerHour                     int
	Surge                              v1alpha1.MoveSurge
	Returns                            bool
}

// SettingsOf checks a policy. The error names every bad field, as a path below spec.
func SettingsOf(policy *v1alpha1.ConsolidationPolicy) (Settings, error) {
	spec := policy.Spec
	schedule, err := window.New(spec.MaintenanceWindows, spec.Exclusions)
	check := &checker{errs: []error{window.CheckSelector(spec.NodePoolSelector), err}}
	settings := Settings{
		Mode:           cmp.Or(spec.Mode, v1alpha1.ConsolidationReport),
		Schedule:       schedule,
		MinSaving:      check.percent("minSaving", spec.MinSaving, consolidation.DefaultMinSaving),
		MaxExtraCost:   check.percent("returnToPreferred.maxExtraCost", spec.ReturnToPreferred.MaxExtraCost, defaultMaxExtraCost),
		MinNodeAge:     check.duration("minNodeAge", spec.MinNodeAge, defaultMinNodeAge),
		Cooldown:       check.duration("cooldown", spec.Cooldown, defaultCooldown),
		RetryBackoff:   check.positive("retryBackoff", spec.RetryBackoff, defaultRetryBackoff),
		MaxPodsPerHour: int(ptr.Deref(spec.MaxPodsPerHour, defaultMaxPodsPerHour)),
		Returns:        spec.ReturnToPreferred.Enabled,
		Surge: v1alpha1.MoveSurge{
			Pods:         spec.Surge.Pods,
			ReadyTimeout: &metav1.Duration{Duration: check.positive("surge.readyTimeout", spec.Surge.ReadyTimeout, v1alpha1.DefaultReadyTimeout)},
			DrainTimeout: &metav1.Duration{Duration: check.positive("surge.drainTimeout", spec.Surge.DrainTimeout, v1alpha1.DefaultDrainTimeout)},
		},
	}
	check.that(settings.Mode == v1alpha1.ConsolidationReport || settings.Mode == v1alpha1.ConsolidationApprove || settings.Mode == v1alpha1.ConsolidationAuto,
		"mode", "must be Report, Approve or Auto")
	check.that(settings.MinSaving <= 100, "minSaving", "must be 100% at most")
	check.that(settings.MaxPodsPerHour >= 1, "maxPodsPerHour", "must be at least 1")
	return settings, errors.Join(check.errs...)
}

// rounding is far below any price, and far above the error in a sum of prices.
const rounding = 1e-7

func (s Settings) affords(retired, launched float64) bool {
	return launched <= retired*(1+s.MaxExtraCost/100)+rounding
}

type checker struct{ errs []error }

func (c *checker) that(holds bool, field, otherwise string) {
	if !holds {
		c.errs = append(c.errs, fmt.Errorf("%s: %s", field, otherwise))
	}
}

func (c *checker) duration(field string, value rotationv1.Duration, fallback time.Duration) time.Duration {
	duration, err := value.Or(fallback)
	if err != nil {
		c.errs = append(c.errs, fmt.Errorf("%s: %w", field, err))
		return fallback
	}
	c.that(duration >= 0, field, "must not be negative")
	return duration
}

func (c *checker) positive(field string, value rotationv1.Duration, fallback time.Duration) time.Duration {
	duration := c.duration(field, value, fallback)
	c.that(duration != 0, field, "must be above zero")
	return duration
}

func (c *checker) percent(field string, value *intstr.IntOrString, fallback float64) float64 {
	if value == nil {
		return fallback
	}
	percent, err := strconv.ParseFloat(strings.TrimSuffix(value.String(), "%"), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) {
		c.that(false, field, fmt.Sprintf("%q is not a percentage, such as 5%%", value.String()))
		return fallback
	}
	return percent
}

// Governors returns the policies that match a pool best. One governs it; several are a tie, which halts it.
func Governors(snap *snapshot.Snapshot, pool *karpv1.NodePool) []*v1alpha1.ConsolidationPolicy {
	return window.MostSpecific(snap.ConsolidationPolicies,
		func(policy *v1alpha1.ConsolidationPolicy) *metav1.LabelSelector { return policy.Spec.NodePoolSelector }, pool.Labels)
}

// SettingsFor returns the settings that govern a pool, and false if it has no policy, a tie or an invalid policy.
func SettingsFor(snap *snapshot.Snapshot, pool *karpv1.NodePool) (Settings, bool) {
	governors := Governors(snap, pool)
	if len(governors) != 1 {
		return Settings{}, false
	}
	settings, err := SettingsOf(governors[0])
	return settings, err == nil
}

// ReturnsOn reports whether the pool's policy has returnToPreferred on.
func ReturnsOn(snap *snapshot.Snapshot, pool *karpv1.NodePool) bool {
	settings, ok := SettingsFor(snap, pool)
	return ok && settings.Returns
}
