package kit_test

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

// These tests run no operator. They show that the sandbox does what scenarios rely on, and that the measurements and
// the leak check can fail.
func TestMain(m *testing.M) { kit.Main(m, kit.Options{}) }

func scenario(t *testing.T, name string) *kit.Scenario {
	t.Parallel()
	return kit.Shared(t).Scenario(t, name)
}

func TestNodesReportTheirTrueSize(t *testing.T) {
	s := scenario(t, "size")
	s.Pool(kit.ExtraCPU("50m"))
	s.Deployment("web", 1, "1")
	node := s.Node(s.Settle()[0])
	claim := s.ClaimOf(node.Name)

	for what, figures := range map[string][2]int64{
		"capacity":            {node.Status.Capacity.Cpu().MilliValue(), 4000},
		"allocatable":         {node.Status.Allocatable.Cpu().MilliValue(), 3950},
		"claim's allocatable": {claim.Status.Allocatable.Cpu().MilliValue(), 3900},
		"Pod slots":           {node.Status.Allocatable.Pods().Value(), 56},
	} {
		if figures[0] != figures[1] {
			t.Errorf("%s is %d, want %d", what, figures[0], figures[1])
		}
	}
	if ip, err := netip.ParseAddr(s.Pods()[0].Status.PodIP); err != nil || !ip.IsLoopback() {
		t.Errorf("the Pod's address is %v (%v), want a loopback one", ip, err)
	}
}

func TestWatcherSeesWhatDeletingANodeCosts(t *testing.T) {
	s := scenario(t, "cost")
	pool := s.Pool()
	s.Deployment("web", 2, "1", kit.StartsIn(time.Second), kit.StopsIn(time.Second))
	s.Service("web")
	old := s.Settle()
	watcher := s.Watch()

	pool.Change(kit.Boot(3 * time.Second))
	s.Delete(s.ClaimOf(old[0]))
	s.Eventually("the old node is gone", func() bool { return len(s.PodsOn(old[0])) == 0 })
	s.Settle()

	got := watcher.Measure()
	if got.Launches != 1 || got.Stopped != 2 || got.MostMissing != 2 {
		t.Errorf("measured %+v, want 1 launch and 2 Pods stopped together", got)
	}
	if got.Waiting == 0 || got.ReadyLost < got.Waiting || got.Outage == 0 {
		t.Errorf("measured %+v, want waiting, lost replicas and an outage", got)
	}
}

func TestWatcherSeesABreach(t *testing.T) {
	s := scenario(t, "breach")
	s.Pool()
	s.Deployment("web", 2, "1")
	s.PDB("web", 0)
	s.Settle()
	watcher := s.Watch()

	s.Delete(&s.Pods()[0])
	if got := watcher.Measure(); len(got.Breaches) != 1 {
		t.Errorf("breaches are %q, want one", got.Breaches)
	}
}

func TestShortageMakesKarpenterFallBack(t *testing.T) {
	s := scenario(t, "shortage")
	s.Pool(kit.Weight(10), kit.Zones(cluster.ZoneA)).RunOutOf(cluster.ZoneA)
	fallback := s.Pool(kit.Suffix("fallback"), kit.Families("amd64", "o"))
	s.Deployment("web", 1, "1")

	if got := s.Node(s.Settle()[0]).Labels[karpv1.NodePoolLabelKey]; got != fallback.Name {
		t.Errorf("the node is in pool %s, want %s", got, fallback.Name)
	}
	s.AwaitEvent("InsufficientCapacityError", cluster.ZoneA)
}

func TestPodsFollowTheirScript(t *testing.T) {
	s := scenario(t, "script")
	s.Pool(kit.Static(1), kit.Zones(cluster.ZoneB))
	s.ZonalStatefulSet("db", []string{cluster.ZoneB}, "1")
	job := s.Job("batch", "1", kit.RunsFor(time.Second))
	sick := s.Pod("sick", "1", kit.NeverReady)
	s.Settle()

	s.Eventually("the Job has succeeded", func() bool { return s.Get(job) && job.Status.Succeeded == 1 })
	if s.Get(sick); sick.Status.Phase != corev1.PodRunning || kit.Ready(sick) {
		t.Errorf("the Pod is %s with %v, want it running but not Ready", sick.Status.Phase, sick.Status.Conditions)
	}
}

func TestBadImageAndDeadNode(t *testing.T) {
	s := scenario(t, "faults")
	s.Pool().BadImage(true)
	pod := s.Pod("web", "1")
	node := s.Node(s.Settle()[0])
	if s.Get(pod); kit.Ready(pod) {
		t.Error("a Pod is Ready on a bad image")
	}

	s.KillNode(node.Name)
	s.Eventually("the node is tainted", func() bool { return s.Get(node) && len(node.Spec.Taints) > 0 })
	s.Delete(pod)
	s.Consistently("the Pod cannot stop", 2*time.Second, func() bool { return s.Get(pod) })
}

func TestLeaksAreFound(t *testing.T) {
	s := scenario(t, "leaks")
	s.Pool(kit.Static(1))
	node := s.Node(s.Settle()[0])
	s.Update(node, func() { node.Spec.Unschedulable = true })
	s.Annotate(node, "belay.sh/move", "lost")

	if leaks := s.Leaks(); len(leaks) != 3 {
		t.Errorf("leaks are %q, want the mark, the cordon and the empty node", leaks)
	}
}
