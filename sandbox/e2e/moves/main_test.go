// Package moves_test runs Moves against real Karpenter. Scenarios are held at the step that they disturb by a gate,
// not by timing: a node that does not boot, a freeze, or a Pod that does not start until it is told to.
package moves_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMain(m *testing.M) { kit.Main(m, kit.Options{Operators: 1}) }

// aWhile is how long a test watches to see that something does not happen.
const aWhile = 5 * time.Second

func scenario(t *testing.T, name string) *kit.Scenario {
	t.Parallel()
	return kit.Shared(t).Scenario(t, name)
}

// fullNode makes a pool with one node that three Pods fill.
func fullNode(s *kit.Scenario, options ...kit.PodOption) (pool *kit.Pool, node string) {
	s.T.Helper()
	pool = s.Pool()
	s.Deployment("web", 3, "1200m", options...)
	return pool, settle(s)[0]
}

// spareNode makes a node with 3.4 CPUs that nothing can use until free is called.
func spareNode(s *kit.Scenario, options ...kit.PodOption) (node string, free func()) {
	s.T.Helper()
	s.Pod("resident", "500m", options...)
	filler := s.Pod("filler", "3400m", options...)
	node = s.Settle()[0]
	return node, func() {
		s.Delete(filler)
		s.Settle()
	}
}

// rotate has a RotationPolicy start one Move, and no other after it.
func rotate(s *kit.Scenario, changes ...func(*rotationv1.RotationPolicySpec)) *v1alpha1.Move {
	s.T.Helper()
	policy := s.Policy(append(changes, kit.RotateOnce)...)
	move := s.AwaitMove()
	s.Update(policy, func() { policy.Spec.AgeThreshold = "100h" })
	return move
}

// onCue makes Pods that are bound and then wait for start.
var onCue = kit.StartsIn(time.Hour)

// start lets the Pods that are bound by now become Ready.
func start(s *kit.Scenario) {
	s.T.Helper()
	for _, pod := range s.Pods() {
		if waitsForCue(pod) {
			s.Cue(&pod, cluster.StartAnnotation)
		}
	}
}

func waitsForCue(pod corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Annotations[cluster.StartAnnotation] == time.Hour.String()
}

// settle is Settle for Pods that start on cue.
func settle(s *kit.Scenario) []string {
	s.T.Helper()
	s.Await("the scenario has settled", func() error {
		start(s)
		return s.Settled()
	})
	return s.NodeNames()
}

// awaitSuccessor waits until the hand-over stands still at a successor that starts on cue.
func awaitSuccessor(s *kit.Scenario) {
	s.T.Helper()
	s.Eventually("a successor is bound", func() bool { return slices.ContainsFunc(s.Pods(), waitsForCue) })
}

// awaitLaunch waits until Karpenter has launched a node besides those that exist. The pool's boot must be held.
func awaitLaunch(s *kit.Scenario) {
	s.T.Helper()
	nodes := len(s.Nodes())
	s.Eventually("a node is launched", func() bool {
		claims := s.Claims()
		return len(claims) > nodes && !slices.ContainsFunc(claims, func(c karpv1.NodeClaim) bool { return c.Status.ProviderID == "" })
	})
}

// heldMove is a rotation that has its room on a new node and has evicted nothing.
type heldMove struct {
	*v1alpha1.Move
	room   string
	resume func()
}

func holdWithRoom(s *kit.Scenario, pool *kit.Pool, changes ...func(*rotationv1.RotationPolicySpec)) heldMove {
	s.T.Helper()
	pool.HoldBoot(true)
	move := rotate(s, changes...)
	awaitLaunch(s)
	thaw := pool.Freeze()
	s.Eventually("the freeze holds the Move", func() bool { return s.Get(move) && move.Status.Held })
	pool.HoldBoot(false)
	return heldMove{Move: move, room: awaitRoom(s, len(s.PodsOn(move.Spec.Retire[0]))), resume: thaw}
}

// awaitRoom waits until there are just that many placeholders, each holding one Pod's room, and returns a node of theirs.
func awaitRoom(s *kit.Scenario, pods int) (node string) {
	s.T.Helper()
	s.Eventually("room is held", func() bool {
		node = roomHeld(s, pods)
		return node != ""
	})
	return node
}

func roomHeld(s *kit.Scenario, pods int) (node string) {
	s.T.Helper()
	placeholders := s.Placeholders()
	if len(placeholders) != pods || slices.ContainsFunc(placeholders, func(p corev1.Pod) bool {
		return !kit.Ready(&p) || p.Labels[v1alpha1.PlaceholderLabel] != "room"
	}) {
		return ""
	}
	return placeholders[0].Spec.NodeName
}

func awaitMessage(s *kit.Scenario, move *v1alpha1.Move, text string) {
	s.T.Helper()
	s.Await("the Move says "+text, func() error {
		if s.Get(move); !strings.Contains(move.Status.Message, text) {
			return fmt.Errorf("it is %s and says %q", move.Status.Phase, move.Status.Message)
		}
		return nil
	})
}

var outcomes = map[v1alpha1.MovePhase]struct {
	label  string
	counts kit.Outcomes
}{
	v1alpha1.MoveSucceeded:  {"success", kit.Outcomes{Success: 1}},
	v1alpha1.MoveRolledBack: {"failure", kit.Outcomes{Failure: 1}},
	v1alpha1.MoveExpired:    {"expired", kit.Outcomes{Expired: 1}},
}

// ends lets the Move run to its end, and checks that it leaves nothing behind and that the metrics tell that end.
func ends(s *kit.Scenario, move *v1alpha1.Move, phase v1alpha1.MovePhase, except ...string) {
	s.T.Helper()
	s.Eventually("the Move has finished", func() bool {
		start(s)
		return s.Get(move) && move.Status.Phase.Finished()
	})
	s.AwaitPhase(move, phase)
	if phase != v1alpha1.MoveRolledBack {
		s.Eventually("the old node is gone", func() bool { return !slices.Contains(s.NodeNames(), move.Spec.Retire[0]) })
	}
	s.AssertClean(except...)

	outcome := outcomes[phase]
	s.Eventually("belay_moves_completed_total counts the Move", func() bool {
		return s.Env.Metrics(s.T).Sum("belay_moves_completed_total", "reason", string(move.Spec.Reason), "outcome", outcome.label) > 0
	})
	if !move.Spec.Reason.Rotation() {
		outcome.counts = kit.Outcomes{}
	}
	s.AssertOutcomes(outcome.counts)
}

func assertCause(s *kit.Scenario, move *v1alpha1.Move, causes ...v1alpha1.MoveCause) {
	s.T.Helper()
	if !slices.Contains(causes, move.Status.Cause) {
		s.T.Errorf("the cause is %s (%s), want one of %v", move.Status.Cause, move.Status.Message, causes)
	}
}

// assertSmooth checks that the Pods were moved once each, that none lacked room and that no PDB was broken.
func assertSmooth(s *kit.Scenario, watcher *kit.Watcher, launches, pods int) kit.Measure {
	s.T.Helper()
	got := watcher.Measure()
	if got.Launches != launches || got.Stopped != pods || got.Unschedulable != 0 || len(got.Breaches) != 0 {
		s.T.Errorf("measured %+v, want %d launches, %d Pods stopped, none unschedulable and no breach", got, launches, pods)
	}
	return got
}

func staysAt(s *kit.Scenario, watcher *kit.Watcher, stopped int) {
	s.T.Helper()
	s.Consistently(fmt.Sprintf("%d Pods have been stopped", stopped), aWhile, func() bool { return watcher.Measure().Stopped == stopped })
}
