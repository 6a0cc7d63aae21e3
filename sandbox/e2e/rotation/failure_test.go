package rotation

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestReadyTimeoutRollsBackAndBacksOff(t *testing.T) {
	const backoff = 15 * time.Second
	s := scenario(t, "timeout")
	pool := s.Pool()
	s.Deployment("web", 2, "1500m")
	node := s.Settle()[0]
	pool.Change(kit.Boot(time.Hour))
	watcher := s.Watch()
	policy := s.Policy(kit.RotateOnce, func(spec *nrv1.RotationPolicySpec) {
		spec.Surge.ReadyTimeout, spec.Surge.FailurePause, spec.Surge.RetryBackoff = "8s", "1s", nrv1.Duration(backoff.String())
	})

	first := s.AwaitMove()
	s.AwaitPhase(first, v1alpha1.MoveRolledBack)
	second := awaitMoves(s, 2)
	s.Update(policy, func() { policy.Spec.Surge.FailurePause = "1h" })
	s.AwaitPhase(second, v1alpha1.MoveRolledBack)

	if first.Status.Cause != v1alpha1.CauseReadyTimeout {
		t.Errorf("the cause is %s: %s", first.Status.Cause, first.Status.Message)
	}
	if waited := second.CreationTimestamp.Sub(first.Status.FinishedAt.Time); waited < backoff {
		t.Errorf("the node was tried again after %s, within its back-off of %s", waited, backoff)
	}
	s.AssertOutcomes(kit.Outcomes{Failure: 2})
	awaitMetric(s, "retry_count", 2)
	awaitReason(s, policy, "FailurePause", "")
	s.AwaitEvent("RotationFailed", "ReadyTimeout")
	if marks := s.ClaimOf(node).Annotations; marks[nrv1.StateAnnotation] != nrv1.StateFailed || marks[nrv1.RetryCountAnnotation] != "2" {
		t.Errorf("the NodeClaim's marks are %v", marks)
	}
	s.AssertClean()
	if stopped := watcher.Measure().Stopped; stopped != 0 {
		t.Errorf("%d Pods were stopped", stopped)
	}
}

func TestNoCapacityInTheZoneThenSuccess(t *testing.T) {
	s := scenario(t, "shortage")
	pool := s.Pool()
	s.Deployment("web", 2, "1500m")
	old := s.Settle()[0]
	zone := s.Node(old).Labels[corev1.LabelTopologyZone]
	pool.RunOutOf(zone)
	watcher := s.Watch()
	policy := s.Policy(kit.RotateOnce, func(spec *nrv1.RotationPolicySpec) { spec.Surge.ReadyTimeout = "40s" })

	failed := s.AwaitMove()
	s.AwaitPhase(failed, v1alpha1.MoveRolledBack)
	if failed.Status.Cause != v1alpha1.CauseNoCapacity || !strings.Contains(failed.Status.Message, "capacity") {
		t.Errorf("the cause is %s: %s", failed.Status.Cause, failed.Status.Message)
	}
	s.AwaitEvent("RotationFailed", "NoCapacity")
	awaitReason(s, policy, "RetryBackoff", old)
	s.AssertClean()
	assertUntouched(s, watcher)

	pool.RunOutOf()
	s.Update(policy, func() {
		policy.Spec.Surge.ReadyTimeout, policy.Spec.Surge.FailurePause, policy.Spec.Surge.RetryBackoff = "5m", "1s", "1s"
	})
	s.AwaitPhase(awaitMoves(s, 2), v1alpha1.MoveSucceeded)
	s.AssertOutcomes(kit.Outcomes{Success: 1, Failure: 1})
	s.AssertClean()
	if nodes := s.Nodes(); len(nodes) != 1 || nodes[0].Name == old || nodes[0].Labels[corev1.LabelTopologyZone] != zone {
		t.Errorf("the nodes are %v, want one new node in %s", s.NodeNames(), zone)
	}
}

func TestNoHeadroomStartsNothing(t *testing.T) {
	s := scenario(t, "headroom")
	pool := s.Pool(kit.Limit(corev1.ResourceCPU, "7"))
	s.Deployment("web", 2, "1500m")
	s.Settle()
	watcher := s.Watch()
	policy := s.Policy(kit.RotateOnce)

	awaitReason(s, policy, "NoHeadroom", "cpu is limited to 7")
	staysAt(s, 0)
	assertUntouched(s, watcher)
	s.AssertOutcomes(kit.Outcomes{})

	pool.Change(kit.Limit(corev1.ResourceCPU, "8"))
	s.AssertOutcomes(kit.Outcomes{Success: 1})
	s.AssertClean()
}

func TestPodsThatDoNotStartHaltThePoolUntilAPersonClearsIt(t *testing.T) {
	s := scenario(t, "halt")
	pool := s.Pool(noDrift, kit.ExpireAfter(time.Hour))
	s.Deployment("web", 2, "1500m")
	old := shortLived(s, pool)[0]
	pool.BadImage(true)
	policy := s.Policy(func(spec *nrv1.RotationPolicySpec) {
		spec.Surge.DrainTimeout, spec.Surge.FailurePause, spec.Surge.RetryBackoff = "20s", "1s", "1s"
	})

	s.AwaitPhase(s.AwaitMove(), v1alpha1.MoveRolledBack)
	awaitMetric(s, "halted", 1)
	awaitReason(s, policy, "Halted", "kubectl annotate nodepool halt belay.sh/halted-")
	s.AwaitEvent("RotationHalted", "did not become Ready")
	staysAt(s, 1)

	pool.BadImage(false)
	for _, node := range slices.DeleteFunc(s.NodeNames(), func(name string) bool { return name == old }) {
		s.Delete(s.ClaimOf(node))
	}
	s.Settle()
	s.Update(policy, func() { policy.Spec.Surge.DrainTimeout = "5m" })
	s.Annotate(pool.NodePool, nrv1.HaltedAnnotation, "")
	s.AssertOutcomes(kit.Outcomes{Success: 1, Failure: 1})
	awaitMetric(s, "halted", 0)
	s.AssertClean()
}

func TestDeletingARotationBacksOff(t *testing.T) {
	s := scenario(t, "deleted")
	pool := s.Pool()
	s.Deployment("web", 2, "1500m")
	old := s.Settle()[0]
	pool.Change(kit.Boot(time.Hour))
	policy := s.Policy(kit.RotateOnce)

	move := s.AwaitMove()
	s.Eventually("the pool and the claim show the rotation", func() bool {
		claim := s.ClaimOf(old)
		return s.Get(pool.NodePool) && pool.Annotations[nrv1.ActiveRotationAnnotation] == claim.Name &&
			claim.Annotations[nrv1.StateAnnotation] == nrv1.StatePending
	})
	awaitMetric(s, "in_progress", 1)
	s.Delete(move)

	awaitReason(s, policy, "RetryBackoff", old)
	s.Eventually("the Move is gone", func() bool { return len(s.Moves()) == 0 })
	staysAt(s, 0)
	s.AssertOutcomes(kit.Outcomes{Failure: 1})
	s.AssertClean()
}
