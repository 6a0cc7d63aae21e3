package move

import (
	"slices"
	"strings"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

func (s *stepper) entries() []*v1alpha1.HandOver {
	entries := make([]*v1alpha1.HandOver, len(s.status.Pods))
	for i := range entries {
		entries[i] = &s.status.Pods[i]
	}
	return entries
}

func (s *stepper) count(state v1alpha1.HandOverState) int {
	n := 0
	for _, entry := range s.status.Pods {
		if entry.State == state {
			n++
		}
	}
	return n
}

// old returns the entry's own Pod, or nil once it is gone.
func (s *stepper) old(entry *v1alpha1.HandOver) *snapshot.Pod {
	if pod := s.Snap.Pod(entry.Pod); pod != nil && pod.UID == entry.UID && !pod.Terminal() {
		return pod
	}
	return nil
}

// evicted reports whether the Move has disturbed any Pod.
func (s *stepper) evicted() bool {
	return slices.ContainsFunc(s.status.Pods, func(entry v1alpha1.HandOver) bool {
		return entry.ReleasedAt != nil && entry.State != v1alpha1.PodWaiting
	})
}

// unanswered returns the launch of that name if it has no node yet.
func (s *stepper) unanswered(name string) *v1alpha1.LaunchStatus {
	for i := range s.status.Launches {
		if launch := &s.status.Launches[i]; launch.Name == name && launch.Node == "" {
			return launch
		}
	}
	return nil
}

func onItsWay(entry *v1alpha1.HandOver) bool {
	return entry.State == v1alpha1.PodReleased || entry.State == v1alpha1.PodLeaving || entry.State == v1alpha1.PodStarting
}

func workloadName(key snapshot.WorkloadKey) string { return string(key.Kind) + "/" + key.Name }

func workloadOf(entry *v1alpha1.HandOver) snapshot.WorkloadKey {
	namespace, _, _ := strings.Cut(entry.Pod, "/")
	kind, name, _ := strings.Cut(entry.Workload, "/")
	return snapshot.WorkloadKey{Namespace: namespace, Owner: snapshot.Owner{Kind: snapshot.Kind(kind), Name: name}}
}

// newEntry starts the journal of a Pod on an old node.
func newEntry(snap *snapshot.Snapshot, pod *snapshot.Pod) v1alpha1.HandOver {
	if !pod.Replaceable() || pod.Terminating() {
		return v1alpha1.HandOver{Pod: pod.Key(), UID: pod.UID, State: v1alpha1.PodFinishing}
	}
	return v1alpha1.HandOver{
		Pod: pod.Key(), UID: pod.UID, State: v1alpha1.PodWaiting,
		Workload: workloadName(snap.WorkloadOf(pod)), WasReady: pod.Ready(),
	}
}

func leaveBehind(entry *v1alpha1.HandOver) {
	*entry = v1alpha1.HandOver{Pod: entry.Pod, UID: entry.UID, State: v1alpha1.PodStaying}
}
