package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// Kind names a kind of object, as in a manifest.
type Kind string

// The kinds that own Pods and that Belay knows by name.
const (
	KindDeployment  Kind = "Deployment"
	KindReplicaSet  Kind = "ReplicaSet"
	KindStatefulSet Kind = "StatefulSet"
	KindDaemonSet   Kind = "DaemonSet"
	KindJob         Kind = "Job"
	KindNode        Kind = "Node"
)

// Workload reports whether a snapshot holds the objects of this kind as Workloads.
func (k Kind) Workload() bool {
	return k == KindDeployment || k == KindReplicaSet || k == KindStatefulSet
}

// Owner is an object's controller, in the object's own namespace. The zero value is no owner.
type Owner struct {
	Kind Kind
	Name string
}

func ownerOf(meta *metav1.ObjectMeta) Owner {
	ref := metav1.GetControllerOfNoCopy(meta)
	if ref == nil {
		return Owner{}
	}
	kind := Kind(ref.Kind)
	// A namesake from another group, such as OpenKruise's StatefulSet, must not pass for a workload that was deleted.
	if group, _, _ := strings.Cut(ref.APIVersion, "/"); kind.Workload() && strings.Contains(group, ".") {
		kind += Kind("." + group)
	}
	return Owner{Kind: shared(kind), Name: shared(ref.Name)}
}

// Pod holds what decisions need of a Pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	// Labels is shared between Pods that have the same ones.
	Labels labels.Set
	// Annotations holds only the keys that KeepAnnotation accepts.
	Annotations map[string]string
	Owner       Owner
	// Finite is true if the restart policy lets the Pod run to an end.
	Finite bool
	// Node is empty until the Pod is bound.
	Node string
	// Spec is shared between Pods that have the same constraints, so the pointer identifies their class.
	Spec *PodSpec
	// Claims names the Pod's PersistentVolumeClaims. EphemeralClaims are those that a successor gets anew.
	Claims, EphemeralClaims []string

	// Started and Deleting (the deletion timestamp) are zero when unset.
	Created, Started, Deleting time.Time
	Phase                      corev1.PodPhase
	// ReadyStatus is empty if the Pod has no Ready condition.
	ReadyStatus corev1.ConditionStatus
	// Unschedulable is the scheduler's message while it finds no node.
	Unschedulable string
	// Conditions lists the conditions that are true, other than those in kubeletConditions.
	Conditions []corev1.PodConditionType

	labelSet *labels.Set // keeps the shared Labels findable
}

// Key returns namespace/name.
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// Ready reports whether the Pod's Ready condition is true.
func (p *Pod) Ready() bool { return p.ReadyStatus == corev1.ConditionTrue }

// Terminal reports whether the Pod has run to its end. It then takes no room.
func (p *Pod) Terminal() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Terminating reports whether the Pod is being deleted.
func (p *Pod) Terminating() bool { return !p.Deleting.IsZero() }

// Active reports whether the Pod is neither terminal nor terminating.
func (p *Pod) Active() bool { return !p.Terminal() && !p.Terminating() }

// Daemon reports whether the Pod belongs to its node: a DaemonSet's Pod or a mirror Pod.
func (p *Pod) Daemon() bool { return p.Owner.Kind == KindDaemonSet || p.Owner.Kind == KindNode }

// Placeholder reports whether the Pod only holds room for a Move.
func (p *Pod) Placeholder() bool { return p.Labels.Has(v1alpha1.PlaceholderLabel) }

// Occupant reports whether the Pod keeps its node from being empty. A terminating Pod still does.
func (p *Pod) Occupant() bool { return !p.Terminal() && !p.Daemon() && !p.Placeholder() }

// Replaceable reports whether something makes a successor when the Pod is evicted. Pods that run to an end, such
// as a Job's or a workflow's, do not count: an eviction throws their work away, and may fail their owner.
func (p *Pod) Replaceable() bool {
	return p.Owner.Kind != "" && p.Owner.Kind != KindJob && !p.Finite && !p.Daemon()
}

// HasCondition reports whether the condition is true. Those that every Ready Pod has follow Ready.
func (p *Pod) HasCondition(condition corev1.PodConditionType) bool {
	if slices.Contains(kubeletConditions, condition) {
		return p.Ready()
	}
	return slices.Contains(p.Conditions, condition)
}

var kubeletConditions = []corev1.PodConditionType{
	corev1.PodReady, corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReadyToStartContainers,
}

// KeepAnnotation reports whether any decision reads this annotation.
func KeepAnnotation(key string) bool {
	return key == corev1.PodDeletionCost || strings.HasPrefix(key, "karpenter.sh/") ||
		strings.HasPrefix(key, "belay.sh/") || strings.HasPrefix(key, "noderotation.io/")
}

func keptAnnotations(all map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if KeepAnnotation(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[shared(key)] = value
		}
	}
	return kept
}

func (in *interner) pod(pod *corev1.Pod) *Pod {
	p := &Pod{
		Namespace:   shared(pod.Namespace),
		Name:        pod.Name,
		UID:         pod.UID,
		Annotations: keptAnnotations(pod.Annotations),
		Owner:       ownerOf(&pod.ObjectMeta),
		Finite:      pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		Node:        shared(pod.Spec.NodeName),
		Created:     pod.CreationTimestamp.Time,
		Started:     timeOf(pod.Status.StartTime),
		Deleting:    timeOf(pod.DeletionTimestamp),
		Phase:       corev1.PodPhase(shared(string(pod.Status.Phase))),
		labelSet:    in.labels(pod.Labels),
	}
	p.Labels = *p.labelSet
	p.Spec = in.spec(pod, p.Daemon())
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			p.Claims = append(p.Claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			p.EphemeralClaims = append(p.EphemeralClaims, pod.Name+"-"+volume.Name)
		}
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady:
			p.ReadyStatus = corev1.ConditionStatus(shared(string(condition.Status)))
		case condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable && p.Node == "":
			p.Unschedulable = shared(cmp.Or(condition.Message, condition.Reason))
		case condition.Status == corev1.ConditionTrue && !slices.Contains(kubeletConditions, condition.Type):
			p.Conditions = append(p.Conditions, condition.Type)
		}
	}
	return p
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}
