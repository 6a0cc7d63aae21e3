package explain_test

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/sandbox/kit"
)

const (
	protectedNode = "node-annotation"
	startupTaint  = "example.com/starting"
)

var (
	web        = &metav1.LabelSelector{MatchLabels: map[string]string{kit.AppLabel: "web"}}
	openBudget = change(kit.Budgets(karpv1.Budget{Nodes: "100%"}))
)

var blockers = []blocker{
	// The node is empty.
	{name: protectedNode, fillers: 1, want: "Stays[NodeDoNotDisrupt]"},
	{name: "never", fillers: 1, arm: change(consolidateAfter(karpv1.Never)), want: "Stays[Disabled]", event: "has consolidation disabled", remedy: change(consolidateAfter("0s"))},
	{name: "settling", fillers: 1, pool: options(consolidateAfter("1h")), want: "Stays[Settling]", remedy: change(consolidateAfter("0s"))},
	{name: "budget-zero", fillers: 1, pool: options(kit.Budgets(karpv1.Budget{Nodes: "0"})), want: "Stays[BudgetZero]", remedy: openBudget},
	{
		name: "budget-unreadable", fillers: 1, want: "Stays[BudgetUnreadable]", remedy: openBudget,
		pool: options(kit.Budgets(karpv1.Budget{Nodes: "100%", Schedule: new("0 9 * * sat-sun"), Duration: &metav1.Duration{Duration: time.Hour}})),
	},
	{
		name: "budget-used", fillers: 2, pool: options(kit.Budgets(karpv1.Budget{Nodes: "1"})), want: "Stays[BudgetUsedUp]",
		arm: func(t *trial) { t.KillNode(t.otherNode()) }, remedy: func(t *trial) { t.Delete(t.ClaimOf(t.otherNode())) },
	},
	{name: "static", fillers: 1, pool: options(kit.Static(1)), want: "Stays[StaticPool]", remedy: change(kit.Static(0))},
	{
		name: "uninitialized", fillers: 1, want: "Stays[NotInitialized]",
		pool: options(func(p *kit.Pool) {
			p.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: startupTaint, Effect: corev1.TaintEffectNoSchedule}}
		}),
		remedy: func(t *trial) {
			node := t.Node(t.node)
			t.Update(node, func() { node.Spec.Taints = nil })
		},
	},

	// The node's Pod fits on a second one.
	{name: "pod-annotation", fillers: 2, web: 1, pods: []kit.PodOption{kit.DoNotDisrupt}, want: "Stays[PodDoNotDisrupt]"},
	{name: "pdb", fillers: 2, web: 1, arm: func(t *trial) { t.addPDB("web", 0) }, want: "Stays[PDBExhausted]", remedy: loosenPDB},
	{
		name: "two-pdbs", fillers: 2, web: 1, want: "Stays[SeveralPDBs]",
		arm: func(t *trial) { t.addPDB("web", 1); t.addPDB("second", 1) }, remedy: func(t *trial) { t.Delete(t.pdb("second")) },
	},
	{name: "when-empty", fillers: 2, web: 1, pool: options(policy(karpv1.ConsolidationPolicyWhenEmpty)), want: "Stays[OnlyWhenEmpty]", event: "WhenEmpty, but node is not empty"},
	{
		name: "unlabelled", fillers: 2, web: 1, want: "Stays[Unlabelled]", event: "Node does not have label",
		arm: func(t *trial) {
			node := t.Node(t.node)
			t.Update(node, func() { delete(node.Labels, corev1.LabelTopologyZone) })
		},
		remedy: func(t *trial) {
			node := t.Node(t.node)
			t.Update(node, func() { node.Labels[corev1.LabelTopologyZone] = t.ClaimOf(t.node).Labels[corev1.LabelTopologyZone] })
		},
	},
	{
		name: "anti-affinity", fillers: 2, web: 2, pods: []kit.PodOption{kit.OnePerNode}, want: "Stays[Topology NotCheaper]", event: "Can't replace with a cheaper node",
		remedy: func(t *trial) { t.Scale(t.app, 1) },
	},
	{
		name: "preference", fillers: 2, web: 2, pods: []kit.PodOption{ratherApart}, want: "Stays[Preference NotCheaper]", event: "Can't replace with a cheaper node",
		remedy: func(t *trial) { t.Update(t.app, func() { t.app.Spec.Template.Spec.Affinity = nil }) },
	},

	// The node's Pod needs a new one.
	{name: "requirements", fillers: 1, web: 1, want: "Stays[NoRoom NotCheaper]", event: "Can't replace with a cheaper node", remedy: allowNamedType},
	{
		name: "limits", fillers: 1, web: 1, want: "Stays[NoRoom PodsDoNotFit]", event: "exceed limits",
		arm: change(kit.Types("c-2x", "c-4x"), kit.Limit(corev1.ResourceCPU, "1")), remedy: change(kit.Limit(corev1.ResourceCPU, "10")),
	},
	{
		name: "min-values", fillers: 1, web: 1, want: "Stays[NoRoom TooFewValues]", event: "Filtering by price",
		arm: change(kit.Types("c-2x", "c-4x"), minTypes(2)), remedy: change(minTypes(1)),
	},
	{name: "balanced", fillers: 1, web: 1, arm: change(kit.Types("o-4x", "c-4x"), policy(karpv1.ConsolidationPolicyBalanced)), want: "Stays[NoRoom LowScore]"},
	{
		name: "spot", fillers: 1, web: 1, pool: options(kit.Require(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot)),
		want: "Stays[NoRoom SpotToSpotOff]", event: "SpotToSpotConsolidation is disabled",
		// The feature gate would take a restart of Karpenter, so this lifts the other reason.
		remedy: func(t *trial) { t.Scale(t.filler, 2); t.awaitPods("filler", 2); t.Scale(t.filler, 0) },
	},
	{
		name: "drift-budget", fillers: 1, web: 1, want: "Stays[BudgetZero NoRoom NotCheaper]", remedy: openBudget,
		pool: options(kit.Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}})),
		arm:  change(kit.ExpireAfter(100 * time.Hour)),
	},
	{
		name: "stuck-drain", fillers: 1, web: 1, want: "Leaving[PDBExhausted]", remedy: loosenPDB,
		arm: func(t *trial) { t.addPDB("web", 0); t.Delete(t.ClaimOf(t.node)) },
	},
}

func options(options ...kit.PoolOption) []kit.PoolOption { return options }

func change(options ...kit.PoolOption) func(*trial) {
	return func(t *trial) { t.nodePool.Change(options...) }
}

func consolidateAfter(wait string) kit.PoolOption {
	return func(p *kit.Pool) { p.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(wait) }
}

func policy(policy karpv1.ConsolidationPolicy) kit.PoolOption {
	return func(p *kit.Pool) { p.Spec.Disruption.ConsolidationPolicy = policy }
}

func minTypes(n int) kit.PoolOption {
	return func(p *kit.Pool) {
		for i, requirement := range p.Spec.Template.Spec.Requirements {
			if requirement.Key == corev1.LabelInstanceTypeStable {
				p.Spec.Template.Spec.Requirements[i].MinValues = &n
			}
		}
	}
}

func ratherApart(p *corev1.PodTemplateSpec) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
		{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: web}},
	}}}
}

func (t *trial) otherNode() string {
	return slices.DeleteFunc(t.NodeNames(), func(name string) bool { return name == t.node })[0]
}

func (t *trial) pdb(name string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: t.Name, Name: name}}
}

func (t *trial) addPDB(name string, maxUnavailable int32) {
	pdb := t.pdb(name)
	pdb.Spec = policyv1.PodDisruptionBudgetSpec{Selector: web, MaxUnavailable: new(intstr.FromInt32(maxUnavailable))}
	t.Create(pdb)
}

func loosenPDB(t *trial) { t.SetPDB(t.pdb("web"), 1) }

func allowNamedType(t *trial) {
	remedy := t.said.Reasons[len(t.said.Reasons)-1].Remedy
	named := regexp.MustCompile(`use (\S+),`).FindStringSubmatch(remedy)
	if named == nil {
		t.T.Fatalf("the remedy names no type: %s", remedy)
	}
	t.nodePool.Change(kit.Types("c-4x", named[1]))
}
