package charts_test

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func TestLint(t *testing.T) {
	t.Parallel()
	_, err := helm(t, read(t, "testdata/node-rotation-controller.yaml"), "lint", "--strict")
	check(t, err)
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	objects := render(t, "")
	want := []string{
		"ClusterRole/belay", "ClusterRole/belay-cleanup", "ClusterRoleBinding/belay", "ClusterRoleBinding/belay-cleanup",
		"Deployment/belay", "Job/belay-cleanup", "PodDisruptionBudget/belay", "PriorityClass/belay-cleanup", "PriorityClass/belay-placeholder",
		"Role/belay", "Role/belay-cleanup", "RoleBinding/belay", "RoleBinding/belay-cleanup",
		"Service/belay-metrics", "ServiceAccount/belay", "ServiceAccount/belay-cleanup",
	}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(objects))); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
	operator := get[appsv1.Deployment](t, objects, "Deployment/belay").Spec
	if *operator.Replicas != 2 || !slices.Contains(operator.Template.Spec.Containers[0].Args, "--leader-elect") {
		t.Errorf("want two replicas that elect a leader, got %+v", operator)
	}
	if class := get[schedulingv1.PriorityClass](t, objects, "PriorityClass/belay-placeholder"); class.Value >= 0 || *class.PreemptionPolicy != corev1.PreemptNever {
		t.Errorf("placeholders could take a workload's room: %+v", class)
	}
	job := get[batchv1.Job](t, objects, "Job/belay-cleanup").Spec.Template
	for _, selector := range []labels.Set{
		get[policyv1.PodDisruptionBudget](t, objects, "PodDisruptionBudget/belay").Spec.Selector.MatchLabels,
		get[corev1.Service](t, objects, "Service/belay-metrics").Spec.Selector,
	} {
		if s := selector.AsSelector(); !s.Matches(labels.Set(operator.Template.Labels)) || s.Matches(labels.Set(job.Labels)) {
			t.Errorf("%s must select the operator's Pods and not the Job's", s)
		}
	}
}

// The release's own PriorityClass is gone by the time the Job runs.
func TestTheCleanupJobCanMakePlaceholders(t *testing.T) {
	t.Parallel()
	for class, settings := range map[string]string{"belay-cleanup": "create: true", "ours": "create: false"} {
		objects := render(t, "placeholder: {image: example.com/pause, priorityClass: {name: ours, "+settings+"}}")
		args := get[batchv1.Job](t, objects, "Job/belay-cleanup").Spec.Template.Spec.Containers[0].Args
		if !slices.Contains(args, "--priority-class="+class) || !slices.Contains(args, "--placeholder-image=example.com/pause") {
			t.Errorf("with %s, the Job runs %q", settings, args)
		}
		if hooked := bytes.Contains(objects["PriorityClass/"+class], []byte("post-delete")); hooked != (class == "belay-cleanup") {
			t.Errorf("with %s, the chart gives\n%s", settings, objects["PriorityClass/"+class])
		}
	}
}

func TestOneReplicaDoesNotPinItsNode(t *testing.T) {
	t.Parallel()
	if render(t, "replicaCount: 1")["PodDisruptionBudget/belay"] != nil {
		t.Error("a PDB would refuse every eviction of the only replica")
	}
}

func TestValuesOfNodeRotationControllerWork(t *testing.T) {
	t.Parallel()
	objects := render(t, read(t, "testdata/node-rotation-controller.yaml"))
	pod := get[appsv1.Deployment](t, objects, "Deployment/rotator").Spec.Template
	container := pod.Spec.Containers[0]
	for _, arg := range []string{"--metrics-bind-address=:9090", "--priority-class=noderotation-placeholder", "--placeholder-image=example.com/pause:3.10", "--zap-devel"} {
		if !slices.Contains(container.Args, arg) {
			t.Errorf("%s is not among %q", arg, container.Args)
		}
	}
	if container.Image != "example.com/belay:v1" || pod.Spec.ServiceAccountName != "rotator-account" || pod.Labels["team"] != "platform" ||
		pod.Spec.Affinity.PodAntiAffinity != nil || len(pod.Spec.Tolerations) != 1 || len(pod.Spec.TopologySpreadConstraints) != 1 {
		t.Errorf("the Pod does not follow the values: %+v", pod)
	}
	if got := get[batchv1.Job](t, objects, "Job/rotator-cleanup").Spec.Template.Spec; len(got.Tolerations) != 2 || len(got.ImagePullSecrets) != 1 {
		t.Errorf("the Job could not run where the operator does: %+v", got)
	}
	if policy := get[rotationv1.RotationPolicy](t, objects, "RotationPolicy/api"); policy.Spec.MaintenanceWindows[0].Timezone != "Asia/Tokyo" {
		t.Errorf("the policy is %+v", policy.Spec)
	}
	if objects["RotationPolicy/later"] != nil || objects["ServiceMonitor/rotator"] == nil || objects["PrometheusRule/rotator"] == nil {
		t.Errorf("the chart gave %v", slices.Sorted(maps.Keys(objects)))
	}
}

func TestCatalog(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]struct{ arg, configMap string }{
		`catalog: {url: "https://example.com/prices?a=1&b=#: x"}`: {"--catalog=https://example.com/prices?a=1&b=#: x", ""},
		`catalog: {existingConfigMap: prices, key: types.json}`:   {"--catalog=/etc/belay/catalog/types.json", "prices"},
		`catalog: {inline: "  a,b\r\n{{ 1 }},2\n"}`:               {"--catalog=/etc/belay/catalog/catalog.csv", "belay-catalog"},
	} {
		objects := render(t, values)
		pod := get[appsv1.Deployment](t, objects, "Deployment/belay").Spec.Template.Spec
		var mounted string
		for _, volume := range pod.Volumes {
			mounted = volume.ConfigMap.Name
		}
		if !slices.Contains(pod.Containers[0].Args, want.arg) || mounted != want.configMap {
			t.Errorf("%s gives %q and mounts %q, want %+v", values, pod.Containers[0].Args, mounted, want)
		}
		if mounted == "belay-catalog" {
			if got := get[corev1.ConfigMap](t, objects, "ConfigMap/belay-catalog").Data["catalog.csv"]; got != "  a,b\r\n{{ 1 }},2\n" {
				t.Errorf("the inline catalog became %q", got)
			}
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	const selector = "nodePoolSelector: {matchLabels: {a: b}}"
	for values, want := range map[string]string{
		"replicaCuont: 3": "replicaCuont",
		"replicaCount: 0": "replicaCount",
		"metrics: {serviceMonitor: {enable: true}}":                                       "enable",
		"metrics: {serviceMonitor: {enabled: true}, service: {enabled: false}}":           "needs metrics.service.enabled",
		"prometheusRule: {drainStuk: {for: 1m}}":                                          "drainStuk",
		"resources: {limit: {memory: 1Gi}}":                                               "limit",
		"moves: {maxNotReady: 120%}":                                                      "maxNotReady",
		"placeholder: {priorityClass: {value: 0}}":                                        "value",
		"liveConfig: {checkInterval: 0s}":                                                 "checkInterval",
		"catalog: {refresh: 0h0m}":                                                        "refresh",
		"liveConfig: {namespaces: ['a,b']}":                                               "namespaces",
		"catalog: {url: 'https://example.com', inline: x}":                                "only one of",
		"rotationPolicy: {}":                                                              "list policies under rotationPolicies",
		"rotationPolicies: [{name: a, spec: {nodePoolSelector: {}}}]":                     "would select every NodePool",
		"rotationPolicies: [{name: a, spec: {surge: {readyTimout: 1m}}}]":                 "readyTimout",
		"consolidationPolicies: [{name: a, spec: {nodePoolSelecter: {}}}]":                "nodePoolSelecter",
		"rotationPolicies: [{name: a, spec: &s {" + selector + "}}, {name: a, spec: *s}]": "used twice",
	} {
		if _, err := helm(t, values, "template", "belay"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error with %q, got %v", values, want, err)
		}
	}
}
