package savings

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
)

var nights = []rotationv1.MaintenanceWindow{{Timezone: "UTC", Days: []rotationv1.Weekday{"Wed"}, Start: "22:00", End: "23:00"}}

func TestReportIsTheDefaultAndCreatesNothing(t *testing.T) {
	f := stuck(t)
	f.policy.Spec.Mode = ""
	f.holds("main", v1alpha1.PoolReporting, "set mode")
	equal(t, "the saving available", f.policy.Status.SavingAvailable, "0.4")
}

func TestAutoCarriesAPlanOut(t *testing.T) {
	f := stuck(t)
	f.policy.Spec.Surge.Pods = true
	m := f.creates()
	equal(t, "the Move", Describe(m.Spec), "retires 3 nodes, launches c9.2xlarge in main, hands over 3 Pods, saves $0.4000/h")
	equal(t, "surge.pods", m.Spec.Surge.Pods, true)
	equal(t, "the approval", m.Spec.Approval, "")
	f.holds("main", v1alpha1.PoolMoving, m.Name)

	f.succeed(m)
	for range 2 {
		f.holds("main", v1alpha1.PoolSettled, "no saving")
		equal(t, "the saving realised", f.policy.Status.SavingRealised, "0.4")
		equal(t, "the saving available", f.policy.Status.SavingAvailable, "0")
	}
	f.remove(m.Name)
	f.pass()
	equal(t, "the saving realised once the Move is collected", f.policy.Status.SavingRealised, "0.4")
}

func TestApproveProposes(t *testing.T) {
	f := stuck(t)
	f.policy.Spec.Mode = v1alpha1.ConsolidationApprove
	m := f.creates()
	equal(t, "the approval", m.Spec.Approval, v1alpha1.ApprovalRequired)
	f.wait(48 * time.Hour)
	f.holds("main", v1alpha1.PoolProposed, "belay approve "+m.Name)
	equal(t, "the Moves called off", len(f.pass().CallOffs), 0)
	equal(t, "the saving available while it waits", f.policy.Status.SavingAvailable, "0.4")
}

func TestWhatHoldsAMoveBack(t *testing.T) {
	const waiting, settled = v1alpha1.PoolWaiting, v1alpha1.PoolSettled
	for message, test := range map[string]struct {
		state  v1alpha1.ConsolidationState
		change func(*fixture)
	}{
		"the next window opens at 2030-01-02T22:00:00Z": {waiting, func(f *fixture) { f.policy.Spec.MaintenanceWindows = nights }},
		"an exclusion is in force": {waiting, func(f *fixture) {
			f.policy.Spec.Exclusions = []rotationv1.Exclusion{{Start: "2030-01-01", End: "2030-01-03", Timezone: "UTC"}}
		}},
		"frozen until": {waiting, func(f *fixture) {
			find[*karpv1.NodePool](f, "main").Annotations = map[string]string{rotationv1.FreezeAnnotation: "2031-01-01T00:00:00Z"}
		}},
		"halted: bad image": {waiting, func(f *fixture) { f.halted = "bad image" }},
		"paused":            {waiting, func(f *fixture) { f.add(&v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: "b"}}) }},
		"budget lets a Move retire 2 nodes": {waiting, func(f *fixture) {
			find[*karpv1.NodePool](f, "main").Spec.Disruption.Budgets[0].Nodes = "2"
		}},
		"retire 2 nodes now": {waiting, func(f *fixture) {
			find[*karpv1.NodePool](f, "main").Spec.Disruption.Budgets[0].Nodes = "3"
			f.node("expired", "main", "c9.large").DeletionTimestamp = new(metav1.NewTime(f.now))
		}},
		"Move rotation has not finished": {waiting, func(f *fixture) {
			f.node("other", "main", "c9.large", "1800m")
			f.add(&v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{Name: "rotation"}, Spec: v1alpha1.MoveSpec{Reason: v1alpha1.ReasonExpiry, Retire: []string{"other"}}})
		}},
		"younger than minNodeAge": {settled, func(f *fixture) { f.policy.Spec.MinNodeAge = "25h" }},
		"n1: it is due":           {settled, func(f *fixture) { f.due = []string{"n1"} }},
		"no saving was found":     {settled, func(f *fixture) { f.policy.Spec.MinSaving = new(intstr.FromString("33.5%")) }},
		"no saving":               {settled, func(f *fixture) { f.policy.Spec.MaxPodsPerHour = new(int32(2)) }},
	} {
		t.Run(message, func(t *testing.T) {
			f := stuck(t)
			test.change(f)
			f.holds("main", test.state, message)

			before := f.policy.Status.DeepCopy()
			f.wait(time.Minute)
			if diff := cmp.Diff(*before, f.pass().Status); diff != "" {
				t.Errorf("the status of a cluster at rest changed:\n%s", diff)
			}
			if diff := cmp.Diff(*before, f.passWith(nil).Status); diff != "" {
				t.Errorf("a new leader changed the status:\n%s", diff)
			}
		})
	}
}

func TestRoomOnADueNodeIsNotUsed(t *testing.T) {
	f := newFixture(t)
	f.pool("main", 0, "c")
	f.node("large", "main", "c9.2xlarge", "5")
	f.node("small", "main", "c9.large", "1")
	survey := f.survey()
	f.due = []string{"large"}
	f.holds("main", v1alpha1.PoolSettled, "due for rotation")
	equal(t, "a Move from an earlier plan", f.passWith(survey).Create, nil)
	f.due = nil
	equal(t, "the node retired", f.creates().Spec.Retire[0], "small")
}

func TestAnOldPlanIsCheckedAgain(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"a Pod arrived":     func(f *fixture) { f.pod("late", "n0", "1") },
		"a node left":       func(f *fixture) { f.remove("n0") },
		"the policy is new": func(f *fixture) { f.policy.Generation++ },
		"the price rose":    func(f *fixture) { f.setPrices(strings.Replace(priceList, "0.8", "1.2", 1)) },
		"prices are gone":   func(f *fixture) { f.prices = Reading{}.Prices(noon, time.Hour) },
		"another node leaves": func(f *fixture) {
			find[*karpv1.NodePool](f, "main").Spec.Disruption.Budgets[0].Nodes = "3"
			f.node("expired", "main", "c9.large").DeletionTimestamp = new(metav1.NewTime(f.now))
		},
		"a Pod is protected": func(f *fixture) {
			find[*corev1.Pod](f, "n0-0").Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := stuck(t)
			survey := f.survey()
			change(f)
			equal(t, "the Move created", f.passWith(survey).Create, nil)
		})
	}
}

// twoZones has two savings in one pool.
func twoZones(t *testing.T) *fixture {
	t.Helper()
	f := stuck(t)
	f.threeNodes("main", "m")
	for _, object := range f.objects {
		zone := map[byte]string{'n': "a", 'm': "b"}[object.GetName()[0]]
		switch object := object.(type) {
		case *corev1.Node:
			object.Labels[corev1.LabelTopologyZone] = zone
		case *corev1.Pod:
			object.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone}
		}
	}
	return f
}

func TestCooldown(t *testing.T) {
	f := twoZones(t)
	first := f.creates()
	f.holds("main", v1alpha1.PoolMoving, first.Name)
	f.succeed(first)
	f.wait(10*time.Minute - time.Second)
	f.holds("main", v1alpha1.PoolWaiting, "cools down after Move "+first.Name+" until 2030-01-02T12:10:01Z")
	f.wait(time.Second)
	f.creates()
}

func TestPodsPerHour(t *testing.T) {
	f := twoZones(t)
	f.policy.Spec.MaxPodsPerHour = new(int32(5))
	f.succeed(f.creates())
	f.wait(59 * time.Minute)
	f.holds("main", v1alpha1.PoolWaiting, "3 count against the last hour, and maxPodsPerHour is 5")
	f.wait(time.Minute)
	f.creates()
}

func TestAFailedPlanBacksOff(t *testing.T) {
	f := stuck(t)
	names := map[string]bool{}
	for _, pause := range []time.Duration{30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour, 4 * time.Hour} {
		m := f.creates()
		equal(t, "an earlier attempt of that name", names[m.Name], false)
		names[m.Name] = true
		f.fail(m, v1alpha1.CausePlanStale)
		f.wait(pause - time.Second)
		f.holds("main", v1alpha1.PoolSettled, "Move "+m.Name+" did not succeed (PlanStale)")
		f.wait(time.Second)
	}
}

func TestAMoveThatNeverStartedPausesBriefly(t *testing.T) {
	for cause, pause := range map[v1alpha1.MoveCause]time.Duration{v1alpha1.CausePlanStale: time.Minute, v1alpha1.CauseCancelled: 30 * time.Minute} {
		f := stuck(t)
		f.end(f.creates(), v1alpha1.MoveRolledBack, cause)
		f.wait(pause - time.Second)
		f.holds("main", v1alpha1.PoolSettled, "did not succeed")
		f.wait(time.Second)
		f.creates()
	}
}

func TestWithoutCurrentPricesOnlyDeletesArePlanned(t *testing.T) {
	down := errors.New("refused")
	for reason, reading := range map[PriceState]Reading{
		PricesMissing:    {},
		PricesUnreadable: {Source: "url", Err: down},
		PricesStale:      {Source: "url", Catalog: stuck(t).prices.Catalog, At: noon.Add(-61 * time.Minute), Err: down},
	} {
		f := stuck(t)
		f.prices = reading.Prices(noon, time.Hour)
		f.holds("main", v1alpha1.PoolSettled, "no saving")
		condition := meta.FindStatusCondition(f.policy.Status.Conditions, v1alpha1.ConsolidationPricesCurrent)
		equal(t, "the condition", string(condition.Status)+" "+condition.Reason, "False "+string(reason))
		equal(t, "the saving available", f.policy.Status.SavingAvailable, "")

		f.node("spare", "main", "c9.large", "1")
		equal(t, "the Move", Describe(f.creates().Spec), "retires 1 node, hands over 1 Pod")
	}
}

func TestTheMostSpecificPolicyGoverns(t *testing.T) {
	f := stuck(t)
	rival := policyNamed("rival")
	f.add(rival)
	f.holds("main", v1alpha1.PoolStopped, "calm and rival match pool main equally well")
	equal(t, "Ready", meta.FindStatusCondition(f.policy.Status.Conditions, v1alpha1.ConsolidationReady).Reason, "Conflict")

	rival.Spec.NodePoolSelector.MatchLabels = map[string]string{"pool": "main"}
	equal(t, "the Move of the wider policy", f.pass().Create, nil)
	equal(t, "its pools", len(f.policy.Status.Pools), 0)
	f.policy = rival
	equal(t, "the policy of the Move", f.creates().Spec.Policy, "rival")
}

func TestAnInvalidPolicyNamesEveryBadField(t *testing.T) {
	f := stuck(t)
	f.policy.Spec.Mode, f.policy.Spec.Cooldown, f.policy.Spec.RetryBackoff = "auto", "1d", "0s"
	f.policy.Spec.MinSaving, f.policy.Spec.MaxPodsPerHour = new(intstr.FromString("NaN%")), new(int32(0))
	f.policy.Spec.MaintenanceWindows = []rotationv1.MaintenanceWindow{{Timezone: "Mars/Olympus"}}
	for _, field := range []string{"mode:", "cooldown:", "retryBackoff:", "minSaving:", "maxPodsPerHour:", "maintenanceWindows[0].timezone"} {
		f.holds("main", v1alpha1.PoolStopped, field)
	}
}
