package consolidation

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

// fallBack lets a shortage push Pods, one to a node, into a pool that is a fifth cheaper. The shortage lasts.
func (s scenario) fallBack(replicas int32) (preferred, fallback *kit.Pool) {
	s.t.Helper()
	preferred = s.Pool(kit.Weight(10), kit.Zones(cluster.ZoneA), kit.Consolidate)
	fallback = s.Pool(kit.Suffix("fallback"), kit.Types("o-4x"), kit.Zones(cluster.ZoneA), kit.Consolidate)
	preferred.RunOutOf(cluster.Everything)
	s.Deployment("web", replicas, "2500m")
	s.PDB("web", 1)
	s.Settle()
	if !s.allIn(fallback) {
		s.t.Fatal("the shortage did not push the Pods to the fallback pool")
	}
	return preferred, fallback
}

func (s scenario) allIn(pool *kit.Pool) bool {
	return !slices.ContainsFunc(s.Nodes(), func(node corev1.Node) bool { return node.Labels[karpv1.NodePoolLabelKey] != pool.Name })
}

func returns(spec *v1alpha1.ConsolidationPolicySpec) {
	spec.ReturnToPreferred.Enabled, spec.RetryBackoff = true, "5s"
}

func TestPodsReturnOnceTheShortageEnds(t *testing.T) {
	s := shared(t, "return")
	preferred, _ := s.fallBack(2)
	nodes, watcher := s.NodeNames(), s.Watch()

	policy := s.policy(returns, func(spec *v1alpha1.ConsolidationPolicySpec) { spec.Surge.ReadyTimeout = "30s" })
	var failed v1alpha1.Move
	s.Eventually("a Return has met the shortage", func() bool {
		if moves := s.Moves(); len(moves) > 0 {
			failed = moves[0]
		}
		return failed.Status.Phase.Finished()
	})
	s.Update(policy, func() { policy.Spec.ReturnToPreferred.Enabled = false })
	// While the provider remembers the shortage, Karpenter does not ask again, and the Move just times out.
	if cause := failed.Status.Cause; failed.Spec.Reason != v1alpha1.ReasonReturn || cause != v1alpha1.CauseNoCapacity && cause != v1alpha1.CauseReadyTimeout {
		t.Errorf("the %s ended with %s: %s", failed.Spec.Reason, failed.Status.Cause, failed.Status.Message)
	}
	s.awaitState(policy, v1alpha1.PoolSettled)
	s.assertUntouched(watcher, nodes)
	if note := policy.Status.Pools[1].Fallback; !strings.Contains(note, "rotation keeps the fallback alive") {
		t.Errorf("with Returns off, the status says %q", note)
	}

	preferred.RunOutOf()
	s.Consistently("Karpenter alone leaves the Pods in the fallback pool", karpentersRound, func() bool {
		s.NudgeKarpenter()
		return slices.Equal(s.NodeNames(), nodes)
	})
	s.awaitKarpenterGivesUp()

	s.Update(policy, func() { policy.Spec.ReturnToPreferred.Enabled, policy.Spec.Surge.ReadyTimeout = true, "5m" })
	s.Eventually("the Pods are back", func() bool { return s.allIn(preferred) })
	s.AssertClean()
	nodes = s.NodeNames()
	s.awaitKarpenterGivesUp()
	s.awaitState(policy, v1alpha1.PoolSettled)
	if measure := watcher.Measure(); measure.Stopped != 2 || measure.Launches != 2 || len(measure.Breaches) > 0 || len(nodes) != 2 {
		t.Errorf("measured %+v on the way to %v, want two Pods moved to two new nodes", measure, nodes)
	}
}

// karpentersRound covers Karpenter's pause of 10 s between searches, and the 15 s that it waits before it acts.
const karpentersRound = 30 * time.Second

func TestRotationTriesThePreferredPoolFirst(t *testing.T) {
	s := shared(t, "rotate")
	preferred, fallback := s.fallBack(1)
	s.Update(fallback.NodePool, func() { fallback.Labels["rotate"] = "true" })
	preferred.RunOutOf()
	policy := s.policy(returns, mode(v1alpha1.ConsolidationReport))
	s.Eventually("the policy is in force", func() bool { return s.Get(policy) && len(policy.Status.Pools) == 2 })
	s.Policy(kit.RotateOnce, func(spec *rotationv1.RotationPolicySpec) { spec.NodePoolSelector.MatchLabels["rotate"] = "true" })
	move := s.AwaitMove()
	s.AwaitPhase(move, v1alpha1.MoveSucceeded)
	s.AssertClean()
	if move.Spec.Reason != v1alpha1.ReasonExpiry || !s.allIn(preferred) {
		t.Errorf("a Move for %s left the nodes %v", move.Spec.Reason, s.NodeNames())
	}
}
