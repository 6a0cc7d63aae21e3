package moves

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

func TestABrakeStopsABatchThatWasDecidedBeforeIt(t *testing.T) {
	for _, braked := range []bool{false, true} {
		placeholder := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "belay", Name: "room"}}
		cluster, store := fake.NewClientBuilder().WithObjects(placeholder).Build(), snapshot.NewStore()
		batch := []move.Sequence{{move.ReleasePlaceholder{Pod: snapshot.Of(placeholder).Pods[0]}}}
		if braked {
			store.Put(&v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: "pause"}})
		}
		if _, err := (applier{client: cluster, braked: store.Braked}).run(t.Context(), store.Snapshot(), batch); err != nil {
			t.Fatal(err)
		}
		if kept := cluster.Get(t.Context(), client.ObjectKeyFromObject(placeholder), &corev1.Pod{}) == nil; kept != braked {
			t.Errorf("braked %t: the room was kept: %t", braked, kept)
		}
	}
}

func TestOnlyEvictionsUnderOnePDBWaitForEachOther(t *testing.T) {
	guarded := map[string]string{"app": "guarded"}
	objects := []snapshot.Object{&policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: guarded}}}}
	for name, labels := range map[string]map[string]string{"a": guarded, "b": nil, "c": guarded, "d": nil} {
		objects = append(objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	snap := snapshot.Of(objects...)
	var batch []move.Sequence
	for _, pod := range snap.Pods {
		batch = append(batch, move.Sequence{move.ProbeEviction{Pod: pod}, move.Evict{Pod: pod}})
	}
	want := [][]move.Sequence{{batch[0], batch[2]}, {batch[1]}, {batch[3]}}
	if got := lanes(snap, batch); !slices.EqualFunc(got, want, func(a, b []move.Sequence) bool { return slices.EqualFunc(a, b, slices.Equal) }) {
		t.Errorf("the lanes are %v, want %v", got, want)
	}
}
