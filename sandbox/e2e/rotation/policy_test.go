package rotation

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestAdmission(t *testing.T) {
	s := scenario(t, "admission")
	const sound = `{timezone: Asia/Tokyo, days: [Wed], start: "02:00", end: "06:00"}`
	admit := func(window, more string) (*unstructured.Unstructured, error) {
		policy := &unstructured.Unstructured{}
		s.Must(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: noderotation.io/v1alpha1, kind: RotationPolicy, metadata: {name: admission},
			spec: {nodePoolSelector: {}, maintenanceWindows: [%s], %s}}`, window, more), policy))
		return policy, s.Env.Client.Create(t.Context(), policy, client.DryRunAll)
	}
	for _, test := range []struct{ window, more, refusal string }{
		{sound, "ageThreshold: 7d", "write 7 days as 168h"},
		{sound, "surge: {retryBackoff: 7d}", "spec.surge.retryBackoff"},
		{sound, "surge: {cooldownAfter: -1m}", "spec.surge.cooldownAfter"},
		{sound, "surge: {maxUnavailable: 0}", "spec.surge.maxUnavailable"},
		{sound, "surge: {maxUnavailable: 101%}", "spec.surge.maxUnavailable"},
		{sound, "minRotationChances: 0", "spec.minRotationChances"},
		{sound, "prePull: {enabled: true}", "must stay false"},
		{sound, `exclusions: [{start: "2030-02-30"}]`, "spec.exclusions[0].start"},
		{sound, `exclusions: [{start: "2030-02-02", end: "2030-02-01"}]`, "end must not be before start"},
		{"", "", "spec.maintenanceWindows"},
		{strings.Replace(sound, "Tokyo", "Tokio", 1), "", "must be an IANA time zone"},
		{strings.Replace(sound, "Wed", "Wednesday", 1), "", "days[0]"},
		{strings.Replace(sound, "06:00", "24:01", 1), "", "spec.maintenanceWindows[0].end"},
		{strings.Replace(sound, "06:00", "02:00", 1), "", "start and end must differ"},
		{strings.Replace(sound, "06:00", "01:00", 1), "ageThreshold: 1h30m, surge: {maxUnavailable: 25%, cooldownAfter: 0s}", ""},
		{strings.Replace(sound, "06:00", "24:00", 1), `surge: {maxUnavailable: 3}, exclusions: [{start: "2030-12-24", timezone: UTC}]`, ""},
	} {
		_, err := admit(test.window, test.more)
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s %s: got %v, want a refusal with %q", test.window, test.more, err, test.refusal)
		}
	}

	policy, err := admit(sound, "")
	s.Must(err)
	for path, want := range map[string]string{
		"ageThreshold": "auto", "minRotationChances": "2", "surge.maxUnavailable": "1", "surge.readyTimeout": "15m",
		"surge.drainTimeout": "1h", "surge.cooldownAfter": "10m", "surge.retryBackoff": "30m",
	} {
		if got, _, _ := unstructured.NestedFieldNoCopy(policy.Object, strings.Split("spec."+path, ".")...); fmt.Sprint(got) != want {
			t.Errorf("%s defaults to %v, want %s", path, got, want)
		}
	}
}

func awaitReady(s *kit.Scenario, policy *nrv1.RotationPolicy, reason string) {
	s.T.Helper()
	s.Eventually(policy.Name+" is "+reason, func() bool {
		s.Get(policy)
		ready := meta.FindStatusCondition(policy.Status.Conditions, nrv1.ConditionReady)
		return ready != nil && ready.Reason == reason && ready.ObservedGeneration == policy.Generation
	})
}

func TestATieAnInvalidPolicyOrABadFreezeHaltsOnlyItsPool(t *testing.T) {
	s := scenario(t, "tie")
	pool := s.Pool()
	s.Deployment("web", 1, "3")
	s.Settle()
	s.Annotate(pool.NodePool, nrv1.FreezeAnnotation, "until Monday")
	policy := s.Policy(kit.RotateOnce)
	awaitReason(s, policy, "Frozen", "is not a time")
	s.AwaitEvent("FreezeUnreadable", "until Monday")

	rival := &nrv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "tie-rival"}, Spec: *policy.Spec.DeepCopy()}
	s.Create(rival)
	awaitReady(s, policy, nrv1.ReadyConflict)
	awaitReady(s, rival, nrv1.ReadyConflict)
	s.Annotate(pool.NodePool, nrv1.FreezeAnnotation, "")
	awaitMetric(s, "policy_conflict", 1)
	s.AwaitEvent("PolicyConflict", "tie and tie-rival")
	staysAt(s, 0)

	// The more specific policy wins even while it is invalid: the other was not meant for this pool.
	s.Update(rival, func() {
		rival.Spec.NodePoolSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: kit.ScenarioLabel, Operator: metav1.LabelSelectorOpExists}}
		rival.Spec.Surge.ReadyTimeout = "0s"
	})
	awaitReady(s, rival, nrv1.ReadyInvalid)
	awaitReady(s, policy, nrv1.ReadyAccepted)
	awaitReason(s, rival, "PolicyInvalid", "surge.readyTimeout: must be above zero")
	staysAt(s, 0)

	s.Update(rival, func() { rival.Spec.Surge.ReadyTimeout = "15m" })
	s.AssertOutcomes(kit.Outcomes{Success: 1})
	awaitMetric(s, "policy_conflict", 0)
	awaitReady(s, rival, nrv1.ReadyAccepted)
	if by := s.Moves()[0].Spec.Policy; by != rival.Name || rival.Status.MatchedNodePools != 1 {
		t.Errorf("the Move is by %s, and %s governs %d pools", by, rival.Name, rival.Status.MatchedNodePools)
	}
	s.AssertClean()
}
