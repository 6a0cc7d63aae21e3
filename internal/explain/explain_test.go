package explain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/explain"
)

// story is a change to the scene, the verdict and kinds of reason that follow, and something that must be said.
type story struct {
	name   string
	change func(*scene)
	want   string
	says   string
}

func tell(t *testing.T, stories []story) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			s := newScene()
			story.change(s)
			n := s.explain(t)
			if got := fmt.Sprint(n.Verdict, n.Kinds()); got != story.want {
				t.Errorf("got %s, want %s", got, story.want)
			}
			if said := fmt.Sprintf("%+v %+v", n, n.Action); !strings.Contains(said, story.says) {
				t.Errorf("it does not say %q:\n%s", story.says, said)
			}
			for _, reason := range n.Reasons {
				if reason.Step == "" || !strings.HasSuffix(reason.Message, ".") || !strings.HasSuffix(reason.Remedy, ".") {
					t.Errorf("a reason lacks its step, message or remedy: %+v", reason)
				}
			}
		})
	}
}

func TestCandidates(t *testing.T) {
	tell(t, []story{
		{"nothing", func(*scene) {}, "Goes[]", "deletes it, because the Pods fit elsewhere"},
		{"empty", func(s *scene) { s.pod.Status.Phase = corev1.PodSucceeded }, "Goes[]", "because it is empty"},
		{"only Pods that count for nothing", func(s *scene) { s.stuck(); s.pod.Spec.Priority = new(int32(-1 << 25)) }, "Goes[]", "because it is empty"},
		{"unmanaged", func(s *scene) { s.a.Spec.ProviderID = "other" }, "Stays[NotManaged]", "add the NodeClaims"},
		{"uninitialized", func(s *scene) { delete(s.a.Labels, karpv1.NodeInitializedLabelKey) }, "Stays[NotInitialized]", "startup taints"},
		{"no pool", func(s *scene) { s.pool.Name = "renamed" }, "Stays[PoolMissing]", "Create the NodePool"},
		{"protected node", func(s *scene) { s.a.Annotations = protected("true") }, "Stays[NodeDoNotDisrupt]", "kubectl annotate node a karpenter.sh/do-not-disrupt-"},
		{"a name that a shell would run", func(s *scene) { s.pod.Name, s.pod.Annotations = "x;'rm'", protected("true") }, "Stays[PodDoNotDisrupt]", `'x;'\''rm'\'''`},
		{"protected claim", func(s *scene) { s.a.claim.Annotations = protected("true") }, "Goes[]", "does nothing there"},
		{"protected Pod", func(s *scene) { s.pod.Annotations = protected("true") }, "Stays[PodDoNotDisrupt]", "template of ReplicaSet web"},
		{"protected for a time", func(s *scene) { s.pod.Annotations = protected("4h") }, "Stays[PodDoNotDisrupt]", "15:00 UTC (in 3 h)"},
		{"protected no longer", func(s *scene) { s.pod.Annotations = protected("30m") }, "Goes[]", ""},
		{"PDB with room", func(s *scene) { s.addPDB("web", 2, 1, 2) }, "Goes[]", ""},
		{"PDB that never allows", func(s *scene) { s.addPDB("web", 1, 1, 1) }, "Stays[PDBExhausted]", "never will at this size"},
		{"PDB with unhealthy Pods", func(s *scene) { s.addPDB("web", 3, 2, 2) }, "Stays[PDBExhausted]", "Get the unhealthy Pods Ready"},
		{"two PDBs", func(s *scene) { s.addPDB("one", 2, 1, 2); s.addPDB("two", 2, 1, 2) }, "Stays[SeveralPDBs]", "shop/one and shop/two"},
		{"a claim that has not launched", func(s *scene) { s.add(&karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "slow"}}) }, "Stays[LaunchPending]", "slow"},
		{"room of a Move", func(s *scene) {
			s.a.Annotations = protected("true")
			s.a.Annotations[v1alpha1.MoveAnnotation], s.a.Annotations[rotationv1.DoNotDisruptOwnedAnnotation] = "m1", "true"
		}, "Stays[InMove]", "The Move m1"},
		{"nominated", func(s *scene) { nominate(s, time.Minute) }, "Stays[Nominated]", "pending Pod"},
		{"nominated long ago", func(s *scene) { nominate(s, time.Hour) }, "Goes[]", "Node is nominated"},
		{"all at once", func(s *scene) {
			s.stuck()
			s.addPDB("web", 1, 1, 1)
			s.a.Annotations, s.pod.Annotations = protected("true"), protected("true")
			s.pool.Spec.Disruption.ConsolidationPolicy, s.pool.Spec.Disruption.Budgets = karpv1.ConsolidationPolicyWhenEmpty, []karpv1.Budget{{Nodes: "0"}}
		}, "Stays[NodeDoNotDisrupt PodDoNotDisrupt PDBExhausted OnlyWhenEmpty BudgetZero NoRoom NotCheaper]", "for 7 reasons"},
	})
}

func nominate(s *scene, ago time.Duration) {
	s.addPod("new-1", "", "1").Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}}
	s.add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "e"}, InvolvedObject: corev1.ObjectReference{Kind: "NodeClaim", Name: "a-claim"},
		Reason: "DisruptionBlocked", Message: "Node is nominated for a pending pod", LastTimestamp: metav1.NewTime(now.Add(-ago)),
	})
}

func TestPolicyAndBudgets(t *testing.T) {
	budgets := func(budgets ...karpv1.Budget) func(*scene) {
		return func(s *scene) { s.pool.Spec.Disruption.Budgets = budgets }
	}
	eightHours := &metav1.Duration{Duration: 8 * time.Hour}
	tell(t, []story{
		{"static", func(s *scene) { s.pool.Spec.Replicas = new(int64(2)) }, "Stays[StaticPool]", "keeps 2 nodes"},
		{"never", func(s *scene) { s.pool.Spec.Disruption.ConsolidateAfter.Duration = nil }, "Stays[Disabled]", `'{"spec":{"disruption":{"consolidateAfter":"30s"}}}'`},
		{"no zone", func(s *scene) { delete(s.a.Labels, corev1.LabelTopologyZone) }, "Stays[Unlabelled]", ""},
		{"settling", func(s *scene) { settle(s, s.a) }, "Stays[Settling]", "Wait until Wed 2030-01-09 12:50 UTC"},
		{"zero", budgets(karpv1.Budget{Nodes: "0"}), "Stays[BudgetZero]", "No schedule ever lifts it"},
		{"zero for another reason", budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}}), "Goes[]", ""},
		{"zero by day", budgets(karpv1.Budget{Nodes: "0", Schedule: new("0 9 * * *"), Duration: eightHours}), "Stays[BudgetZero]", "Wait until Wed 2030-01-09 17:00 UTC"},
		{"zero by night", budgets(karpv1.Budget{Nodes: "0", Schedule: new("0 22 * * *"), Duration: eightHours}), "Goes[]", ""},
		{"unreadable", budgets(karpv1.Budget{Nodes: "5", Schedule: new("0 9 * * sat-sun"), Duration: eightHours}), "Stays[BudgetUnreadable]", "budgets[0]"},
		{"used up", func(s *scene) {
			budgets(karpv1.Budget{Nodes: "10%"})(s)
			s.addNode("c", 4).Status.Conditions = nil
		}, "Stays[BudgetUsedUp]", "Not ready: c."},
	})
}

func settle(s *scene, m machine) {
	s.pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("1h")
	m.claim.Status.LastPodEventTime = metav1.NewTime(now.Add(-10 * time.Minute))
}

func TestSimulation(t *testing.T) {
	apart := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: web}
	// crowd leaves room on b, next to another replica, and no cheaper type.
	crowd := func(s *scene) {
		request(s.pod, "3")
		s.addPod("web-2", "b", "100m")
	}
	tell(t, []story{
		{"replace", (*scene).fill, "Goes[]", "replaces it, at $4.0000/h, with one c1 of NodePool main at $1.0000/h"},
		{"no room", (*scene).stuck, "Stays[NoRoom NotCheaper]", "On b it needs 3 cpu, and 0 is free."},
		{"a DaemonSet fills the cheaper type", func(s *scene) {
			s.fill()
			s.addPod("log-1", "a", "1500m").OwnerReferences[0].Kind = "DaemonSet"
		}, "Stays[NoRoom NotCheaper]", "2.5 CPU"},
		{"room that is settling", func(s *scene) { crowd(s); settle(s, s.b) }, "Stays[RoomUnavailable NotCheaper]", "within its consolidateAfter"},
		{"room that is cordoned", func(s *scene) { crowd(s); s.b.Spec.Unschedulable = true }, "Stays[RoomUnavailable NotCheaper]", "back into service"},
		{"taint", func(s *scene) {
			crowd(s)
			s.b.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		}, "Stays[NoRoom NotCheaper]", "toleration"},
		{"anti-affinity", func(s *scene) {
			crowd(s)
			s.pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{apart}}}
		}, "Stays[Topology NotCheaper]", "must not share"},
		{"preferred anti-affinity", func(s *scene) {
			crowd(s)
			s.pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: apart}},
			}}
		}, "Stays[Preference NotCheaper]", "PREFERENCE_POLICY"},
		{"a preference that nothing can meet", func(s *scene) {
			crowd(s)
			s.pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
				{Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "moon", Operator: corev1.NodeSelectorOpExists}}}},
			}}}
		}, "Goes[]", "deletes it"},
		{"spread into a zone without nodes", func(s *scene) {
			crowd(s)
			s.require(in(corev1.LabelTopologyZone, "east", "west"))
			s.pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
				{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: web},
			}
		}, "Stays[Preference NotCheaper]", "even spread"},
		{"limits", func(s *scene) {
			s.stuck()
			s.pool.Spec.Limits = karpv1.Limits{"cpu": resource.MustParse("7")}
		}, "Stays[NoRoom PodsDoNotFit]", "Raise the limits of NodePool main"},
		{"limits give credit for the node", func(s *scene) { s.fill(); s.pool.Spec.Limits = karpv1.Limits{"cpu": resource.MustParse("5")} }, "Goes[]", "c1"},
		{"limits count an earlier launch", func(s *scene) {
			s.fill()
			s.addPod("web-2", "a", "1")
			s.require(in(corev1.LabelInstanceTypeStable, "c1"))
			s.pool.Spec.Limits = karpv1.Limits{"cpu": resource.MustParse("5")}
		}, "Stays[NoRoom PodsDoNotFit]", "shop/web-2 needs a node that the limits"},
		{"too large", func(s *scene) { s.stuck(); s.require(in(corev1.LabelInstanceTypeStable, "c2")) }, "Stays[NoRoom PodsDoNotFit]", "larger instance types"},
		{"selector", func(s *scene) { s.pod.Spec.NodeSelector = map[string]string{"team": "x"} }, "Stays[NoRoom PodsDoNotFit]", "In NodePool main, shop/web-1 needs a node labelled team=x"},
		{"two launches", func(s *scene) {
			s.fill()
			s.addPod("web-2", "a", "1")
			s.require(in(corev1.LabelInstanceTypeStable, "c1"))
		}, "Stays[NoRoom SeveralLaunches]", "need 2 new nodes"},
	})
}

func TestPrice(t *testing.T) {
	more := func(s *scene, names ...string) {
		s.stuck()
		for _, name := range names {
			s.addNode(name, 4)
			s.addPod("web-"+name, name, "2500m")
		}
	}
	tell(t, []story{
		{"no catalog", func(s *scene) { s.fill(); s.prices = "" }, "Unknown[NoRoom NeedsPrices]", "--catalog"},
		{"no catalog, blocked anyway", func(s *scene) { s.fill(); s.prices, s.a.Annotations = "", protected("true") }, "Stays[NodeDoNotDisrupt NoRoom NeedsPrices]", ""},
		{"no catalog, delete", func(s *scene) { s.prices = "" }, "Goes[]", "Price:<nil>"},
		{"unknown type", func(s *scene) { s.fill(); s.a.Labels[corev1.LabelInstanceTypeStable] = "x9" }, "Unknown[NoRoom NeedsPrices]", "no on-demand price for x9"},
		{"requirements", func(s *scene) { s.fill(); s.require(in(corev1.LabelInstanceTypeStable, "c4")) }, "Stays[NoRoom NotCheaper]", "Let NodePool main use c1"},
		{"the Pod's own selector", func(s *scene) {
			s.fill()
			s.pod.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: "c4"}
		}, "Stays[NoRoom NotCheaper]", "the Pods' constraints"},
		{"minValues", func(s *scene) {
			s.fill()
			s.require(karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: new(3)})
		}, "Stays[NoRoom TooFewValues]", "the 2 cheaper instance types"},
		{"a dearer pool comes first", func(s *scene) {
			s.fill()
			first := s.addPool("first")
			first.Spec.Weight, first.Spec.Template.Spec.Requirements = new(int32(9)), append(first.Spec.Template.Spec.Requirements, in(corev1.LabelInstanceTypeStable, "c8"))
		}, "Stays[NoRoom OtherPoolFirst]", "does not go on to try main"},
		{"spot", (*scene).spot, "Stays[NoRoom SpotToSpotOff]", "The gate alone would not help"},
		{"spot with the gate", func(s *scene) { s.spot(); s.settings.SpotToSpot = true }, "Stays[NoRoom TooFewSpotTypes]", "wants 15 cheaper instance types, and has 2"},
		{"Balanced takes a large saving", func(s *scene) {
			s.fill()
			s.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyBalanced
		}, "Goes[]", ""},
		// It saves 2 of 8, and disrupts 3 of 5.
		{"Balanced leaves a small one", func(s *scene) {
			s.fill()
			s.addPod("web-2", "a", "1")
			s.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyBalanced
		}, "Stays[NoRoom LowScore]", "0.42 times"},
		{"three would merge, but two are tried", func(s *scene) { more(s, "c", "d") }, "Stays[NoRoom NotCheaper]", "candidate 1 of 3. Karpenter tries it together with others only as one of the first 2"},
		{"of four, three are tried", func(s *scene) { more(s, "c", "d", "e") }, "Goes[]", "replaces it and 2 other nodes, at $12.0000/h, with one c8"},
	})
}

func TestDriftAndDrain(t *testing.T) {
	hour := &metav1.Duration{Duration: time.Hour}
	deleting := func(s *scene) { s.a.claim.DeletionTimestamp = new(metav1.NewTime(now)) }
	tell(t, []story{
		{"drift ignores price", func(s *scene) { s.stuck(); s.drift() }, "Goes[]", "replaces it, because it has drifted (Because)"},
		{"a Pod stops both methods", func(s *scene) { s.drift(); s.pod.Annotations = protected("true") }, "Stays[PodDoNotDisrupt]", "Stops:[drift consolidation]"},
		{"but not drift with a grace period", func(s *scene) {
			s.drift()
			s.pod.Annotations, s.a.claim.Spec.TerminationGracePeriod = protected("true"), hour
		}, "Goes[]", "drifted"},
		{"drift has its own budget", func(s *scene) {
			s.stuck()
			s.drift()
			s.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}}}
		}, "Stays[BudgetZero NoRoom NotCheaper]", "Stops:[drift] "},
		{"static drift at the limit", func(s *scene) {
			s.drift()
			s.pool.Spec.Replicas, s.pool.Spec.Limits = new(int64(2)), karpv1.Limits{"nodes": resource.MustParse("2")}
		}, "Stays[StaticPool AtNodeLimit]", ""},
		{"a drain that is stuck", func(s *scene) { deleting(s); s.addPDB("web", 1, 1, 1) }, "Leaving[PDBExhausted]", "may wait for ever"},
		{"a drain with a deadline", func(s *scene) {
			deleting(s)
			s.a.claim.Spec.TerminationGracePeriod, s.pod.DeletionTimestamp = hour, new(metav1.NewTime(now.Add(time.Minute)))
		}, "Leaving[PodTerminating]", "by Wed 2030-01-09 13:00 UTC"},
		{"a replacement on its way", func(s *scene) { s.a.Spec.Taints = []corev1.Taint{karpv1.DisruptedNoScheduleTaint} }, "Leaving[AwaitingReplacement]", ""},
		{"a Move", func(s *scene) {
			s.add(&v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Spec: v1alpha1.MoveSpec{Retire: []string{"a"}}, Status: v1alpha1.MoveStatus{Phase: "HandingOver"}})
		}, "Leaving[]", "The Move m1 is retiring it"},
	})
}

func TestExpiryAndRotation(t *testing.T) {
	s := newScene()
	s.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("336h")
	s.a.claim.Spec.ExpireAfter = s.pool.Spec.Template.Spec.ExpireAfter
	if n := s.explain(t); !n.Expires.Equal(now.Add(312*time.Hour)) || !n.Rotation.Start.IsZero() {
		t.Errorf("without a policy it expires at %v and rotates at %v", n.Expires, n.Rotation.Start)
	}
	s.add(&rotationv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "nights"}, Spec: rotationv1.RotationPolicySpec{
		NodePoolSelector:   &metav1.LabelSelector{},
		MaintenanceWindows: []rotationv1.MaintenanceWindow{{Timezone: "UTC", Days: []rotationv1.Weekday{"Wed", "Sat"}, Start: "02:00", End: "06:00"}},
	}})
	if n := s.explain(t); n.Rotation.Start.Before(now) || n.Rotation.Start.After(n.Expires) || n.Rotation.Start.Hour() != 2 {
		t.Errorf("with a policy it expires at %v, and the rotation is %+v", n.Expires, n.Rotation)
	}
}

// Each simulation changes a shared state, and must leave it as it was.
func TestAnswersDoNotDependOnEarlierQuestions(t *testing.T) {
	s := newScene()
	for i := range 6 {
		name := fmt.Sprint("n", i)
		s.addNode(name, 4)
		s.addPod("web-"+name, name, fmt.Sprint(i%4+1)).Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: web}},
		}}
	}
	shared, snap := s.explainer(t)
	pool := shared.Pool(snap.Pools[0])
	var fresh []explain.Node
	for i := range snap.Nodes {
		explainer, snap := s.explainer(t)
		fresh = append(fresh, explainer.Node(snap.Nodes[i]))
	}
	if diff := cmp.Diff(fresh, pool.Nodes); diff != "" || len(pool.Causes) == 0 {
		t.Errorf("%d causes; fresh against shared:\n%s", len(pool.Causes), diff)
	}
}
