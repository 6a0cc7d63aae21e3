package move

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// batchPatience is how long after a launch placeholder has gone Karpenter may still launch for it.
const batchPatience = 3 * time.Second

// retire deletes the old nodes and waits until they are gone. They stay cordoned to the end.
func (s *stepper) retire() {
	var holds []Obstacle
	standing := slices.ContainsFunc(s.status.Nodes, func(old v1alpha1.RetiredNode) bool {
		claim := s.Snap.Claim(old.NodeClaim)
		return claim != nil && claim.DeletionTimestamp == nil
	})
	if standing {
		holds = braked(s.Snap)
	}
	held, refusal := s.holdFor(holds), s.refusedWrite()
	// Only a delete that is being held up can be called off. Any other may have been made since the snapshot.
	if standing && (held || refusal != "") && s.cancelled() {
		return
	}
	if standing && s.thwarted() {
		s.fail(v1alpha1.CauseBlocked, refusal)
		return
	}
	sized := !held && s.giveReplicaBack(func(node *snapshot.Node) bool { return slices.Contains(s.move.Spec.Retire, node.Name) })
	awaitDrain := !s.calledOff() && !s.outlasted(s.status.ProgressAt, s.move.Spec.Surge.DrainLimit())
	remaining := false
	for _, old := range s.status.Nodes {
		claim, node := s.Snap.Claim(old.NodeClaim), s.Snap.Node(old.Name)
		if claim == nil {
			continue
		}
		if remaining = true; claim.DeletionTimestamp != nil && !awaitDrain {
			continue
		}
		secured := s.mark(old.Name, nodeMarks{locked: true, cordoned: true})
		switch {
		case claim.DeletionTimestamp != nil || !sized:
		case node == nil || s.move.Spec.Mode == v1alpha1.ModeForceful:
			s.do(DeleteClaim{claim})
		case len(node.Occupants()) > 0 || node.Move() != s.move.Name && node.Move() != "":
			s.fail(v1alpha1.CauseBlocked, "node "+node.Name+" was taken back into use just before it was to be retired")
			return
		case secured:
			s.do(ConfirmEmpty{node}, DeleteClaim{claim})
		}
	}
	names := strings.Join(s.move.Spec.Retire, ", ")
	s.status.Message = cmp.Or(Describe(holds), refusal, "retiring "+names)
	clean := s.dropEmptyLaunches() && sized && s.tidy()
	if standing || remaining && awaitDrain || !clean && !s.thwarted() {
		return
	}
	s.status.Message = "retired " + names
	if remaining {
		s.status.Message += ", but Karpenter has not finished the drain"
	}
	s.finishDespite(refusal)
}

// thwarted reports whether the API server still refuses a write when the phase's time is up.
func (s *stepper) thwarted() bool {
	return !s.status.Held && s.refusedWrite() != "" && s.outlasted(s.status.ProgressAt, s.move.Spec.Surge.DrainLimit())
}

// finishDespite ends the Move, and leaves to Sweep what a refusal keeps it from removing.
func (s *stepper) finishDespite(refusal string) {
	if s.thwarted() && !strings.Contains(s.status.Message, refusal) {
		s.status.Message += "; " + refusal
	}
	s.finish()
}

// rollBack removes everything that the Move has made. Pods that have moved stay where they are.
func (s *stepper) rollBack() {
	for _, entry := range s.entries() {
		if pod := s.old(entry); pod != nil && detached(pod) && !s.outlasted(s.status.ProgressAt, bindPatience) {
			if effects := reattachment(s.Snap, pod, s.Now); len(effects) > 0 {
				s.do(effects...)
			}
		}
	}
	gone := s.status.Cause == v1alpha1.CauseNodeGone
	sized := s.giveReplicaBack(func(node *snapshot.Node) bool { return !gone && s.answered(node.Name) })
	if s.roomStillNeeded() {
		for _, launch := range s.status.Launches {
			if s.usable(s.Snap.Node(launch.Node)) {
				s.mark(launch.Node, nodeMarks{locked: true})
			}
		}
		return
	}
	launching := slices.ContainsFunc(s.status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.Node == "" && !l.Static })
	if s.dropEmptyLaunches() && sized && s.tidy() && (!launching || s.outlasted(s.status.ProgressAt, batchPatience)) || s.thwarted() {
		s.finishDespite(s.refusedWrite())
	}
}

// roomStillNeeded reports whether Pods are about to land on the launched nodes, which then must not be deleted for
// being empty: those of an old node that is being drained, and successors that are not bound yet.
func (s *stepper) roomStillNeeded() bool {
	if len(s.status.Launches) == 0 || s.outlasted(s.status.ProgressAt, s.move.Spec.Surge.ReadyLimit()) {
		return false
	}
	if (s.status.Cause != v1alpha1.CauseNodeGone || s.calledOff()) && s.outlasted(s.status.ProgressAt, bindPatience) {
		return false
	}
	s.followPods()
	return slices.ContainsFunc(s.entries(), func(entry *v1alpha1.HandOver) bool {
		if entry.State == v1alpha1.PodLeaving {
			return !entry.Detach || s.status.Cause == v1alpha1.CauseNodeGone
		}
		pod := s.old(entry)
		if pod == nil || entry.State != v1alpha1.PodWaiting && entry.State != v1alpha1.PodReleased {
			return false
		}
		node := s.Snap.Node(pod.Node)
		return node == nil || node.Deleting() || s.status.Cause == v1alpha1.CauseNodeGone && node.Disrupted()
	})
}
