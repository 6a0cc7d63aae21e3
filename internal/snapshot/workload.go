package snapshot

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// WorkloadKey identifies what makes a set of Pods.
type WorkloadKey struct {
	Namespace string
	Owner
}

// Workload is a Deployment, ReplicaSet or StatefulSet.
type Workload struct {
	WorkloadKey
	// Controller is the workload's own owner: for a ReplicaSet, usually its Deployment.
	Controller Owner
	Replicas   int
	Deleting   bool
	// PodLabels are the labels of its Pod template.
	PodLabels labels.Set
	// Annotations holds only the keys that KeepAnnotation accepts.
	Annotations map[string]string
	// Surges is true for a Deployment whose own rollouts run an old and a new Pod side by side.
	Surges bool

	labelSet *labels.Set // keeps the shared PodLabels findable
}

func (in *interner) workload(kind Kind, meta *metav1.ObjectMeta, replicas *int32, template *corev1.PodTemplateSpec) *Workload {
	set := in.labels(template.Labels)
	return &Workload{
		WorkloadKey: WorkloadKey{Namespace: shared(meta.Namespace), Owner: Owner{Kind: kind, Name: shared(meta.Name)}},
		Controller:  ownerOf(meta),
		Replicas:    int(ptr.Deref(replicas, 1)),
		Deleting:    meta.DeletionTimestamp != nil,
		PodLabels:   *set,
		Annotations: keptAnnotations(meta.Annotations),
		labelSet:    set,
	}
}

func (in *interner) deployment(d *appsv1.Deployment) *Workload {
	workload := in.workload(KindDeployment, &d.ObjectMeta, d.Spec.Replicas, &d.Spec.Template)
	strategy := d.Spec.Strategy
	workload.Surges = strategy.Type != appsv1.RecreateDeploymentStrategyType
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.MaxSurge != nil {
		surge, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, 100, true)
		workload.Surges = workload.Surges && err == nil && surge > 0
	}
	return workload
}

// daemonSet returns the Pod that the DaemonSet would run on a new node.
func (in *interner) daemonSet(d *appsv1.DaemonSet) *Pod {
	template := &corev1.Pod{Spec: *d.Spec.Template.Spec.DeepCopy()}
	// The API server does this for Pods, but not for templates.
	for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
		for i := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	return &Pod{
		Namespace: d.Namespace, Name: d.Name, Labels: d.Spec.Template.Labels,
		Owner: Owner{Kind: KindDaemonSet, Name: d.Name}, Spec: in.spec(template, false),
	}
}
