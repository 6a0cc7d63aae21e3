package rotation

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestAMoveOutlivesItsWindowAndAFreezeHoldsIt(t *testing.T) {
	s := scenario(t, "closing")
	pool := s.Pool()
	s.Deployment("web", 2, "3")
	s.Settle()
	pool.HoldBoot(true)
	watcher := s.Watch()
	opened := time.Now().Add(-time.Hour)
	policy := s.Policy(func(spec *nrv1.RotationPolicySpec) {
		spec.AgeThreshold, spec.MaintenanceWindows = "1s", daily(opened, opened.Add(2*time.Hour))
	})

	move := s.AwaitMove()
	s.AwaitPhase(move, v1alpha1.MoveReserving)
	s.Update(policy, func() { policy.Spec.MaintenanceWindows = daily(opened, minuteAfter(quiet)) })
	thaw := time.Now().Add(time.Hour).Truncate(time.Second)
	s.Annotate(pool.NodePool, nrv1.FreezeAnnotation, thaw.Format(time.RFC3339))
	awaitMetric(s, "freeze_until_timestamp", float64(thaw.Unix()))
	pool.HoldBoot(false)
	s.Eventually("the freeze holds the Move", func() bool { return s.Get(move) && move.Status.Held && len(s.Nodes()) == 3 })
	awaitReason(s, policy, "OutOfWindow", "the next window opens")
	staysAt(s, 1)
	if stopped := watcher.Measure().Stopped; stopped != 0 {
		t.Fatalf("%d Pods were stopped during the freeze", stopped)
	}

	s.Annotate(pool.NodePool, nrv1.FreezeAnnotation, "")
	s.AwaitPhase(move, v1alpha1.MoveSucceeded)
	s.AssertOutcomes(kit.Outcomes{Success: 1})
	staysAt(s, 1)
	awaitMetric(s, "window_active", 0)
	awaitMetric(s, "candidates", 2)
	s.AssertClean()
}

func TestTwelveNodesShareADeadlineAndTheWindowFitsSix(t *testing.T) {
	s := scenario(t, "twelve")
	pool := s.Pool(noDrift, kit.ExpireAfter(3*time.Hour))
	s.Deployment("web", 12, "3")
	s.PDB("web", 2)
	old := shortLived(s, pool)
	watcher := s.Watch()

	// Six rotate at once, and the cooldown then outlasts the only window that these nodes will see. However slow
	// the machine is, none may finish before the sixth has started, and the window stays open until they are done.
	letGo := holdClaims(s)
	opened := time.Now().Add(-time.Hour)
	policy := s.Policy(func(spec *nrv1.RotationPolicySpec) {
		spec.MaintenanceWindows = daily(opened, opened.Add(2*time.Hour))
		spec.Surge.MaxUnavailable, spec.Surge.CooldownAfter, spec.Surge.ForcefulFallback.Enabled = new(intstr.FromInt32(6)), "1h", true
	})
	awaitReason(s, policy, "MaxUnavailable", "6 under way")
	letGo()
	s.AssertOutcomes(kit.Outcomes{Success: 6})
	closes := minuteAfter(30 * time.Second)
	s.Update(policy, func() { policy.Spec.MaintenanceWindows = daily(opened, closes) })

	s.AssertOutcomes(kit.Outcomes{Success: 12})
	modes := map[v1alpha1.MoveMode]int{}
	for _, move := range s.Moves() {
		modes[move.Spec.Mode]++
		if move.CreationTimestamp.After(closes) {
			t.Errorf("the Move %s was made at %v, after the window closed at %v", move.Name, move.CreationTimestamp, closes)
		}
	}
	if modes[v1alpha1.ModeComplete] != 6 || modes[v1alpha1.ModeForceful] != 6 {
		t.Errorf("the Moves are %v, want six with a surge and six without", modes)
	}
	awaitMetric(s, "forceful_fallback_total", 6)
	s.AwaitEvent("ForcefulFallback", "without holding room")
	if left := slices.DeleteFunc(s.Settle(), func(name string) bool { return !slices.Contains(old, name) }); len(left) > 0 {
		t.Errorf("%v are still there", left)
	}
	measure := watcher.Measure()
	if len(measure.Breaches) > 0 {
		t.Errorf("the PDB was broken: %v", measure.Breaches)
	}
	// Karpenter launches for the forceful drains by itself, and may leave a node of its own empty.
	s.AssertClean(launchedByKarpenter(s)...)
}

// holdClaims keeps the scenario's NodeClaims from disappearing until the returned function is called.
func holdClaims(s *kit.Scenario) (letGo func()) {
	const finalizer = "sandbox.belay.sh/hold"
	claims := s.Claims()
	each := func(change func(client.Object, string) bool) {
		for i := range claims {
			s.Update(&claims[i], func() { change(&claims[i], finalizer) })
		}
	}
	each(controllerutil.AddFinalizer)
	return func() { each(controllerutil.RemoveFinalizer) }
}

func launchedByKarpenter(s *kit.Scenario) []string {
	nodes := s.NodeNames()
	for _, move := range s.Moves() {
		for _, launch := range move.Status.Launches {
			nodes = slices.DeleteFunc(nodes, func(name string) bool { return name == launch.Node })
		}
	}
	return nodes
}

func TestDriftWaitsForTheWindow(t *testing.T) {
	s := scenario(t, "drift")
	pool := s.Pool(noDrift)
	s.Deployment("web", 2, "3")
	s.Settle()
	watcher := s.Watch()
	now := time.Now().UTC()
	policy := s.Policy(func(spec *nrv1.RotationPolicySpec) {
		spec.RotateDrifted, spec.MaintenanceWindows = true, daily(now.Add(2*time.Hour), now.Add(3*time.Hour))
	})
	awaitReason(s, policy, "NoEligibleClaim", "the next is due")

	pool.Change(func(p *kit.Pool) { p.Spec.Template.Labels["image"] = "v2" })
	awaitMetric(s, "candidates", 2)
	awaitReason(s, policy, "OutOfWindow", "")
	staysAt(s, 0)

	s.Update(policy, func() {
		policy.Spec.MaintenanceWindows = daily(now.Add(-time.Hour), now.Add(time.Hour))
		policy.Spec.Exclusions = []nrv1.Exclusion{{
			Name: "launch week", Start: nrv1.Date(now.Format(time.DateOnly)), End: nrv1.Date(now.AddDate(0, 0, 1).Format(time.DateOnly)),
		}}
	})
	awaitReason(s, policy, "Excluded", "launch week")
	staysAt(s, 0)
	assertUntouched(s, watcher)

	s.Update(policy, func() { policy.Spec.Exclusions = nil })
	s.AssertOutcomes(kit.Outcomes{Success: 2})
	staysAt(s, 2)
	s.AssertClean()
	for _, node := range s.Nodes() {
		if node.Labels["image"] != "v2" {
			t.Errorf("node %s is from the old template", node.Name)
		}
	}
	if measure, move := watcher.Measure(), s.Moves()[0]; measure.Launches != 2 || measure.Unschedulable != 0 || move.Spec.Reason != v1alpha1.ReasonDrift {
		t.Errorf("the reason is %s, and the measure %+v; want Drift, two launches and no Pod without a node", move.Spec.Reason, measure)
	}
	s.AwaitEvent("RotationStarted", "for drift")
	s.AwaitEvent("RotationCompleted", "has retired")
	awaitMetric(s, "duration_seconds", 2, "phase", "surge_wait")
	awaitMetric(s, "duration_seconds", 2, "phase", "drain")
	if s.Get(pool.NodePool); pool.Annotations[nrv1.LastRotationAtAnnotation] == "" {
		t.Errorf("the pool's marks are %v", pool.Annotations)
	}
}
