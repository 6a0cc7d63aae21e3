package moves_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func surgePods(p *rotationv1.RotationPolicySpec) { p.Surge.Pods = true }

func surgeMove(m *v1alpha1.MoveSpec) { m.Surge.Pods = true }

// singleton makes a node with one replica behind a Service.
func singleton(s *kit.Scenario, options ...kit.PodOption) (node string) {
	s.T.Helper()
	s.Pool()
	s.Deployment("web", 1, "3", append([]kit.PodOption{kit.StartsIn(time.Second)}, options...)...)
	s.Service("web")
	return settle(s)[0]
}

func TestOneReplicaStaysUp(t *testing.T) {
	s := scenario(t, "single")
	singleton(s)
	generation := web(s).Generation
	watcher := s.Watch()

	ends(s, rotate(s, surgePods), v1alpha1.MoveSucceeded)

	if got := assertSmooth(s, watcher, 1, 1); got.Outage != 0 {
		t.Errorf("the Service had no ready endpoint for %s", got.Outage)
	}
	if got := web(s).Generation; got != generation {
		t.Errorf("the Deployment's spec was edited: its generation went from %d to %d", generation, got)
	}
}

func TestOneReplicaThatMustNotRunTwiceIsEvictedFirst(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*kit.Scenario){
		"opt-out": func(s *kit.Scenario) { singleton(s, kit.Annotation(v1alpha1.SurgeAnnotation, "false")) },
		"volume":  func(s *kit.Scenario) { singleton(s, kit.Mounts(s.Volume("data", kit.ScenarioLabel, s.Name))) },
		"stateful": func(s *kit.Scenario) {
			s.Pool()
			s.StatefulSet("web", 1, "3", kit.StartsIn(time.Second))
			s.Service("web")
			s.Settle()
		},
		"no-surge": func(s *kit.Scenario) {
			singleton(s)
			deployment := web(s)
			s.Update(deployment, func() {
				deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
			})
		},
		"recreate": func(s *kit.Scenario) {
			singleton(s)
			deployment := web(s)
			s.Update(deployment, func() {
				deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario(t, name)
			prepare(s)
			watcher := s.Watch()

			ends(s, rotate(s, surgePods), v1alpha1.MoveSucceeded)

			// A StatefulSet's successor may meet its own placeholder for a moment, and count as unschedulable.
			if got := watcher.Measure(); got.Launches != 1 || got.Stopped != 1 || got.Outage == 0 || got.Unschedulable != 0 && name != "stateful" {
				t.Errorf("measured %+v, want one launch, and the old Pod stopped before its successor was Ready", got)
			}
		})
	}
}

func TestOneReplicaPassesItsPDBOnlyByOptingIn(t *testing.T) {
	s := scenario(t, "past-pdb")
	old := singleton(s)
	s.PDB("web", 0)
	s.Settle()
	watcher := s.Watch()

	refused := s.Move(old, surgeMove)
	ends(s, refused, v1alpha1.MoveRolledBack)
	assertCause(s, refused, v1alpha1.CauseBlocked)
	assertSmooth(s, watcher, 0, 0)

	s.Annotate(&s.Pods()[0], v1alpha1.SurgePastPDBAnnotation, "true")
	ends(s, s.Move(old, surgeMove), v1alpha1.MoveSucceeded)
	if got := assertSmooth(s, watcher, 1, 1); got.Outage != 0 {
		t.Errorf("the Service had no ready endpoint for %s", got.Outage)
	}
}

func TestUndoGivesTheOneReplicaBack(t *testing.T) {
	s := scenario(t, "reattach")
	old := singleton(s, onCue)
	pod := s.Pods()[0]
	watcher := s.Watch()
	move := s.Move(old, surgeMove)
	awaitSuccessor(s)

	s.Delete(move)

	assertOnlyReplica(s, pod.Name)
	s.AssertClean()
	if got := watcher.Measure(); got.Outage != 0 {
		t.Errorf("the Service had no ready endpoint for %s", got.Outage)
	}
}

func assertOnlyReplica(s *kit.Scenario, name string) {
	s.T.Helper()
	s.Eventually(name+" is its ReplicaSet's only Pod", func() bool {
		pods := s.Pods()
		return len(pods) == 1 && pods[0].Name == name && len(pods[0].OwnerReferences) == 1
	})
}
