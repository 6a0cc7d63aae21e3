package source

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metaunstructured "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// redact returns a copy of the object that gives the same snapshot. Wherever a secret could stand it lists the fields
// to keep, so that a field which Kubernetes adds later stays out.
func redact(original snapshot.Object) snapshot.Object {
	object := original.DeepCopyObject().(snapshot.Object) // a copy has the type of its original
	object.SetManagedFields(nil)
	object.SetAnnotations(redactAnnotations(object.GetAnnotations()))
	switch o := object.(type) {
	case *corev1.Pod:
		o.Spec, o.Status = redactPodSpec(&o.Spec), redactPodStatus(&o.Status)
	case *corev1.Node:
		o.Status = corev1.NodeStatus{Capacity: o.Status.Capacity, Allocatable: o.Status.Allocatable, Conditions: o.Status.Conditions}
		for i := range o.Status.Conditions {
			o.Status.Conditions[i].Message = ""
		}
	case *corev1.PersistentVolume:
		o.Spec, o.Status = redactVolumeSpec(&o.Spec), corev1.PersistentVolumeStatus{}
	case *corev1.PersistentVolumeClaim:
		o.Spec, o.Status = corev1.PersistentVolumeClaimSpec{VolumeName: o.Spec.VolumeName}, corev1.PersistentVolumeClaimStatus{}
	case *corev1.Namespace:
		o.Status = corev1.NamespaceStatus{}
	case *v1alpha1.LiveConfig:
		o.Spec, o.Status = v1alpha1.LiveConfigSpec{Selector: o.Spec.Selector, Driver: o.Spec.Driver}, redactConfigStatus(&o.Status)
	case *appsv1.DaemonSet:
		redactTemplate(&o.Spec.Template)
		o.Status.Conditions = nil
	case *appsv1.Deployment:
		redactTemplate(&o.Spec.Template)
		o.Status.Conditions = nil
	case *appsv1.ReplicaSet:
		redactTemplate(&o.Spec.Template)
		o.Status.Conditions = nil
	case *appsv1.StatefulSet:
		redactTemplate(&o.Spec.Template)
		o.Spec.VolumeClaimTemplates, o.Status.Conditions = nil, nil
	}
	return object
}

// redactManifest keeps the annotations in a NodePool's template, because they are part of its hash.
func redactManifest(m *Manifest) map[string]any {
	object := metaunstructured.Unstructured{Object: runtime.DeepCopyJSON(m.content)}
	if m.stored {
		object.Object[storedMark] = true
	}
	object.SetAnnotations(redactAnnotations(object.GetAnnotations()))
	// A static pool's managed fields tell who owns its replicas. They hold names, and no values.
	if _, static, _ := metaunstructured.NestedFieldNoCopy(m.content, "spec", "replicas"); !static {
		object.SetManagedFields(nil)
	}
	return object.Object
}

// redactConfigStatus keeps only which Pods a transaction holds.
func redactConfigStatus(s *v1alpha1.LiveConfigStatus) v1alpha1.LiveConfigStatus {
	kept := v1alpha1.LiveConfigStatus{Phase: s.Phase}
	if t := s.Transaction; t != nil {
		kept.Transaction = &v1alpha1.ConfigTransaction{ID: t.ID, Phase: t.Phase}
		for _, pod := range t.Pods {
			kept.Transaction.Pods = append(kept.Transaction.Pods, v1alpha1.ConfigPod{Name: pod.Name, UID: pod.UID, Gone: pod.Gone})
		}
	}
	return kept
}

func redactAnnotations(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !snapshot.KeepAnnotation(key) })
	if len(annotations) == 0 {
		return nil
	}
	return annotations
}

func redactTemplate(template *corev1.PodTemplateSpec) {
	template.Annotations, template.Spec = redactAnnotations(template.Annotations), redactPodSpec(&template.Spec)
}

func redactPodSpec(s *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		Containers: redactContainers(s.Containers), InitContainers: redactContainers(s.InitContainers), Volumes: redactVolumes(s.Volumes),
		NodeName: s.NodeName, NodeSelector: s.NodeSelector, Affinity: s.Affinity, Tolerations: s.Tolerations,
		TopologySpreadConstraints: s.TopologySpreadConstraints, Priority: s.Priority, PriorityClassName: s.PriorityClassName,
		Overhead: s.Overhead, Resources: s.Resources, HostNetwork: s.HostNetwork, SchedulerName: s.SchedulerName,
		ResourceClaims: s.ResourceClaims, SchedulingGroup: s.SchedulingGroup, SchedulingGates: s.SchedulingGates,
		ReadinessGates: s.ReadinessGates, RestartPolicy: s.RestartPolicy, TerminationGracePeriodSeconds: s.TerminationGracePeriodSeconds,
	}
}

func redactContainers(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		*c = corev1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
	}
	return containers
}

// redactVolumes keeps claims, and the type of a disk that is attached without one.
func redactVolumes(volumes []corev1.Volume) []corev1.Volume {
	var kept []corev1.Volume
	for _, v := range volumes {
		from := corev1.VolumeSource{
			PersistentVolumeClaim: v.PersistentVolumeClaim, Ephemeral: blank(v.Ephemeral), AWSElasticBlockStore: blank(v.AWSElasticBlockStore),
			GCEPersistentDisk: blank(v.GCEPersistentDisk), AzureDisk: blank(v.AzureDisk), ISCSI: blank(v.ISCSI), RBD: blank(v.RBD),
		}
		if from != (corev1.VolumeSource{}) {
			kept = append(kept, corev1.Volume{Name: v.Name, VolumeSource: from})
		}
	}
	return kept
}

func redactVolumeSpec(s *corev1.PersistentVolumeSpec) corev1.PersistentVolumeSpec {
	from := corev1.PersistentVolumeSource{
		Local: blank(s.Local), HostPath: blank(s.HostPath), AWSElasticBlockStore: blank(s.AWSElasticBlockStore),
		GCEPersistentDisk: blank(s.GCEPersistentDisk), AzureDisk: blank(s.AzureDisk),
	}
	if s.CSI != nil {
		from.CSI = &corev1.CSIPersistentVolumeSource{Driver: s.CSI.Driver}
	}
	return corev1.PersistentVolumeSpec{PersistentVolumeSource: from, AccessModes: s.AccessModes, NodeAffinity: s.NodeAffinity, Capacity: s.Capacity}
}

// blank keeps only whether a value is set.
func blank[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(T)
}

func redactPodStatus(s *corev1.PodStatus) corev1.PodStatus {
	for i := range s.Conditions {
		if s.Conditions[i].Type != corev1.PodScheduled {
			s.Conditions[i].Message = ""
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{s.ContainerStatuses, s.InitContainerStatuses} {
		for i := range statuses {
			c := &statuses[i]
			*c = corev1.ContainerStatus{Name: c.Name, Ready: c.Ready, Resources: c.Resources, AllocatedResources: c.AllocatedResources}
		}
	}
	return corev1.PodStatus{
		Phase: s.Phase, StartTime: s.StartTime, Conditions: s.Conditions, NominatedNodeName: s.NominatedNodeName,
		ContainerStatuses: s.ContainerStatuses, InitContainerStatuses: s.InitContainerStatuses,
		Resources: s.Resources, AllocatedResources: s.AllocatedResources,
	}
}
