package savings

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// reborn makes nodes as new as if Karpenter had just launched them.
func (f *fixture) reborn(nodes ...string) {
	for _, name := range nodes {
		find[*corev1.Node](f, name).CreationTimestamp = metav1.NewTime(f.now)
	}
}

func TestAReversedConsolidationStopsThePool(t *testing.T) {
	f := stuck(t)
	m := f.creates()
	f.succeed(m)
	f.wait(5 * time.Minute)
	f.remove(m.Status.Launches[0].Node)
	f.threeNodes("main", "again")
	f.reborn("again0", "again1", "again2")
	f.holds("main", v1alpha1.PoolStopped, "Move "+m.Name+" was reversed")
	equal(t, "the reason", f.pass().Stopped["main"], v1alpha1.StopLoop)

	f.wait(24*time.Hour - time.Second)
	f.holds("main", v1alpha1.PoolStopped, "before 2030-01-03T12:05:01Z")
	f.wait(time.Second)
	f.creates()
}

func TestAFurtherSavingByKarpenterIsNoReversal(t *testing.T) {
	f := stuck(t)
	m := f.creates()
	f.succeed(m)
	f.remove(m.Status.Launches[0].Node)
	f.node("smaller", "main", "c9.xlarge", "2500m")
	f.reborn("smaller")
	f.holds("main", v1alpha1.PoolSettled, "no saving")
}

func TestAReversedReturnStopsThePoolUntilThePolicyIsEdited(t *testing.T) {
	f := fallenBack(t)
	m := f.creates()
	f.succeed(m)
	f.wait(20 * time.Minute)
	f.remove(m.Status.Launches[0].Node)
	f.node("f1", "fallback", "o9.xlarge", "2500m")
	f.holds("fallback", v1alpha1.PoolStopped, "was reversed")
	f.policy.Generation++
	f.creates()
}

func TestMovingTheSamePodsAThirdTimeStopsThePool(t *testing.T) {
	for pause, loop := range map[time.Duration]bool{2 * time.Hour: true, 4 * time.Hour: false} {
		f := newFixture(t)
		f.pool("main", 0, "c")
		f.node("large", "main", "c9.2xlarge")
		f.pod("anchor", "large", "5").OwnerReferences = nil
		for round := range 3 {
			// Something keeps putting the Pod back on a node of its own.
			name := fmt.Sprint("small", round)
			f.node(name, "main", "c9.large", "1")
			f.reborn(name)
			f.wait(pause)
			if round == 2 && loop {
				f.holds("main", v1alpha1.PoolStopped, "such as shop/small2-0, that were moved 2 times")
				break
			}
			f.succeed(f.creates())
			f.remove(name + "-0x")
		}
	}
}

func TestSuccessorsThatDoNotStartStopThePool(t *testing.T) {
	f := stuck(t)
	f.fail(f.creates(), v1alpha1.CauseSuccessorsNotReady)
	f.holds("main", v1alpha1.PoolStopped, "did not become Ready")
}
