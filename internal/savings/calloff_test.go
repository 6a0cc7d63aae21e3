package savings

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
)

func TestAProposalIsWithdrawn(t *testing.T) {
	for reason, change := range map[string]func(*fixture){
		"its policy was changed":        func(f *fixture) { f.policy.Generation++ },
		"no longer governs":             func(f *fixture) { f.add(policyNamed("rival")) },
		"no maintenance window is open": func(f *fixture) { f.wait(time.Hour) },
		"due for rotation":              func(f *fixture) { f.due = []string{"n2"} },
		"not in the plan":               func(f *fixture) { f.pod("late", "n0", "1") },
		"saves nothing":                 func(f *fixture) { f.setPrices(strings.Replace(priceList, "0.8", "1.2", 1)) },
		"no current prices":             func(f *fixture) { f.prices = Reading{}.Prices(noon, time.Hour) },
	} {
		t.Run(reason, func(t *testing.T) {
			f := stuck(t)
			f.policy.Spec.Mode, f.policy.Spec.MaintenanceWindows = v1alpha1.ConsolidationApprove, nights
			f.wait(10 * time.Hour)
			m := f.creates()
			change(f)
			f.callsOff(m, true, reason)
		})
	}
}

func TestAnApprovedMoveIsCancelledSoThatItsReasonStays(t *testing.T) {
	f := stuck(t)
	f.policy.Spec.Mode = v1alpha1.ConsolidationApprove
	m := f.creates()
	m.Spec.Approval, f.due = v1alpha1.ApprovalGranted, []string{"n0"}
	f.callsOff(m, false, "due for rotation")
}

func TestADearerNodeCancelsAMoveUntilAPodHasMoved(t *testing.T) {
	for reason, change := range map[string]func(*fixture, *v1alpha1.Move){
		"cost $1.3000/h and the old ones $1.2000/h": func(f *fixture, _ *v1alpha1.Move) { f.setPrices(strings.Replace(priceList, "0.8", "1.3", 1)) },
		"is not known": func(f *fixture, m *v1alpha1.Move) {
			f.node("answer", "main", "c9.2xlarge").Labels["karpenter.sh/capacity-type"] = "reserved"
			m.Status.Launches[0].Node = "answer"
		},
	} {
		f := stuck(t)
		m := f.creates()
		f.start(m)
		equal(t, "the Moves called off at the planned price", len(f.pass().CallOffs), 0)
		change(f, m)
		f.callsOff(m, false, reason)
		m.Status.Phase, m.Status.Pods[0].State = v1alpha1.MoveHandingOver, v1alpha1.PodLeaving
		equal(t, "the Moves called off after an eviction", len(f.pass().CallOffs), 0)
	}
}

func TestRotationComesFirst(t *testing.T) {
	f := stuck(t)
	m := f.creates()
	f.start(m)
	f.due = []string{"n1"}
	f.callsOff(m, false, "node n1 is due for rotation")

	m.Status.Phase, m.Status.ProgressAt = v1alpha1.MoveHandingOver, new(metav1.NewTime(f.now))
	equal(t, "the Moves called off while Pods are moving", len(f.pass().CallOffs), 0)
	f.wait(3 * time.Minute)
	f.callsOff(m, false, "node n1 is due for rotation")
}

func TestAMoveInFlightIsWatchedWhileThereIsNoPlan(t *testing.T) {
	f := stuck(t)
	m := f.creates()
	f.start(m)
	f.due = []string{"n1"}
	equal(t, "the Moves called off", len(f.passWith(nil).CallOffs), 1)
	equal(t, "the state", f.status("main").State, v1alpha1.PoolMoving)
}

func TestOrphans(t *testing.T) {
	f := stuck(t)
	m := f.creates()
	equal(t, "the orphans of a live policy", len(Orphans(f.world().Snap)), 0)
	f.remove(f.policy.Name)
	equal(t, "the orphans", len(Orphans(f.world().Snap)), 1)
	f.start(m)
	equal(t, "the orphans in flight", len(Orphans(f.world().Snap)), 0)
}
