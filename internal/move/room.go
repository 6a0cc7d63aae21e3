package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// bindPatience is how long the scheduler may disagree with the fit check before it is taken to be right.
	bindPatience = 45 * time.Second
	// shortagePatience is short because a plan pins the offering: Karpenter has no other to fall back on.
	shortagePatience = 30 * time.Second
	// spareLaunches bounds what a Move spends on room that keeps being taken from it.
	spareLaunches = 3
	// mostArrivals bounds the chase after Pods that tolerate the cordon.
	mostArrivals = 3
)

// keepRoom holds room for every Pod that needs it, finds other room where it was lost, and reports whether all is held.
func (s *stepper) keepRoom() bool {
	s.adoptArrivals()
	s.giveUpPreferredPool()
	if !s.failed() {
		s.pursueLaunches()
	}
	var trouble string
	if !s.failed() {
		trouble = s.replaceLostRoom()
	}
	if s.failed() {
		return false
	}
	cause, missing := s.holdRoom()
	if missing == "" {
		s.status.RoomWantedAt = nil
		return true
	}
	s.status.Message = cmp.Or(s.refusedWrite(), trouble, missing)
	if s.status.RoomWantedAt == nil {
		s.status.RoomWantedAt = s.stamp()
	}
	limit := s.move.Spec.Surge.ReadyLimit()
	if cause == v1alpha1.CauseNoCapacity && s.move.Spec.Reason.Planned() {
		limit = min(limit, shortagePatience)
	}
	if s.outlasted(s.status.RoomWantedAt, limit) {
		message := fmt.Sprintf("no room was ready within %s: %s", limit, s.status.Message)
		s.out.Notices = append(s.out.Notices, Notice{Claim: s.Snap.Claim(s.status.Nodes[0].NodeClaim), Warning: true, Reason: SurgeUnschedulable, Message: message})
		s.fail(cause, message)
	}
	return false
}

// needsRoom reports whether a placeholder should stand for the entry. A ReplicaSet makes the successor as soon as
// the old Pod starts to terminate. Other owners wait until it is gone, and the room stays held until they act.
func (s *stepper) needsRoom(entry *v1alpha1.HandOver) bool {
	switch entry.State {
	case v1alpha1.PodWaiting:
		return true
	case v1alpha1.PodReleased, v1alpha1.PodLeaving:
		old := s.old(entry)
		if old == nil {
			return entry.Successor == "" && s.placeholders[s.roomName(entry)] != nil && workloadOf(entry).Kind == snapshot.KindStatefulSet
		}
		return entry.Successor == "" && !entry.Detach && !replacedAtOnce(old)
	default:
		return false
	}
}

func replacedAtOnce(pod *snapshot.Pod) bool {
	return pod.Owner.Kind == snapshot.KindReplicaSet || pod.Owner.Kind == "ReplicationController"
}

// adoptArrivals adds the Pods that reached an old node after the layout was made.
func (s *stepper) adoptArrivals() {
	for _, name := range s.move.Spec.Retire {
		for _, pod := range s.Snap.Node(name).Occupants() {
			if slices.ContainsFunc(s.status.Pods, func(e v1alpha1.HandOver) bool { return e.UID == pod.UID }) {
				continue
			}
			entry := newEntry(s.Snap, pod)
			entry.Since = s.afterPeers(&entry)
			s.status.Pods = append(s.status.Pods, entry)
			if s.status.Phase == v1alpha1.MoveHandingOver {
				s.status.Arrivals++
			}
			if s.status.Arrivals > mostArrivals {
				s.fail(v1alpha1.CauseBlocked, fmt.Sprintf(
					"Pods keep arriving on node %s in spite of its cordon, lately %s; check their tolerations", name, pod.Key()))
				return
			}
		}
	}
}

func (s *stepper) giveUpPreferredPool() {
	for i := range s.status.Launches {
		launch := &s.status.Launches[i]
		if launch.NodePool != s.move.Spec.PreferredPool || !s.awaited(launch) || s.status.PreferredPoolFailed {
			continue
		}
		if s.shortage(launch) == "" && !s.outlasted(s.status.RoomWantedAt, s.move.Spec.Surge.ReadyLimit()/2) {
			continue
		}
		s.status.PreferredPoolFailed, s.status.RoomWantedAt = true, s.stamp()
		for _, entry := range s.entries() {
			if s.unanswered(entry.To) != nil {
				entry.To = ""
			}
		}
	}
}

// stage returns the cluster without this Move's placeholders, and with the Pods that are between two nodes on the
// second one.
func (s *stepper) stage() *fit.State {
	state := fit.New(s.Snap)
	for _, name := range slices.Sorted(maps.Keys(s.placeholders)) {
		state.Remove(s.placeholders[name])
	}
	for _, entry := range s.entries() {
		target := state.Node(entry.To)
		if !s.gapOpen(entry) || target == nil {
			continue
		}
		if old := s.old(entry); old != nil {
			if !entry.Detach {
				state.Remove(old)
			}
			state.Place(successorOf(old), target)
		} else if successor := s.successor(entry); successor != nil {
			state.Place(successor, target)
		}
	}
	return state
}

// gapOpen reports whether the entry's room stands free for a successor that has not taken it yet.
func (s *stepper) gapOpen(entry *v1alpha1.HandOver) bool {
	return (entry.State == v1alpha1.PodReleased || entry.State == v1alpha1.PodLeaving) && !s.needsRoom(entry)
}

// successorOf returns a stand-in for the Pod that will replace this one.
func successorOf(old *snapshot.Pod) *snapshot.Pod {
	next := *old
	next.Name, next.UID, next.Node, next.Deleting = old.Name+"+", old.UID+"+", "", time.Time{}
	return &next
}

// usable reports whether the Move can count on a node's room.
func (s *stepper) usable(node *snapshot.Node) bool {
	return node != nil && node.InService() && (node.Move() == "" || node.Move() == s.move.Name) && !slices.Contains(s.status.Rejected, node.Name)
}

// bound returns the entry's placeholder if it is bound, and still large enough.
func (s *stepper) bound(entry *v1alpha1.HandOver) *snapshot.Pod {
	if pod := s.placeholders[s.roomName(entry)]; pod != nil && pod.Active() && pod.Node != "" && !s.outgrown(entry) {
		return pod
	}
	return nil
}

// outgrown reports whether the Pod asks for more than its placeholder does, as after a resize in place.
func (s *stepper) outgrown(entry *v1alpha1.HandOver) bool {
	old, placeholder := s.old(entry), s.placeholders[s.roomName(entry)]
	return old != nil && placeholder != nil && !old.Spec.Requests.Within(placeholder.Spec.Requests)
}

// lostRoom plays the rest of the hand-over through. It returns the entries whose room is gone, why the first one's
// is, and the state with all the others in place.
func (s *stepper) lostRoom() (lost []*v1alpha1.HandOver, why string, state *fit.State) {
	stalled := s.status.Phase == v1alpha1.MoveHandingOver && !s.status.Held && s.outlasted(s.status.ProgressAt, bindPatience)
	pending := slices.DeleteFunc(s.entries(), func(e *v1alpha1.HandOver) bool {
		return !s.needsRoom(e) || s.old(e) == nil || s.unanswered(e.To) != nil
	})
	if !stalled && !slices.ContainsFunc(pending, func(e *v1alpha1.HandOver) bool { return s.bound(e) == nil || !s.usable(s.Snap.Node(e.To)) }) {
		return nil, "", nil
	}
	// A plan's later steps may hold only once its earlier ones are made, on nodes that are still to come.
	partial := s.move.Spec.Reason.Planned() && slices.ContainsFunc(s.entries(), func(e *v1alpha1.HandOver) bool { return s.unanswered(e.To) != nil })
	state = s.stage()
	for _, entry := range pending {
		pod, target := s.old(entry), state.Node(entry.To)
		s.believeScheduler(entry)
		state.Remove(pod)
		var reason string
		switch {
		case entry.To == "":
			reason = "has no room yet"
		case !s.usable(s.Snap.Node(entry.To)):
			reason = "was to go to node " + entry.To + ", which can no longer take it"
		case partial || s.bound(entry) != nil && !stalled || state.Fits(pod, target):
			state.Place(pod, target)
			continue
		default:
			reason = fmt.Sprintf("no longer fits on node %s: %s", entry.To, state.Why(pod, target)[0])
		}
		state.Place(pod, state.Node(pod.Node))
		lost, why = append(lost, entry), cmp.Or(why, "Pod "+entry.Pod+" "+reason)
	}
	return lost, why, state
}

func (s *stepper) believeScheduler(entry *v1alpha1.HandOver) {
	if pod := s.placeholders[s.roomName(entry)]; pod != nil && pod.Unschedulable != "" && s.Now.Sub(pod.Created) > bindPatience {
		s.reject(entry.To)
	}
}

// replaceLostRoom finds new room for the Pods that have lost theirs. It returns why it cannot, or "".
func (s *stepper) replaceLostRoom() string {
	lost, why, state := s.lostRoom()
	if len(lost) == 0 {
		return ""
	}
	planned := s.move.Spec.Reason.Planned()
	if planned && !s.evicted() {
		s.fail(v1alpha1.CausePlanStale, why)
		return ""
	}
	spec := s.move.Spec
	spec.Avoid = slices.Concat(spec.Avoid, s.status.Rejected)
	spec.Mode = v1alpha1.ModeComplete
	if s.status.PreferredPoolFailed {
		spec.PreferredPool = ""
	}
	placer := newPlacer(s.Snap, spec, state, busyNodes(s.Snap, s.move.Name))
	placer.earlier, placer.nodeStays = s.status.Launches, s.count(v1alpha1.PodStaying) > 0
	pods := make([]*snapshot.Pod, len(lost))
	for i, entry := range lost {
		pods[i] = s.old(entry)
	}
	layout, obstacles := placer.lay(pods)
	switch {
	case len(obstacles) > 0 && planned:
		s.fail(v1alpha1.CauseRoomLost, why)
	case len(obstacles) > 0:
		return why + "; " + Describe(obstacles)
	case len(layout.Launches) > 0 && len(s.status.Launches)+len(layout.Launches) > len(spec.Retire)+len(spec.Launch)+spareLaunches:
		s.fail(v1alpha1.CauseRoomLost, fmt.Sprintf("the room was lost again after %d launches: %s", len(s.status.Launches), why))
	default:
		s.reassign(lost, layout)
	}
	return ""
}

func (s *stepper) reassign(lost []*v1alpha1.HandOver, layout Layout) {
	for _, placed := range layout.Pods {
		lost[slices.IndexFunc(lost, func(e *v1alpha1.HandOver) bool { return e.UID == placed.UID })].To = placed.To
	}
	s.status.Launches = append(s.status.Launches, layout.Launches...)
	s.out.Notices = append(s.out.Notices, layout.Notices...)
}

// holdRoom keeps each destination locked and a placeholder on it for each Pod. It returns what is still missing.
// A placeholder has to run, not only to be bound: that shows that the node can start Pods at all.
func (s *stepper) holdRoom() (v1alpha1.MoveCause, string) {
	cause, missing := v1alpha1.CauseReadyTimeout, ""
	unplaced := map[string]bool{}
	for _, entry := range s.entries() {
		node := s.Snap.Node(entry.To)
		// The lock outlasts the placeholders, or Karpenter could take the node from under Pods that have just come.
		locked := s.usable(node) && s.mark(node.Name, nodeMarks{locked: true})
		if !s.needsRoom(entry) {
			continue
		}
		old := s.old(entry)
		switch launch := s.unanswered(entry.To); {
		case old == nil:
			s.wanted[s.roomName(entry)] = true
		case launch != nil:
			if cause != v1alpha1.CauseNoCapacity {
				cause, missing = s.launchTrouble(launch)
			}
		case !locked:
			unplaced[entry.To], missing = true, cmp.Or(missing, "looking for room for Pod "+entry.Pod)
		case s.outgrown(entry):
			missing = cmp.Or(missing, "Pod "+entry.Pod+" requests more than its placeholder was given, so that is made again")
		default:
			pod := s.want(s.roomName(entry), func() *corev1.Pod { return s.roomPod(entry, old, node) })
			unplaced[entry.To] = unplaced[entry.To] || pod == nil
			if pod == nil || pod.Phase != corev1.PodRunning {
				missing = cmp.Or(missing, "waiting for the placeholders to run on node "+entry.To)
			}
		}
	}
	// An anchor goes only when the placeholders that take over its room are queued behind it.
	for i := range s.status.Launches {
		if launch := &s.status.Launches[i]; launch.Node != "" && unplaced[launch.Node] && s.usable(s.Snap.Node(launch.Node)) {
			s.wanted[s.anchorName(launch)] = true
		}
	}
	return cause, missing
}
