package forecast

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

var monday = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

func nodePool(name, expireAfter string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration(expireAfter)
	return pool
}

// policy has two windows a week, each of which fits three rotations.
func policy() *nrv1.RotationPolicy {
	return &nrv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "nights"}, Spec: nrv1.RotationPolicySpec{
		NodePoolSelector:   &metav1.LabelSelector{},
		MaintenanceWindows: []nrv1.MaintenanceWindow{{Timezone: "UTC", Days: []nrv1.Weekday{"Wed", "Sat"}, Start: "02:00", End: "03:00"}},
	}}
}

func request(nodes int) Request {
	return Request{From: monday, Nodes: nodes, Limits: move.DefaultLimits}
}

func counts(pool Pool) string {
	return fmt.Sprintf("%d rotated, %d forced, %d expire", pool.Count(Rotated), pool.Count(Forced), pool.Count(Expires))
}

func TestTwelveNodesAndWindowsThatFitSix(t *testing.T) {
	rotation := policy()
	snap := snapshot.Of(nodePool("api", "480h"), rotation)
	pool := Run(snap, request(12))[0]
	// The nodes expire on a Sunday, so they are due from just after the Saturday window of the week before.
	if got, want := counts(pool), "6 rotated, 0 forced, 6 expire"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if tightest := pool.Tightest(); tightest.Node != "node-06" || !tightest.End.Equal(time.Date(2030, 1, 26, 3, 5, 0, 0, time.UTC)) {
		t.Errorf("the tightest is %+v", tightest)
	}
	fixes := Fixes(snap, pool, request(12))
	for _, want := range []string{"set surge.maxUnavailable: 2", "set minRotationChances: 3", "set surge.forcefulFallback"} {
		if !slices.ContainsFunc(fixes, func(f Fix) bool { return strings.HasPrefix(f.Change, want) && f.Expiring == 0 }) {
			t.Errorf("%q is not among %v", want, fixes)
		}
	}

	rotation.Spec.Surge.ForcefulFallback.Enabled = true
	if pool := Run(snap, request(12))[0]; pool.Count(Expires) != 0 || pool.Count(Rotated)+pool.Count(Forced) != 12 {
		t.Errorf("with the fallback: %s", counts(pool))
	}
}

func TestPoolsShareTheCap(t *testing.T) {
	snap := snapshot.Of(nodePool("a", "480h"), nodePool("b", "480h"), nodePool("c", "480h"), policy())
	capped := request(6)
	capped.Limits.MaxMoves = 1
	last := Run(snap, capped)[2]
	if fixes := Fixes(snap, last, capped); last.Count(Expires) == 0 || len(fixes) != 1 || !strings.Contains(fixes[0].Change, "--max-moves") {
		t.Errorf("%s, and the fixes are %v", counts(last), fixes)
	}
	if last := Run(snap, request(6))[2]; last.Count(Expires) != 0 {
		t.Errorf("without the cap: %s", counts(last))
	}
}

func TestHoldsAreNamedAndLifted(t *testing.T) {
	frozen, halted := nodePool("api", "480h"), nodePool("api", "480h")
	frozen.Annotations = map[string]string{nrv1.FreezeAnnotation: "2031-01-01T00:00:00Z"}
	halted.Annotations = map[string]string{nrv1.HaltedAnnotation: "rotate-a-1"}
	for _, test := range []struct {
		objects  []snapshot.Object
		why, fix string
	}{
		{[]snapshot.Object{frozen}, "frozen until", nrv1.FreezeAnnotation},
		{[]snapshot.Object{halted}, "did not become Ready", nrv1.HaltedAnnotation},
		{[]snapshot.Object{nodePool("api", "480h"), &v1alpha1.Brake{}}, "paused", "belay resume"},
		{[]snapshot.Object{nodePool("api", "10h")}, "nodes expire after 10h", "expireAfter"},
	} {
		snap := snapshot.Of(append(test.objects, policy())...)
		pool := Run(snap, request(2))[0]
		fixes := Fixes(snap, pool, request(2))
		if life := pool.Life("node-1"); life.Fate != Expires || !strings.Contains(life.Why, test.why) || len(fixes) != 1 || !strings.Contains(fixes[0].Change, test.fix) {
			t.Errorf("got %+v and %v, want %q and %q", life, fixes, test.why, test.fix)
		}
	}
}

func TestEndlessChurnIsCutShort(t *testing.T) {
	for _, expireAfter := range []string{"0s", "1s"} {
		long := request(50)
		long.For = MaxSpan
		if pool := Run(snapshot.Of(nodePool("api", expireAfter), policy()), long)[0]; !pool.Cut {
			t.Errorf("expireAfter %s: not cut after %d lives", expireAfter, len(pool.Lives))
		}
	}
}

// The decisions keep their promises over a whole simulated month, whatever the policy.
func TestRotationsKeepToThePolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := policy()
		spec := &source.Spec
		spec.MaintenanceWindows[0] = nrv1.MaintenanceWindow{
			Timezone: "America/New_York", Start: "23:00", End: rapid.SampledFrom([]string{"23:20", "24:00", "04:00"}).Draw(t, "end"),
			Days: rapid.SliceOfN(rapid.SampledFrom([]nrv1.Weekday{"Mon", "Wed", "Sat"}), 1, 3).Draw(t, "days"),
		}
		spec.Exclusions = []nrv1.Exclusion{{Start: nrv1.Date(fmt.Sprintf("2030-01-%02d", rapid.IntRange(20, 31).Draw(t, "excluded"))), End: "2030-02-01"}}
		slots := rapid.IntRange(1, 4).Draw(t, "maxUnavailable")
		spec.Surge.MaxUnavailable, spec.Surge.ForcefulFallback.Enabled = new(intstr.FromInt(slots)), rapid.Bool().Draw(t, "fallback")
		size := rapid.IntRange(1, 10).Draw(t, "nodes")
		pool := Run(snapshot.Of(nodePool("api", "600h"), source), request(size))[0]

		if first := slices.DeleteFunc(slices.Clone(pool.Lives), func(l Life) bool { return l.Replaces != "" }); len(first) != size {
			t.Fatalf("%d of %d nodes are accounted for", len(first), size)
		}
		for _, life := range pool.Lives {
			if life.Fate == Expires && life.Replaces == "" && spec.Surge.ForcefulFallback.Enabled {
				t.Fatalf("expires although the fallback is on: %+v", life)
			}
			if life.Start.IsZero() {
				continue
			}
			if !pool.Today.Policy.Schedule.Open(life.Start) || life.Start.Before(life.Due) {
				t.Fatalf("starts outside a window, or before it is due: %+v", life)
			}
			beside := 0
			for _, other := range pool.Lives {
				if other.Fate == Rotated && !other.Start.After(life.Start) && other.End.After(life.Start) {
					beside++
				}
				if rest := life.Start.Sub(other.End); life.Fate == Rotated && other.Fate == Rotated && rest >= 0 && rest < pool.Today.Policy.Cooldown {
					t.Fatalf("%+v starts in the cooldown after %+v", life, other)
				}
			}
			if beside > slots {
				t.Fatalf("%d rotate at %v, and maxUnavailable is %d", beside, life.Start, slots)
			}
		}
	})
}
