package move

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Without this label a Pod leaves its ReplicaSet, which makes another, and yet stays behind its Service.
const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// mayDetach reports whether the Pod's successor is to be Ready before the Pod goes: the Move asks for that, the
// workload would otherwise have no Ready Pod left, and nothing says that two copies must not run at once.
func mayDetach(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, pod *snapshot.Pod) bool {
	if !spec.Surge.Pods || !pod.Ready() || !pod.Labels.Has(hashLabel) || snap.Setting(pod, v1alpha1.SurgeAnnotation) == "false" {
		return false
	}
	key := snap.WorkloadOf(pod)
	if workload := snap.Workload(key); workload == nil || !workload.Surges {
		return false
	}
	exclusive := func(claim string) bool {
		volume := snap.Volume(pod.Namespace, claim)
		return volume == nil || !volume.Shared
	}
	staysReady := func(member *snapshot.Pod) bool {
		node := snap.Node(member.Node)
		return member.Active() && member.Ready() && node != nil && node.InService() && !slices.Contains(spec.Retire, node.Name)
	}
	return !slices.ContainsFunc(pod.Claims, exclusive) && !slices.ContainsFunc(snap.Members(key), staysReady)
}

func surgesPastPDB(snap *snapshot.Snapshot, pod *snapshot.Pod) bool {
	return snap.Setting(pod, v1alpha1.SurgePastPDBAnnotation) == "true"
}

func detached(pod *snapshot.Pod) bool { return pod.Annotations[v1alpha1.DetachedAnnotation] != "" }

// detachment keeps the hash on the Pod in the write that removes it, so that no crash can leave a Pod that nothing
// can put back.
func detachment(pod *snapshot.Pod, move string) MarkPod {
	hash := pod.Labels[hashLabel]
	return MarkPod{Pod: pod, Labels: Edits{hashLabel: nil}, Annotations: Edits{v1alpha1.DetachedAnnotation: &hash, v1alpha1.MoveAnnotation: &move}}
}

// evictDetached evicts a Pod whose successor is Ready, or returns why it has to wait.
func (s *stepper) evictDetached(entry *v1alpha1.HandOver, pod *snapshot.Pod) string {
	if obstacles := protectedPod(s.Snap, pod, s.Now); len(obstacles) > 0 {
		return Describe(obstacles)
	}
	s.do(Evict{pod})
	return s.refusalOf(entry)
}

// reattachment puts a detached Pod back into its ReplicaSet, which then deletes the newer Pod. That would be wrong
// on a node that is going, and the drain takes the Pod there. If the ReplicaSet is gone, the Pod is evicted
// once nothing forbids that.
func reattachment(snap *snapshot.Snapshot, pod *snapshot.Pod, now time.Time) Sequence {
	if node := snap.Node(pod.Node); !pod.Active() || node == nil || node.Deleting() {
		return nil
	}
	hash := pod.Annotations[v1alpha1.DetachedAnnotation]
	adopts := func(w *snapshot.Workload) bool {
		return w.Kind == snapshot.KindReplicaSet && w.Namespace == pod.Namespace && w.PodLabels[hashLabel] == hash
	}
	if !slices.ContainsFunc(snap.Workloads, adopts) {
		if len(snap.Brakes) > 0 || len(protectedPod(snap, pod, now)) > 0 {
			return nil
		}
		return Sequence{Evict{pod}}
	}
	return Sequence{MarkPod{Pod: pod, Labels: Edits{hashLabel: &hash}, Annotations: Edits{v1alpha1.DetachedAnnotation: nil, v1alpha1.MoveAnnotation: nil}}}
}
