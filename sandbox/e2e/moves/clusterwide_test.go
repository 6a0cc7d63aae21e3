package moves_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

// TestClusterWide holds the scenarios that would hold up or disturb every other. They take turns in a cluster of their own.
func TestClusterWide(t *testing.T) {
	t.Parallel()
	env := kit.Start(t, kit.Options{Operators: 1, Values: []string{"moves.max=1", "moves.maxNotReady=0"}})
	t.Run("idle", func(t *testing.T) { idleOperatorWritesNothing(env.Scenario(t, "idle")) })
	t.Run("brake", func(t *testing.T) { brakeStopsAMoveInFlight(env.Scenario(t, "brake")) })
	t.Run("cap", func(t *testing.T) { capHoldsTheSecondMove(env.Scenario(t, "cap")) })
	t.Run("quota", func(t *testing.T) { refusedPlaceholderFailsTheMove(env.Scenario(t, "quota")) })
	t.Run("backoff", func(t *testing.T) { moveBacksOffFromKarpentersDisruption(env.Scenario(t, "backoff")) })
	t.Run("not-ready", func(t *testing.T) { nothingStartsBesideADeadNode(env.Scenario(t, "not-ready")) })
}

func idleOperatorWritesNothing(s *kit.Scenario) {
	fullNode(s)
	ends(s, rotate(s), v1alpha1.MoveSucceeded)
	writes := func() []cluster.Write {
		all, err := s.Env.Writes()
		s.Must(err)
		return all
	}
	s.Eventually("the rotation's last writes are done", func() bool {
		count := len(writes())
		time.Sleep(aWhile)
		return len(writes()) == count
	})

	count := len(writes())
	time.Sleep(35 * time.Second)

	for _, write := range writes()[count:] {
		s.T.Errorf("the idle operator wrote: %s %s", write.Verb, write.RequestURI)
	}
}

func brakeStopsAMoveInFlight(s *kit.Scenario) {
	fullNode(s, onCue)
	watcher := s.Watch()
	move := rotate(s)
	awaitSuccessor(s)

	s.Env.MustCLI(s.T, "pause")
	awaitMessage(s, move, "paused")
	start(s)
	staysAt(s, watcher, 1)
	if on := s.Env.Metrics(s.T).Sum("belay_brake_on"); on != 1 {
		s.T.Errorf("belay_brake_on is %v", on)
	}
	s.Env.MustCLI(s.T, "resume")
	ends(s, move, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 3)
}

func capHoldsTheSecondMove(s *kit.Scenario) {
	pool := s.Pool()
	s.Deployment("web", 2, "3")
	nodes := s.Settle()
	watcher := s.Watch()
	pool.HoldBoot(true)
	first := s.Move(nodes[0])
	awaitLaunch(s)

	second := s.Move(nodes[1])
	awaitMessage(s, second, "--max-moves")
	if second.Status.Phase != v1alpha1.MovePending || s.Node(nodes[1]).Spec.Unschedulable {
		s.T.Errorf("the second Move has started: it is %s", second.Status.Phase)
	}
	pool.HoldBoot(false)
	s.AwaitPhase(first, v1alpha1.MoveSucceeded)
	ends(s, second, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 2, 2)
}

func refusedPlaceholderFailsTheMove(s *kit.Scenario) {
	fullNode(s)
	watcher := s.Watch()
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: kit.Namespace, Name: "tight"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}
	s.Create(quota)
	s.Eventually("the quota is in force", func() bool { return s.Get(quota) && len(quota.Status.Used) > 0 })

	move := rotate(s)
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CausePlaceholderRefused)
	if !strings.Contains(move.Status.Message, "exceeded quota: tight") {
		s.T.Errorf("the Move does not name the quota: %s", move.Status.Message)
	}
	assertSmooth(s, watcher, 0, 0)
}

func nothingStartsBesideADeadNode(s *kit.Scenario) {
	_, old := fullNode(s)
	idle := s.Pool(kit.Suffix("idle"), kit.Static(1))
	dead := slices.DeleteFunc(s.Settle(), func(name string) bool { return name == old })[0]
	s.KillNode(dead)

	move := s.Move(old)
	awaitMessage(s, move, "not Ready")
	s.Consistently("the Move waits", aWhile, func() bool { return s.Get(move) && move.Status.Phase == v1alpha1.MovePending })
	idle.Change(kit.Static(0))

	ends(s, move, v1alpha1.MoveSucceeded)
}
