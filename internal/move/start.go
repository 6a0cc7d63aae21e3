package move

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// start takes a Move that has changed nothing yet into Reserving, or makes it wait, or ends it.
func (s *stepper) start() {
	if s.cancelled() {
		return
	}
	if s.move.Spec.Approval == v1alpha1.ApprovalRequired {
		s.status.Phase, s.status.Message = v1alpha1.MoveProposed, "waiting for: belay approve "+s.move.Name
		return
	}
	if s.status.Phase != v1alpha1.MovePending {
		s.enter(v1alpha1.MovePending)
	}
	s.recordNodes()
	if s.move.Spec.Reason.Rotation() && s.overtaken() {
		return
	}
	layout, obstacles := Prepare(s.Snap, s.move.Spec, s.Limits, s.Now)
	if lasting := slices.DeleteFunc(slices.Clone(obstacles), func(o Obstacle) bool { return o.Passing }); len(lasting) > 0 {
		s.fail(causeOf(lasting[0]), Describe(lasting))
		return
	}
	if len(obstacles) > 0 {
		s.status.Message = Describe(obstacles)
		if s.outlasted(s.status.ProgressAt, s.move.Spec.Surge.ReadyLimit()) {
			s.fail(causeOf(obstacles[0]), s.status.Message)
		}
		return
	}
	s.enter(v1alpha1.MoveReserving)
	s.status.StartedAt, s.status.RoomWantedAt = s.stamp(), s.stamp()
	s.status.Pods, s.status.Launches = layout.Pods, layout.Launches
	s.out.Notices = layout.Notices
	for _, entry := range s.entries() {
		if entry.State == v1alpha1.PodWaiting {
			entry.Since = s.afterPeers(entry)
		}
	}
}

// Prepare is Lay together with everything else that the operator checks before it starts a Move.
func Prepare(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, limits Limits, now time.Time) (Layout, []Obstacle) {
	layout, obstacles := Lay(snap, spec, now)
	return layout, slices.Concat(obstacles, limits.Gate(snap, spec.Reason), frozen(snap, spec, now), overBudget(snap, spec, false, now))
}

func (s *stepper) recordNodes() {
	s.status.Nodes = nil
	for _, name := range s.move.Spec.Retire {
		if node := s.Snap.Node(name); node != nil && node.Claim != nil {
			s.status.Nodes = append(s.status.Nodes, v1alpha1.RetiredNode{Name: name, NodeClaim: node.Claim.Name, NodePool: node.Pool()})
		}
	}
}

func causeOf(obstacle Obstacle) v1alpha1.MoveCause {
	switch obstacle.Kind {
	case NoHeadroom, CannotLaunch:
		return v1alpha1.CauseNoRoom
	case PlanStale:
		return v1alpha1.CausePlanStale
	case OverBudget:
		return v1alpha1.CauseBudget
	default:
		return v1alpha1.CauseBlocked
	}
}

// poolsOf returns the pool of each node to retire, once for each node.
func poolsOf(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec) []*karpv1.NodePool {
	var pools []*karpv1.NodePool
	for _, name := range spec.Retire {
		if node := snap.Node(name); node != nil && snap.Pool(node.Pool()) != nil {
			pools = append(pools, snap.Pool(node.Pool()))
		}
	}
	slices.SortFunc(pools, func(a, b *karpv1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	return pools
}

func frozen(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, now time.Time) []Obstacle {
	var obstacles []Obstacle
	for _, pool := range slices.Compact(poolsOf(snap, spec)) {
		if window.Freeze(pool.Annotations, now).Active {
			obstacles = append(obstacles, Obstacle{Kind: Frozen, Passing: true, Message: "the pool " + pool.Name + " is frozen"})
		}
	}
	return obstacles
}

// overBudget applies the Underutilized budget, which Karpenter does not do for other controllers. The nodes of a
// Move that has started are already among those that the budget counts.
func overBudget(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, started bool, now time.Time) []Obstacle {
	if !spec.Reason.Planned() {
		return nil
	}
	var obstacles []Obstacle
	pools := poolsOf(snap, spec)
	for _, pool := range slices.Compact(slices.Clone(pools)) {
		budget := karpenter.Budget(snap, pool, karpv1.DisruptionReasonUnderutilized, now)
		leaving := budget.Leaving + budget.NotReady + budget.Moving
		for _, own := range pools {
			if own == pool && !started {
				leaving++
			}
		}
		if leaving > budget.Allowed {
			obstacles = append(obstacles, Obstacle{Kind: OverBudget, Passing: true, Message: fmt.Sprintf(
				"the Underutilized budget of the pool %s allows %d nodes to be away, and this Move would make it %d", pool.Name, budget.Allowed, leaving)})
		}
	}
	return obstacles
}
