package lint

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

func checkLifetime(pool *karpv1.NodePool) []remark {
	const field = "spec.template.spec.expireAfter"
	spec := pool.Spec.Template.Spec
	lifetime, grace := spec.ExpireAfter.Duration, karpenter.AutoModeGrace
	if spec.TerminationGracePeriod != nil {
		grace = spec.TerminationGracePeriod.Duration
	}
	var remarks []remark
	if spec.NodeClassRef.Group == karpenter.AutoModeGroup && (lifetime == nil || *lifetime > karpenter.AutoModeLifetime-grace) {
		written := karpv1.Never
		if lifetime != nil {
			written = rotation.Span(*lifetime)
		}
		remarks = append(remarks, remark{
			rule: AutoModeLifetime, field: field,
			message: fmt.Sprintf("expireAfter is %s and the grace period %s, but EKS Auto Mode lets no node live longer than 21 days.", written, rotation.Span(grace)),
			fix:     fmt.Sprintf("Lower expireAfter or terminationGracePeriod until they add up to %s or less.", rotation.Span(karpenter.AutoModeLifetime)),
		})
	}
	if lifetime != nil && *lifetime < 24*time.Hour {
		remarks = append(remarks, remark{
			rule: ShortLifetime, field: field, fix: "If the hour of a drain matters, raise expireAfter to several days and add a RotationPolicy.",
			message: fmt.Sprintf("Nodes live for %s, so they expire at all hours, and no daily window can get ahead of that.", rotation.Span(*lifetime)),
		})
	}
	return remarks
}

func weightOf(pool *karpv1.NodePool) int32 { return ptr.Deref(pool.Spec.Weight, 0) }

// rivalsOf returns the other pools that a Pod without a node selector could equally land in, the heaviest first.
func rivalsOf(snap *snapshot.Snapshot, pool *karpv1.NodePool) []*karpv1.NodePool {
	rivals := slices.DeleteFunc(slices.Clone(snap.Pools), func(other *karpv1.NodePool) bool {
		return other.Name == pool.Name || karpenter.Static(pool) || karpenter.Static(other) ||
			other.Spec.Template.Spec.NodeClassRef.Group != pool.Spec.Template.Spec.NodeClassRef.Group ||
			!slices.Equal(hardTaints(pool), hardTaints(other)) || windowsOnly(pool) != windowsOnly(other)
	})
	slices.SortStableFunc(rivals, func(a, b *karpv1.NodePool) int { return cmp.Compare(weightOf(b), weightOf(a)) })
	return rivals
}

// windowsOnly is true of a pool that shares no Pods with Linux pools.
func windowsOnly(pool *karpv1.NodePool) bool {
	return slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return r.Key == corev1.LabelOSStable && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{string(corev1.Windows)})
	})
}

func hardTaints(pool *karpv1.NodePool) []string {
	var taints []string
	for _, taint := range pool.Spec.Template.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			taints = append(taints, taint.ToString())
		}
	}
	slices.Sort(taints)
	return taints
}

func checkWeights(snap *snapshot.Snapshot, pool *karpv1.NodePool) []remark {
	rivals := rivalsOf(snap, pool)
	var remarks []remark
	for _, rival := range slices.Backward(rivals) {
		if pool.Spec.Weight != nil && weightOf(rival) == weightOf(pool) && rival.Name > pool.Name {
			remarks = append(remarks, remark{
				rule: WeightsTied, field: "spec.weight", fix: "Give the pool that should be tried first a higher weight, or join the two pools.",
				message: fmt.Sprintf("NodePool %s has the same weight, %d. Karpenter neither shares Pods between them nor picks the cheaper: a Pod that fits both goes to %s, whose name sorts later.",
					rival.Name, weightOf(pool), rival.Name),
			})
			break
		}
	}
	if preferred := preferredOver(snap, pool); preferred != nil {
		remarks = append(remarks, checkReturn(pool, preferred)...)
	}
	return remarks
}

// preferredOver returns the pool to which this one is a fallback, or nil if there is none or Belay returns its Pods.
func preferredOver(snap *snapshot.Snapshot, pool *karpv1.NodePool) *karpv1.NodePool {
	if rivals := rivalsOf(snap, pool); len(rivals) > 0 && weightOf(rivals[0]) > weightOf(pool) && !savings.ReturnsOn(snap, pool) {
		return rivals[0]
	}
	return nil
}

const returnFix = "Set \"returnToPreferred: {enabled: true}\" in a ConsolidationPolicy for this pool."

func checkReturn(pool, preferred *karpv1.NodePool) []remark {
	r := remark{
		rule: FallbackNeverReturns, field: "spec.weight", fix: returnFix,
		message: fmt.Sprintf("Pods that fall back to this pool stay here when the preferred pool, %s, has capacity again: ", preferred.Name),
	}
	switch {
	case !budget.Applies(pool, karpv1.DisruptionReasonUnderutilized):
		r.message += fmt.Sprintf("this pool has %s.", budget.RuledOutBy(pool))
	case discount(preferred) > discount(pool):
		return nil
	case discount(pool) > discount(preferred):
		r.message += "Karpenter moves Pods only to save money, and this pool has the cheaper capacity type."
	default:
		r.severity = Info
		r.message += "Karpenter moves them back only if that saves money."
	}
	return []remark{r}
}

// discount ranks the cheapest capacity type that the pool asks for. Karpenter takes reserved capacity to be paid for.
func discount(pool *karpv1.NodePool) (rank int) {
	for _, kind := range listed(karpenter.Requirements(pool), karpv1.CapacityTypeLabelKey) {
		rank = max(rank, slices.Index([]string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot, karpv1.CapacityTypeReserved}, kind))
	}
	return rank
}
