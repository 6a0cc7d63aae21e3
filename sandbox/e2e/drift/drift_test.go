package drift_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

// fleet is one node of each of these kinds.
var fleet = []struct{ instanceType, zone, capacity string }{
	{"c-2x", cluster.ZoneA, "on-demand"}, {"c-4x", cluster.ZoneA, "spot"}, {"c-4x", cluster.ZoneB, "on-demand"},
	{"c-8x", cluster.ZoneB, "on-demand"}, {"m-4x", cluster.ZoneC, "spot"}, {"c-4x-arm64", cluster.ZoneC, "on-demand"},
}

func launchFleet(s *kit.Scenario) *kit.Pool {
	pool := s.Pool()
	replace(s, edited(s))
	awaitHash(s, pool)
	for i, node := range fleet {
		s.Deployment("app"+strconv.Itoa(i), 1, "1", kit.Select(corev1.LabelInstanceTypeStable, node.instanceType),
			kit.Select(corev1.LabelTopologyZone, node.zone), kit.Select(karpv1.CapacityTypeLabelKey, node.capacity))
	}
	if nodes := s.Settle(); len(nodes) != len(fleet) {
		s.T.Fatalf("launched %v", nodes)
	}
	return pool
}

func awaitHash(s *kit.Scenario, pool *kit.Pool) {
	s.Eventually("Karpenter has seen the pool", func() bool {
		fresh := &karpv1.NodePool{}
		fresh.Name = pool.Name
		return s.Get(fresh) && fresh.Annotations[karpv1.NodePoolHashAnnotationKey] == fresh.Hash() &&
			fresh.StatusConditions().Get(karpv1.ConditionTypeValidationSucceeded).ObservedGeneration == fresh.Generation
	})
}

func requirement(text string) []string { return []string{"# more requirements", "- " + text} }
func field(text string) []string       { return []string{"# more fields", text} }

// Each edit starts from poolYAML and is applied over the one before it, so most also end an earlier drift.
var edits = []struct {
	name    string
	pairs   []string
	drifted int
}{
	{"nothing", nil, 0},
	{"add a label", []string{"team: web", "team: web, tier: one"}, 6},
	{"undo it", nil, 0},
	{"change a label", []string{"team: web", "team: api"}, 6},
	{"drop a type", []string{"c-2x, ", ""}, 1},
	{"remove a label", []string{", team: web", ""}, 6},
	{"drop two types", []string{"c-4x, c-8x, ", ""}, 3},
	{"add an annotation", []string{"    spec:\n", "      annotations: {note: x}\n    spec:\n"}, 6},
	{"add a type", []string{"c-2x", "c-2x, s-4x"}, 0},
	{"empty annotations", []string{"    spec:\n", "      annotations: {}\n    spec:\n"}, 6},
	{"reorder taints", []string{"key: a", "key: b", "key: b", "key: a"}, 0},
	{"add a taint", []string{"taints: [", "taints: [{key: c, effect: PreferNoSchedule}, "}, 6},
	{"on-demand only", []string{"on-demand, spot", "on-demand"}, 2},
	{"give a taint a value", []string{"key: a,", "key: a, value: v,"}, 6},
	{"spot only", []string{"on-demand, spot", "spot"}, 4},
	{"add a startup taint", field("startupTaints: [{key: boot, effect: NoSchedule}]"), 6},
	{"spell out the default expiry", field("expireAfter: 720h"), 0},
	{"empty startup taints", field("startupTaints: []"), 6},
	{"respell the expiry", field("expireAfter: 43200m"), 0},
	{"shorten the expiry", field("expireAfter: 719h"), 6},
	{"one zone", requirement("{key: topology.kubernetes.io/zone, operator: In, values: [test-zone-a]}"), 4},
	{"never expire", field("expireAfter: Never"), 6},
	{"avoid a zone", requirement("{key: topology.kubernetes.io/zone, operator: NotIn, values: [test-zone-a]}"), 2},
	{"add a grace period", field("terminationGracePeriod: 1h"), 6},
	{"old zone label", requirement("{key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [test-zone-b, test-zone-c]}"), 2},
	{"one architecture", requirement("{key: kubernetes.io/arch, operator: In, values: [amd64]}"), 1},
	{"more than two CPUs", requirement(`{key: karpenter.kwok.sh/instance-cpu, operator: Gt, values: ["2"]}`), 1},
	{"fewer than four CPUs", requirement(`{key: karpenter.kwok.sh/instance-cpu, operator: Lt, values: ["4"]}`), 5},
	{"eight CPUs or more", requirement(`{key: karpenter.kwok.sh/instance-cpu, operator: Gte, values: ["8"]}`), 5},
	{"four CPUs at most", requirement(`{key: karpenter.kwok.sh/instance-cpu, operator: Lte, values: ["4"]}`), 1},
	{"require a new label", requirement("{key: tier, operator: Exists}"), 6},
	{"forbid a new label", requirement("{key: tier, operator: DoesNotExist}"), 0},
	{"require a value of a new label", requirement("{key: tier, operator: In, values: [one]}"), 6},
	{"avoid a value of a new label", requirement("{key: tier, operator: NotIn, values: [one]}"), 0},
	{"forbid a label that nodes have", requirement("{key: team, operator: DoesNotExist}"), 6},
	{"minValues", []string{"c-4x-arm64]", "c-4x-arm64], minValues: 4"}, 0},
	{"two requirements on one label", requirement("{key: node.kubernetes.io/instance-type, operator: NotIn, values: [m-4x]}"), 1},
	{"a label and a type together", []string{"team: web", "team: api", "c-2x, ", ""}, 6},
	{"weight and limits", []string{"  disruption:", "  weight: 9\n  limits: {cpu: 500}\n  disruption:"}, 0},
	{"disruption settings", []string{"Never", "100h\n    consolidationPolicy: WhenEmpty"}, 0},
	{"the pool's own labels", []string{"  labels: {sandbox.belay.sh/scenario: NAME}", "  labels: {sandbox.belay.sh/scenario: NAME, x: z}"}, 0},
	{"another node class", []string{"KWOKNodeClass, name: NAME", "KWOKNodeClass, name: NAME-other"}, 6},
}

func TestDriftNamesWhatKarpenterMarks(t *testing.T) {
	t.Parallel()
	s := kit.Shared(t).Scenario(t, "edits")
	pool := launchFleet(s)
	s.CreateYAML("{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: edits-other}, spec: {}}")
	for _, edit := range edits {
		text := edited(s, edit.pairs...)
		predicted := predict(s, write(t, text))
		replace(s, text)
		awaitHash(s, pool)
		askAgain(s)
		s.Await(edit.name, func() error {
			if marked := marked(s); !maps.Equal(marked, predicted) {
				return fmt.Errorf("belay drift named %v, and Karpenter has marked %v", predicted, marked)
			}
			return nil
		})
		s.Consistently(edit.name, 200*time.Millisecond, func() bool { return maps.Equal(marked(s), predicted) })
		if len(predicted) != edit.drifted {
			t.Errorf("%s: %d nodes drifted, but the edit is meant to drift %d", edit.name, len(predicted), edit.drifted)
		}
	}
	t.Logf("%d edits", len(edits))
}

// predict returns the reason for each node that belay drift names.
func predict(s *kit.Scenario, path string) map[string]string {
	result := s.Env.CLI(s.T, "drift", path, "-o", "json")
	var answer struct {
		Drifted []struct{ Node, Reason string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil || result.ExitCode != min(len(answer.Drifted), 1) {
		s.T.Fatalf("belay drift: %s", result)
	}
	reasons := map[string]string{}
	for _, drifted := range answer.Drifted {
		reasons[drifted.Node] = drifted.Reason
	}
	return reasons
}

// askAgain gives every NodeClaim a reason that Karpenter must replace or clear, so that silence cannot pass for a verdict.
func askAgain(s *kit.Scenario) {
	for _, claim := range s.Claims() {
		s.UpdateStatus(&claim, func() { claim.StatusConditions().SetTrueWithReason(karpv1.ConditionTypeDrifted, "Unanswered", "") })
	}
}

func marked(s *kit.Scenario) map[string]string {
	reasons := map[string]string{}
	for _, claim := range s.Claims() {
		if condition := claim.StatusConditions().Get(karpv1.ConditionTypeDrifted); condition.IsTrue() {
			reasons[claim.Status.NodeName] = condition.Reason
		}
	}
	return reasons
}
