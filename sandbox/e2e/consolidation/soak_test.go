//go:build soak

package consolidation

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

var (
	seed      = flag.Uint64("seed", 1, "picks the fleet")
	stillness = flag.Duration("still", 10*time.Minute, "how long the fleet must stay still at the end")
)

const (
	fleetNodes  = 30
	fleetBudget = 4
	// quiet is two of Karpenter's rounds.
	quiet = 2 * karpentersRound
)

func TestSoakAFleetReachesThePlannedCostAndStaysStill(t *testing.T) {
	env := kit.Start(t, kit.Options{})
	s := scenario{env.Scenario(t, "fleet"), t}
	s.growFleet(rand.New(rand.NewPCG(*seed, 0)))
	s.awaitQuiet(func() bool {
		s.NudgeKarpenter()
		return s.mostAwayInAPool() == 0
	})

	var plan struct {
		CostBefore, CostAfter float64
		Moves                 []struct{}
	}
	s.Must(json.Unmarshal([]byte(env.MustCLI(t, "plan", "--catalog", env.CatalogFile, "-o", "json")), &plan))
	t.Logf("Karpenter settled at %d nodes, %d Pods and %.4f an hour; the plan has %d Moves and ends at %.4f",
		len(s.Nodes()), len(s.Pods()), s.cost(), len(plan.Moves), plan.CostAfter)
	if plan.CostAfter > 0.98*plan.CostBefore {
		t.Fatal("this fleet has too little to save for the test to mean anything")
	}

	watcher := s.Watch()
	startOperator(t, env)
	policy := s.policy(func(spec *v1alpha1.ConsolidationPolicySpec) { spec.MaxPodsPerHour = new(int32(1000)) })
	mostAway := 0
	s.awaitQuiet(func() bool {
		mostAway = max(mostAway, s.mostAwayInAPool())
		return s.hasNoMoveLeft(policy)
	})
	s.AssertClean()
	measure := s.assertGentle(watcher)
	waiting := measure.Waiting / time.Duration(max(1, measure.Stopped))
	t.Logf("%d Moves ended at %d nodes and %.4f an hour; %d launches, %d Pods moved, %s of waiting for each, at most %d nodes of a pool away",
		len(s.Moves()), len(s.Nodes()), s.cost(), measure.Launches, measure.Stopped, waiting, mostAway)
	if s.cost() > 1.01*plan.CostAfter || mostAway > fleetBudget || waiting >= 300*time.Millisecond {
		t.Errorf("want at most %.4f an hour, at most %d nodes away, and under 0.3 s of waiting", 1.01*plan.CostAfter, fleetBudget)
	}

	nodes, moves := s.NodeNames(), len(s.Moves())
	s.Get(policy)
	version := policy.ResourceVersion
	s.Consistently("the fleet and the policy stay still", *stillness, func() bool {
		time.Sleep(2 * time.Second)
		return slices.Equal(s.NodeNames(), nodes) && len(s.Moves()) == moves && s.Get(policy) && policy.ResourceVersion == version
	})
	if after := watcher.Measure(); after.Stopped != measure.Stopped || after.Launches != measure.Launches {
		t.Errorf("while it should have been still, %+v became %+v", measure, after)
	}
	t.Logf("it stayed still for %s", *stillness)
}

// growFleet adds workloads in waves, as teams do, and lets Karpenter pick their nodes.
func (s scenario) growFleet(random *rand.Rand) {
	sizes := func(suffix string, families ...string) (types []string) {
		for _, family := range families {
			for _, cpus := range []int{1, 2, 4, 8, 16} {
				types = append(types, fmt.Sprintf("%s-%dx%s", family, cpus, suffix))
			}
		}
		return types
	}
	held := []kit.PoolOption{kit.Consolidate, budget("0")}
	pools := []*kit.Pool{
		s.Pool(append(held, kit.Suffix("web"), kit.Types(sizes("", "c", "s")...))...),
		s.Pool(append(held, kit.Suffix("data"), kit.Types(sizes("", "s", "m")...))...),
		s.Pool(append(held, kit.Suffix("arm"), kit.Types(sizes("-arm64", "c")...))...),
	}
	gibPerCPU := [][]int{{1, 2, 3}, {2, 4, 6}, {1, 1, 2}}
	zones := []string{cluster.ZoneA, cluster.ZoneB, cluster.ZoneC}
	for n := 0; len(s.Nodes()) < fleetNodes+2; s.Settle() {
		for p, pool := range pools {
			n++
			name, milliCPU := fmt.Sprint("app-", n), []int{250, 500, 1000, 1500, 2500, 3500}[random.IntN(6)]
			options := []kit.PodOption{kit.InPool(pool), kit.Needs(corev1.ResourceMemory, fmt.Sprint(milliCPU*gibPerCPU[p][random.IntN(3)], "Mi"))}
			switch random.IntN(4) {
			case 0:
				options = append(options, kit.OnePerNode)
			case 1:
				options = append(options, kit.Select(corev1.LabelTopologyZone, zones[random.IntN(len(zones))]))
			}
			s.Deployment(name, 2+random.Int32N(3), fmt.Sprint(milliCPU, "m"), options...)
			if random.IntN(2) == 0 {
				s.PDB(name, 1)
			}
		}
	}
	for _, pool := range pools {
		pool.Change(budget(fmt.Sprint(fleetBudget)))
	}
}

// hasNoMoveLeft allows for a pool that waits for ever: its next saving takes more nodes than its budget allows.
func (s scenario) hasNoMoveLeft(policy *v1alpha1.ConsolidationPolicy) bool {
	policy.Status = v1alpha1.ConsolidationPolicyStatus{}
	return s.Get(policy) && policy.Status.SavingAvailable == "0" &&
		!slices.ContainsFunc(policy.Status.Pools, func(pool v1alpha1.ConsolidationPoolStatus) bool {
			return pool.State != v1alpha1.PoolSettled && pool.State != v1alpha1.PoolWaiting
		})
}

// awaitQuiet waits until the condition has held, and the nodes have been the same, for a while.
func (s scenario) awaitQuiet(condition func() bool) {
	nodes, since := s.NodeNames(), time.Now()
	for deadline := time.Now().Add(30 * time.Minute); time.Since(since) < quiet; time.Sleep(500 * time.Millisecond) {
		if now := s.NodeNames(); !condition() || !slices.Equal(now, nodes) {
			nodes, since = now, time.Now()
		}
		if time.Now().After(deadline) {
			s.t.Fatal("the fleet did not come to rest")
		}
	}
	s.Settle()
}

func (s scenario) mostAwayInAPool() (most int) {
	away := map[string]int{}
	for _, node := range s.Nodes() {
		disrupted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == karpv1.DisruptedTaintKey })
		if pool := node.Labels[karpv1.NodePoolLabelKey]; node.Spec.Unschedulable || node.DeletionTimestamp != nil || disrupted {
			away[pool]++
			most = max(most, away[pool])
		}
	}
	return most
}
