package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// probePatience covers a PDB whose status is a moment behind.
const probePatience = 10 * time.Second

// advance is one step of Reserving or HandingOver. Room is kept in both, since it can be lost at any time.
func (s *stepper) advance() {
	s.followPods()
	if s.cancelled() || s.overtaken() || s.placeholderRefused() || !s.secureNodes() {
		return
	}
	forceful := s.move.Spec.Mode == v1alpha1.ModeForceful
	roomReady := forceful || s.keepRoom()
	if s.failed() || s.held() || s.outOfBudget() {
		return
	}
	if s.status.Phase == v1alpha1.MoveReserving {
		if !roomReady {
			return
		}
		s.status.Phase, s.status.RoomReadyAt, s.status.ProgressAt = v1alpha1.MoveHandingOver, s.stamp(), s.stamp()
	}
	if forceful {
		s.enter(v1alpha1.MoveRetiring)
		return
	}
	s.handOver(roomReady)
}

// overtaken fails the Move if an old node is leaving by another way. A command that Karpenter has begun ignores
// the cordon and the annotation, and to carry on would launch two nodes for one.
func (s *stepper) overtaken() bool {
	for _, name := range s.move.Spec.Retire {
		switch node := s.Snap.Node(name); {
		case node == nil || node.Claim == nil || node.Deleting():
			s.fail(v1alpha1.CauseNodeGone, fmt.Sprintf("node %s expired or was deleted before the Move had emptied it", name))
		case s.Snap.Pool(node.Pool()) == nil:
			s.fail(v1alpha1.CauseNodeGone, fmt.Sprintf("the pool of node %s was deleted", name))
		case node.Disrupted():
			s.fail(v1alpha1.CauseKarpenterDisrupting, fmt.Sprintf("Karpenter has begun to disrupt node %s itself", name))
		default:
			continue
		}
		return true
	}
	return false
}

func (s *stepper) placeholderRefused() bool {
	for _, refusal := range s.Refusals {
		if _, create := refusal.Effect.(CreatePlaceholder); create {
			s.fail(v1alpha1.CausePlaceholderRefused, "the API server refused a placeholder: "+refusal.Message)
			return true
		}
	}
	for _, pod := range s.placeholders {
		if pod.Spec.Priority >= 0 {
			s.fail(v1alpha1.CausePlaceholderRefused, "the PriorityClass "+s.Placeholders.PriorityClass+" must have a negative value, so that placeholders yield to workloads")
			return true
		}
	}
	return false
}

// secureNodes locks and cordons the old nodes, and reports whether that is done. A node is locked only after a dry
// run of each of its evictions, so that a Pod which cannot go costs no launch.
func (s *stepper) secureNodes() bool {
	secured := true
	for _, name := range s.move.Spec.Retire {
		node := s.Snap.Node(name)
		if owner := node.Move(); owner != "" && owner != s.move.Name {
			s.fail(v1alpha1.CauseBlocked, Describe(nodeBusy(name, map[string]string{name: owner})))
			return false
		}
		marks := nodeMarks{locked: true, cordoned: true}
		if node.Move() == "" {
			if karpenter.OptedOut(node) {
				s.fail(v1alpha1.CauseBlocked, Describe(nodeObstacles(s.Snap, name, nil)))
				return false
			}
			marks.checks = s.probes(node)
		}
		secured = s.mark(name, marks) && secured
	}
	if secured {
		return true
	}
	s.standStill()
	s.status.Message = cmp.Or(s.refusedWrite(), "cordoning "+strings.Join(s.move.Spec.Retire, ", "))
	s.status.RoomWantedAt = cmp.Or(s.status.RoomWantedAt, s.stamp())
	for _, entry := range s.entries() {
		s.judgeProbe(entry)
	}
	if !s.failed() && s.outlasted(s.status.RoomWantedAt, s.move.Spec.Surge.ReadyLimit()) {
		s.fail(v1alpha1.CauseReadyTimeout, "timed out: "+s.status.Message)
	}
	return false
}

// standStill keeps the room that the Move has while it puts back a cordon that someone has lifted.
func (s *stepper) standStill() {
	for name := range s.placeholders {
		s.wanted[name] = true
	}
	fence := fenceLabel(s.move)
	for _, node := range s.Snap.Nodes {
		s.mark(node.Name, nodeMarks{locked: node.Move() == s.move.Name, fenced: node.Labels.Has(fence)})
	}
}

func (s *stepper) probes(node *snapshot.Node) Sequence {
	var probes Sequence
	for _, entry := range s.entries() {
		pod := s.old(entry)
		if entry.State != v1alpha1.PodWaiting || pod == nil || pod.Node != node.Name {
			continue
		}
		// A PDB that is only used up for the moment would refuse, and that tells nothing new.
		waits := slices.ContainsFunc(guardedByPDB(s.Snap, pod, s.Now), func(o Obstacle) bool { return o.Passing })
		if !waits && (!mayDetach(s.Snap, s.move.Spec, pod) || !surgesPastPDB(s.Snap, pod)) {
			probes = append(probes, ProbeEviction{pod})
		}
	}
	return probes
}

func (s *stepper) judgeProbe(entry *v1alpha1.HandOver) {
	refusal := s.refusalOf(entry)
	switch {
	case refusal == "" || s.failed():
	case !s.outlasted(s.status.StartedAt, probePatience):
		s.status.Message = refusal
	case s.move.Spec.Mode == v1alpha1.ModePartial:
		leaveBehind(entry)
	default:
		s.fail(v1alpha1.CauseBlocked, refusal)
	}
}

// refusalOf returns why the API server has just refused to evict the entry's Pod, or "".
func (s *stepper) refusalOf(entry *v1alpha1.HandOver) string {
	for _, refusal := range s.Refusals {
		var pod *snapshot.Pod
		switch effect := refusal.Effect.(type) {
		case ProbeEviction:
			pod = effect.Pod
		case Evict:
			pod = effect.Pod
		case MarkPod:
			pod = effect.Pod
		}
		if pod != nil && pod.UID == entry.UID {
			return fmt.Sprintf("the API server refuses to let Pod %s go: %s", entry.Pod, refusal.Message)
		}
	}
	return ""
}

// refusedWrite returns why the API server has just refused to change a node or a pool, or to delete a placeholder, or "".
func (s *stepper) refusedWrite() string {
	for _, refusal := range s.Refusals {
		var what string
		switch effect := refusal.Effect.(type) {
		case MarkNode:
			what = "edit node " + effect.Node.Name
		case ScalePool:
			what = "scale the pool " + effect.Pool.Name
		case DeleteClaim:
			what = "delete the NodeClaim " + effect.Claim.Name
		case DeletePlaceholder:
			what = "delete the placeholder " + effect.Pod.Key()
		default:
			continue
		}
		return fmt.Sprintf("the API server refuses to %s: %s", what, refusal.Message)
	}
	return ""
}

// held reports whether a brake, or a freeze before the first eviction, holds the Move.
func (s *stepper) held() bool {
	holds := braked(s.Snap)
	if !s.evicted() {
		holds = append(holds, frozen(s.Snap, s.move.Spec, s.Now)...)
	}
	return s.holdFor(holds)
}

// holdFor stops the drain time-out for as long as there are holds, and reports whether there are.
func (s *stepper) holdFor(holds []Obstacle) bool {
	if len(holds) > 0 {
		s.status.Message = Describe(holds)
	} else if s.status.Held {
		s.status.ProgressAt = s.stamp()
	}
	s.status.Held = len(holds) > 0
	return s.status.Held
}

func (s *stepper) outOfBudget() bool {
	if s.evicted() {
		return false
	}
	if obstacles := overBudget(s.Snap, s.move.Spec, true, s.Now); len(obstacles) > 0 {
		s.fail(v1alpha1.CauseBudget, Describe(obstacles))
	}
	return s.failed()
}
