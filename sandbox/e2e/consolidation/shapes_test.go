package consolidation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

// TestAloneInTheCluster has a cluster of its own and runs one scenario at a time, because Karpenter sorts the nodes
// of all pools into one list, and because every scenario feels the loss of the leader.
func TestAloneInTheCluster(t *testing.T) {
	t.Parallel()
	env := kit.Start(t, kit.Options{})
	for range 2 {
		startOperator(t, env, "--leader-elect")
	}
	alone := func(name string, test func(scenario)) {
		t.Run(name, func(t *testing.T) { test(scenario{env.Scenario(t, name), t}) })
	}
	alone("three", func(s scenario) { s.unstick(12, 8, three) })
	alone("blocker", func(s scenario) { s.unstick(24, 20, blocker) })
	alone("zones", func(s scenario) { s.unstick(24, 16, zones) })
	alone("leader", killTheLeaderInEachPhase)
}

// unstick builds a shape while a zero budget keeps Karpenter off it. Karpenter then gets its turn, and then Belay.
func (s scenario) unstick(stuckUnits, plannedUnits float64, build func(scenario, *kit.Pool)) {
	pool := s.Pool(kit.Consolidate, budget("0"))
	build(s, pool)
	s.Settle()
	watcher := s.Watch()
	pool.Change(kit.Families("amd64", "c"), budget("100%"))
	s.awaitKarpenterGivesUp()
	s.assertUnits(stuckUnits)

	policy := s.policy()
	s.AwaitMove()
	s.Eventually("the saving is realised", func() bool {
		return s.inState(policy, v1alpha1.PoolSettled) && policy.Status.SavingRealised == fmt.Sprintf("%.6f", (stuckUnits-plannedUnits)*unit)
	})
	s.AssertClean()
	s.assertUnits(plannedUnits)
	s.assertGentle(watcher)
}

// three: merging two nodes saves nothing, so Karpenter never tries three.
func three(s scenario, _ *kit.Pool) {
	s.Deployment("large", 3, "2500m")
	s.PDB("large", 1)
}

// blocker: a node of another pool heads every prefix of Karpenter's list.
func blocker(s scenario, amd *kit.Pool) {
	arm := s.Pool(kit.Suffix("arm"), kit.Families("arm64", "c"), kit.Consolidate)
	s.Deployment("head", 1, "7", kit.InPool(arm))
	s.Deployment("large", 4, "2500m", kit.InPool(amd))
}

// zones: small Pods set the nodes' order so that every prefix spans two zones.
func zones(s scenario, _ *kit.Pool) {
	names := []string{cluster.ZoneA, cluster.ZoneB}
	for _, zone := range names {
		s.Deployment(zone, 3, "2500m", kit.Select(corev1.LabelTopologyZone, zone))
	}
	nodes := s.Settle()
	cordon := func(name string, cordoned bool) {
		node := s.Node(name)
		s.Update(node, func() { node.Spec.Unschedulable = cordoned })
	}
	for _, name := range nodes {
		cordon(name, true)
	}
	for k := 1; k < len(nodes); k++ {
		zone := names[k%2]
		node := s.Pods(zone)[k/2].Spec.NodeName
		cordon(node, false)
		s.Deployment(fmt.Sprint("small-", k), int32(k), "10m", kit.Select(corev1.LabelTopologyZone, zone))
		s.Settle()
		cordon(node, true)
	}
	for _, name := range nodes {
		cordon(name, false)
	}
}

// killLeaderIn does something to a Move, and kills the leader when the Move then enters the phase. It watches, so it
// cannot miss a short phase.
func (s scenario) killLeaderIn(phase v1alpha1.MovePhase, changes watch.Interface, do func()) {
	s.t.Helper()
	leader := s.Env.Leader(s.t)
	do()
	for timeout := time.After(cluster.Patience); ; {
		select {
		case <-timeout:
			s.t.Fatalf("no Move became %s", phase)
		case change, open := <-changes.ResultChan():
			if !open {
				s.t.Fatalf("the watch ended before a Move became %s", phase)
			}
			if move, ok := change.Object.(*v1alpha1.Move); ok && move.Status.Phase == phase && move.Spec.Policy == s.Name {
				leader.Kill()
				startOperator(s.t, s.Env, "--leader-elect")
				return
			}
		}
	}
}

func killTheLeaderInEachPhase(s scenario) {
	s.oversized("c", kit.StartsIn(2*time.Second)).Change(kit.Boot(5 * time.Second))
	nodes, watcher := s.NodeNames(), s.Watch()
	changes, err := s.Env.Client.Watch(s.t.Context(), &v1alpha1.MoveList{})
	s.Must(err)
	defer changes.Stop()

	var policy *v1alpha1.ConsolidationPolicy
	s.killLeaderIn(v1alpha1.MoveProposed, changes, func() { policy = s.policy(mode(v1alpha1.ConsolidationApprove)) })
	undone := s.AwaitMove()
	s.killLeaderIn(v1alpha1.MoveReserving, changes, func() { s.Env.MustCLI(s.t, "approve", undone.Name) })
	s.Update(undone, func() { undone.Spec.Cancel = "the test changed its mind" })
	s.killLeaderIn(v1alpha1.MoveRollingBack, changes, func() {})
	s.AwaitPhase(undone, v1alpha1.MoveRolledBack)
	s.assertUntouched(watcher, nodes)

	// Without the failed Move, there is no back-off.
	s.Delete(undone)
	s.Eventually("the Move is proposed again", func() bool {
		moves := s.Moves()
		return len(moves) == 1 && moves[0].Status.Phase == v1alpha1.MoveProposed
	})
	move, watcher := s.AwaitMove(), s.Watch()
	s.killLeaderIn(v1alpha1.MoveHandingOver, changes, func() { s.Env.MustCLI(s.t, "approve", move.Name) })
	s.killLeaderIn(v1alpha1.MoveRetiring, changes, func() {})
	s.AwaitPhase(move, v1alpha1.MoveSucceeded)
	s.awaitState(policy, v1alpha1.PoolSettled)
	s.AssertClean()
	s.assertUnits(6)
	s.assertGentle(watcher)
	if want := fmt.Sprintf("%.6f", 2*unit); policy.Status.SavingRealised != want || len(s.Moves()) != 1 {
		s.t.Errorf("%d Moves realised %s, want one and %s", len(s.Moves()), policy.Status.SavingRealised, want)
	}
}
