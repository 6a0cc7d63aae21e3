package savings

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
)

func TestReturn(t *testing.T) {
	f := fallenBack(t)
	f.policy.Spec.NodePoolSelector.MatchLabels = map[string]string{"pool": "fallback"}
	m := f.creates()
	equal(t, "the reason", m.Spec.Reason, v1alpha1.ReasonReturn)
	equal(t, "the Move", Describe(m.Spec), "retires 1 node, launches c9.xlarge in preferred, hands over 1 Pod, costs $0.0800/h more")
	f.succeed(m)
	f.holds("fallback", v1alpha1.PoolSettled, "")
	equal(t, "the fallback nodes", f.status("fallback").FallbackNodes, 0)
	equal(t, "the saving realised", f.policy.Status.SavingRealised, "0")
}

func TestSpareRoomInThePreferredPoolNeedsNoReturn(t *testing.T) {
	f := fallenBack(t)
	f.node("p0", "preferred", "c9.2xlarge", "4")
	find[*corev1.Pod](f, "p0-0").OwnerReferences = nil
	equal(t, "the Move", Describe(f.creates().Spec), "retires 1 node, hands over 1 Pod, saves $0.3200/h")
}

func TestWithoutReturnsTheStatusSaysThatRotationKeepsTheFallback(t *testing.T) {
	f := fallenBack(t)
	f.policy.Spec.ReturnToPreferred.Enabled = false
	f.holds("fallback", v1alpha1.PoolSettled, "rotation keeps the fallback alive")
	equal(t, "the fallback nodes", f.status("fallback").FallbackNodes, 1)
}

func TestReturnKeepsToTheCeiling(t *testing.T) {
	f := fallenBack(t)
	f.policy.Spec.ReturnToPreferred.MaxExtraCost = new(intstr.FromString("24.9%"))
	f.holds("fallback", v1alpha1.PoolSettled, "cost $0.4000/h and the old ones $0.3200/h, and returnToPreferred.maxExtraCost is 24.9%")
	f.policy.Spec.ReturnToPreferred.MaxExtraCost = new(intstr.FromInt32(25))
	f.creates()
}

func TestAShortageBacksAllReturnsOff(t *testing.T) {
	f := fallenBack(t)
	f.node("f1", "fallback", "o9.xlarge", "2500m")
	for _, pause := range []time.Duration{30 * time.Minute, time.Hour} {
		f.fail(f.creates(), v1alpha1.CauseNoCapacity)
		f.wait(pause - time.Second)
		f.holds("fallback", v1alpha1.PoolWaiting, "(NoCapacity), and is not tried again before")
		f.wait(time.Second)
	}
	f.creates()
}

func TestAfterAShortageAReturnTriesAnotherOffering(t *testing.T) {
	f := fallenBack(t)
	f.setPrices(priceList + "c8.xlarge,4,16Gi,3900m,0.42\n")
	for _, want := range []string{"c9.xlarge", "c8.xlarge", "c9.xlarge"} {
		m := f.creates()
		equal(t, "the type asked for", m.Spec.Launch[0].InstanceType, want)
		f.fail(m, v1alpha1.CauseNoCapacity)
		f.wait(time.Hour)
	}
}

// tempting has a fallback node that stays, and whose spare room would take the Pod of the other.
func tempting(t *testing.T) *fixture {
	t.Helper()
	f := fallenBack(t)
	f.node("stays", "fallback", "o9.xlarge")
	f.pod("pinned", "stays", "1").OwnerReferences = nil
	f.policy.Spec.Mode = v1alpha1.ConsolidationReport
	return f
}

func TestAReturnThatKarpenterWouldUndoDoesNotStart(t *testing.T) {
	f := tempting(t)
	f.policy.Spec.Mode = v1alpha1.ConsolidationAuto
	if created := f.pass().Create; created != nil && created.Spec.Reason == v1alpha1.ReasonReturn {
		t.Errorf("a Return was created: %+v", created.Spec)
	}
	f = tempting(t)
	f.holds("fallback", v1alpha1.PoolReporting, "Karpenter would undo it, by consolidating the new c9.xlarge of pool preferred into the spare room of node stays")
}

func TestAReturnLastsWhereKarpenterLeavesTheNewNodeAlone(t *testing.T) {
	for name, change := range map[string]func(*fixture, *karpv1.Disruption){
		"WhenEmpty":   func(_ *fixture, d *karpv1.Disruption) { d.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty },
		"Never":       func(_ *fixture, d *karpv1.Disruption) { d.ConsolidateAfter = karpv1.MustParseNillableDuration("Never") },
		"zero budget": func(_ *fixture, d *karpv1.Disruption) { d.Budgets[0].Nodes = "0" },
		"the Pod prefers the pool": func(f *fixture, _ *karpv1.Disruption) {
			term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: karpv1.NodePoolLabelKey, Operator: "In", Values: []string{"preferred"}}}}
			find[*corev1.Pod](f, "f0-0").Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: term}},
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := tempting(t)
			f.policy.Spec.Mode = v1alpha1.ConsolidationAuto
			change(f, &find[*karpv1.NodePool](f, "preferred").Spec.Disruption)
			equal(t, "the reason", f.creates().Spec.Reason, v1alpha1.ReasonReturn)
		})
	}
}

func TestRotateInto(t *testing.T) {
	for name, test := range map[string]struct {
		change                 func(*fixture)
		withPrices, withoutAny string
	}{
		"on":                {func(*fixture) {}, "preferred", "preferred"},
		"off":               {func(f *fixture) { f.policy.Spec.ReturnToPreferred.Enabled = false }, "", ""},
		"above the ceiling": {func(f *fixture) { f.policy.Spec.ReturnToPreferred.MaxExtraCost = new(intstr.FromInt32(10)) }, "", "preferred"},
		"equal weight":      {func(f *fixture) { find[*karpv1.NodePool](f, "preferred").Spec.Weight = nil }, "", ""},
		"a higher pool":     {func(f *fixture) { f.pool("top", 20, "c") }, "top", "top"},
		"pinned": {func(f *fixture) {
			find[*corev1.Pod](f, "f0-0").Spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: "fallback"}
		}, "", ""},
		"tainted": {func(f *fixture) {
			find[*karpv1.NodePool](f, "preferred").Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := fallenBack(t)
			test.change(f)
			snap := f.world().Snap
			for prices, want := range map[*catalog.Catalog]string{f.prices.Catalog: test.withPrices, nil: test.withoutAny} {
				equal(t, "the pool", RotateInto(snap, prices, snap.Node("f0")), want)
			}
		})
	}
}
