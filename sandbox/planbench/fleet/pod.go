package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// podTemplate returns a Pod with the bulk of a real one: reading it is part of what is measured.
func podTemplate(app string, requests Size) *corev1.PodTemplateSpec {
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("http"), Scheme: corev1.URISchemeHTTP}},
			TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3,
		}
	}
	requests.Pods = 0
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app": app, "app.kubernetes.io/name": app, "app.kubernetes.io/managed-by": "Helm"},
			Annotations: map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%x", sha256.Sum256([]byte(app)))},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: "app", Image: "example.invalid/" + app + ":1.4.2", ImagePullPolicy: corev1.PullIfNotPresent,
				Args:  []string{"serve", "--listen=:8080"},
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
				Env: []corev1.EnvVar{
					{Name: "SERVICE_NAME", Value: app}, {Name: "LOG_LEVEL", Value: "info"},
					{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}}},
				},
				Resources:      corev1.ResourceRequirements{Requests: requests.List()},
				ReadinessProbe: probe("/ready"), LivenessProbe: probe("/live"),
				TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
			}},
			DNSPolicy: corev1.DNSClusterFirst, RestartPolicy: corev1.RestartPolicyAlways, SchedulerName: corev1.DefaultSchedulerName,
			ServiceAccountName: "default", TerminationGracePeriodSeconds: new(int64(30)), Priority: new(int32(0)),
			Tolerations: []corev1.Toleration{
				{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
				{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
			},
		},
	}
}

func owner(kind, namespace, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid(namespace, name), Controller: new(true), BlockOwnerDeletion: new(true)}
}

// runningPod adds what admission and the kubelet add to a template.
func runningPod(namespace, name string, controller metav1.OwnerReference, template *corev1.PodTemplateSpec, node string) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: kind("v1", "Pod"), ObjectMeta: meta(namespace, name, template.Labels), Spec: template.Spec}
	pod.Annotations, pod.GenerateName, pod.OwnerReferences = template.Annotations, controller.Name+"-", []metav1.OwnerReference{controller}
	pod.Spec.NodeName = node

	token := "kube-api-access-" + string(pod.UID[:5])
	pod.Spec.Volumes = append(slices.Clip(pod.Spec.Volumes), corev1.Volume{Name: token, VolumeSource: serviceAccountToken})
	pod.Spec.Containers = slices.Clone(pod.Spec.Containers)
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(slices.Clip(container.VolumeMounts),
		corev1.VolumeMount{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})

	sum := sha256.Sum256([]byte(pod.UID))
	ip := fmt.Sprintf("127.%d.%d.%d", sum[0], sum[1], sum[2])
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: ready, QOSClass: corev1.PodQOSBurstable, StartTime: &born,
		HostIP: "127.0.0.1", PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
		ContainerStatuses: []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true), ContainerID: fmt.Sprintf("containerd://%x", sum),
			ImageID: fmt.Sprintf("%s@sha256:%x", container.Image, sha256.Sum256([]byte(container.Image))),
			State:   corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: born}},
		}},
	}
	return pod
}

var serviceAccountToken = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
	DefaultMode: new(int32(0o644)),
	Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
		}}},
	},
}}

var ready = []corev1.PodCondition{
	{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue, LastTransitionTime: born},
	{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: born},
	{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: born},
	{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: born},
	{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: born},
}
