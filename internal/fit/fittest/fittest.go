// Package fittest builds Pods and Nodes for tests of scheduling, so that a test shows only what differs.
package fittest

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Short names for the usual topology keys, and for the CSI driver of every Volume.
const (
	Host   = corev1.LabelHostname
	Zone   = corev1.LabelTopologyZone
	Driver = "disk.example.com"
)

// Namespace is where Pods are unless a test says otherwise.
const Namespace = "default"

// PodOption changes a Pod.
type PodOption func(*corev1.Pod)

// Node returns a Ready node with 4 CPUs and 16 GiB.
func Node(name, zone string, changes ...func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{Host: name, Zone: zone}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, change := range changes {
		change(node)
	}
	return node
}

// Pod returns a running Pod of a ReplicaSet, with the label app.
func Pod(name, app, node, cpu string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: name, Labels: map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// DaemonSet returns a DaemonSet whose Pods are like Pod's.
func DaemonSet(app, cpu string, options ...PodOption) *appsv1.DaemonSet {
	pod := Pod(app, app, "", cpu, options...)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: app},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
	}
}

// Volume returns a claim and its volume, which only nodes with this label can reach.
func Volume(claim, key, value string) []snapshot.Object {
	return []snapshot.Object{
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: claim}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + claim},
		},
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + claim}, Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: Driver}},
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{In(key, value)}}},
		}},
	}
}

// AttachLimit says how many volumes a node can attach.
func AttachLimit(node string, limit int32) *storagev1.CSINode {
	return &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: Driver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}}},
	}
}

// In returns a term that wants one of the values.
func In(key string, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}}
}

// Term returns an affinity term about the Pods of an app.
func Term(app, key string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}
}

// OwnedBy sets the kind of the Pod's controller. With "", it has none.
func OwnedBy(kind string) PodOption {
	return func(p *corev1.Pod) {
		if p.OwnerReferences[0].Kind = kind; kind == "" {
			p.OwnerReferences = nil
		}
	}
}

// Labelled adds labels.
func Labelled(labels map[string]string) PodOption {
	return func(p *corev1.Pod) { maps.Copy(p.Labels, labels) }
}

// Needs adds a request.
func Needs(name corev1.ResourceName, amount string) PodOption {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount) }
}

// Selects sets a node selector.
func Selects(key, value string) PodOption {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

// Tolerates adds a toleration of every taint with this key.
func Tolerates(key string) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// Listens adds a host port.
func Listens(address string, port int32, protocol corev1.Protocol) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports = append(p.Spec.Containers[0].Ports, corev1.ContainerPort{HostIP: address, HostPort: port, Protocol: protocol})
	}
}

// Mounts adds a PersistentVolumeClaim.
func Mounts(claim string) PodOption {
	return func(p *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

func affinity(p *corev1.Pod) *corev1.Affinity {
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{}
	}
	return p.Spec.Affinity
}

// Requires sets a required node affinity.
func Requires(terms ...corev1.NodeSelectorTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
}

// Prefers sets a preferred node affinity.
func Prefers(term corev1.NodeSelectorTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).NodeAffinity = &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: term}},
		}
	}
}

// Seeks sets a required Pod affinity.
func Seeks(terms ...corev1.PodAffinityTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// Likes sets a preferred Pod affinity.
func Likes(term corev1.PodAffinityTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAffinity = &corev1.PodAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
		}
	}
}

// Avoids sets a required Pod anti-affinity.
func Avoids(terms ...corev1.PodAffinityTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// Dislikes sets a preferred Pod anti-affinity.
func Dislikes(term corev1.PodAffinityTerm) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAntiAffinity = &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
		}
	}
}

// Spreads adds a required spread of the Pod's app, with a maxSkew of 1.
func Spreads(key string, changes ...func(*corev1.TopologySpreadConstraint)) PodOption {
	return func(p *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: Term(p.Labels["app"], key).LabelSelector,
		}
		for _, change := range changes {
			change(&constraint)
		}
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, constraint)
	}
}

// Anyway turns a spread into a preference.
func Anyway(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
