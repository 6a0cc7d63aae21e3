package moves_test

import (
	"slices"
	"testing"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

// staticPool makes a static pool of two full nodes.
func staticPool(s *kit.Scenario) *kit.Pool {
	s.T.Helper()
	pool := s.Pool(kit.Static(2))
	s.Deployment("web", 4, "1800m")
	s.Settle()
	return pool
}

func assertReplicas(s *kit.Scenario, pool *kit.Pool, want int64) {
	s.T.Helper()
	s.Settle()
	if s.Get(pool.NodePool); *pool.Spec.Replicas != want {
		s.T.Errorf("the pool has %d replicas, want %d", *pool.Spec.Replicas, want)
	}
}

func TestStaticPoolRotatesWithOneLaunch(t *testing.T) {
	s := scenario(t, "static")
	pool := staticPool(s)
	watcher := s.Watch()

	ends(s, rotate(s), v1alpha1.MoveSucceeded)

	assertReplicas(s, pool, 2)
	assertSmooth(s, watcher, 1, 2)
}

func TestStaticPoolEndsAtItsOwnersNewSize(t *testing.T) {
	s := scenario(t, "resize")
	pool := staticPool(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	pool.Change(kit.Static(4))
	s.Eventually("the pool has its new size and the extra replica", func() bool { return len(s.Nodes()) == 5 })
	nodes := s.NodeNames()
	held.resume()
	ends(s, held.Move, v1alpha1.MoveSucceeded, nodes...)

	assertReplicas(s, pool, 4)
	assertSmooth(s, watcher, 3, 2)
}

func TestRevertedReplicaStopsTheMove(t *testing.T) {
	s := scenario(t, "gitops")
	pool := staticPool(s)
	watcher := s.Watch()
	pool.HoldBoot(true)
	move := rotate(s)
	awaitLaunch(s)

	pool.Change(kit.Static(2))
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseReplicasReverted)
	awaitMessage(s, move, "ignore spec.replicas")
	assertReplicas(s, pool, 2)
	assertSmooth(s, watcher, 1, 0)
}

func TestStaticPoolGivesBackANodeOnWhichPodsDoNotStart(t *testing.T) {
	s := scenario(t, "static-image")
	pool := staticPool(s)
	nodes := s.NodeNames()
	pool.BadImage(true)

	move := rotate(s, drainTimeout("20s"))
	s.AwaitPhase(move, v1alpha1.MoveRolledBack)
	s.Eventually("only the old nodes are left", func() bool { return slices.Equal(s.NodeNames(), nodes) })
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseSuccessorsNotReady)
	assertReplicas(s, pool, 2)
}
