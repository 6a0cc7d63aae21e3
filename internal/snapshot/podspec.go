package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// PodSpec is everything in a Pod's spec that decides where it can run.
type PodSpec struct {
	// Requests counts init containers, sidecars, Pod-level requests and overhead, and one Pod slot.
	Requests     Resources
	Priority     int32
	NodeSelector map[string]string
	// Affinity has no node affinity for a DaemonSet's Pod, where it only names the Pod's own node.
	Affinity    *corev1.Affinity
	Tolerations []corev1.Toleration
	Spread      []corev1.TopologySpreadConstraint
	HostPorts   []corev1.ContainerPort
	// Unmodelled lists, as phrases, the constraints that the fit check cannot judge.
	Unmodelled []string
}

func podSpecOf(pod *corev1.Pod, daemon bool) *PodSpec {
	spec := &PodSpec{
		Requests:     ResourcesOf(resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true})),
		Priority:     ptr.Deref(pod.Spec.Priority, 0),
		NodeSelector: pod.Spec.NodeSelector,
		Affinity:     pod.Spec.Affinity,
		Tolerations:  pod.Spec.Tolerations,
		Spread:       pod.Spec.TopologySpreadConstraints,
		HostPorts:    hostPorts(&pod.Spec),
		Unmodelled:   unmodelled(&pod.Spec),
	}
	spec.Requests.Pods = 1
	if daemon && spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{PodAffinity: spec.Affinity.PodAffinity, PodAntiAffinity: spec.Affinity.PodAntiAffinity}
	}
	return spec
}

func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	collect := func(container *corev1.Container) {
		for _, port := range container.Ports {
			// The API server fills this in for Pods, but not for templates.
			if spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{HostIP: port.HostIP, HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	for i := range spec.InitContainers {
		if ptr.Deref(spec.InitContainers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			collect(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		collect(&spec.Containers[i])
	}
	return ports
}

func unmodelled(spec *corev1.PodSpec) []string {
	var phrases []string
	if name := spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		phrases = append(phrases, "is placed by the scheduler "+name)
	}
	if len(spec.ResourceClaims) > 0 {
		phrases = append(phrases, "uses dynamic resource allocation")
	}
	if spec.SchedulingGroup != nil {
		phrases = append(phrases, "is scheduled as part of a group")
	}
	if slices.ContainsFunc(spec.Volumes, attachesInline) {
		phrases = append(phrases, "attaches a disk without a PersistentVolumeClaim")
	}
	return phrases
}

func attachesInline(v corev1.Volume) bool {
	return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.ISCSI != nil || v.RBD != nil
}
