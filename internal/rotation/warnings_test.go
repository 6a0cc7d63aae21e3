package rotation

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func (f *fixture) expireAfter(text string) {
	f.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration(text)
}

func (f *fixture) fleet(size int) {
	for i := range size {
		f.node(strconv.Itoa(i), 0)
	}
}

func (f *fixture) codes() []Code {
	var codes []Code
	for _, warning := range f.view(wednesday).Warnings(f.snapshot(), wednesday) {
		codes = append(codes, warning.Code)
	}
	return codes
}

func TestEachWarningAlone(t *testing.T) {
	causes := map[Code]func(*fixture){
		PolicyConflict: func(f *fixture) {
			f.others = append(f.others, &nrv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "rival"}, Spec: *f.spec})
		},
		PolicyInvalid:     func(f *fixture) { f.spec.Surge.RetryBackoff = "7d" },
		ANonPositive:      func(f *fixture) { f.expireAfter("193h17m") },
		OverrideGBelowOne: func(f *fixture) { f.spec.AgeThreshold = "240h" },
		FreezeUnreadable:  func(f *fixture) { f.pool.Annotations[nrv1.FreezeAnnotation] = "true" },
		KBelowTwo:         func(f *fixture) { f.spec.MinRotationChances = new(int32(1)) },
		OverrideGBelowK:   func(f *fixture) { f.spec.AgeThreshold = "200h" },
		AVeryAggressive:   func(f *fixture) { f.spec.AgeThreshold = "95h" },
		NeverDue:          func(f *fixture) { f.expireAfter("Never") },
		ShortLead: func(f *fixture) {
			claim, _ := f.node("a", 0)
			claim.Spec.ExpireAfter = karpv1.MustParseNillableDuration("48h")
		},
		ExclusionOutlastsNodes: func(f *fixture) { f.spec.Exclusions = []nrv1.Exclusion{{Start: "2030-12-20", End: "2031-01-03"}} },
		FreezeOutlastsNodes: func(f *fixture) {
			f.node("a", 9*day)
			f.pool.Annotations[nrv1.FreezeAnnotation] = mark(wednesday.Add(4 * day))
		},
		ThroughputBelowArrival:   func(f *fixture) { f.fleet(18) },
		ThroughputBurstShortfall: func(f *fixture) { f.expireAfter("480h"); f.fleet(21) },
		RotationSpansNextWindow: func(f *fixture) {
			f.spec.MaintenanceWindows = append(f.spec.MaintenanceWindows, nrv1.MaintenanceWindow{Timezone: "UTC", Days: []nrv1.Weekday{"Wed"}, Start: "06:20", End: "08:00"})
		},
		RetryBackoffShort:                     func(f *fixture) { f.spec.Surge.RetryBackoff = "14m" },
		DrainEstimateAboveTGP:                 func(f *fixture) { f.spec.Surge.DrainEstimate = "61m" },
		ProvisioningEstimateAboveReadyTimeout: func(f *fixture) { f.spec.Surge.ProvisioningEstimate = "16m" },
		DriftBudgetOpen:                       func(f *fixture) { f.spec.RotateDrifted = true },
		RotationKeepsFallback: func(f *fixture) {
			f.node("a", 0)
			f.others = append(f.others,
				&karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "preferred"}, Spec: karpv1.NodePoolSpec{Weight: new(int32(10))}},
				&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeName: "a"}})
		},
		TGPUnset:        func(f *fixture) { f.pool.Spec.Template.Spec.TerminationGracePeriod = nil },
		HardCapExceeded: func(f *fixture) { f.expireAfter("504h") },
	}
	for _, known := range WarningCodes {
		f := newFixture()
		causes[known.Code](f)
		if got := f.codes(); !slices.Equal(got, []Code{known.Code}) {
			t.Errorf("got %v, want only %s", got, known.Code)
		}
		f.node("due", 13*day)
		if blocks := len(f.decide(wednesday).Closed) > 0 || f.view(wednesday).Policy == nil; blocks != (known.Severity == Blocking) && known.Code != FreezeOutlastsNodes {
			t.Errorf("%s: blocks is %v, against its severity", known.Code, blocks)
		}
	}
}

func TestSoundSettingsGiveNoWarning(t *testing.T) {
	f := newFixture()
	f.fleet(16)
	f.spec.RotateDrifted = true
	f.spec.Exclusions = []nrv1.Exclusion{{Start: "2030-12-24", End: "2030-12-31"}}
	f.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "10%"}, {Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}}}
	if got := f.codes(); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestCompileNamesEveryBadField(t *testing.T) {
	_, err := Compile(&nrv1.RotationPolicy{Spec: nrv1.RotationPolicySpec{
		AgeThreshold: "0s", MinRotationChances: new(int32(0)), PrePull: nrv1.Toggle{Enabled: true},
		Surge: nrv1.Surge{
			MaxUnavailable: new(intstr.FromString("two")), ReadyTimeout: "7d", DrainTimeout: "0s", CooldownAfter: "-1m", FailurePause: "200000h",
			MatchNodeRequirements: nrv1.MatchNodeRequirements{Preferred: []string{"not a key"}},
		},
	}})
	for _, field := range []string{
		"nodePoolSelector", "ageThreshold", "minRotationChances", "maintenanceWindows", "prePull.enabled", "surge.maxUnavailable",
		"surge.readyTimeout", "surge.drainTimeout", "surge.cooldownAfter", "surge.failurePause", "surge.matchNodeRequirements.preferred",
	} {
		if err == nil || strings.Count("\n"+err.Error(), "\n"+field+": ") != 1 {
			t.Errorf("the error should name %s once: %v", field, err)
		}
	}
}
