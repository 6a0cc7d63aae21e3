package rotation

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
)

var pdb = []move.Obstacle{{Kind: move.PodBlocked, Message: "a PDB"}}

func TestOrder(t *testing.T) {
	f := newFixture()
	f.node("c", 8*day)
	f.node("b", 8*day)
	f.node("young", day)
	f.expect(t, wednesday, "Complete b")
	f.node("old", 9*day)
	f.expect(t, wednesday, "Complete old")

	claim, _ := f.node("short-lived", 7*day)
	claim.Spec.ExpireAfter = karpv1.MustParseNillableDuration("240h")
	f.expect(t, wednesday, "Complete short-lived")
	f.spec.AgeThreshold = "100h"
	f.expect(t, wednesday, "Complete old")
}

func TestEveryReasonForWaitingIsGiven(t *testing.T) {
	f := newFixture()
	f.node("a", 8*day)
	f.move("a", v1alpha1.ModeComplete, v1alpha1.MoveHandingOver)
	f.spec.Exclusions = []nrv1.Exclusion{{Start: "2030-01-16"}}
	f.pool.Annotations = map[string]string{
		nrv1.FreezeAnnotation: "soon", nrv1.HaltedAnnotation: "rotate-x-1",
		nrv1.LastRotationAtAnnotation: mark(wednesday), nrv1.LastFailureAtAnnotation: mark(wednesday),
	}
	f.gate = []move.Obstacle{{Kind: move.Braked}}
	f.expect(t, wednesday, "Halted", "Frozen", "Excluded", "OutOfWindow", "Braked", "CooldownAfterSuccess", "FailurePause", "MaxUnavailable", "NoEligibleClaim")
}

func TestWaitsEndExactlyWhenWakeSays(t *testing.T) {
	for _, test := range []struct {
		reason string
		wait   time.Duration
		set    func(*fixture, *karpv1.NodeClaim)
	}{
		{"CooldownAfterSuccess", 10 * time.Minute, func(f *fixture, _ *karpv1.NodeClaim) {
			f.pool.Annotations[nrv1.LastRotationAtAnnotation] = mark(wednesday)
		}},
		{"FailurePause", time.Hour, func(f *fixture, _ *karpv1.NodeClaim) {
			f.spec.Surge.CooldownAfter, f.pool.Annotations[nrv1.LastFailureAtAnnotation] = "1h", mark(wednesday)
		}},
		{"Frozen", time.Minute, func(f *fixture, _ *karpv1.NodeClaim) {
			f.pool.Annotations[nrv1.FreezeAnnotation] = mark(wednesday.Add(time.Minute))
		}},
		{"OutOfWindow", time.Hour, func(f *fixture, _ *karpv1.NodeClaim) { f.spec.MaintenanceWindows[0].Start = "03:00" }},
		{"NoEligibleClaim", 43 * time.Minute, func(_ *fixture, claim *karpv1.NodeClaim) {
			claim.CreationTimestamp.Time = wednesday.Add(-142 * time.Hour)
		}},
		{"NoEligibleClaim", time.Hour, func(_ *fixture, claim *karpv1.NodeClaim) {
			claim.Annotations = map[string]string{nrv1.FailedAtAnnotation: mark(wednesday), nrv1.RetryCountAnnotation: "2"}
		}},
	} {
		f := newFixture()
		claim, _ := f.node("a", 8*day)
		test.set(f, claim)
		f.expect(t, wednesday.Add(test.wait-time.Second), test.reason)
		f.expect(t, wednesday.Add(test.wait), "Complete a")
		if wake := f.view(wednesday).Wake(wednesday); !wake.Equal(wednesday.Add(test.wait)) {
			t.Errorf("%s: wakes after %v, want %v", test.reason, wake.Sub(wednesday), test.wait)
		}
	}
}

func TestBackoffDoublesUpToEightTimes(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 30 * time.Minute, 2: time.Hour, 3: 2 * time.Hour, 4: 4 * time.Hour, 900: 4 * time.Hour} {
		f := newFixture()
		claim, _ := f.node("a", 8*day)
		claim.Annotations = map[string]string{nrv1.FailedAtAnnotation: mark(wednesday), nrv1.RetryCountAnnotation: strconv.Itoa(failures)}
		if got := f.view(wednesday).Nodes[0].RetryAt.Sub(wednesday); got != want {
			t.Errorf("after %d failures the back-off is %v, want %v", failures, got, want)
		}
	}
}

func TestMaxUnavailable(t *testing.T) {
	f := newFixture()
	for i := range 10 {
		f.node(strconv.Itoa(i), 8*day)
	}
	f.spec.Surge.MaxUnavailable = new(intstr.FromString("20%"))
	first := f.move("0", v1alpha1.ModeComplete, "")
	f.expect(t, wednesday, "MoveStarting")
	first.Status.Phase = v1alpha1.MoveReserving
	f.expect(t, wednesday, "Complete 1")

	// The nodes that the two have launched do not raise the allowance.
	f.move("1", v1alpha1.ModeComplete, v1alpha1.MoveReserving)
	f.node("new-0", 0)
	f.node("new-1", 0)
	f.expect(t, wednesday, "MaxUnavailable")

	// A finished Move keeps its place until its pauses are on the pool.
	first.Status.Phase = v1alpha1.MoveRolledBack
	f.expect(t, wednesday, "MaxUnavailable")
	first.Annotations[nrv1.RecordedAnnotation] = "true"
	f.expect(t, wednesday, "Complete 0")
	if name := NewMove(f.snapshot(), f.view(wednesday), f.decide(wednesday).Start).Name; name != "rotate-0-2" {
		t.Errorf("the second attempt is named %s", name)
	}
}

func TestBlockedAndOptedOutNodesHoldUpNoOther(t *testing.T) {
	f := newFixture()
	_, optedOut := f.node("opted-out", 10*day)
	optedOut.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
	f.node("blocked", 9*day)
	f.obstacles["blocked"] = pdb
	f.expect(t, wednesday, "NoEligibleClaim")

	f.node("free", 8*day)
	f.node("nearly-due", 142*time.Hour+40*time.Minute)
	f.node("young", day)
	decision := f.decide(wednesday)
	if decision.Start.Node.Name != "free" || len(decision.PassedOver) != 1 || decision.PassedOver[0].Node.Name != "blocked" {
		t.Errorf("got %+v", decision)
	}
	if want := []string{"opted-out", "blocked", "free", "nearly-due"}; !slices.Equal(decision.Start.Spec.Avoid, want) {
		t.Errorf("avoids %v, want %v", decision.Start.Spec.Avoid, want)
	}
}

func TestLastWindow(t *testing.T) {
	saturday := wednesday.Add(3 * day)
	f := newFixture()
	f.node("a", 9*day) // It expires on Monday.
	f.obstacles["a"] = pdb
	f.expect(t, wednesday, "NoEligibleClaim")
	if pool := f.view(wednesday); !pool.NearExpiry(pool.Nodes[0], wednesday) || pool.NearExpiry(pool.Nodes[0], wednesday.Add(-2*day)) {
		t.Error("the warning should begin one period before the last window")
	}
	f.expect(t, saturday, "Partial a")

	f.obstacles["a"] = []move.Obstacle{{Kind: move.PodBlocked, Passing: true}}
	f.expect(t, saturday.Add(time.Hour), "NoEligibleClaim")
	f.expect(t, saturday.Add(2*time.Hour), "Partial a")

	done := f.move("a", v1alpha1.ModePartial, v1alpha1.MoveRolledBack)
	done.Status.Cause, done.Annotations[nrv1.RecordedAnnotation] = v1alpha1.CausePodsRemain, "true"
	f.expect(t, saturday.Add(3*time.Hour), "NoEligibleClaim")
	f.spec.Surge.ForcefulFallback.Enabled = true
	f.expect(t, saturday.Add(3*time.Hour), "NoEligibleClaim")
	f.expect(t, saturday.Add(3*time.Hour+50*time.Minute), "Forceful a")
}

func TestLastWindowWaitsForPodsThatFinish(t *testing.T) {
	saturday := wednesday.Add(3 * day)
	f := newFixture()
	f.node("a", 9*day)
	for state, starts := range map[v1alpha1.HandOverState]bool{v1alpha1.PodFinishing: true, v1alpha1.PodStaying: false} {
		world := World{Lay: func(spec v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle) {
			if spec.Mode == v1alpha1.ModeComplete {
				return nil, pdb
			}
			return []v1alpha1.HandOver{{State: state}}, nil
		}}
		if decision := f.view(saturday).Decide(world, saturday); (decision.Start != nil) != starts {
			t.Errorf("with one Pod that is %s: %+v", state, decision)
		}
	}
}

func TestForcefulFallback(t *testing.T) {
	f := newFixture()
	f.node("a", 14*day-2*time.Hour)
	late := wednesday.Add(43 * time.Minute)
	f.expect(t, late, "Complete a")
	f.spec.Surge.ForcefulFallback.Enabled = true
	f.expect(t, late.Add(-time.Second), "Complete a")
	f.expect(t, late, "Forceful a")

	f.pool.Annotations[nrv1.LastFailureAtAnnotation] = mark(late)
	f.expect(t, late, "Forceful a")
	for key, reason := range map[string]string{nrv1.FreezeAnnotation: "Frozen", nrv1.HaltedAnnotation: "Halted"} {
		f.pool.Annotations[key] = "x"
		f.expect(t, late, reason, "FailurePause")
		delete(f.pool.Annotations, key)
	}
}

func TestForcefulFallbackAsTheLastWindowCloses(t *testing.T) {
	closes := wednesday.Add(4 * time.Hour)
	f := newFixture()
	f.spec.Surge.ForcefulFallback.Enabled = true
	f.node("a", 13*day)
	f.node("b", 13*day)
	f.node("has-saturday", 9*day)
	f.expect(t, closes.Add(-10*time.Minute), "Complete a")

	f.pool.Annotations[nrv1.LastRotationAtAnnotation] = mark(closes.Add(-11 * time.Minute))
	f.expect(t, closes.Add(-11*time.Minute), "CooldownAfterSuccess")
	f.expect(t, closes.Add(-10*time.Minute), "Forceful a")
	f.move("a", v1alpha1.ModeForceful, v1alpha1.MoveRetiring)
	f.expect(t, closes.Add(-6*time.Minute), "CooldownAfterSuccess")
	f.expect(t, closes.Add(-5*time.Minute), "Forceful b")
	f.expect(t, closes, "OutOfWindow")
	f.move("b", v1alpha1.ModeForceful, v1alpha1.MoveRetiring)
	f.expect(t, closes.Add(-5*time.Minute), "CooldownAfterSuccess")
}

func TestDrift(t *testing.T) {
	f := newFixture()
	claim, _ := f.node("a", day)
	claim.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue}}
	f.expect(t, wednesday, "NoEligibleClaim")
	f.spec.RotateDrifted = true
	f.expect(t, wednesday.Add(-time.Second), "OutOfWindow")
	if start := f.decide(wednesday).Start; start == nil || start.Spec.Reason != v1alpha1.ReasonDrift {
		t.Errorf("got %+v", start)
	}
}

func TestAHaltEndsWhenTheTemplateChanges(t *testing.T) {
	f := newFixture()
	f.node("a", 8*day)
	f.pool.Annotations = map[string]string{nrv1.HaltedAnnotation: "rotate-a-1", nrv1.HaltedTemplateAnnotation: TemplateID(f.pool)}
	f.pool.Spec.Weight = new(int32(5))
	f.expect(t, wednesday, "Halted")
	f.pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{{Key: "image", Operator: "Exists"}}
	f.expect(t, wednesday, "Complete a")
}

func TestWithdrawal(t *testing.T) {
	f := newFixture()
	governed, closed := f.view(wednesday), wednesday.Add(4*time.Hour)
	f.pool.Annotations[nrv1.HaltedAnnotation] = "x"
	halted := f.view(wednesday)
	for _, test := range []struct {
		name               string
		pool               *Pool
		phase              v1alpha1.MovePhase
		now                time.Time
		cancel, ungoverned bool
	}{
		{"waiting in the window", governed, v1alpha1.MovePending, wednesday, false, false},
		{"made as the window closed", governed, "", closed, false, false},
		{"unseen for too long", governed, "", closed.Add(time.Minute), true, false},
		{"waiting after the window", governed, v1alpha1.MovePending, closed, true, false},
		{"started before it closed", governed, v1alpha1.MoveReserving, closed, false, false},
		{"no policy", nil, v1alpha1.MoveHandingOver, wednesday, true, true},
		{"a tie", &Pool{}, v1alpha1.MoveReserving, wednesday, true, true},
		{"past undoing", nil, v1alpha1.MoveRetiring, wednesday, false, false},
		{"halted by another Move", halted, v1alpha1.MoveReserving, wednesday, true, false},
	} {
		made := f.move("a", v1alpha1.ModeComplete, test.phase)
		made.CreationTimestamp.Time = closed.Add(-time.Second)
		cancel, ungoverned := Withdrawal(test.pool, made, test.now)
		if (cancel != "") != test.cancel || ungoverned != test.ungoverned {
			t.Errorf("%s: got %q, %v", test.name, cancel, ungoverned)
		}
		made.Spec.Cancel, made.Status.Phase, made.Status.Cause = cancel, v1alpha1.MoveRolledBack, v1alpha1.CauseCancelled
		if counts := OutcomeOf(made) == Failure; counts == test.cancel {
			t.Errorf("%s: only a person's cancel is a failure, but the outcome is %q", test.name, OutcomeOf(made))
		}
	}
}
