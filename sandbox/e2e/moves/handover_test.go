package moves_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func web(s *kit.Scenario) *appsv1.Deployment {
	s.T.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	s.Get(deployment)
	return deployment
}

func drainTimeout(limit rotationv1.Duration) func(*rotationv1.RotationPolicySpec) {
	return func(p *rotationv1.RotationPolicySpec) { p.Surge.DrainTimeout = limit }
}

func TestPDBThatStartsToBlockStallsTheHandOver(t *testing.T) {
	s := scenario(t, "stall")
	fullNode(s, onCue)
	budget := s.PDB("web", 1)
	s.Settle()
	watcher := s.Watch()
	move := rotate(s)
	awaitSuccessor(s)

	s.SetPDB(budget, 0)
	start(s)
	awaitMessage(s, move, "stall/web")
	staysAt(s, watcher, 1)
	s.SetPDB(budget, 1)
	ends(s, move, v1alpha1.MoveSucceeded)

	if got := assertSmooth(s, watcher, 1, 3); got.MostMissing != 1 {
		t.Errorf("%d replicas were missing at once, want 1", got.MostMissing)
	}
}

func TestPDBThatAllowsNothingCostsNoLaunch(t *testing.T) {
	s := scenario(t, "blocked")
	_, old := fullNode(s)
	s.PDB("web", 0)
	s.Settle()
	watcher := s.Watch()

	move := s.Move(old)
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseBlocked)
	awaitMessage(s, move, "blocked/web")
	assertSmooth(s, watcher, 0, 0)
}

func TestPodsThatNeverBecomeReadyHaltThePool(t *testing.T) {
	s := scenario(t, "image")
	pool, old := fullNode(s)
	pool.BadImage(true)
	watcher := s.Watch()

	// Nothing but the halt keeps this policy from trying again.
	s.Policy(drainTimeout("30s"), func(p *rotationv1.RotationPolicySpec) {
		p.AgeThreshold, p.Surge.FailurePause, p.Surge.RetryBackoff = "1s", "1s", "1s"
	})
	move := s.AwaitMove()
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseSuccessorsNotReady)
	s.Eventually("the pool's halt raises its alert", func() bool {
		return s.Env.Metrics(t).Sum("noderotation_halted", "nodepool", pool.Name) == 1
	})
	s.Consistently("no other Move starts", aWhile, func() bool { return len(s.Moves()) == 1 })
	assertSmooth(s, watcher, 1, 1)
	if left := len(s.PodsOn(old)); left != 2 {
		t.Errorf("the old node runs %d Pods, want 2", left)
	}
}

func TestSlowStatefulSetPodKeepsItsRoom(t *testing.T) {
	s := scenario(t, "slow")
	s.Pool()
	s.StatefulSet("db", 1, "3", kit.StopsIn(time.Hour), func(p *corev1.PodTemplateSpec) {
		p.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	})
	s.Settle()
	pod := &s.Pods()[0]
	watcher := s.Watch()
	move := rotate(s)
	s.Eventually("the Pod terminates", func() bool { return s.Get(pod) && pod.DeletionTimestamp != nil })

	first := awaitRoom(s, 1)
	s.Consistently("its room is held", aWhile, func() bool { return roomHeld(s, 1) == first })
	intrude(s, "intruder", first)
	second := awaitRoom(s, 1)
	s.Cue(pod, cluster.StopAnnotation)
	ends(s, move, v1alpha1.MoveSucceeded)

	if s.Get(pod); pod.Spec.NodeName != second {
		t.Errorf("the Pod runs on %s, and its room was on %s", pod.Spec.NodeName, second)
	}
	if got := watcher.Measure(); got.Launches != 2 {
		t.Errorf("%d nodes were launched, want one for the Pod and one that the intruder took", got.Launches)
	}
}

func TestJobIsLeftToFinish(t *testing.T) {
	s := scenario(t, "job")
	s.Pool()
	s.Deployment("web", 2, "1")
	s.Settle()
	job := s.Job("batch", "1")
	s.Settle()
	watcher := s.Watch()

	move := rotate(s)
	awaitMessage(s, move, "to finish")
	staysAt(s, watcher, 2)
	s.Finish(&s.Pods("batch")[0])
	ends(s, move, v1alpha1.MoveSucceeded)

	s.Eventually("the Job has succeeded", func() bool { return s.Get(job) && job.Status.Succeeded == 1 })
	if job.Status.Failed != 0 {
		t.Errorf("%d of the Job's Pods failed", job.Status.Failed)
	}
}

func TestOwnerlessPodOutlastsTheDrainTimeout(t *testing.T) {
	s := scenario(t, "bare")
	s.Pool()
	s.Pod("bare", "1")
	s.Settle()
	watcher := s.Watch()

	move := rotate(s, drainTimeout("5s"))
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseDrainTimeout)
	assertSmooth(s, watcher, 0, 0)
}

func TestConditionGatesEachEviction(t *testing.T) {
	const synced = "example.com/Synced"
	s := scenario(t, "gate")
	s.Pool()
	s.Deployment("store", 2, "1500m", kit.Annotation(v1alpha1.ReadyConditionAnnotation, synced))
	s.PDB("store", 2)
	old := s.Settle()[0]
	sync := func() {
		s.Settle()
		for _, pod := range s.Pods() {
			s.UpdateStatus(&pod, func() {
				if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == synced }) {
					pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: synced, Status: corev1.ConditionTrue})
				}
			})
		}
	}
	sync()
	watcher := s.Watch()

	move := s.Move(old)
	s.Eventually("one Pod has moved", func() bool { return len(s.PodsOn(old)) == 1 })
	awaitMessage(s, move, synced)
	staysAt(s, watcher, 1)
	sync()
	ends(s, move, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 2)
}

func TestDeploymentChangesMidMove(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*appsv1.Deployment){
		"rollout":    func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "example.com/app:2" },
		"scale-up":   func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(5)) },
		"scale-down": func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario(t, name)
			s.Pool()
			// The Pods are small, so that a rollout makes Karpenter launch no node of its own.
			deployment := s.Deployment("web", 3, "400m", onCue)
			settle(s)
			watcher := s.Watch()
			move := rotate(s)
			awaitSuccessor(s)

			s.Update(deployment, func() { change(deployment) })
			ends(s, move, v1alpha1.MoveSucceeded)

			settle(s)
			if got := watcher.Measure(); got.Launches != 1 || got.Unschedulable != 0 {
				t.Errorf("measured %+v, want one launch and no Pod unschedulable", got)
			}
		})
	}
}
