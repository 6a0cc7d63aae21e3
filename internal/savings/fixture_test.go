package savings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// priceList is made up. A core costs 0.1 in the c family and 0.08 in the o family.
const priceList = `instance_type,cpu,memory,allocatable_cpu,on_demand_price
c9.large,2,8Gi,1900m,0.2
c9.xlarge,4,16Gi,3900m,0.4
c9.2xlarge,8,32Gi,7900m,0.8
o9.xlarge,4,16Gi,3900m,0.32
`

// noon is on a Wednesday.
var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// fixture is a cluster, its policy and a clock. Its passes feed their results back, as the operator would.
type fixture struct {
	*testing.T
	objects []snapshot.Object
	policy  *v1alpha1.ConsolidationPolicy
	now     time.Time
	prices  Prices
	due     []string
	halted  string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t, now: noon, policy: policyNamed("calm")}
	f.setPrices(priceList)
	f.add(f.policy)
	return f
}

func policyNamed(name string) *v1alpha1.ConsolidationPolicy {
	return &v1alpha1.ConsolidationPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1},
		Spec:       v1alpha1.ConsolidationPolicySpec{NodePoolSelector: &metav1.LabelSelector{}, Mode: v1alpha1.ConsolidationAuto},
	}
}

// stuck has three nodes at 0.4 whose Pods fit one at 0.8.
func stuck(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.pool("main", 0, "c")
	f.threeNodes("main", "n")
	return f
}

func (f *fixture) threeNodes(pool, prefix string) {
	for i := range 3 {
		f.node(fmt.Sprint(prefix, i), pool, "c9.xlarge", "2500m")
	}
}

// fallenBack has one node at 0.32 whose Pod a preferred pool could host at 0.4.
func fallenBack(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.pool("preferred", 10, "c")
	f.pool("fallback", 0, "o")
	f.node("f0", "fallback", "o9.xlarge", "2500m")
	f.policy.Spec.ReturnToPreferred.Enabled = true
	return f
}

func (f *fixture) setPrices(text string) {
	prices, err := catalog.Parse("prices", []byte(text))
	if err != nil {
		f.Fatal(err)
	}
	f.prices = Reading{Source: "prices", Catalog: prices}.Prices(f.now, time.Hour)
}

func (f *fixture) add(objects ...snapshot.Object) { f.objects = append(f.objects, objects...) }

func find[O snapshot.Object](f *fixture, name string) O {
	for _, object := range f.objects {
		if found, ok := object.(O); ok && object.GetName() == name {
			return found
		}
	}
	panic("no " + name)
}

func (f *fixture) pool(name string, weight int32, category string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name}}}
	pool.Spec.Weight = &weight
	pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: karpv1.MustParseNillableDuration("0s"), Budgets: []karpv1.Budget{{Nodes: "100%"}}}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: "karpenter.k8s.aws/instance-category", Operator: corev1.NodeSelectorOpIn, Values: []string{category}},
	}
	f.add(pool)
	return pool
}

// node adds a node that is a day old, with Pods named after it: n0-0, n0-1. They all belong to one ReplicaSet.
func (f *fixture) node(name, pool, instanceType string, cpus ...string) *corev1.Node {
	prices, _ := catalog.Parse("prices", []byte(priceList))
	size := prices.Type(instanceType)
	meta := metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-24 * time.Hour)), Labels: map[string]string{
		karpv1.NodePoolLabelKey: pool, karpv1.NodeInitializedLabelKey: "true", karpv1.CapacityTypeLabelKey: "on-demand",
		corev1.LabelInstanceTypeStable: instanceType, corev1.LabelTopologyZone: "a", corev1.LabelHostname: name,
	}}
	node := &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{
		Capacity: size.Capacity.List(), Allocatable: size.Allocatable.List(),
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	f.add(node, &karpv1.NodeClaim{ObjectMeta: meta, Status: karpv1.NodeClaimStatus{NodeName: name}})
	for i, cpu := range cpus {
		f.pod(fmt.Sprintf("%s-%d", name, i), name, cpu)
	}
	return node
}

func (f *fixture) pod(name, node, cpu string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(f.now),
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	f.add(pod)
	return pod
}

// remove takes nodes away, with their NodeClaims and their Pods.
func (f *fixture) remove(nodes ...string) {
	f.objects = slices.DeleteFunc(f.objects, func(object snapshot.Object) bool {
		pod, isPod := object.(*corev1.Pod)
		return slices.Contains(nodes, object.GetName()) || isPod && slices.Contains(nodes, pod.Spec.NodeName)
	})
}

func (f *fixture) world() World {
	return World{
		Snap: snapshot.Of(f.objects...), Now: f.now, Prices: f.prices, Limits: move.DefaultLimits,
		Due:    func(node *snapshot.Node) bool { return slices.Contains(f.due, node.Name) },
		Halted: func(*karpv1.NodePool) (string, bool) { return f.halted, f.halted != "" },
	}
}

func (f *fixture) survey() *Survey { return TakeSurvey(f.Context(), f.world(), f.policy) }

func (f *fixture) pass() Decision { return f.passWith(f.survey()) }

func (f *fixture) passWith(survey *Survey) Decision {
	decision := Decide(f.world(), f.policy, survey)
	f.policy.Status = decision.Status
	if decision.Create != nil {
		decision.Create.CreationTimestamp = metav1.NewTime(f.now)
		f.add(decision.Create)
	}
	return decision
}

func (f *fixture) status(pool string) v1alpha1.ConsolidationPoolStatus {
	f.Helper()
	for _, status := range f.policy.Status.Pools {
		if status.Name == pool {
			return status
		}
	}
	f.Fatalf("pool %s is not in the status %+v", pool, f.policy.Status)
	return v1alpha1.ConsolidationPoolStatus{}
}

// creates makes a pass that must create a Move.
func (f *fixture) creates() *v1alpha1.Move {
	f.Helper()
	created := f.pass().Create
	if created == nil {
		f.Fatalf("no Move was created: %+v", f.policy.Status.Pools)
	}
	return created
}

// holds makes a pass that must create nothing, and leave the pool in this state.
func (f *fixture) holds(pool string, state v1alpha1.ConsolidationState, message string) {
	f.Helper()
	if created := f.pass().Create; created != nil {
		f.Fatalf("a Move was created: %+v", created.Spec)
	}
	if got := f.status(pool); got.State != state || !strings.Contains(got.Message+" / "+got.Fallback, message) {
		f.Fatalf("pool %s is %s (%s / %s), want %s (%s)", pool, got.State, got.Message, got.Fallback, state, message)
	}
}

// start does what the engine does when it begins to reserve.
func (f *fixture) start(m *v1alpha1.Move) {
	snap := f.world().Snap
	layout, _ := move.Lay(snap, m.Spec, f.now)
	m.Status = v1alpha1.MoveStatus{Phase: v1alpha1.MoveReserving, StartedAt: new(metav1.NewTime(f.now)), Pods: layout.Pods, Launches: layout.Launches}
	for _, name := range m.Spec.Retire {
		m.Status.Nodes = append(m.Status.Nodes, v1alpha1.RetiredNode{Name: name, NodeClaim: name, NodePool: snap.Node(name).Pool()})
	}
}

func (f *fixture) end(m *v1alpha1.Move, phase v1alpha1.MovePhase, cause v1alpha1.MoveCause) {
	f.now = f.now.Add(time.Second)
	m.Status.Phase, m.Status.Cause, m.Status.FinishedAt = phase, cause, new(metav1.NewTime(f.now))
}

func (f *fixture) fail(m *v1alpha1.Move, cause v1alpha1.MoveCause) {
	f.start(m)
	f.end(m, v1alpha1.MoveRolledBack, cause)
}

// succeed carries a Move out. Its new nodes are named after it.
func (f *fixture) succeed(m *v1alpha1.Move) {
	f.start(m)
	nodes := map[string]string{}
	for i, launch := range m.Spec.Launch {
		nodes[launch.Name] = m.Name + "-" + launch.Name
		f.node(nodes[launch.Name], launch.NodePool, launch.InstanceType).CreationTimestamp = metav1.NewTime(f.now)
		m.Status.Launches[i].Node = nodes[launch.Name]
	}
	for i := range m.Status.Pods {
		entry := &m.Status.Pods[i]
		old := find[*corev1.Pod](f, strings.TrimPrefix(entry.Pod, "shop/"))
		entry.State, entry.Successor = v1alpha1.PodDone, old.Name+"x"
		to, launched := nodes[entry.To]
		if !launched {
			to = entry.To
		}
		f.pod(entry.Successor, to, old.Spec.Containers[0].Resources.Requests.Cpu().String())
	}
	f.remove(m.Spec.Retire...)
	f.end(m, v1alpha1.MoveSucceeded, "")
}

func (f *fixture) wait(d time.Duration) { f.now = f.now.Add(d) }

// callsOff makes a pass that must call this one Move off.
func (f *fixture) callsOff(m *v1alpha1.Move, withdraw bool, reason string) {
	f.Helper()
	got := f.pass().CallOffs
	if len(got) != 1 || got[0].Move.Name != m.Name || got[0].Withdraw != withdraw || !strings.Contains(got[0].Reason, reason) {
		f.Fatalf("called off %+v, want withdraw=%v because %q", got, withdraw, reason)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
