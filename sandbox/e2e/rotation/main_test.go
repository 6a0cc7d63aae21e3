// Package rotation tests RotationPolicies end to end, on real Karpenter.
package rotation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

// quiet is how long a test watches for something that must not happen. The controller makes two passes a second.
const quiet = 4 * time.Second

func TestMain(m *testing.M) {
	// The scenarios run side by side, and must not wait for each other's Moves.
	kit.Main(m, kit.Options{Operators: 1, Values: []string{"moves.max=100"}})
}

func scenario(t *testing.T, name string) *kit.Scenario {
	t.Helper()
	t.Parallel()
	return kit.Shared(t).Scenario(t, name)
}

// noDrift keeps Karpenter from replacing the nodes itself when a test edits their pool.
var noDrift = kit.Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}})

// shortLived gives the scenario's present nodes the pool's lifetime, and later ones a long one. So the present ones
// are due under an automatic threshold, and their replacements are not.
func shortLived(s *kit.Scenario, pool *kit.Pool) []string {
	s.T.Helper()
	nodes := s.Settle()
	pool.Change(kit.ExpireAfter(480 * time.Hour))
	return nodes
}

// daily is a window that is open between these times, which are cut to whole minutes, on every day.
func daily(from, to time.Time) []nrv1.MaintenanceWindow {
	return []nrv1.MaintenanceWindow{{
		Timezone: "UTC", Days: []nrv1.Weekday{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"},
		Start: from.UTC().Format("15:04"), End: to.UTC().Format("15:04"),
	}}
}

// minuteAfter is the first whole minute that is at least this far away.
func minuteAfter(wait time.Duration) time.Time {
	return time.Now().Add(wait + time.Minute).Truncate(time.Minute)
}

func poolStatus(s *kit.Scenario, policy *nrv1.RotationPolicy) nrv1.PoolStatus {
	s.T.Helper()
	// Reading into an object that has been read before would keep fields that have gone since.
	fresh := &nrv1.RotationPolicy{}
	fresh.Name = policy.Name
	if !s.Get(fresh) || len(fresh.Status.Pools) == 0 {
		return nrv1.PoolStatus{}
	}
	return fresh.Status.Pools[0]
}

// awaitReason waits until the pool's status gives the reason, for the pool or for a node, with the text in its message.
func awaitReason(s *kit.Scenario, policy *nrv1.RotationPolicy, reason, text string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("the status gives %s with %q", reason, text), func() error {
		status := poolStatus(s, policy)
		reasons := slices.Concat(status.Waiting, status.Warnings)
		for _, node := range status.PassedOver {
			reasons = append(reasons, node.Reasons...)
		}
		if !slices.ContainsFunc(reasons, func(r nrv1.Reason) bool { return r.Reason == reason && strings.Contains(r.Message, text) }) {
			return fmt.Errorf("it gives %v", reasons)
		}
		return nil
	})
}

// awaitMetric waits for a noderotation_ metric of the scenario's pool.
func awaitMetric(s *kit.Scenario, name string, want float64, labels ...string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("%s is %v", name, want), func() error {
		metrics := s.Env.Metrics(s.T)
		if got := metrics.Sum("noderotation_"+name, append(labels, "nodepool", s.Name)...); got != want || metrics["noderotation_"+name] == nil {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

// awaitMoves waits until the scenario has had this many Moves, and returns the last of them.
func awaitMoves(s *kit.Scenario, count int) *v1alpha1.Move {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("there are %d Moves", count), func() bool { return len(s.Moves()) >= count })
	return &s.Moves()[count-1]
}

func staysAt(s *kit.Scenario, moves int) {
	s.T.Helper()
	s.Consistently(fmt.Sprintf("there are %d Moves", moves), quiet, func() bool { return len(s.Moves()) == moves })
}

func assertUntouched(s *kit.Scenario, watcher *kit.Watcher) {
	s.T.Helper()
	if measure := watcher.Measure(); measure.Stopped+measure.Launches > 0 {
		s.T.Fatalf("%d Pods were stopped and %d nodes launched, want none", measure.Stopped, measure.Launches)
	}
}
