package operator

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

func TestACRDThatLacksAFieldIsNoticed(t *testing.T) {
	files, err := filepath.Glob("../../charts/belay/crds/*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]string{
		"nothing":    "",
		"exclusions": "rotationpolicies.noderotation.io is older than Belay's (it lacks spec.exclusions)",
		"wasReady":   "moves.belay.sh is older than Belay's (it lacks status.pods.wasReady)",
	} {
		cluster := fake.NewClientBuilder().WithScheme(runtime.NewScheme())
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			crd := &unstructured.Unstructured{}
			if err := yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), " "+field+":", " other:")), crd); err != nil {
				t.Fatal(err)
			}
			cluster.WithObjects(crd)
		}
		if err := checkCRDs(t.Context(), cluster.Build()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("without %s: got %v, want %q", field, err, want)
		}
	}
}
