package savings

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// stalledAfter is how long a hand-over may stand still while rotation waits for one of its nodes.
const stalledAfter = 2 * time.Minute

// CallOff is a Move that must not go on.
type CallOff struct {
	Move   *v1alpha1.Move
	Reason string
	// Withdraw deletes the Move: it has changed nothing, nobody has approved it, and its nodes deserve no back-off.
	// Otherwise it is cancelled, and stays in the history.
	Withdraw bool
}

func unstarted(m *v1alpha1.Move) bool {
	return !m.Status.Phase.InFlight() && !m.Status.Phase.Finished()
}

func endingAnyway(m *v1alpha1.Move) bool { return m.Spec.Cancel != "" || m.DeletionTimestamp != nil }

func beforeStart(m *v1alpha1.Move, reason string) CallOff {
	return CallOff{Move: m, Reason: reason, Withdraw: m.Spec.Approval != v1alpha1.ApprovalGranted}
}

// Orphans returns the Moves that have not started and whose policy is gone. Those in flight are left to finish.
func Orphans(snap *snapshot.Snapshot) []CallOff {
	var orphans []CallOff
	for _, m := range snap.Moves {
		_, fromPolicy := m.Annotations[v1alpha1.PolicyGenerationAnnotation]
		if fromPolicy && unstarted(m) && !endingAnyway(m) &&
			!slices.ContainsFunc(snap.ConsolidationPolicies, func(p *v1alpha1.ConsolidationPolicy) bool { return p.Name == m.Spec.Policy }) {
			orphans = append(orphans, beforeStart(m, "its policy was deleted"))
		}
	}
	return orphans
}

func (j *judge) callOffs() []CallOff {
	var callOffs []CallOff
	for _, m := range j.history.ownOpen {
		var callOff CallOff
		switch {
		case endingAnyway(m):
		case unstarted(m):
			callOff = j.reviewUnstarted(m)
		case m.Status.Phase == v1alpha1.MoveReserving || m.Status.Phase == v1alpha1.MoveHandingOver:
			callOff = CallOff{Move: m, Reason: j.reviewInFlight(m)}
		}
		if callOff.Reason != "" {
			callOffs = append(callOffs, callOff)
		}
	}
	return callOffs
}

func (j *judge) reviewUnstarted(m *v1alpha1.Move) CallOff {
	if j.invalid != nil || m.Annotations[v1alpha1.PolicyGenerationAnnotation] != strconv.FormatInt(j.policy.Generation, 10) {
		return beforeStart(m, "its policy was changed")
	}
	if slices.ContainsFunc(retiredPools(j.Snap, m), func(pool string) bool { return !j.governs(pool) }) {
		return beforeStart(m, "its policy no longer governs its pools")
	}
	if reason := cmp.Or(j.closed(m), j.inRotationsWay(m)); reason != "" {
		return beforeStart(m, reason)
	}
	_, obstacles := move.Lay(j.Snap, m.Spec, j.Now)
	obstacles = slices.DeleteFunc(obstacles, func(o move.Obstacle) bool { return o.Passing })
	// The engine refuses any other Move by itself, and records the cause.
	if m.Spec.Approval == v1alpha1.ApprovalRequired && len(obstacles) > 0 {
		return beforeStart(m, move.Describe(obstacles))
	}
	if len(obstacles) == 0 {
		if reason := cmp.Or(j.tooDear(m), j.undone(m)); reason != "" {
			return beforeStart(m, reason)
		}
	}
	return CallOff{}
}

func (j *judge) reviewInFlight(m *v1alpha1.Move) string {
	if reason := j.inRotationsWay(m); reason != "" {
		return reason
	}
	// Once a Pod has moved, the new node stays either way, and finishing is the cheaper end.
	if len(evicted(m)) > 0 || j.Prices.Catalog == nil || j.invalid != nil {
		return ""
	}
	return j.tooDear(m)
}

// inRotationsWay names a node that the Move holds and that rotation needs. A hand-over that is getting on is left
// to finish, which frees the node about as soon as undoing it would.
func (j *judge) inRotationsWay(m *v1alpha1.Move) string {
	var held []string
	if at := m.Status.ProgressAt; m.Status.Phase != v1alpha1.MoveHandingOver || at == nil || j.Now.After(at.Add(stalledAfter)) {
		held = slices.Clone(m.Spec.Retire)
		for _, placement := range m.Spec.Pods {
			held = append(held, placement.To)
		}
	}
	for _, name := range held {
		if node := j.Snap.Node(name); node != nil && j.Due(node) {
			return "node " + name + " is due for rotation, which comes first"
		}
	}
	return ""
}
