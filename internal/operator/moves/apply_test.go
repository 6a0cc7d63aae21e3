package moves

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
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
		if _, err := (applier{client: cluster, braked: store.Braked}).run(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
		if kept := cluster.Get(t.Context(), client.ObjectKeyFromObject(placeholder), &corev1.Pod{}) == nil; kept != braked {
			t.Errorf("braked %t: the room was kept: %t", braked, kept)
		}
	}
}
