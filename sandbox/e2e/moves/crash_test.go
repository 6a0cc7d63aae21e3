package moves_test

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

// TestCrashes holds the scenarios that kill the operator or the API server. They take turns in a cluster of their
// own, and each starts the operators that it needs.
func TestCrashes(t *testing.T) {
	t.Parallel()
	env := kit.Start(t, kit.Options{})
	run := func(name string, test func(*kit.Scenario)) {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() {
				for _, operator := range env.Operators() {
					operator.Kill()
				}
			})
			test(env.Scenario(t, name))
		})
	}
	run("leader", leaderIsKilled)
	run("detached", crashLeaksNoDetachedPod)
	run("cleanup", cleanupNeedsNoOperator)
	run("apiserver", apiServerRestarts)
	run("permission", missingPermissionIsNamed)
	// This one breaks the cluster for good.
	run("crd", missingCRDsAreNamed)
}

func leaderIsKilled(s *kit.Scenario) {
	s.Env.StartOperator(s.T, "--leader-elect")
	s.Env.StartOperator(s.T, "--leader-elect")
	pool, _ := fullNode(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	s.Env.Leader(s.T).Kill()
	held.resume()
	ends(s, held.Move, v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 3)
	if nodes, moves := s.NodeNames(), s.Moves(); !slices.Equal(nodes, []string{held.room}) || len(moves) != 1 {
		s.T.Errorf("%d Moves have left %v, want one Move and its node %s", len(moves), nodes, held.room)
	}
}

func crashLeaksNoDetachedPod(s *kit.Scenario) {
	operator := s.Env.StartOperator(s.T)
	singleton(s, onCue)
	watcher := s.Watch()
	move := rotate(s, surgePods)
	awaitSuccessor(s)

	operator.Kill()
	s.Env.StartOperator(s.T)
	ends(s, move, v1alpha1.MoveSucceeded)

	if got := assertSmooth(s, watcher, 1, 1); got.Outage != 0 || len(s.Pods()) != 1 {
		s.T.Errorf("measured %+v and found %d Pods, want no outage and one Pod", got, len(s.Pods()))
	}
}

func cleanupNeedsNoOperator(s *kit.Scenario) {
	operator := s.Env.StartOperator(s.T)
	old := singleton(s, onCue)
	before, pod := s.Node(old), s.Pods()[0]
	move := rotate(s, surgePods)
	awaitSuccessor(s)
	operator.Kill()
	if len(s.Leaks()) == 0 {
		s.T.Fatalf("the dead operator has left nothing to clean up")
	}

	s.Env.MustCLI(s.T, "cleanup")

	assertOnlyReplica(s, pod.Name)
	// The launched node ran the successor when it was looked at, so it is Karpenter's to remove.
	s.AssertClean(slices.DeleteFunc(s.NodeNames(), func(name string) bool { return name == old })...)
	assertUntouched(s, before)
	s.Delete(move)
	s.Eventually("no finalizer keeps the Move", func() bool { return !s.Get(move) })
}

func apiServerRestarts(s *kit.Scenario) {
	s.Env.StartOperator(s.T)
	fullNode(s, onCue)
	s.PDB("web", 1)
	s.Settle()
	watcher := s.Watch()
	move := rotate(s)
	awaitSuccessor(s)

	s.Must(s.Env.RestartAPIServer(s.T.Context()))
	ends(s, move, v1alpha1.MoveSucceeded)

	// The watcher may have missed steps while its watch was broken, so only its totals count.
	if got := watcher.Measure(); got.Launches != 1 || got.Stopped != 3 {
		s.T.Errorf("measured %+v, want one launch and 3 Pods stopped", got)
	}
}

func assertRefusesToStart(s *kit.Scenario, text string) {
	s.T.Helper()
	operator := s.Env.SpawnOperator(s.T)
	s.Eventually("the operator gives up", func() bool { return operator.Exited() != nil })
	if operator.Exited().Success() || !strings.Contains(operator.Output(), text) {
		s.T.Errorf("the operator should fail and name %s; %s:\n%s", text, operator.Exited(), operator.Output())
	}
}

func missingPermissionIsNamed(s *kit.Scenario) {
	s.Env.InstallChart(s.T)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	s.Get(role)
	rules := role.DeepCopy().Rules
	s.Update(role, func() {
		role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, "pods/eviction") })
	})

	assertRefusesToStart(s, "pods/eviction")

	s.Update(role, func() { role.Rules = rules })
}

func missingCRDsAreNamed(s *kit.Scenario) {
	for _, missing := range []struct{ crd, text string }{{"brakes.belay.sh", "brakes.belay.sh"}, {"nodepools.karpenter.sh", "karpenter.sh/v1"}} {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: missing.crd}}
		s.Delete(crd)
		s.Eventually("the CRD is gone", func() bool { return !s.Get(crd) })

		assertRefusesToStart(s, missing.text)
	}
}
