package peer

import (
	"path/filepath"
	"testing"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

const patience = 5 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSearchKeepsEveryPodAndEndsWhereItFindsNothing(t *testing.T) {
	types := fleet.MadeUpCatalog()
	start := must(fleet.Generate(fleet.Typical(), types, 1))
	result := must(Consolidate(t.Context(), start, types, patience))
	if !result.Finished || result.Commands == 0 || result.Cost >= must(start.Cost(types)) || result.InClient <= 0 || result.InClient >= result.Searched {
		t.Errorf("got %+v from a fleet that costs %v", result, must(start.Cost(types)))
	}
	workload := func(c *fleet.Cluster) int { return len(c.Pods) - len(c.DaemonSets)*len(c.Nodes) }
	if workload(result.Cluster) != workload(start) {
		t.Errorf("%d Pods have become %d", workload(start), workload(result.Cluster))
	}
	if stopped := must(Consolidate(t.Context(), start, types, time.Nanosecond)); stopped.Finished {
		t.Error("a search without time says that it has finished")
	}
}

// belay explain rests on a model of this search. The model and the real code must decide alike, but for the odd
// node where Karpenter's random choice between equally empty zones settles it.
func TestBelaysSimulationAgreesWithKarpenter(t *testing.T) {
	types, path := fleet.MadeUpCatalog(), filepath.Join(t.TempDir(), "catalog.csv")
	if err := types.Write(path); err != nil {
		t.Fatal(err)
	}
	prices := must(catalog.Load(t.Context(), path))
	decisions := map[simulate.Verdict]disruption.Decision{simulate.Delete: disruption.DeleteDecision, simulate.Replace: disruption.ReplaceDecision}
	seen := map[disruption.Decision]int{}
	var differ int
	for seed := uint64(1); seed <= 10; seed++ {
		cluster := must(fleet.Generate(fleet.Typical(), types, seed))
		var objects []snapshot.Object
		for _, object := range cluster.Objects() {
			objects = append(objects, object)
		}
		snap := snapshot.Of(objects...)
		model := simulate.New(snap, catalog.Resolve(prices, snap), simulate.Options{Now: time.Now()})
		for node, want := range aloneDecisions(t, cluster, types) {
			outcome := model.Probe(snap.Node(node))
			if seen[want]++; outcome.Acts() != (want != disruption.NoOpDecision) || outcome.Acts() && decisions[outcome.Verdict] != want {
				differ++
				t.Logf("seed %d, %s: the model says %s, and Karpenter %s", seed, node, outcome.Verdict, want)
			}
		}
	}
	if len(seen) != 3 || differ > 5 {
		t.Errorf("Karpenter decided %v, and the model differs on %d", seen, differ)
	}
}

// aloneDecisions asks single-node consolidation about each candidate in turn.
func aloneDecisions(t *testing.T, cluster *fleet.Cluster, types fleet.Catalog) map[string]disruption.Decision {
	ctx, s := withDefaults(t.Context()), newSearch(cluster, types)
	if err := s.add(ctx, cluster.Objects()...); err != nil {
		t.Fatal(err)
	}
	shared := disruption.MakeConsolidation(clock.RealClock{}, s.state, s.store, s.provisioner, s.provider, silence{}, s.queue)
	newMethod := func() disruption.Method {
		return disruption.NewSingleNodeConsolidation(shared, disruption.WithValidator(trusting{}))
	}
	candidates := must(disruption.GetCandidates(ctx, s.state, s.store, silence{}, clock.RealClock{}, s.provider, newMethod().ShouldDisrupt, newMethod().Class(), s.queue))
	decisions := map[string]disruption.Decision{}
	for _, candidate := range candidates {
		decisions[candidate.Node.Name] = disruption.NoOpDecision
		for _, command := range must(newMethod().ComputeCommands(ctx, map[string]int{candidate.NodePool.Name: 1}, candidate)) {
			decisions[candidate.Node.Name] = command.Decision()
		}
	}
	return decisions
}
