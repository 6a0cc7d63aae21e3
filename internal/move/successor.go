package move

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// releasePatience is how long a released Pod may look untouched before the eviction is taken to have been lost.
const releasePatience = 10 * time.Second

// followPods brings each entry up to date. An entry that was done opens again if its successor is lost.
func (s *stepper) followPods() {
	for _, entry := range s.entries() {
		old := s.old(entry)
		switch {
		case entry.Workload == "":
			if old == nil {
				entry.State = v1alpha1.PodDone
			}
		case old == nil || old.Terminating() || detached(old):
			state := s.followSuccessor(entry)
			if s.further(entry, state) {
				s.status.ProgressAt = s.stamp()
			}
			entry.State = state
		case entry.State == v1alpha1.PodReleased && s.refusalOf(entry) == "" && !s.outlasted(entry.ReleasedAt, releasePatience):
		case entry.State == v1alpha1.PodReleased:
			entry.State, entry.Detach = v1alpha1.PodWaiting, false
		}
	}
	if done := int32(s.count(v1alpha1.PodDone)); done > s.status.HandedOver {
		s.status.HandedOver, s.status.ProgressAt = done, s.stamp()
	}
}

// further reports whether the entry's next state is progress short of being done. A successor thus has a whole
// drain time-out to become Ready, however late its Pod could go. One that keeps being made anew cannot renew that for ever.
func (s *stepper) further(entry *v1alpha1.HandOver, next v1alpha1.HandOverState) bool {
	if s.status.Phase != v1alpha1.MoveHandingOver || entry.ReleasedAt == nil {
		return false
	}
	bound := entry.State == v1alpha1.PodLeaving && next == v1alpha1.PodStarting
	return entry.State == v1alpha1.PodReleased || bound && !s.outlasted(entry.ReleasedAt, s.move.Spec.Surge.DrainLimit())
}

func (s *stepper) followSuccessor(entry *v1alpha1.HandOver) v1alpha1.HandOverState {
	successor := s.successor(entry)
	if successor == nil {
		entry.Successor = ""
		if successor = s.findSuccessor(entry); successor != nil {
			entry.Successor = successor.Name
		}
	}
	arrived := successor != nil && successor.Node != ""
	if arrived && (successor.Ready() || !entry.WasReady) {
		return v1alpha1.PodDone
	}
	// Rollouts and scaling break the link between a Pod and its successor. A workload that has all its Pods needs none.
	bound, ready, known := s.shortOf(workloadOf(entry))
	switch {
	case known && (ready <= 0 || bound <= 0 && !entry.WasReady):
		return v1alpha1.PodDone
	case arrived || known && bound <= 0:
		return v1alpha1.PodStarting
	case !known && successor == nil && (entry.State == v1alpha1.PodDone || entry.ReleasedAt == nil):
		return v1alpha1.PodDone
	default:
		return v1alpha1.PodLeaving
	}
}

// shortOf returns how many bound Pods and how many Ready Pods a workload lacks, if its size can be known.
func (s *stepper) shortOf(key snapshot.WorkloadKey) (bound, ready int, known bool) {
	workload := s.Snap.Workload(key)
	if workload == nil || workload.Deleting {
		return 0, 0, key.Kind.Workload()
	}
	bound, ready = workload.Replicas, workload.Replicas
	for _, pod := range s.Snap.Members(key) {
		if pod.Active() && pod.Node != "" && !detached(pod) {
			bound--
			if pod.Ready() {
				ready--
			}
		}
	}
	return bound, ready, true
}

func (s *stepper) successor(entry *v1alpha1.HandOver) *snapshot.Pod {
	if entry.Successor == "" {
		return nil
	}
	if pod := s.Snap.Pod(workloadOf(entry).Namespace + "/" + entry.Successor); pod != nil && pod.UID != entry.UID && pod.Active() {
		return pod
	}
	return nil
}

// findSuccessor picks a Pod of the same name or, failing that, a new Pod of the workload that no other entry has.
func (s *stepper) findSuccessor(entry *v1alpha1.HandOver) *snapshot.Pod {
	if pod := s.Snap.Pod(entry.Pod); pod != nil && pod.UID != entry.UID && pod.Active() {
		return pod
	}
	key := workloadOf(entry)
	if key.Kind == snapshot.KindStatefulSet || entry.Since == nil {
		return nil
	}
	var found *snapshot.Pod
	for _, pod := range s.Snap.Members(key) {
		if !pod.Active() || pod.Created.Before(entry.Since.Time) || inJournal(s.status, pod) || s.inOtherJournal(pod) {
			continue
		}
		if found == nil || pod.Node == entry.To && found.Node != entry.To {
			found = pod
		}
	}
	return found
}

func inJournal(status *v1alpha1.MoveStatus, pod *snapshot.Pod) bool {
	return slices.ContainsFunc(status.Pods, func(entry v1alpha1.HandOver) bool {
		return entry.UID == pod.UID || entry.Successor == pod.Name && workloadOf(&entry).Namespace == pod.Namespace
	})
}

func (s *stepper) inOtherJournal(pod *snapshot.Pod) bool {
	return slices.ContainsFunc(s.Snap.Moves, func(other *v1alpha1.Move) bool {
		finished := other.Status.FinishedAt
		return other.Name != s.move.Name && (finished == nil || !finished.Before(s.status.StartedAt)) && inJournal(&other.Status, pod)
	})
}

// afterPeers returns a creation time that none of the workload's present Pods has, those in the journal aside.
// It comes from their own timestamps, so the operator's clock need not agree with the API server's.
func (s *stepper) afterPeers(entry *v1alpha1.HandOver) *metav1.Time {
	var since time.Time
	for _, pod := range s.Snap.Members(workloadOf(entry)) {
		if pod.Created.Before(since) {
			continue
		}
		since = pod.Created
		if !inJournal(s.status, pod) {
			since = since.Add(time.Second)
		}
	}
	if since.IsZero() {
		return nil
	}
	return &metav1.Time{Time: since}
}
