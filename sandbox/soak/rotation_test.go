//go:build soak

// Package soak_test holds the tests that run for a long time.
package soak_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

var (
	rotations = flag.Int("rotations", 200, "how many rotations must succeed")
	killSeed  = flag.Uint64("kill-seed", 1, "seed of the times at which the leader is killed")
)

// The policy's lead time is these two, two minutes, and a minute for each of two chances. So nodes are due at 30 s.
const (
	readyTimeout = 2 * time.Minute
	grace        = time.Minute
	lifetime     = readyTimeout + grace + 4*time.Minute + 30*time.Second
)

var slow = []kit.PodOption{kit.StartsIn(time.Second), kit.StopsIn(time.Second)}

var fleets = map[string]struct {
	pool      []kit.PoolOption
	workloads func(*kit.Scenario)
}{
	"packed": {workloads: func(s *kit.Scenario) {
		s.DaemonSet("agent", "100m")
		s.Deployment("web", 12, "1200m", slow...)
		s.PDB("web", 2)
	}},
	"no-pdb": {workloads: func(s *kit.Scenario) { s.Deployment("web", 8, "1800m", slow...) }},
	"apart": {workloads: func(s *kit.Scenario) {
		s.Deployment("web", 4, "500m", append(slow, kit.OnePerNode)...)
		s.PDB("web", 1)
	}},
	"stateful": {workloads: func(s *kit.Scenario) {
		s.ZonalStatefulSet("db", []string{cluster.ZoneA, cluster.ZoneB, cluster.ZoneC}, "3", slow...)
		s.PDB("db", 1)
	}},
	"gpu": {pool: []kit.PoolOption{kit.Types("g-4x")}, workloads: func(s *kit.Scenario) {
		s.Deployment("model", 3, "1", append(slow, kit.Needs(cluster.GPU, "1"))...)
	}},
	"single": {workloads: func(s *kit.Scenario) {
		for _, name := range []string{"one", "two", "three"} {
			s.Deployment(name, 1, "3", slow...)
			s.Service(name)
		}
	}},
	"static": {pool: []kit.PoolOption{kit.Static(2)}, workloads: func(s *kit.Scenario) {
		s.Deployment("web", 4, "1800m", slow...)
		s.PDB("web", 1)
	}},
}

func TestRotationSoak(t *testing.T) {
	env := kit.Start(t, kit.Options{Operators: 2})
	var scenarios []*kit.Scenario
	pools := map[*kit.Scenario]*kit.Pool{}
	for name, fleet := range fleets {
		s := env.Scenario(t, name)
		pools[s] = s.Pool(append(fleet.pool, kit.ExpireAfter(lifetime), kit.Grace(grace), kit.Boot(2*time.Second))...)
		fleet.workloads(s)
		scenarios = append(scenarios, s)
	}
	watchers := map[*kit.Scenario]*kit.Watcher{}
	policies := map[*kit.Scenario]*rotationv1.RotationPolicy{}
	for _, s := range scenarios {
		s.Settle()
		watchers[s] = s.Watch()
		policies[s] = s.Policy(func(p *rotationv1.RotationPolicySpec) {
			p.Surge.ReadyTimeout, p.Surge.Pods = rotationv1.Duration(readyTimeout.String()), true
			p.Surge.MaxUnavailable, p.Surge.FailurePause, p.Surge.RetryBackoff = new(intstr.FromInt32(2)), "10s", "10s"
		})
	}

	rotateUnderKills(t, env)

	// A Move that loses its policy half-way gives its old node back, however empty. A freeze lets those finish first.
	for _, s := range scenarios {
		pools[s].Freeze()
	}
	for _, s := range scenarios {
		s.Eventually("no Move in flight has evicted a Pod", func() bool { return !slices.ContainsFunc(s.Moves(), halfWay) })
		s.Delete(policies[s])
	}
	for _, s := range scenarios {
		s.AssertClean()
		s.Settle()
		got := watchers[s].Measure()
		t.Logf("%-8s %3d launches, %3d Pods moved, %.1f s waiting, %d unschedulable", s.Name, got.Launches, got.Stopped, got.Waiting.Seconds(), got.Unschedulable)
		if len(got.Breaches) > 0 || got.Outage > 0 {
			t.Errorf("%s: breaches %q, %s without an endpoint", s.Name, got.Breaches, got.Outage)
		}
	}
}

func halfWay(move v1alpha1.Move) bool {
	return move.Status.Phase.InFlight() && slices.ContainsFunc(move.Status.Pods, func(pod v1alpha1.HandOver) bool { return pod.ReleasedAt != nil })
}

// rotateUnderKills returns once enough rotations have succeeded. A stalled pool ends it too, by a node expiring.
func rotateUnderKills(t *testing.T, env *kit.Env) {
	random := rand.New(rand.NewPCG(*killSeed, 0))
	pause := func() time.Duration { return time.Duration(20+random.IntN(80)) * time.Second }
	began := time.Now()
	nextKill := began.Add(pause())
	finished := map[string]bool{}
	var succeeded, kills int
	var oldest time.Duration
	for succeeded < *rotations {
		time.Sleep(2 * time.Second)
		replaceDeposed(t, env)
		if oldest = max(oldest, oldestClaim(t, env)); oldest >= lifetime {
			t.Fatalf("a node has expired, after %d rotations", succeeded)
		}
		succeeded += newSuccesses(t, env, finished)
		if time.Now().After(nextKill) {
			env.Leader(t).Kill()
			env.StartOperator(t)
			kills++
			nextKill = time.Now().Add(pause())
			t.Logf("%s: %d rotations, killed the leader", time.Since(began).Round(time.Second), succeeded)
		}
	}
	t.Logf("%d rotations and %d rollbacks in %s, with the leader killed %d times; the oldest node reached %s of its %s",
		succeeded, len(finished)-succeeded, time.Since(began).Round(time.Second), kills, oldest.Round(time.Second), lifetime)
}

// replaceDeposed does what a Deployment would: an operator that cannot renew its Lease in time exits, and is restarted.
func replaceDeposed(t *testing.T, env *kit.Env) {
	for _, operator := range env.Operators() {
		if operator.Exited() == nil {
			continue
		}
		if !strings.Contains(operator.Output(), "leader election lost") {
			t.Fatalf("the operator has crashed:\n%s", operator.Tail(40, ""))
		}
		t.Log("the leader has lost its Lease")
		operator.Kill()
		env.StartOperator(t)
	}
}

func oldestClaim(t *testing.T, env *kit.Env) (age time.Duration) {
	var claims karpv1.NodeClaimList
	if err := env.Client.List(t.Context(), &claims); err != nil {
		t.Fatal(err)
	}
	for _, claim := range claims.Items {
		age = max(age, time.Since(claim.CreationTimestamp.Time))
	}
	return age
}

// newSuccesses counts the Moves that have succeeded since the last call.
func newSuccesses(t *testing.T, env *kit.Env, finished map[string]bool) (count int) {
	var moves v1alpha1.MoveList
	if err := env.Client.List(t.Context(), &moves); err != nil {
		t.Fatal(err)
	}
	for _, move := range moves.Items {
		if !move.Status.Phase.Finished() || finished[move.Name] {
			continue
		}
		finished[move.Name] = true
		switch move.Status.Phase {
		case v1alpha1.MoveSucceeded:
			count++
		case v1alpha1.MoveExpired:
			t.Errorf("Move %s expired: %s", move.Name, move.Status.Message)
		default:
			t.Logf("Move %s rolled back: %s: %s", move.Name, move.Status.Cause, move.Status.Message)
		}
	}
	return count
}
