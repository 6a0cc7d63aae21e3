package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Fix is one change, and what the forecast says with it.
type Fix struct {
	Change string `json:"change"`
	// Expiring is how many nodes still expire.
	Expiring int `json:"expiring"`
}

// Fixes tries changes one at a time, each in a forecast of its own. It gives
// those that save every node that a schedule can save; or, if none does, those
// that save some, the best first.
func Fixes(snap *snapshot.Snapshot, pool Pool, request Request) []Fix {
	if pool.avoidable() == 0 {
		return nil
	}
	request.For = max(pool.Until.Sub(request.From), time.Second)
	t := &trials{cluster: newCluster(snap, request), base: pool}
	if t.try("", func(*setup) {}) {
		return []Fix{{"raise the operator's --max-moves, which other pools use up", t.tried[0].Expiring}}
	}
	before := t.tried[0].avoidable
	t.tryHolds()
	t.tryPace()
	t.tryLead()
	t.try("set surge.forcefulFallback.enabled: true, which retires the rest in a window, without holding room",
		func(s *setup) { s.policy.Surge.ForcefulFallback.Enabled = true })

	slices.SortStableFunc(t.tried, func(a, b trial) int { return cmp.Compare(a.avoidable, b.avoidable) })
	var fixes []Fix
	for _, trial := range t.tried {
		if trial.avoidable == 0 || t.tried[0].avoidable > 0 && trial.avoidable < before {
			fixes = append(fixes, trial.Fix)
		}
	}
	return fixes
}

func (p Pool) avoidable() int {
	return len(slices.DeleteFunc(slices.Clone(p.Lives), func(l Life) bool { return l.Fate != Expires || l.stuck }))
}

// setup holds copies of what a trial may change.
type setup struct {
	*cluster
	policy *nrv1.RotationPolicySpec
	pool   *karpv1.NodePool
}

type trial struct {
	Fix
	avoidable int
}

type trials struct {
	*cluster
	base  Pool
	tried []trial
}

func (t *trials) outcome(change string, apply func(*setup)) trial {
	policy := t.base.Today.Policy.Source.DeepCopy()
	s := setup{cluster: new(*t.cluster), policy: &policy.Spec, pool: t.base.Today.NodePool.DeepCopy()}
	apply(&s)
	result := s.run([]*rotation.Pool{rotation.Under([]*nrv1.RotationPolicy{policy}, t.snap, s.pool, t.From)})[0]
	if result.Until.Before(t.base.Until) {
		// A forecast that was cut short shows nothing.
		return trial{Fix{change, t.base.Count(Expires)}, len(t.base.Lives)}
	}
	return trial{Fix{change, result.Count(Expires)}, result.avoidable()}
}

// try records a trial, and reports whether it saves every node that can be saved.
func (t *trials) try(change string, apply func(*setup)) bool {
	t.tried = append(t.tried, t.outcome(change, apply))
	return t.tried[len(t.tried)-1].avoidable == 0
}

func (t *trials) tryHolds() {
	if len(t.world.Gate) > 0 {
		t.try("release the brake with belay resume", func(s *setup) { s.world.Gate = nil })
	}
	for _, key := range []string{nrv1.FreezeAnnotation, nrv1.HaltedAnnotation} {
		if _, set := t.base.Today.NodePool.Annotations[key]; set {
			t.try("remove the pool's annotation "+key, func(s *setup) { delete(s.pool.Annotations, key) })
		}
	}
	if len(t.base.Today.Policy.Source.Spec.Exclusions) > 0 {
		t.try("remove the exclusions", func(s *setup) { s.policy.Exclusions = nil })
	}
}

func (t *trials) tryPace() {
	policy := t.base.Today.Policy
	size := cmp.Or(t.Nodes, len(t.base.Today.Nodes))
	parallel := func(slots int) trial {
		change := fmt.Sprintf("set surge.maxUnavailable: %d", slots)
		if slots > t.Limits.MaxMoves {
			change += fmt.Sprintf(", and the operator's --max-moves to %d", slots)
		}
		return t.outcome(change, func(s *setup) {
			s.policy.Surge.MaxUnavailable, s.Limits.MaxMoves = new(intstr.FromInt(slots)), max(slots, s.Limits.MaxMoves)
		})
	}
	if least := min(policy.Slots(size), t.Limits.MaxMoves) + 1; least <= size && parallel(size).avoidable == 0 {
		enough := least + sort.Search(size-least, func(more int) bool { return parallel(least+more).avoidable == 0 })
		t.tried = append(t.tried, parallel(enough))
	}
	if policy.Cooldown > 0 {
		t.try("set surge.cooldownAfter: 0s", func(s *setup) { s.policy.Surge.CooldownAfter = "0s" })
	}
	t.try("open the windows on every day", func(s *setup) {
		for i := range s.policy.MaintenanceWindows {
			s.policy.MaintenanceWindows[i].Days = []nrv1.Weekday{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}
		}
	})
}

func (t *trials) tryLead() {
	today := t.base.Today
	if today.Policy.Age > 0 {
		t.try("set ageThreshold: auto", func(s *setup) { s.policy.AgeThreshold = nrv1.AgeThresholdAuto })
	} else {
		t.tryChances()
	}
	// With age to spare, a longer life would only shift the nodes against the windows, and help by luck.
	if today.Lead.Expires && today.Lead.ExpireAfter > 0 && (today.Lead.Age < today.Cadence.Period || today.Lead.Chances < today.Policy.Chances) {
		// Twice the wanted lead lets a new node rest for as long as it is then due.
		longer := (2*max(today.Lead.Wanted, today.Lead.Age) + 24*time.Hour - 1).Truncate(24 * time.Hour)
		if longer > today.Lead.ExpireAfter {
			t.try(fmt.Sprintf("set the pool's expireAfter: %s, which drifts today's nodes and does not lengthen their lives", rotation.Span(longer)),
				func(s *setup) {
					s.pool.Spec.Template.Spec.ExpireAfter = karpv1.NillableDuration{Duration: &longer}
					// An expiry that only comes later is not prevented.
					s.For = min(s.For+longer-today.Lead.ExpireAfter, MaxSpan)
				})
		}
	}
}

// tryChances keeps the best of the nearby counts. More is not always better: too many leave no age at all.
func (t *trials) tryChances() {
	var best *trial
	chances := t.base.Today.Policy.Chances
	for _, other := range []int{chances + 1, chances + 2, chances + 4, chances - 1, 1} {
		if other < 1 || other == chances || best != nil && best.avoidable == 0 {
			continue
		}
		trial := t.outcome(fmt.Sprintf("set minRotationChances: %d", other), func(s *setup) { s.policy.MinRotationChances = new(int32(other)) })
		if best == nil || trial.avoidable < best.avoidable {
			best = &trial
		}
	}
	t.tried = append(t.tried, *best)
}
