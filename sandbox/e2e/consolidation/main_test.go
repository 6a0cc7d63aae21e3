// Package consolidation tests ConsolidationPolicies against real Karpenter, with its own consolidation on.
package consolidation

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMain(m *testing.M) { kit.Main(m, kit.Options{}) }

// unit is the hourly price of one CPU in the c family.
const unit = 0.027147

func startOperator(t *testing.T, env *kit.Env, args ...string) {
	t.Helper()
	env.StartOperator(t, append(args, "--catalog="+env.CatalogFile, "--catalog-refresh=1s", "--plan-interval=3s")...)
}

var sharedOperator sync.Once

// scenario is a kit.Scenario with what these tests have in common.
type scenario struct {
	*kit.Scenario
	t *testing.T
}

func shared(t *testing.T, name string) scenario {
	t.Helper()
	t.Parallel()
	env := kit.Shared(t)
	sharedOperator.Do(func() { startOperator(t, env) })
	return scenario{env.Scenario(t, name), t}
}

// policy creates a policy in Auto mode that has no patience.
func (s scenario) policy(changes ...func(*v1alpha1.ConsolidationPolicySpec)) *v1alpha1.ConsolidationPolicy {
	s.t.Helper()
	policy := &v1alpha1.ConsolidationPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: v1alpha1.ConsolidationPolicySpec{
		NodePoolSelector: &metav1.LabelSelector{MatchLabels: s.Selector()}, Mode: v1alpha1.ConsolidationAuto, MinNodeAge: "0s", Cooldown: "0s",
	}}
	for _, change := range changes {
		change(&policy.Spec)
	}
	s.Create(policy)
	return policy
}

func mode(mode v1alpha1.ConsolidationMode) func(*v1alpha1.ConsolidationPolicySpec) {
	return func(spec *v1alpha1.ConsolidationPolicySpec) { spec.Mode = mode }
}

func once(spec *v1alpha1.ConsolidationPolicySpec) { spec.Cooldown = "1h" }

func budget(nodes string) kit.PoolOption { return kit.Budgets(karpv1.Budget{Nodes: nodes}) }

// awaitState waits until the policy has put all its pools into the state.
func (s scenario) awaitState(policy *v1alpha1.ConsolidationPolicy, state v1alpha1.ConsolidationState) {
	s.t.Helper()
	s.Await("the pools are "+string(state), func() error {
		if !s.inState(policy, state) {
			return fmt.Errorf("the status is %+v", policy.Status)
		}
		return nil
	})
}

func (s scenario) inState(policy *v1alpha1.ConsolidationPolicy, state v1alpha1.ConsolidationState) bool {
	policy.Status = v1alpha1.ConsolidationPolicyStatus{}
	return s.Get(policy) && policy.Status.ObservedGeneration == policy.Generation && len(policy.Status.Pools) > 0 &&
		!slices.ContainsFunc(policy.Status.Pools, func(pool v1alpha1.ConsolidationPoolStatus) bool { return pool.State != state })
}

func (s scenario) awaitEnd(move *v1alpha1.Move) {
	s.t.Helper()
	s.Eventually("Move "+move.Name+" has ended", func() bool { return s.Get(move) && move.Status.Phase.Finished() })
}

// cost prices the nodes from the cloud's side, without Belay's catalog code.
func (s scenario) cost() (perHour float64) {
	catalog := cluster.DefaultCatalog()
	for _, node := range s.Nodes() {
		i := slices.IndexFunc(catalog, func(t cluster.InstanceType) bool { return t.Name == node.Labels[corev1.LabelInstanceTypeStable] })
		perHour += catalog[i].Offerings[0].Price
	}
	return perHour
}

func (s scenario) assertUnits(want float64) {
	s.t.Helper()
	if got := s.cost() / unit; math.Abs(got-want) > 0.001 {
		s.t.Fatalf("the nodes cost %.3f units, want %v", got, want)
	}
}

// oversized builds a saving that Karpenter can never find, whatever else is in the cluster: three Pods on an 8-CPU
// node, which fit smaller nodes with 6 CPUs in all. It never splits a node.
func (s scenario) oversized(family string, options ...kit.PodOption) *kit.Pool {
	s.t.Helper()
	pool := s.Pool(kit.Types(family+"-8x"), kit.Zones(cluster.ZoneA), kit.Consolidate)
	s.Deployment("web", 3, "1700m", options...)
	s.PDB("web", 1)
	s.Settle()
	pool.Change(kit.Types(family+"-2x", family+"-4x", family+"-8x"))
	return pool
}

// awaitKarpenterGivesUp waits until Karpenter has said of every node that it cannot consolidate it. It says so
// after its search over several nodes has failed too.
func (s scenario) awaitKarpenterGivesUp() {
	s.t.Helper()
	nodes := s.NodeNames()
	s.Eventually("Karpenter has given up on every node", func() bool {
		s.NudgeKarpenter()
		if now := s.NodeNames(); !slices.Equal(now, nodes) {
			s.t.Fatalf("Karpenter changed the nodes from %v to %v", nodes, now)
		}
		events := s.Events("Unconsolidatable")
		return !slices.ContainsFunc(nodes, func(node string) bool {
			return !slices.ContainsFunc(events, func(event corev1.Event) bool { return event.InvolvedObject.Name == node })
		})
	})
}

// assertGentle checks that the Moves launched what they had planned and no more, and kept to every PDB.
func (s scenario) assertGentle(watcher *kit.Watcher) kit.Measure {
	s.t.Helper()
	var launches, pods int
	for _, move := range s.Moves() {
		if move.Status.Phase != v1alpha1.MoveSucceeded {
			s.t.Errorf("Move %s is %s: %s", move.Name, move.Status.Phase, move.Status.Message)
		}
		launches, pods = launches+len(move.Spec.Launch), pods+len(move.Spec.Pods)
	}
	measure := watcher.Measure()
	if measure.Launches != launches || measure.Stopped != pods || len(measure.Breaches) > 0 {
		s.t.Errorf("measured %+v, want %d launches, %d Pods stopped and no breach", measure, launches, pods)
	}
	return measure
}

// assertUntouched checks that a Move which rolled back left the Pods and the nodes as they were.
func (s scenario) assertUntouched(watcher *kit.Watcher, nodes []string) {
	s.t.Helper()
	s.AssertClean()
	if measure := watcher.Measure(); measure.Stopped != 0 || !slices.Equal(s.NodeNames(), nodes) {
		s.t.Errorf("%d Pods were stopped, and the nodes went from %v to %v", measure.Stopped, nodes, s.NodeNames())
	}
}
