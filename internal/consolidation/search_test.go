package consolidation_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/fit"
	ft "github.com/belay-sh/belay/internal/fit/fittest"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

func example(t *testing.T, name string) (*snapshot.Snapshot, *catalog.Market) {
	t.Helper()
	in := source.Files(t.Context(), []string{"../../examples/clusters/" + name + ".json.gz"}, nil, source.Request{})
	c, err := catalog.Load(t.Context(), "../../examples/plan/catalog.csv")
	if err != nil || in.Incomplete() {
		t.Fatal(err, in.Problems)
	}
	return in.Snapshot, catalog.Resolve(c, in.Snapshot)
}

func TestClustersThatKarpenterHadFinishedWith(t *testing.T) {
	for name, want := range map[string]struct {
		cost   float64
		missed consolidation.MissKind
	}{
		"three":   {0.357, consolidation.SizeNotProbed},
		"blocker": {0.8255, consolidation.NotAPrefix},
		"zones":   {0.714, consolidation.SizeNotProbed},
		// The example catalog has fewer types than the fleet's pools allow.
		"fleet": {8.70, consolidation.SeveralLaunches},
	} {
		snap, market := example(t, name)
		options := consolidation.Options{Now: now}
		plan := consolidation.Find(t.Context(), snap, market, options)
		audit(t, snap, market, options, plan)
		if plan.CostAfter > want.cost || plan.Moves[0].Missed.Kind != want.missed {
			t.Errorf("%s: %v, missed as %v; want %v", name, plan.CostAfter, plan.Moves[0].Missed, want)
		}
	}
}

func TestSamePlanOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	w := tangle(t, 7, 150)
	w.options.Effort = 0.03
	runtime.GOMAXPROCS(1)
	want := w.plan()
	for _, cores := range []int{2, 16} {
		runtime.GOMAXPROCS(cores)
		if diff := cmp.Diff(want, w.plan()); diff != "" || len(want.Moves) < 10 {
			t.Fatalf("%d Moves; on %d cores:\n%s", len(want.Moves), cores, diff)
		}
	}
	if w.options.Seed++; cmp.Equal(want, w.plan()) {
		t.Error("another seed gives the very same plan")
	}
}

func TestStoppingEarlyGivesTheBestSoFar(t *testing.T) {
	snap, market := example(t, "fleet")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var seen consolidation.Progress
	options := consolidation.Options{Now: now, Progress: func(p consolidation.Progress) {
		if seen = p; p.Moves > 0 {
			stop()
		}
	}}
	plan := consolidation.Find(ctx, snap, market, options)
	audit(t, snap, market, options, plan)
	if !plan.Interrupted || seen.Done > 0.5 || math.Abs(plan.CostAfter-seen.Cost) > 1e-6 || plan.CostAfter >= plan.CostBefore {
		t.Errorf("stopped at %+v, got %+v", seen, plan)
	}
}

// tangle returns a random cluster with every kind of constraint, some of them broken from the start.
func tangle(t *testing.T, seed uint64, nodes int) *world {
	r, w := rand.New(rand.NewPCG(seed, 1)), newWorld(t)
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	w.options.Seed, w.options.MinSaving, w.options.MaxPods = seed, float64(5*r.IntN(3)), 12*r.IntN(2)
	for _, name := range []string{"x", "y"} {
		pool := w.pool(name)
		pool.Spec.Weight, pool.Spec.Disruption.Budgets[0].Nodes = new(int32(1+r.IntN(2))), pick("100%", "100%", "30%", "2")
		if r.IntN(4) == 0 {
			pool.Spec.Limits = karpv1.Limits{"cpu": *resource.NewQuantity(int64(nodes*3+r.IntN(12)), resource.DecimalSI)}
		}
	}
	w.add(ft.DaemonSet("agent", "100m", ft.Listens("", 9100, "")))
	for i := range nodes {
		w.node(fmt.Sprint("n", i), pick("x", "y"), pick("c4", "c8", "m4"), pick("a", "b", "c"))
	}
	snap := snapshot.Of(w.objects...)
	state := fit.New(snap)
	for i := range nodes {
		app, other, key := fmt.Sprint("app", i), fmt.Sprint("app", r.IntN(i+1)), pick(ft.Host, ft.Zone)
		rules := []ft.PodOption{
			ft.Spreads(ft.Zone), ft.Spreads(ft.Zone), ft.Spreads(key, ft.Anyway), ft.Spreads(ft.Host), ft.Spreads(ft.Zone, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 2 }),
			ft.Avoids(ft.Term(app, key)), ft.Avoids(ft.Term(other, key)), ft.Dislikes(ft.Term(app, key)), ft.Seeks(ft.Term(other, key)), ft.Likes(ft.Term(other, key)),
			ft.Selects(ft.Zone, pick("a", "b")), ft.Selects(karpv1.NodePoolLabelKey, "x"), ft.Listens("", int32(80+r.IntN(2)), ""), ft.Prefers(ft.In(ft.Zone, "c")),
		}
		options := []ft.PodOption{ft.Needs("memory", pick("256Mi", "1Gi", "3Gi"))}
		for range r.IntN(3) {
			options = append(options, rules[r.IntN(len(rules))])
		}
		cpu := pick("100m", "500m", "1", "1500m")
		for range 1 + r.IntN(5) {
			object := w.pod(app, "", cpu, options...)
			pod := snapshot.Of(object.DeepCopy()).Pods[0]
			for _, n := range r.Perm(nodes) {
				if node := state.Node(fmt.Sprint("n", n)); state.Fits(pod, node) || r.IntN(40) == 0 && pod.Spec.Requests.Within(node.Free()) {
					state.Place(pod, node)
					object.Spec.NodeName = node.Name()
					break
				}
			}
			if object.Spec.NodeName == "" {
				w.objects = w.objects[:len(w.objects)-1]
			}
		}
	}
	return w
}

func TestTangledClustersGetValidPlans(t *testing.T) {
	var before, after float64
	for seed := range uint64(80) {
		w := tangle(t, seed, 4+int(seed)%30)
		w.options.Effort = 0.02
		plan := w.plan()
		before, after = before+plan.CostBefore, after+plan.CostAfter
		perPod := func(m consolidation.Move) float64 { return m.Saving() / float64(len(m.Pods)) }
		for i := 1; i < len(plan.Moves); i++ {
			if a, b := plan.Moves[i-1], plan.Moves[i]; a.Wave >= b.Wave && perPod(a) < perPod(b)-1e-9 {
				t.Fatalf("seed %d: %+v comes before %+v", seed, a, b)
			}
		}
	}
	// Leaving every node alone would be valid too.
	if t.Logf("from %v to %v", before, after); after > 0.75*before {
		t.Errorf("saves too little")
	}
}

// toy is a Pod as the exhaustive search sees it.
type toy struct {
	cpu, memory int64
	zone        string
	// loner Pods have an anti-affinity to each other.
	loner bool
}

// optimum returns the least that any set of nodes costs that holds the Pods, by trying every partition.
func optimum(pods []toy, types []*catalog.InstanceType) float64 {
	least := slices.Repeat([]float64{math.Inf(1)}, 1<<len(pods))
	least[0] = 0
	for set := 1; set < len(least); set++ {
		var cpu, memory, loners int64
		zones := map[string]bool{"": true}
		for i, pod := range pods {
			if set&(1<<i) != 0 {
				if cpu, memory, zones[pod.zone] = cpu+pod.cpu, memory+pod.memory, true; pod.loner {
					loners++
				}
			}
		}
		for _, t := range types {
			if t.Architecture == "amd64" && len(zones) <= 2 && loners <= 1 && cpu <= t.Allocatable.MilliCPU && memory <= t.Allocatable.Memory {
				least[set] = min(least[set], slices.MaxFunc(t.Offerings, func(a, b catalog.Offering) int { return int(a.Price - b.Price) }).Price)
			}
		}
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			least[set] = min(least[set], least[part]+least[set^part])
		}
	}
	return least[len(least)-1]
}

func TestSmallClustersAgainstExhaustiveSearch(t *testing.T) {
	const clusters = 80
	var excess float64
	for seed := range uint64(clusters) {
		r, w := rand.New(rand.NewPCG(seed, 2)), newWorld(t)
		w.pool("general")
		var toys []toy
		for i := 0; len(toys) < 9; i++ {
			name, zone := fmt.Sprint("n", i), []string{"a", "b"}[i%2]
			w.node(name, "general", []string{"m4", "m8", "c8"}[r.IntN(3)], zone)
			for j := range 1 + r.IntN(2) {
				pod := toy{cpu: 100 * (1 + r.Int64N(19)), memory: (1 + r.Int64N(7)) << 30, loner: j == 0 && r.IntN(3) == 0}
				app, options := "web", []ft.PodOption{ft.Needs("memory", fmt.Sprint(pod.memory))}
				if pod.loner {
					app, options = "loner", append(options, ft.Avoids(ft.Term("loner", ft.Host)))
				}
				if r.IntN(4) == 0 {
					pod.zone, options = zone, append(options, ft.Selects(ft.Zone, zone))
				}
				w.pod(app, name, fmt.Sprint(pod.cpu, "m"), options...)
				toys = append(toys, pod)
			}
		}
		got, want := w.plan().CostAfter, optimum(toys, w.catalog.Types)
		if got < want {
			t.Fatalf("seed %d: %v beats the optimum of %v", seed, got, want)
		}
		excess += (got/want - 1) / clusters
	}
	if t.Logf("%.2f%% above the optimum on average", 100*excess); excess > 0.02 {
		t.Error("want 2% at most")
	}
}
