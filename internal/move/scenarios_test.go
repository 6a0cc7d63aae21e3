package move_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

var brake = &v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: "pause"}}

// faultless runs a world in which nothing goes wrong but what the test arranges.
func faultless(w *world) *schedule {
	return &schedule{rng: rand.New(rand.NewPCG(1, 1)), shell: shell{
		world: w, refusals: map[string][]move.Refusal{}, nextFault: func() fault { return noFault }, calm: true,
	}}
}

// begin makes a Move that is named after its node, and has the default time-outs.
func (s *schedule) begin(node string, changes ...func(*v1alpha1.MoveSpec)) {
	m := &v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: v1alpha1.MoveSpec{Retire: []string{node}}}
	for _, change := range changes {
		change(&m.Spec)
	}
	s.now = s.now.Add(time.Minute)
	s.put(m)
}

func (s *schedule) until(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for i := 0; !reached(); i++ {
		if s.round(); i == 100 {
			s.violate("it never came to pass")
			s.report(t, what)
		}
	}
}

func (s *schedule) untilPhase(t *testing.T, phase v1alpha1.MovePhase) {
	t.Helper()
	s.until(t, "the phase "+string(phase), func() bool { return s.moves["old"].Status.Phase == phase })
}

func (s *schedule) cancel() {
	edit(s.world, s.moves["old"], func(m *v1alpha1.Move) { m.Spec.Cancel = "changed my mind" })
}

// endsWith runs the Move "old" to its end, and checks that nothing is left.
func (s *schedule) endsWith(t *testing.T, cause v1alpha1.MoveCause, message string) {
	t.Helper()
	s.finish()
	if status := s.moves["old"].Status; status.Cause != cause || !strings.Contains(status.Message, message) {
		s.violate("it ended with %q and %q, want %q and %q", status.Cause, status.Message, cause, message)
	}
	s.report(t, "the Move")
}

func (s *schedule) assertInService(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if claim := s.claims[name]; claim == nil || claim.DeletionTimestamp != nil {
			t.Errorf("node %s was removed:\n%s", name, strings.Join(s.log, "\n"))
		}
	}
}

func is[E move.Effect](effect move.Effect) bool { _, ok := effect.(E); return ok }

// addWorkload runs an app on the emptiest nodes.
func (w *world) addWorkload(name string, replicas int, cpu int64) {
	w.saveApp(&app{name: name, kind: snapshot.KindDeployment, replicas: replicas, cpu: cpu, maxUnavailable: -1})
	w.runWorkloads()
	w.runScheduler()
	w.runKubelets()
}

// staticPair is a static pool whose node "old" runs three Pods, and whose node "other" runs one.
func staticPair() *schedule {
	s := faultless(threePods())
	s.addNode(s.addClaim("other"))
	s.addWorkload("big", 1, nodeCPU)
	s.setReplicas(2)
	return s
}

func TestAStaticPoolGivesBackTheBadNodeAndNoOther(t *testing.T) {
	s := staticPair()
	s.badImage = true
	s.begin("old")
	s.until(t, "a successor is bound", func() bool {
		return slices.ContainsFunc(s.moves["old"].Status.Pods, func(e v1alpha1.HandOver) bool { return e.State == v1alpha1.PodStarting })
	})
	s.now = s.now.Add(2 * time.Hour)
	s.endsWith(t, v1alpha1.CauseSuccessorsNotReady, "")
	s.assertInService(t, "old", "other")
}

func TestAStaticPoolKeepsItsOtherNodesWhenFinishedPodsLinger(t *testing.T) {
	s := staticPair()
	for _, name := range []string{"done-1", "done-2"} {
		pod := s.newPod(&app{name: name, kind: snapshot.KindJob}, 0)
		pod.Spec.NodeName, pod.Status.Phase = "old", corev1.PodSucceeded
		s.put(pod)
	}
	s.begin("old")
	s.until(t, "a node is scaled down", func() bool {
		return slices.ContainsFunc(inOrder(s.claims), func(c *karpv1.NodeClaim) bool { return c.DeletionTimestamp != nil })
	})
	s.assertInService(t, "other")
}

func TestAPartialMoveAddsNoReplicaThatItCouldNotGiveBack(t *testing.T) {
	s := staticPair()
	s.editPod("web-0", func(p *corev1.Pod) { p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"} })
	s.begin("old", func(spec *v1alpha1.MoveSpec) { spec.Mode = v1alpha1.ModePartial })
	s.endsWith(t, v1alpha1.CauseNoRoom, "fits on no other node")
	s.assertInService(t, "old", "other")
}

func TestAPodThatGoesLateStillHasTimeToStart(t *testing.T) {
	s := faultless(threePods())
	s.begin("old")
	s.denies = is[move.Evict]
	s.untilPhase(t, v1alpha1.MoveHandingOver)
	s.denies = nil
	for name := range s.nodes {
		s.broken[name] = true
	}
	s.until(t, "the room is held again", func() bool {
		return len(s.podsWhere(func(p *corev1.Pod) bool { return isPlaceholder(p) && p.Status.Phase == corev1.PodRunning })) == 3
	})
	edit(s.world, s.moves["old"], func(m *v1alpha1.Move) { m.Status.ProgressAt = new(metav1.NewTime(s.now.Add(-59 * time.Minute))) })
	s.until(t, "a Pod has left", func() bool { return len(s.occupants("old")) == 2 })
	s.now = s.now.Add(30 * time.Minute)
	if s.round(); s.moves["old"].Status.Cause != "" {
		t.Errorf("the successor got half the drain time-out: %s", s.moves["old"].Status.Message)
	}
}

func TestAPodThatGrowsGetsALargerPlaceholder(t *testing.T) {
	s := faultless(threePods())
	s.begin("old")
	s.untilPhase(t, v1alpha1.MoveHandingOver)
	s.editPod("web-2", func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = cpu(1500) })
	s.endsWith(t, "", "retired")
}

func TestALiftedCordonIsPutBackHoweverLongTheMoveWasHeld(t *testing.T) {
	s := faultless(threePods())
	s.begin("old")
	s.untilPhase(t, v1alpha1.MoveHandingOver)
	s.put(brake.DeepCopy())
	for range 10 {
		s.round()
	}
	s.now = s.now.Add(time.Hour)
	edit(s.world, s.nodes["old"], func(n *corev1.Node) { n.Spec.Unschedulable = false })
	s.endsWith(t, "", "retired")
}

func TestADeleteThatIsRefusedPutsTheNodeBack(t *testing.T) {
	s := faultless(threePods())
	s.denies = is[move.DeleteClaim]
	s.begin("old")
	s.untilPhase(t, v1alpha1.MoveRetiring)
	s.now = s.now.Add(2 * time.Hour)
	s.endsWith(t, v1alpha1.CauseBlocked, "refuses to delete the NodeClaim old")
}

func TestARollbackThatIsRefusedEnds(t *testing.T) {
	s := faultless(threePods())
	s.denies = is[move.DeleteClaim]
	s.begin("old")
	s.until(t, "a node is launched", func() bool { return len(s.nodes) == 2 })
	s.cancel()
	s.until(t, "its delete is refused", func() bool { return len(s.refusals["old"]) > 0 })
	s.now, s.calm = s.now.Add(2*time.Hour), false
	s.endsWith(t, v1alpha1.CauseCancelled, "refuses to delete the NodeClaim new")
}

func TestTheBrakeHoldsARetirementAndItCanBeCalledOff(t *testing.T) {
	for name, s := range map[string]*schedule{"dynamic": faultless(threePods()), "static": staticPair()} {
		t.Run(name, func(t *testing.T) {
			s.denies = func(effect move.Effect) bool {
				return s.moves["old"].Status.Phase == v1alpha1.MoveRetiring && (is[move.DeleteClaim](effect) || is[move.ScalePool](effect))
			}
			s.begin("old")
			s.untilPhase(t, v1alpha1.MoveRetiring)
			s.put(brake.DeepCopy())
			s.denies, s.now = nil, s.now.Add(2*time.Hour)
			for range 10 {
				s.round()
			}
			s.assertInService(t, "old")
			s.cancel()
			s.untilPhase(t, v1alpha1.MoveRolledBack)
			s.endsWith(t, v1alpha1.CauseCancelled, "")
		})
	}
}

func TestCancellingDoesNotWaitForKarpentersDrain(t *testing.T) {
	s := faultless(threePods())
	s.apps[0].maxUnavailable = 0
	s.begin("old", func(spec *v1alpha1.MoveSpec) { spec.Mode = v1alpha1.ModeForceful })
	s.until(t, "the drain has begun", func() bool { return s.claims["old"].DeletionTimestamp != nil })
	s.cancel()
	s.untilPhase(t, v1alpha1.MoveSucceeded)
	s.endsWith(t, "", "Karpenter has not finished the drain")
}

func TestAnOrphanIsNotEvictedPastTheBrakeOrItsProtection(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*world, *corev1.Pod)
		evicted bool
	}{
		"free":      {func(*world, *corev1.Pod) {}, true},
		"braked":    {func(w *world, _ *corev1.Pod) { w.put(brake.DeepCopy()) }, false},
		"protected": {func(_ *world, p *corev1.Pod) { p.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true" }, false},
		"adoptable": {func(w *world, _ *corev1.Pod) {
			set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: appSpace, Name: "set"}}
			set.Spec.Template.Labels = map[string]string{hashLabel: "hash"}
			w.put(set)
		}, false},
	} {
		w := threePods()
		w.editPod("web-0", func(p *corev1.Pod) {
			p.Annotations = map[string]string{v1alpha1.DetachedAnnotation: "hash", v1alpha1.MoveAnnotation: "gone"}
			test.arrange(w, p)
		})
		effects := slices.Concat(move.Sweep(w.store.Snapshot(), homeSpace, nil, w.now)...)
		if evicted := slices.ContainsFunc(effects, is[move.Evict]); evicted != test.evicted {
			t.Errorf("%s: evicted %t, want %t", name, evicted, test.evicted)
		}
	}
}

func TestTwoMovesDoNotOpenGapsThatCouldBeConfused(t *testing.T) {
	s := faultless(newWorld())
	s.addNode(s.addClaim("old"))
	s.addWorkload("large", 1, 3500)
	s.addNode(s.addClaim("older"))
	s.addWorkload("small", 1, 1000)
	s.begin("old")
	s.begin("older")
	s.round()
	s.put(brake.DeepCopy())
	s.until(t, "both have their room", func() bool {
		return len(s.podsWhere(func(p *corev1.Pod) bool { return roleOf(p) == move.RoleRoom && p.Status.Phase == corev1.PodRunning })) == 2
	})
	s.store.Delete(brake)
	s.round()
	if leaving := s.podsWhere(func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil }); len(leaving) != 1 {
		t.Errorf("%d Pods were evicted together, want 1", len(leaving))
	}
	s.endsWith(t, "", "retired")
}
