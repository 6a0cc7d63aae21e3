package move_test

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

func TestAStoredJournalIsReadWholeAndCarriedOn(t *testing.T) {
	text, err := os.ReadFile("testdata/journal-v1alpha1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	stored := &v1alpha1.Move{}
	if _, _, err := serializer.NewCodecFactory(snapshot.Scheme(), serializer.EnableStrict).UniversalDeserializer().Decode(text, nil, stored); err != nil {
		t.Fatal(err)
	}
	w := threePods()
	w.addNode(w.addClaim("new"))
	for name := range w.pods {
		w.editPod(name, func(p *corev1.Pod) { p.UID = types.UID(name) })
	}
	w.terminate(w.pods["web-0"])
	edit(w, w.nodes["old"], func(n *corev1.Node) {
		n.Spec.Unschedulable = true
		for _, key := range []string{"noderotation.io/cordoned", "noderotation.io/do-not-disrupt-owned", "karpenter.sh/do-not-disrupt"} {
			n.Annotations[key] = "true"
		}
		n.Annotations["belay.sh/move"], n.Annotations["noderotation.io/surge-for"] = "stored", "old"
	})
	w.put(stored)

	s := faultless(w)
	s.finish()
	if phase, moved := w.moves["stored"].Status.Phase, len(w.occupants("new")); phase != v1alpha1.MoveSucceeded || moved != 3 {
		s.violate("the Move ended %s with %d Pods on its node, want Succeeded with 3", phase, moved)
	}
	s.report(t, "the stored Move")
}
