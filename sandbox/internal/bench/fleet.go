// Package bench holds the demo and the benchmarks that run in the sandbox.
package bench

import (
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

const (
	podStart = 3 * time.Second
	podStop  = 2 * time.Second

	// expiringLifetime leaves time to set a fleet up before it expires.
	expiringLifetime = 45 * time.Second
	// dueLifetime is the policy's lead time and ten seconds, so that a fleet is due as soon as it is set up. The lead
	// time is readyTimeout, the grace period, two minutes, and a minute for each of two chances.
	dueLifetime = readyTimeout + grace + 4*time.Minute + 10*time.Second

	readyTimeout = 5 * time.Minute
	grace        = 5 * time.Minute
)

// fleet describes a pool and what runs on it.
type fleet struct {
	name     string
	pool     []kit.PoolOption
	replicas int32
	cpu      string
	pods     []kit.PodOption
	// maxUnavailable is that of the workload's PDB, if it has one.
	maxUnavailable *int32
	// surge puts the workload behind a Service, and sets the policy's surge.pods.
	surge bool
}

// trial is one fleet whose nodes are being replaced once.
type trial struct {
	*kit.Scenario
	*kit.Watcher
	old []string
}

// expire sets the fleet up and leaves it to Karpenter's expireAfter.
func (f fleet) expire(t kit.T, env *kit.Env, boot time.Duration) trial {
	trial := f.setUp(env.Scenario(t, f.name+"-expiry"), expiringLifetime, boot)
	if slices.ContainsFunc(trial.Claims(), func(c karpv1.NodeClaim) bool { return time.Since(c.CreationTimestamp.Time) > expiringLifetime }) {
		t.Fatalf("the fleet %s expired while it was being set up: the machine is too busy", f.name)
	}
	return trial
}

// rotate sets the fleet up and gives it a RotationPolicy.
func (f fleet) rotate(t kit.T, env *kit.Env, boot time.Duration) trial {
	trial := f.setUp(env.Scenario(t, f.name), dueLifetime, boot)
	trial.Policy(func(p *rotationv1.RotationPolicySpec) {
		p.Surge.ReadyTimeout, p.Surge.Pods = rotationv1.Duration(readyTimeout.String()), f.surge
	})
	return trial
}

func (f fleet) setUp(s *kit.Scenario, lifetime, boot time.Duration) trial {
	pool := s.Pool(append([]kit.PoolOption{kit.ExpireAfter(lifetime), kit.Grace(grace), kit.Budgets(karpv1.Budget{Nodes: "0"})}, f.pool...)...)
	s.Deployment("web", f.replicas, f.cpu, append([]kit.PodOption{kit.StartsIn(podStart), kit.StopsIn(podStop)}, f.pods...)...)
	if f.maxUnavailable != nil {
		s.PDB("web", *f.maxUnavailable)
	}
	if f.surge {
		s.Service("web")
	}
	old := s.Settle()
	// Only these nodes are short-lived, so each is replaced once. The edit makes them drift, which the zero budget
	// keeps Karpenter from acting on.
	pool.Change(kit.ExpireAfter(720*time.Hour), kit.Boot(boot))
	return trial{Scenario: s, Watcher: s.Watch(), old: old}
}

func (t trial) oldNodesLeft() int {
	return len(slices.DeleteFunc(t.NodeNames(), func(name string) bool { return !slices.Contains(t.old, name) }))
}

// finish waits until every old node has been replaced, and returns what that cost.
func (t trial) finish() kit.Measure {
	for left := len(t.old); left > 0; left-- {
		t.Eventually("another node is replaced", func() bool { return t.oldNodesLeft() < left })
	}
	t.Settle()
	return t.Measure()
}
