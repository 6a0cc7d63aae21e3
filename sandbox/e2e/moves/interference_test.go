package moves_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func drift(p *kit.Pool) { p.Spec.Template.Annotations = map[string]string{"example.com/image": "2"} }

func disrupting(claim karpv1.NodeClaim) bool {
	return claim.DeletionTimestamp != nil || claim.StatusConditions().IsTrue(karpv1.ConditionTypeDisruptionReason)
}

func TestKarpenterLeavesBothNodesAlone(t *testing.T) {
	s := scenario(t, "protect")
	pool, _ := fullNode(s, onCue)
	watcher := s.Watch()
	move := rotate(s)
	awaitSuccessor(s)

	pool.Change(kit.Consolidate, drift)
	s.Eventually("both nodes have drifted", func() bool {
		return !slices.ContainsFunc(s.Claims(), func(c karpv1.NodeClaim) bool { return !c.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted) })
	})
	// Karpenter spares a node for 20 s after it has sent a Pod there, and looks for work every 10 s.
	s.Consistently("Karpenter disrupts neither", 45*time.Second, func() bool { return !slices.ContainsFunc(s.Claims(), disrupting) })
	pool.Change(kit.Budgets(karpv1.Budget{Nodes: "0"}))
	ends(s, move, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 3)
}

// moveBacksOffFromKarpentersDisruption needs the cluster to itself: when Karpenter replaces a drifted node, it also
// launches nodes for every pending Pod, in any pool.
func moveBacksOffFromKarpentersDisruption(s *kit.Scenario) {
	pool, old := fullNode(s)
	watcher := s.Watch()
	pool.HoldBoot(true)
	pool.Change(drift)
	awaitLaunch(s)

	move := s.Move(old)
	s.AwaitPhase(move, v1alpha1.MoveRolledBack)
	assertCause(s, move, v1alpha1.CauseKarpenterDisrupting, v1alpha1.CauseBlocked)
	pool.HoldBoot(false)
	s.Eventually("Karpenter has replaced the node", func() bool { return !slices.Contains(s.NodeNames(), old) })

	ends(s, move, v1alpha1.MoveRolledBack)
	if got := watcher.Measure(); got.Launches != 1 {
		s.T.Errorf("%d nodes were launched, want only Karpenter's own", got.Launches)
	}
}

func TestAPersonsMarksSurvive(t *testing.T) {
	s := scenario(t, "marks")
	s.Pool(kit.Zones(cluster.ZoneA))
	spareName, free := spareNode(s)
	s.Deployment("web", 3, "1", onCue)
	settle(s)
	free()
	old, spare := s.Node(s.Pods("web")[0].Spec.NodeName), s.Node(spareName)
	s.Update(old, func() { old.Spec.Unschedulable = true })
	s.Annotate(spare, karpv1.DoNotDisruptAnnotationKey, "true")

	move := s.Move(old.Name)
	awaitSuccessor(s)
	s.Update(move, func() { move.Spec.Cancel = "changed my mind" })
	ends(s, move, v1alpha1.MoveRolledBack, old.Name, spare.Name)

	if !s.Node(old.Name).Spec.Unschedulable {
		t.Error("the person's cordon was removed")
	}
	if s.Node(spare.Name).Annotations[karpv1.DoNotDisruptAnnotationKey] != "true" {
		t.Error("the person's do-not-disrupt was removed")
	}
}

func TestNodeDeletedMidMoveGivesItsRoomToItsPods(t *testing.T) {
	s := scenario(t, "expired")
	pool, old := fullNode(s)
	held := holdWithRoom(s, pool)
	// The held room is now all that the Pods can get.
	pool.RunOutOf(cluster.Everything)

	s.Delete(s.ClaimOf(old))
	ends(s, held.Move, v1alpha1.MoveExpired)

	s.Settle()
	if pods := s.PodsOn(held.room); len(pods) != 3 {
		t.Errorf("%d Pods run on the new node, want 3", len(pods))
	}
	s.Consistently("the expiry is counted once", aWhile, func() bool {
		return s.Env.Metrics(t).Sum("noderotation_completed_total", "nodepool", pool.Name) == 1
	})
}

func TestNewNodeDiesMidMove(t *testing.T) {
	s := scenario(t, "dies")
	pool, _ := fullNode(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	s.KillNode(held.room)
	held.resume()
	ends(s, held.Move, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 2, 3)
}

func TestPolicyDeletedMidMove(t *testing.T) {
	s := scenario(t, "orphan")
	pool, _ := fullNode(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	s.Delete(&rotationv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.Name}})

	s.AwaitPhase(held.Move, v1alpha1.MoveRolledBack)
	s.AwaitEvent("GovernanceLost", "")
	s.AssertClean()
	assertSmooth(s, watcher, 1, 0)
	s.Eventually("the pool's metrics show nothing in progress", func() bool {
		return s.Env.Metrics(t).Sum("noderotation_in_progress", "nodepool", pool.Name) == 0
	})
	s.AssertOutcomes(kit.Outcomes{})
}

func TestDeletingAMoveUndoesIt(t *testing.T) {
	t.Parallel()
	for name, boots := range map[string]bool{"undo-booting": false, "undo-room": true} {
		t.Run(name, func(t *testing.T) {
			s := scenario(t, name)
			pool, old := fullNode(s)
			before := s.Node(old)
			watcher := s.Watch()
			pool.HoldBoot(true)
			move := s.Move(old)
			awaitLaunch(s)
			if boots {
				pool.Freeze()
				pool.HoldBoot(false)
				awaitRoom(s, 3)
			}

			s.Delete(move)

			s.Eventually("the Move is gone", func() bool { return !s.Get(move) })
			s.AssertClean()
			assertSmooth(s, watcher, 1, 0)
			assertUntouched(s, before)
		})
	}
}

func assertUntouched(s *kit.Scenario, before *corev1.Node) {
	s.T.Helper()
	// The controller manager takes a moment to follow a cordon with its taint.
	s.Await("the node is as it was", func() error {
		after := s.Node(before.Name)
		if diff := cmp.Diff(before.Spec, after.Spec) + cmp.Diff(before.Labels, after.Labels) + cmp.Diff(before.Annotations, after.Annotations); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}
