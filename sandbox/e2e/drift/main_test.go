// Package drift_test holds belay drift, lint, budgets and snapshot against a real API server and real Karpenter.
package drift_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMain(m *testing.M) { kit.Main(m, kit.Options{}) }

func parse(s *kit.Scenario, text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(text), object))
	return object
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pool.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// poolYAML is a pool as a person would write it. Its zero budget keeps drifted nodes in place.
const poolYAML = `apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: NAME
  labels: {sandbox.belay.sh/scenario: NAME}
spec:
  template:
    metadata:
      labels: {sandbox.belay.sh/scenario: NAME, team: web}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: NAME}
      taints: [{key: a, effect: PreferNoSchedule}, {key: b, effect: PreferNoSchedule}]
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c-2x, c-4x, c-8x, m-4x, c-4x-arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
        # more requirements
      # more fields
  disruption:
    consolidateAfter: Never
    budgets: [{nodes: "0"}]
`

// edited applies pairs of old and new text to poolYAML.
func edited(s *kit.Scenario, pairs ...string) string {
	text := strings.NewReplacer(pairs...).Replace(poolYAML)
	if len(pairs) > 0 && text == poolYAML {
		s.T.Fatalf("%q changes nothing", pairs)
	}
	return strings.ReplaceAll(text, "NAME", s.Name)
}

// replace does what kubectl replace does, and so keeps the empty lists that the Go type would lose.
func replace(s *kit.Scenario, text string) {
	pool := parse(s, text)
	wanted := pool.DeepCopy()
	s.Update(pool, func() { pool.Object["spec"] = wanted.Object["spec"]; pool.SetLabels(wanted.GetLabels()) })
}
