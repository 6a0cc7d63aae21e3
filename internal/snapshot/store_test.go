package snapshot_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

func pod(namespace, name, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, ResourceVersion: version}}
}

func needing(cpu string) corev1.Container {
	return corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
}

func TestStoreAgreesWithAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	store, model := snapshot.NewStore(), map[string]string{}
	for step := range 5000 {
		p := pod(fmt.Sprint("ns", rng.IntN(3)), fmt.Sprint("p", rng.IntN(40)), fmt.Sprint(step+1))
		p.Spec.NodeName = fmt.Sprint(step)
		switch key := p.Namespace + "/" + p.Name; rng.IntN(50) / 20 {
		case 0:
			store.Put(p)
			model[key] = p.Spec.NodeName
		case 1:
			store.Delete(p)
			delete(model, key)
		default:
			snap := store.Snapshot()
			var keys []string
			for _, got := range snap.Pods {
				if keys = append(keys, got.Key()); got.Node != model[got.Key()] || snap.Pod(got.Key()) != got {
					t.Fatalf("step %d: Pod %s is out of date or cannot be found", step, got.Key())
				}
			}
			if diff := cmp.Diff(slices.Sorted(maps.Keys(model)), keys); diff != "" {
				t.Fatalf("step %d (-want +got):\n%s", step, diff)
			}
		}
	}
}

func TestAnOlderVersionDoesNotReplaceANewerOne(t *testing.T) {
	newer, older := pod("ns", "p", "10"), pod("ns", "p", "9")
	newer.Spec.NodeName = "bound"
	if got := snapshot.Of(newer, older).Pod("ns/p").Node; got != "bound" {
		t.Errorf("the Pod is on %q, want the newer version's node", got)
	}
}

func TestASnapshotStandsStillAndSaysWhenItIsOld(t *testing.T) {
	store := snapshot.NewStore()
	store.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}})
	before, changed := store.Watch()
	bound := pod("ns", "p", "1")
	bound.Spec.NodeName = "n"
	store.Put(bound)
	select {
	case <-changed:
	default:
		t.Error("the change was not announced")
	}
	if old, now := len(before.Node("n").Pods), len(store.Snapshot().Node("n").Pods); old != 0 || now != 1 {
		t.Errorf("the node has %d Pods in the old snapshot and %d in the new, want 0 and 1", old, now)
	}
}

func TestRequestsCountInitContainersSidecarsAndOverhead(t *testing.T) {
	p := pod("ns", "p", "1")
	sidecar := needing("100m")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	p.Spec = corev1.PodSpec{
		InitContainers: []corev1.Container{sidecar, needing("2")}, Containers: []corev1.Container{needing("500m"), needing("500m")},
		Overhead: needing("50m").Resources.Requests,
	}
	want := snapshot.Resources{MilliCPU: 2150, Pods: 1}
	if diff := cmp.Diff(want, snapshot.Of(p).Pods[0].Spec.Requests); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestADaemonSetsLimitsStandInForMissingRequests(t *testing.T) {
	set := &appsv1.DaemonSet{}
	set.Spec.Template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: needing("300m").Resources.Requests}}}
	if got := snapshot.Of(set).DaemonSets[0].Spec.Requests.MilliCPU; got != 300 {
		t.Errorf("the DaemonSet requests %dm, want 300m", got)
	}
}

func TestOnlyPodsWithEqualConstraintsShareASpec(t *testing.T) {
	a, b, c := pod("ns", "a", "1"), pod("ns", "b", "1"), pod("ns", "c", "1")
	a.Spec.Containers, b.Spec.Containers, c.Spec.Containers = []corev1.Container{needing("1")}, []corev1.Container{needing("1000m")}, []corev1.Container{needing("1")}
	c.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	pods := snapshot.Of(a, b, c).Pods
	if pods[0].Spec != pods[1].Spec || pods[0].Spec == pods[2].Spec {
		t.Errorf("a and b share a spec: %t; a and c: %t", pods[0].Spec == pods[1].Spec, pods[0].Spec == pods[2].Spec)
	}
}

func TestOwnersAndWhatTheyReplace(t *testing.T) {
	for _, test := range []struct {
		apiVersion, kind      string
		restart               corev1.RestartPolicy
		workload, replaceable bool
	}{
		{"apps/v1", "StatefulSet", corev1.RestartPolicyAlways, true, true},
		{"apps.kruise.io/v1beta1", "StatefulSet", corev1.RestartPolicyAlways, false, true},
		{"batch/v1", "Job", corev1.RestartPolicyOnFailure, false, false},
		{"argoproj.io/v1alpha1", "Workflow", corev1.RestartPolicyNever, false, false},
	} {
		p := pod("ns", "p", "1")
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: test.apiVersion, Kind: test.kind, Name: "owner", Controller: new(true)}}
		p.Spec.RestartPolicy = test.restart
		if got := snapshot.Of(p).Pods[0]; got.Owner.Kind.Workload() != test.workload || got.Replaceable() != test.replaceable {
			t.Errorf("%+v: the owner is a workload: %t, and the Pod replaceable: %t", test, got.Owner.Kind.Workload(), got.Replaceable())
		}
	}
}

func TestADroppedSnapshotIsCollected(t *testing.T) {
	kept := weak.Make(snapshot.Of(pod("shop", "web", "1")).Pods[0])
	runtime.GC()
	if kept.Value() != nil {
		t.Error("something still holds the Pod")
	}
}
