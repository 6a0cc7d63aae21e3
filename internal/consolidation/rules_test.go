package consolidation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/consolidation"
	ft "github.com/belay-sh/belay/internal/fit/fittest"
	"github.com/belay-sh/belay/internal/snapshot"
)

// trio is three c4 nodes, in three zones, with one 2.5-CPU Pod each. They cost 12, and together fit a c8, which
// costs 8. Nothing less than all three saves anything.
type trio struct {
	*world
	general *karpv1.NodePool
	nodes   [3]*corev1.Node
	claims  [3]*karpv1.NodeClaim
	pods    [3]*corev1.Pod
}

func newTrio(t *testing.T) *trio {
	w := &trio{world: newWorld(t)}
	w.general = w.pool("general")
	for i, zone := range []string{"a", "b", "c"} {
		w.nodes[i], w.claims[i] = w.node(fmt.Sprint("n", i), "general", "c4", zone)
		w.pods[i] = w.pod("web", w.nodes[i].Name, "2500m")
	}
	return w
}

func (w *trio) all(option ft.PodOption) {
	for _, pod := range w.pods {
		option(pod)
	}
}

func (w *trio) oneZone() {
	for _, node := range w.nodes {
		node.Labels[ft.Zone] = "a"
	}
}

func (w *trio) require(r karpv1.NodeSelectorRequirementWithMinValues) {
	w.general.Spec.Template.Spec.Requirements = append(w.general.Spec.Template.Spec.Requirements, r)
}

func (w *trio) minTypes(n int) {
	w.require(karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: &n})
}

func (w *trio) volumes(zone func(i int) string) {
	for i, pod := range w.pods {
		w.add(ft.Volume(pod.Name, ft.Zone, zone(i))...)
		ft.Mounts(pod.Name)(pod)
	}
}

func (w *trio) settleFor(after string, since time.Duration) {
	w.general.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(after)
	w.claims[0].Status.LastPodEventTime = metav1.NewTime(now.Add(-since))
}

func cheapPool(w *world) *karpv1.NodePool {
	pool := w.pool("cheap")
	pool.Spec.Template.Spec.Requirements[0].Values = []string{"arm64"}
	return pool
}

var doNotDisrupt = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}

func TestRules(t *testing.T) {
	limit := func(name corev1.ResourceName, amount string) func(*trio) {
		return func(w *trio) { w.general.Spec.Limits = karpv1.Limits{name: resource.MustParse(amount)} }
	}
	policy := func(p karpv1.ConsolidationPolicy) func(*trio) {
		return func(w *trio) { w.general.Spec.Disruption.ConsolidationPolicy = p }
	}
	for name, c := range map[string]struct {
		change func(*trio)
		cost   float64
		// kept is part of the reason why the first node is left alone.
		kept string
	}{
		"as it is":             {func(*trio) {}, 8, ""},
		"node do-not-disrupt":  {func(w *trio) { w.nodes[0].Annotations = doNotDisrupt }, 12, "do-not-disrupt"},
		"Pod do-not-disrupt":   {func(w *trio) { w.pods[0].Annotations = doNotDisrupt }, 12, "do-not-disrupt"},
		"ownerless Pod":        {func(w *trio) { ft.OwnedBy("")(w.pods[0]) }, 12, "no owner"},
		"Job":                  {func(w *trio) { ft.OwnedBy("Job")(w.pods[0]) }, 12, "left to finish"},
		"unknown constraint":   {func(w *trio) { w.pods[0].Spec.SchedulerName = "volcano" }, 12, "volcano"},
		"in another Move":      {func(w *trio) { w.nodes[0].Annotations = map[string]string{v1alpha1.MoveAnnotation: "m"} }, 12, "Move"},
		"not Ready":            {func(w *trio) { w.nodes[0].Status.Conditions = nil }, 12, "not Ready"},
		"static pool":          {func(w *trio) { w.general.Spec.Replicas = new(int64(3)) }, 12, "static"},
		"Never":                {func(w *trio) { w.settleFor("Never", 0) }, 12, "Never"},
		"settling":             {func(w *trio) { w.settleFor("1h", 59*time.Minute) }, 12, "stood still"},
		"saved while settling": {func(w *trio) { w.settleFor("1h", 2*time.Hour); w.claims[0].Status.Conditions = nil }, 12, "Consolidatable"},
		"settled":              {func(w *trio) { w.settleFor("1h", time.Hour) }, 8, ""},
		"WhenEmpty":            {policy(karpv1.ConsolidationPolicyWhenEmpty), 12, "WhenEmpty"},
		"Balanced, a third":    {policy(karpv1.ConsolidationPolicyBalanced), 12, ""},
		"Balanced, two thirds": {func(w *trio) { policy(karpv1.ConsolidationPolicyBalanced)(w); w.all(ft.Needs("cpu", "1300m")) }, 4, ""},
		"kept by the caller":   {func(w *trio) { w.options.Keep = func(*snapshot.Node) string { return "too young" } }, 12, "too young"},
		"other pools only":     {func(w *trio) { w.options.Pools = []string{"x"} }, 12, "not being planned"},
		"pending Pod":          {func(w *trio) { w.pod("late", "", "1") }, 12, "about to need"},
		"exhausted PDB": {func(w *trio) {
			w.add(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: ft.Namespace, Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			})
		}, 12, "PDB"},

		"min-saving met":      {func(w *trio) { w.options.MinSaving = 33 }, 8, ""},
		"min-saving not met":  {func(w *trio) { w.options.MinSaving = 34 }, 12, ""},
		"two nodes a Move":    {func(w *trio) { w.options.MaxNodes = 2 }, 12, ""},
		"two Pods a Move":     {func(w *trio) { w.options.MaxPods = 2 }, 12, ""},
		"limits with room":    {limit("cpu", "20"), 8, ""},
		"limits, no credit":   {limit("cpu", "19"), 12, ""},
		"limit on nodes":      {limit("nodes", "3"), 12, ""},
		"requirements":        {func(w *trio) { w.require(requirement(corev1.LabelInstanceTypeStable, "c4", "m8")) }, 10, ""},
		"minValues met":       {func(w *trio) { w.minTypes(2) }, 8, ""},
		"minValues not met":   {func(w *trio) { w.minTypes(3) }, 12, ""},
		"spot when asked":     {func(w *trio) { w.options.AnyCapacityType = true }, 4, ""},
		"across pools":        {func(w *trio) { cheapPool(w.world); w.options.MaxNodes = 1 }, 9, ""},
		"never trades down":   {func(w *trio) { cheapPool(w.world); w.options.MaxNodes, w.general.Spec.Weight = 1, new(int32(10)) }, 12, ""},
		"a static pool stays": {func(w *trio) { cheapPool(w.world).Spec.Replicas = new(int64(0)); w.options.MaxNodes = 1 }, 12, ""},
		"a pool's taints": {func(w *trio) {
			cheapPool(w.world).Spec.Template.Spec.Taints, w.options.MaxNodes = []corev1.Taint{{Key: "arm", Effect: corev1.TaintEffectNoSchedule}}, 1
		}, 12, ""},

		"DaemonSet overhead":    {func(w *trio) { w.add(ft.DaemonSet("agent", "401m")) }, 12, ""},
		"memory":                {func(w *trio) { w.all(ft.Needs("memory", "6Gi")) }, 10, ""},
		"host ports":            {func(w *trio) { w.all(ft.Listens("", 80, "")) }, 12, ""},
		"anti-affinity":         {func(w *trio) { ft.Avoids(ft.Term("web", ft.Host))(w.pods[1]) }, 12, ""},
		"zone spread":           {func(w *trio) { w.all(ft.Spreads(ft.Zone)) }, 12, ""},
		"a wide zone spread":    {func(w *trio) { w.all(ft.Spreads(ft.Zone, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 3 })) }, 8, ""},
		"preferred zone spread": {func(w *trio) { w.all(ft.Spreads(ft.Zone, ft.Anyway)) }, 12, ""},
		"preferred host spread": {func(w *trio) { w.all(ft.Spreads(ft.Host, ft.Anyway)) }, 12, ""},
		"preferred distance":    {func(w *trio) { ft.Dislikes(ft.Term("web", ft.Host))(w.pods[2]) }, 12, ""},
		"preferred nodes":       {func(w *trio) { w.all(ft.Prefers(ft.In(corev1.LabelInstanceTypeStable, "c4", "m8"))) }, 10, ""},
		"volumes in each zone":  {func(w *trio) { w.volumes(func(i int) string { return w.nodes[i].Labels[ft.Zone] }) }, 12, ""},
		"volumes in one zone":   {func(w *trio) { w.oneZone(); w.volumes(func(int) string { return "a" }) }, 8, ""},
		"attach limit":          {func(w *trio) { w.oneZone(); w.volumes(func(int) string { return "a" }); w.add(ft.AttachLimit("n0", 2)) }, 12, ""},
		"Pods that go together": {func(w *trio) { w.pod("cache", "n0", "100m"); ft.Seeks(ft.Term("cache", ft.Host))(w.pods[0]) }, 8, ""},
		"zonal affinity":        {func(w *trio) { w.oneZone(); w.all(ft.Seeks(ft.Term("web", ft.Zone))) }, 8, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTrio(t)
			c.change(w)
			plan := w.plan()
			if plan.CostBefore != 12 || plan.CostAfter != c.cost {
				t.Errorf("from %v to %v, want from 12 to %v: %+v", plan.CostBefore, plan.CostAfter, c.cost, plan.Moves)
			}
			if (c.kept == "") != (plan.Kept == nil) || plan.Kept != nil && !strings.Contains(plan.Kept[0].Reason, c.kept) {
				t.Errorf("kept %v, want a reason with %q", plan.Kept, c.kept)
			}
		})
	}
}

func TestMinValuesGetAlternatives(t *testing.T) {
	w := newTrio(t)
	w.minTypes(2)
	launch := w.plan().Moves[0].Spec(v1alpha1.ReasonConsolidation).Launch[0]
	if launch.InstanceType != "c8" || !slices.Equal(launch.Alternatives, []string{"m8"}) {
		t.Errorf("got %+v", launch)
	}
}

func TestBudgetHoldsASavingBack(t *testing.T) {
	for nodes, allowed := range map[string]int{"0": 0, "10%": 1, "2": 2} {
		w := newTrio(t)
		w.general.Spec.Disruption.Budgets[0].Nodes, w.options.Effort = nodes, 1
		plan := w.plan()
		if diff := cmp.Diff([]consolidation.HeldBack{{NodePool: "general", Allowed: allowed, Needed: 3, Saving: 4}}, plan.HeldBack); diff != "" || len(plan.Moves) > 0 {
			t.Errorf("budget %s: %v\n%s", nodes, plan.Moves, diff)
		}
	}
}

func TestAPercentBudgetShrinksWithItsPool(t *testing.T) {
	w := newWorld(t)
	w.pool("general").Spec.Disruption.Budgets[0].Nodes = "10%"
	for i := range 24 {
		w.node(fmt.Sprint("n", i), "general", "c4", "a")
		w.pod("web", fmt.Sprint("n", i), "300m")
	}
	if plan := w.plan(); plan.CostAfter > 12 {
		t.Errorf("ends at %v", plan.CostAfter)
	}
}

func TestUnknownPricesAllowOnlyDeletes(t *testing.T) {
	for _, withCatalog := range []bool{false, true} {
		w := newTrio(t)
		spare, _ := w.node("spare", "general", "c4", "a")
		w.pod("small", "spare", "1")
		for _, node := range append(w.nodes[:], spare) {
			node.Labels[corev1.LabelInstanceTypeStable] = "unheard-of"
		}
		if !withCatalog {
			w.catalog = nil
		}
		plan := w.plan()
		if len(plan.Moves) != 1 || len(plan.Moves[0].Retire) != 1 || len(plan.Moves[0].Launch) != 0 || len(plan.Unpriced) != 4 {
			t.Errorf("with a catalog: %v; got %+v", withCatalog, plan)
		}
	}
}

func TestAvoidedRoomIsNotUsed(t *testing.T) {
	for avoid, want := range map[string]float64{"": 8, "big": 12} {
		w := newWorld(t)
		w.pool("general")
		big, _ := w.node("big", "general", "c8", "a")
		big.Annotations = doNotDisrupt
		w.node("small", "general", "c4", "a")
		w.pod("web", "small", "3")
		w.options.Avoid = func(n *snapshot.Node) bool { return n.Name == avoid }
		if plan := w.plan(); plan.CostAfter != want {
			t.Errorf("avoiding %q: ends at %v, want %v", avoid, plan.CostAfter, want)
		}
	}
}

func TestGPUsAreCounted(t *testing.T) {
	w := newWorld(t)
	w.pool("general")
	for i := range 3 {
		w.node(fmt.Sprint("n", i), "general", "g4", "a")
		w.pod("train", fmt.Sprint("n", i), "1", ft.Needs("nvidia.com/gpu", "1"))
	}
	if plan := w.plan(); plan.CostAfter != 50 {
		t.Errorf("ends at %v, want a g8 and a g4", plan.CostAfter)
	}
}

func TestPodsThatShareANodeMayStayTogether(t *testing.T) {
	w := newWorld(t)
	w.pool("general")
	w.node("big", "general", "c8", "a")
	for range 3 {
		w.pod("web", "big", "500m", ft.Dislikes(ft.Term("web", ft.Host)), ft.Spreads(ft.Host, ft.Anyway))
	}
	if plan := w.plan(); plan.CostAfter != 2 {
		t.Errorf("ends at %v, want one c2", plan.CostAfter)
	}
}

func TestAPreferredNeighbourIsKept(t *testing.T) {
	w := newWorld(t)
	w.pool("general")
	for _, name := range []string{"x", "y"} {
		node, _ := w.node(name, "general", "c4", "a")
		node.Annotations = doNotDisrupt
		w.pod("filler", name, "2")
	}
	w.node("pair", "general", "c4", "a")
	w.pod("cache", "pair", "1500m")
	w.pod("web", "pair", "1500m", ft.Likes(ft.Term("cache", ft.Host)))
	if plan := w.plan(); len(plan.Moves) > 0 {
		t.Errorf("split the pair: %+v", plan.Moves)
	}
}

func TestReturns(t *testing.T) {
	w := newWorld(t)
	w.pool("preferred").Spec.Weight = new(int32(50))
	cheapPool(w)
	for _, name := range []string{"free", "bound", "protected"} {
		w.node(name, "cheap", "o4", "a")
	}
	free := w.pod("web", "free", "3")
	w.pod("arm", "bound", "3", ft.Selects(corev1.LabelArchStable, "arm64"))
	w.pod("db", "protected", "3").Annotations = doNotDisrupt
	plan := w.plan()
	want := []consolidation.Move{{
		Retire: []string{"free"}, Pools: []string{"cheap"}, RetiredCost: 3, LaunchedCost: 4, Wave: 1,
		Launch: []consolidation.Launch{{Name: "back-1", NodePool: "preferred", InstanceType: "c4", Zone: "a", CapacityType: "on-demand", Price: 4}},
		Pods:   []consolidation.Placement{{Pod: "default/" + free.Name, To: "back-1"}},
		Missed: consolidation.Miss{Kind: consolidation.DearerPool, Message: "it replaces a node only with a cheaper one, so it never goes back to the pool preferred"},
	}}
	if diff := cmp.Diff(want, plan.Returns); diff != "" || plan.CostAfter != 9 {
		t.Errorf("ends at %v\n%s", plan.CostAfter, diff)
	}
}

func TestAReturnTakesTheOnlyCapacityTypeOfItsPool(t *testing.T) {
	w := newWorld(t)
	spot := w.pool("spot")
	spot.Spec.Weight = new(int32(50))
	spot.Spec.Template.Spec.Requirements = append(spot.Spec.Template.Spec.Requirements, requirement(karpv1.CapacityTypeLabelKey, "spot"))
	w.pool("fallback")
	w.node("n", "fallback", "c4", "a")
	w.pod("web", "n", "3")
	if plan := w.plan(); len(plan.Moves) > 0 || len(plan.Returns) != 1 || plan.Returns[0].Launch[0].CapacityType != "spot" {
		t.Errorf("got %+v", plan)
	}
}

func TestAFallbackNodeShrinksInItsOwnPool(t *testing.T) {
	w := newWorld(t)
	preferred := w.pool("preferred")
	preferred.Spec.Weight = new(int32(50))
	preferred.Spec.Template.Spec.Requirements[0] = requirement(corev1.LabelInstanceTypeStable, "m8")
	preferred.Spec.Template.Labels = map[string]string{karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand}
	w.pool("fallback")
	w.node("n", "fallback", "c8", "a")
	w.pod("web", "n", "1")
	if plan := w.plan(); plan.CostAfter != 2 || plan.Moves[0].Missed.Kind != consolidation.OtherPoolFirst {
		t.Errorf("got %+v", plan)
	}
}

func TestAMoveDoesNotDrainTheEmptiestZone(t *testing.T) {
	w := newWorld(t)
	w.pool("general")
	wide := ft.Spreads(ft.Zone, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 2 })
	for zone, pods := range map[string]int{"a": 3, "b": 1, "c": 1} {
		if node, _ := w.node(zone, "general", "c2", zone); zone != "b" {
			node.Annotations = doNotDisrupt
		}
		for range pods {
			w.pod("web", zone, "100m", wide)
		}
	}
	if plan := w.plan(); len(plan.Moves) > 0 {
		t.Errorf("leaves a skew of 3: %+v", plan.Moves)
	}
}

func TestAnEmptyBudgetKeepsEmptyNodes(t *testing.T) {
	for nodes, want := range map[string]float64{"0": 4, "1": 0} {
		w := newWorld(t)
		pool := w.pool("general")
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: nodes, Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonEmpty}}}
		w.node("warm", "general", "c4", "a")
		if plan := w.plan(); plan.CostAfter != want || want > 0 && !strings.Contains(plan.Kept[0].Reason, "Empty budget") {
			t.Errorf("a budget of %s gives %+v", nodes, plan)
		}
	}
}

func TestSpareRoomOnSpotTakesOtherPodsOnlyWhenAsked(t *testing.T) {
	const spot, onDemand = karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand
	for _, c := range []struct {
		from, to      string
		asked, filled bool
	}{{onDemand, spot, false, false}, {onDemand, spot, true, true}, {spot, spot, false, true}, {spot, onDemand, false, true}} {
		w := newWorld(t)
		w.pool("general")
		roomy, _ := w.node("roomy", "general", "c8", "a")
		small, _ := w.node("small", "general", "c2", "a")
		w.pod("web", "small", "1")
		small.Labels[karpv1.CapacityTypeLabelKey], roomy.Labels[karpv1.CapacityTypeLabelKey] = c.from, c.to
		roomy.Annotations, w.options.AnyCapacityType = doNotDisrupt, c.asked
		if plan := w.plan(); (len(plan.Moves) > 0) != c.filled {
			t.Errorf("%+v gives %+v", c, plan.Moves)
		}
	}
}

func TestTheLowerBoundCountsOnSpotOnlyWhenAsked(t *testing.T) {
	w := newTrio(t)
	own := w.plan().LowerBound
	w.options.AnyCapacityType = true
	if mixed := w.plan().LowerBound; own < 7.5 || mixed > 4 {
		t.Errorf("the bound is %v, and %v with spot", own, mixed)
	}
}

func TestALaterWaveOvertakesTheMovesThatItDoesNotNeed(t *testing.T) {
	w := newWorld(t)
	w.pool("fast").Spec.Disruption.Budgets[0].Nodes = "1"
	w.pool("slow")
	// With one node to a Move, one first takes the other's Pod, and only then can it shrink.
	for _, name := range []string{"x", "y"} {
		w.node(name, "fast", "c8", "a")
		w.pod("big", name, "900m", ft.Selects(karpv1.NodePoolLabelKey, "fast"))
	}
	w.node("z", "slow", "c4", "a")
	for range 8 {
		w.pod("small", "z", "100m", ft.Selects(karpv1.NodePoolLabelKey, "slow"))
	}
	var got []string
	for _, m := range w.plan().Moves {
		got = append(got, fmt.Sprint(m.Pools[0], " in wave ", m.Wave))
	}
	if diff := cmp.Diff([]string{"fast in wave 1", "fast in wave 2", "slow in wave 1"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestANodeThatWasSavedWhileSettlingIsNotFilled(t *testing.T) {
	for consolidatable, want := range map[bool]float64{true: 8, false: 10} {
		w := newWorld(t)
		w.pool("general").Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("1h")
		roomy, claim := w.node("roomy", "general", "c8", "a")
		if roomy.Annotations = doNotDisrupt; !consolidatable {
			claim.Status.Conditions = claim.Status.Conditions[:1]
		}
		w.node("small", "general", "c2", "a")
		w.pod("web", "small", "1")
		if plan := w.plan(); plan.CostAfter != want {
			t.Errorf("Consolidatable is %v, and the plan ends at %v", consolidatable, plan.CostAfter)
		}
	}
}

func TestAMoveThatHangsOnTiesSaysSo(t *testing.T) {
	w := newTrio(t)
	w.pool("other")
	w.node("twin", "other", "c4", "a")
	w.pod("db", "twin", "3900m", ft.Selects(karpv1.NodePoolLabelKey, "other"))
	w.all(ft.Selects(karpv1.NodePoolLabelKey, "general"))
	if got := w.plan().Moves[0].Missed; got.Kind != consolidation.TiedOrder {
		t.Errorf("missed as %+v", got)
	}
}

func TestAZoneWithoutNodesIsUsedOnlyIfThePoolAllowsNoOther(t *testing.T) {
	for allowed, want := range map[string]string{"0 b": "b", "0": "0"} {
		w := newTrio(t)
		w.require(requirement(corev1.LabelTopologyZone, strings.Fields(allowed)...))
		plan := w.plan()
		if len(plan.Moves) != 1 || plan.Moves[0].Launch[0].Zone != want {
			t.Errorf("in the zones %s, got %+v", allowed, plan.Moves)
		}
	}
}
