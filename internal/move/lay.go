package move

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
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
	obstacles = append(obstacles, blocked...)

	var layout Layout
	if spec.Reason.Planned() || len(spec.Pods) > 0 {
		layout, blocked = layPlan(snap, spec, moving, busy)
	} else if len(moving) > 0 {
		layout, blocked = newPlacer(snap, spec, fit.New(snap), busy).lay(moving)
	} else {
		blocked = nil
	}
	layout.Pods = append(layout.Pods, others...)
	return layout, append(obstacles, blocked...)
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

// layPlan takes the layout from the spec, and checks that it is still about the Pods and nodes that are there.
// Whether the Pods fit is settled later, on the real nodes.
func layPlan(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, moving []*snapshot.Pod, busy map[string]string) (Layout, []Obstacle) {
	var layout Layout
	var obstacles []Obstacle
	stale := func(format string, args ...any) {
		obstacles = append(obstacles, Obstacle{Kind: PlanStale, Message: fmt.Sprintf(format, args...)})
	}
	unplanned := map[string]*snapshot.Pod{}
	for _, pod := range moving {
		unplanned[pod.Key()] = pod
	}
	groups := map[string][]*snapshot.Pod{}
	for _, placement := range spec.Pods {
		if pod := unplanned[placement.Pod]; pod != nil {
			delete(unplanned, placement.Pod)
			entry := newEntry(snap, pod)
			entry.To = placement.To
			layout.Pods, groups[entry.To] = append(layout.Pods, entry), append(groups[entry.To], pod)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unplanned)) {
		stale("Pod %s is on a node to retire, but not in the plan", key)
	}
	for _, planned := range spec.Launch {
		pods := groups[planned.Name]
		delete(groups, planned.Name)
		if pool := snap.Pool(planned.NodePool); pool == nil || karpenter.Static(pool) {
			stale("the pool %s is gone or static, and cannot launch %s", planned.NodePool, planned.Name)
		} else if len(pods) > 0 {
			layout.Launches = append(layout.Launches, plannedLaunch(planned, pods))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if node := snap.Node(name); node == nil || !node.InService() || slices.Contains(spec.Retire, name) {
			stale("node %s is to take Pods, but is not in service", name)
		}
		obstacles = append(obstacles, nodeBusy(name, busy)...)
	}
	return layout, append(obstacles, overLimits(snap, layout.Launches)...)
}
