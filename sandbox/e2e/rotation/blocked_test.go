package rotation

import (
	"slices"
	"testing"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestBlockedNodesArePassedOverAndHoldUpNoOther(t *testing.T) {
	s := scenario(t, "blocked")
	s.Pool()
	s.Deployment("guarded", 1, "3")
	s.PDB("guarded", 0)
	guarded := s.Settle()[0]
	s.Deployment("pinned", 1, "3")
	s.Settle()
	optedOut := s.Pods("pinned")[0].Spec.NodeName
	s.Annotate(s.Node(optedOut), karpv1.DoNotDisruptAnnotationKey, "true")
	watcher := s.Watch()
	policy := s.Policy(kit.RotateOnce)

	s.AwaitEvent("RotationBlocked", "PDB blocked/guarded allows no eviction of Pod blocked/guarded-")
	awaitReason(s, policy, "PodBlocked", "PDB blocked/guarded")
	awaitReason(s, policy, "NodeOptedOut", optedOut)
	awaitMetric(s, "blocked_nodes", 1)
	awaitMetric(s, "blocked_near_expiry", 0)
	staysAt(s, 0)
	assertUntouched(s, watcher)

	s.Deployment("web", 1, "3")
	s.AssertOutcomes(kit.Outcomes{Success: 1})
	s.AssertClean(optedOut)
	if nodes := s.NodeNames(); !slices.Contains(nodes, guarded) || !slices.Contains(nodes, optedOut) {
		t.Errorf("the nodes are %v, want %s and %s among them", nodes, guarded, optedOut)
	}
}

func TestInItsLastWindowANodeLosesThePodsThatCanMove(t *testing.T) {
	s := scenario(t, "last")
	pool := s.Pool(noDrift, kit.ExpireAfter(time.Hour))
	s.Deployment("guarded", 1, "1")
	budget := s.PDB("guarded", 0)
	s.Settle()
	s.Deployment("web", 2, "1")
	old := shortLived(s, pool)[0]
	watcher := s.Watch()
	policy := s.Policy()

	partial := s.AwaitMove()
	s.AwaitPhase(partial, v1alpha1.MoveRolledBack)
	if partial.Spec.Mode != v1alpha1.ModePartial || partial.Status.Cause != v1alpha1.CausePodsRemain {
		t.Fatalf("the Move is %s and ended with %s: %s", partial.Spec.Mode, partial.Status.Cause, partial.Status.Message)
	}
	awaitMetric(s, "blocked_near_expiry", 1)
	s.AwaitEvent("ShortLead", "expireAfter is 1h")
	staysAt(s, 1)
	s.AssertClean()
	if pods, measure := s.PodsOn(old), watcher.Measure(); len(pods) != 1 || pods[0].Labels[kit.AppLabel] != "guarded" || measure.Unschedulable != 0 {
		t.Fatalf("the old node has %d Pods, and the measure is %+v; want only the guarded Pod, and none without a node", len(pods), measure)
	}

	// The fallback takes the node, but Karpenter's drain still keeps the PDB.
	s.Update(policy, func() { policy.Spec.Surge.ForcefulFallback.Enabled = true })
	s.Eventually("the NodeClaim is deleted", func() bool { return s.ClaimOf(old).DeletionTimestamp != nil })
	s.Consistently("the guarded Pod runs", quiet, func() bool { return kit.Ready(&s.PodsOn(old)[0]) })
	s.SetPDB(budget, 1)
	s.AssertOutcomes(kit.Outcomes{Success: 1, Failure: 1})
	awaitMetric(s, "forceful_fallback_total", 1)
	s.Settle()
	s.AssertClean()
}
