package drift_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/sandbox/kit"
)

// This test is not parallel, because it compares answers about the whole cluster.
func TestSnapshotAnswersLikeTheCluster(t *testing.T) {
	s := kit.Shared(t).Scenario(t, "saved")
	launchFleet(s)
	s.Deployment("secretive", 1, "100m", kit.DoNotDisrupt, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
		pod.Spec.Containers[0].Args = []string{"--token=hunter2"}
	})
	s.PDB("app0", 0)
	s.Settle()
	const moreThanAPage = 520
	for i := range moreThanAPage {
		s.Must(s.Env.Client.Create(t.Context(), &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("filler-%d", i)},
			InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "gone"}, Reason: "Filler",
		}))
	}

	saved := filepath.Join(t.TempDir(), "cluster.json")
	s.Env.MustCLI(t, "snapshot", saved)
	text, err := os.ReadFile(saved)
	s.Must(err)
	if events := strings.Count(string(text), `"Filler"`); events != moreThanAPage || strings.Contains(string(text), "hunter2") {
		t.Errorf("the snapshot has %d of %d Events, or holds the secret", events, moreThanAPage)
	}
	for want, args := range map[string][]string{
		"pdb-never-allows":            {"lint", "-o", "json"},
		"NodePool saved, 6 nodes":     {"budgets", "--at", "2027-01-09T03:00:00Z"},
		"karpenter.sh/do-not-disrupt": {"drift", write(t, edited(s, "team: web", "team: api"))},
	} {
		live, fromFile := s.Env.CLI(t, args...), s.Env.CLI(t, append(args, "-f", saved)...)
		if withoutPositions(live.Stdout) != withoutPositions(fromFile.Stdout) || live.ExitCode != fromFile.ExitCode || !strings.Contains(live.Stdout, want) {
			t.Errorf("belay %s, want %q in both\nlive: %s\nsaved: %s", args[0], want, live, fromFile)
		}
	}
}

func withoutPositions(output string) string {
	var kept strings.Builder
	for line := range strings.Lines(output) {
		if !strings.Contains(line, `"file":`) && !strings.Contains(line, `"line":`) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestReadsWithFewRights(t *testing.T) {
	t.Parallel()
	s := kit.Shared(t).Scenario(t, "rights")
	s.Pool()
	s.CreateYAML(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pool-reader}
rules: [{apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pool-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pool-reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: reader}]
`)
	s.Await("the reader gets an answer and a note", func() error {
		result := s.Env.CLI(t, "budgets", "rights", "--as", "reader")
		if result.ExitCode != 0 || !strings.Contains(result.Stdout, "NodePool rights") || !strings.Contains(result.Stderr, "you may not list nodeclaims, nodes") {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
	if result := s.Env.CLI(t, "drift", write(t, edited(s)), "--as", "reader"); result.ExitCode != 2 || !strings.Contains(result.Stderr, "list nodeclaims") {
		t.Errorf("drift without NodeClaims: %s", result)
	}
}

func TestSchemaFindingsAgreeWithTheAPIServer(t *testing.T) {
	t.Parallel()
	s := kit.Shared(t).Scenario(t, "schema")
	budgets := func(text string) []string { return []string{`{nodes: "0"}`, text} }
	refusals := 0
	for _, pairs := range [][]string{
		nil, field("expireAfter: 1h30m"), field("expireAfter: 30d"), field("expireAfter:"), field("kubelet: {maxPods: 10}"),
		budgets("{nodes: 0}"), budgets("{nodes: 101%}"), budgets("{}"), budgets("{reasons: []}"), budgets("{reasons: [Expired]}"),
		budgets("{reasons: [Empty, Empty]}"), budgets(`{schedule: "@daily"}`), budgets(`{schedule: "0 0 * * sat-sun", duration: 1h}`),
		budgets(`{schedule: "@daily", duration: 30s}`), budgets(`{schedule: "0 0 * *", duration: 1h}`),
		requirement("{key: a, operator: In, values: []}"), requirement("{key: a, operator: Gt}"), requirement("{key: a, operator: In, values: [1]}"),
		requirement("{key: kubernetes.io/hostname, operator: Exists}"), requirement("{key: a, operator: In, values: [b], minValues: 2}"),
		{"    consolidateAfter: Never\n", ""}, {"team: web", "team: yes"}, {"  name: NAME\n", "  name: Upper_Case\n"},
		{"  disruption:", "  weight: 0\n  disruption:"}, {"  disruption:", "  weight: 1\n  replicas: 1\n  disruption:"},
		{"  disruption:", "  limits: {cpu: 1.5}\n  disruption:"}, {"  disruption:", "  status: {}\n  disruption:"},
	} {
		text := edited(s, pairs...)
		refusal := s.Env.Client.Create(t.Context(), parse(s, text), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
		result := s.Env.CLI(t, "lint", "-f", write(t, text), "-o", "json")
		if found := strings.Contains(result.Stdout, `"rule": "schema"`); found != (refusal != nil) || result.ExitCode == 2 {
			t.Errorf("%q: the API server says %v, and lint %s", pairs, refusal, result)
		}
		if refusal != nil {
			refusals++
		}
	}
	t.Logf("%d refusals", refusals)
}

func TestGeneratedBudgetsApplyAsAPatch(t *testing.T) {
	t.Parallel()
	s := kit.Shared(t).Scenario(t, "generated")
	pool := s.Pool()
	patch, err := yaml.YAMLToJSON([]byte(s.Env.MustCLI(t, "budgets", "generate", "--days", "Tue,Thu", "--window", "22:00-02:30", "--timezone", "Europe/Berlin")))
	s.Must(err)
	s.Must(s.Env.Client.Patch(t.Context(), pool.NodePool, client.RawPatch(types.MergePatchType, patch)))
	for at, want := range map[string]int{"2027-01-05 23:30": 4, "2027-07-06 23:30": 4, "2027-01-05 21:59": 0, "2027-07-07 02:30": 0} {
		var answer struct {
			Pools []struct {
				Allowed map[karpv1.DisruptionReason]int
			}
		}
		output := s.Env.MustCLI(t, "budgets", pool.Name, "--at", at, "--timezone", "Europe/Berlin", "--nodes", "40", "-o", "json")
		s.Must(json.Unmarshal([]byte(output), &answer))
		if got := answer.Pools[0].Allowed[karpv1.DisruptionReasonDrifted]; got != want {
			t.Errorf("at %s, %d drifted nodes may go, want %d", at, got, want)
		}
	}
}
