package rotation

import (
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// World is what a decision needs to know beyond the pool.
type World struct {
	// Gate holds the cluster-wide reasons for which no Move may start.
	Gate []move.Obstacle
	// Lay says what a Move would do with each Pod, or why it cannot start.
	Lay func(v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle)
}

// WorldOf is the world as a snapshot shows it.
func WorldOf(snap *snapshot.Snapshot, limits move.Limits, now time.Time) World {
	return World{
		Gate: limits.Gate(snap, v1alpha1.ReasonExpiry),
		Lay: func(spec v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle) {
			layout, obstacles := move.Lay(snap, spec, now)
			return layout.Pods, obstacles
		},
	}
}

// Vacancies is how many more rotations the cluster's cap allows. Unlike the
// gate, it counts those that have been created and have not started yet.
func Vacancies(snap *snapshot.Snapshot, limits move.Limits) int {
	return max(0, limits.MaxMoves-count(snap.Moves, func(m *v1alpha1.Move) bool {
		return m.Status.Phase.InFlight() && !m.Spec.Reason.Planned() || IsRotation(m) && Unstarted(m)
	}))
}

// HaltedBy gives the pools that a finished Move halts, whoever made it.
func HaltedBy(finished *v1alpha1.Move, pools []*Pool) []*Pool {
	if finished.Status.Cause != v1alpha1.CauseSuccessorsNotReady {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pools), func(pool *Pool) bool {
		// A Return says nothing against the pool that it leaves.
		left := finished.Spec.Reason != v1alpha1.ReasonReturn &&
			slices.ContainsFunc(finished.Status.Nodes, func(n v1alpha1.RetiredNode) bool { return n.NodePool == pool.Name() })
		return !left && !slices.ContainsFunc(finished.Status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.NodePool == pool.Name() })
	})
}
