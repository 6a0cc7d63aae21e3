package move

import (
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Layout is where a Move would put each Pod, and what it would launch for that.
type Layout struct {
	// Pods is in the order of the hand-over.
	Pods     []v1alpha1.HandOver
	Launches []v1alpha1.LaunchStatus
	Notices  []Notice
}

// Lay works out the layout of a Move that has not started. Without obstacles, its nodes can be moved now.
func Lay(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, now time.Time) (Layout, []Obstacle) {
	busy := busyNodes(snap, "")
	var obstacles []Obstacle
	for _, name := range spec.Retire {
		obstacles = append(obstacles, nodeObstacles(snap, name, busy)...)
	}
	if slices.ContainsFunc(obstacles, func(o Obstacle) bool { return o.Kind == NodeUnavailable }) {
		return Layout{}, obstacles
	}
	obstacles = append(obstacles, staticObstacles(snap, spec)...)
	moving, others, blocked := sortPods(snap, spec, now)

	var layout Layout
	var unplaced []Obstacle
	if spec.Reason.Planned() || len(spec.Pods) > 0 {
		layout, unplaced = layPlan(snap, spec, moving, busy)
	} else if len(moving) > 0 {
		placer := newPlacer(snap, spec, fit.New(snap), busy)
		placer.nodeStays = slices.ContainsFunc(others, func(e v1alpha1.HandOver) bool { return e.State == v1alpha1.PodStaying })
		layout, unplaced = placer.lay(moving)
	}
	layout.Pods = append(layout.Pods, others...)
	return layout, slices.Concat(obstacles, blocked, unplaced)
}

// sortPods splits the Pods on the old nodes into those that need room and the others.
func sortPods(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, now time.Time) (moving []*snapshot.Pod, others []v1alpha1.HandOver, obstacles []Obstacle) {
	for _, name := range spec.Retire {
		for _, pod := range snap.Node(name).Pods {
			if spec.Mode == v1alpha1.ModeForceful {
				obstacles = append(obstacles, inTransaction(snap, pod)...)
				continue
			}
			found := podObstacles(snap, pod, mayDetach(snap, spec, pod), now)
			// A protected Job may run for hours, and waiting for it would hold up other nodes. Only a last resort does.
			if pod.Occupant() && !pod.Replaceable() && spec.Mode != v1alpha1.ModePartial {
				found = protectedPod(snap, pod, now)
			}
			obstacles = append(obstacles, found...)
			entry := newEntry(snap, pod)
			stays := slices.ContainsFunc(found, func(o Obstacle) bool {
				return o.Kind == PodImmovable || spec.Mode == v1alpha1.ModePartial && !o.Passing
			})
			switch {
			case stays:
				leaveBehind(&entry)
				others = append(others, entry)
			case !pod.Occupant():
			case entry.State == v1alpha1.PodWaiting:
				moving = append(moving, pod)
			default:
				others = append(others, entry)
			}
		}
	}
	if spec.Mode == v1alpha1.ModePartial && len(moving) > 0 {
		obstacles = nil
	}
	return moving, others, obstacles
}
