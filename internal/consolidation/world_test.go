package consolidation_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/fit"
	ft "github.com/belay-sh/belay/internal/fit/fittest"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A c or an m costs one unit for each CPU, or a quarter more. An o is cheaper, and only in pools that ask for it.
const prices = `instance_type,arch,cpu,memory,allocatable_cpu,allocatable_memory,pods,nvidia_gpus,on_demand_price,spot_price
c2,amd64,2,4Gi,1900m,4Gi,20,0,2,1
c4,amd64,4,8Gi,3900m,8Gi,20,0,4,2
c8,amd64,8,16Gi,7900m,16Gi,20,0,8,4
m4,amd64,4,16Gi,3900m,16Gi,20,0,5,2.5
m8,amd64,8,32Gi,7900m,32Gi,20,0,10,5
g4,amd64,4,16Gi,3900m,16Gi,20,1,20,10
g8,amd64,8,32Gi,7900m,32Gi,20,2,30,15
o4,arm64,4,8Gi,3900m,8Gi,20,0,3,1.5
`

// world is a cluster under construction.
type world struct {
	t       *testing.T
	catalog *catalog.Catalog
	objects []snapshot.Object
	options consolidation.Options
	serial  int
}

func newWorld(t *testing.T) *world {
	t.Helper()
	c, err := catalog.Parse("prices.csv", []byte(prices))
	if err != nil {
		t.Fatal(err)
	}
	return &world{t: t, catalog: c, options: consolidation.Options{Now: now, Returns: true, Effort: 0.2}}
}

func (w *world) add(objects ...snapshot.Object) { w.objects = append(w.objects, objects...) }

func requirement(key string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
	return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// pool adds a pool of amd64 types, without a budget. Its first requirement is the architecture.
func (w *world) pool(name string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{requirement(corev1.LabelArchStable, "amd64")}
	pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: karpv1.MustParseNillableDuration("0s"), Budgets: []karpv1.Budget{{Nodes: "100%"}}}
	w.add(pool)
	return pool
}

// node adds an on-demand node with its NodeClaim.
func (w *world) node(name, pool, instanceType, zone string) (*corev1.Node, *karpv1.NodeClaim) {
	t := w.catalog.Type(instanceType)
	node := ft.Node(name, zone, func(n *corev1.Node) {
		n.Labels[karpv1.NodePoolLabelKey], n.Labels[karpv1.NodeInitializedLabelKey] = pool, "true"
		n.Labels[corev1.LabelInstanceTypeStable], n.Labels[corev1.LabelArchStable] = instanceType, t.Architecture
		n.Labels[karpv1.CapacityTypeLabelKey] = karpv1.CapacityTypeOnDemand
		n.Spec.ProviderID, n.Status.Capacity, n.Status.Allocatable = name, t.Capacity.List(), t.Allocatable.List()
	})
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: pool}}}
	claim.Status.ProviderID = name
	for _, kind := range []string{karpv1.ConditionTypeInitialized, karpv1.ConditionTypeConsolidatable} {
		claim.Status.Conditions = append(claim.Status.Conditions, status.Condition{Type: kind, Status: metav1.ConditionTrue})
	}
	w.add(node, claim)
	return node, claim
}

func (w *world) pod(app, node, cpu string, options ...ft.PodOption) *corev1.Pod {
	w.serial++
	pod := ft.Pod(fmt.Sprint(app, "-", w.serial), app, node, cpu, options...)
	w.add(pod)
	return pod
}

// plan plans the world, and checks the plan.
func (w *world) plan() consolidation.Plan {
	w.t.Helper()
	snap := snapshot.Of(w.objects...)
	market := catalog.Resolve(w.catalog, snap)
	plan := consolidation.Find(w.t.Context(), snap, market, w.options)
	audit(w.t, snap, market, w.options, plan)
	return plan
}

// ledger follows a plan Move by Move, with none of the planner's own bookkeeping.
type ledger struct {
	t      *testing.T
	snap   *snapshot.Snapshot
	market *catalog.Market
	state  *fit.State
	nodes  map[string]entry
}

type entry struct {
	pool     *karpv1.NodePool
	price    float64
	capacity snapshot.Resources
}

func newLedger(t *testing.T, snap *snapshot.Snapshot, market *catalog.Market) *ledger {
	l := &ledger{t: t, snap: snap, market: market, state: fit.New(snap), nodes: map[string]entry{}}
	for _, node := range snap.Nodes {
		price, _ := market.NodePrice(node)
		l.nodes[node.Name] = entry{snap.Pool(node.Pool()), price, market.NodeCapacity(node)}
	}
	return l
}

func audit(t *testing.T, snap *snapshot.Snapshot, market *catalog.Market, options consolidation.Options, plan consolidation.Plan) {
	t.Helper()
	l, cost := newLedger(t, snap, market), plan.CostBefore
	for _, m := range plan.Moves {
		l.checkBudgets(m, options.Now)
		retired, launched := l.carryOut(m)
		if len(m.Launch) > 0 && (launched >= retired || retired-launched < retired*options.MinSaving/100-1e-9) {
			t.Fatalf("%+v: from %v to %v saves too little", m, retired, launched)
		}
		if options.MaxPods > 0 && len(m.Pods) > options.MaxPods || options.MaxNodes > 0 && len(m.Retire) > options.MaxNodes {
			t.Fatalf("%+v is too large", m)
		}
		cost += launched - retired
	}
	if math.Abs(cost-plan.CostAfter) > 1e-6 || plan.LowerBound > plan.CostAfter+1e-6 {
		t.Fatalf("the Moves end at %v, but the plan says %v, with a lower bound of %v", cost, plan.CostAfter, plan.LowerBound)
	}
	for _, m := range plan.Returns {
		newLedger(t, snap, market).carryOut(m)
	}
}

func (l *ledger) checkBudgets(m consolidation.Move, at time.Time) {
	for _, pool := range l.snap.Pools {
		size, retired := 0, 0
		for name, node := range l.nodes {
			if node.pool == pool {
				if size++; slices.Contains(m.Retire, name) {
					retired++
				}
			}
		}
		if allowed := pool.MustGetAllowedDisruptions(karpenter.ClockAt(at), size, karpv1.DisruptionReasonUnderutilized); retired > allowed {
			l.t.Fatalf("%+v: the budget of %s allows %d", m, pool.Name, allowed)
		}
	}
}

func (l *ledger) carryOut(m consolidation.Move) (retired, launched float64) {
	for _, launch := range m.Launch {
		launched += l.launch(launch)
	}
	for _, name := range m.Retire {
		l.state.Cordon(l.state.Node(name))
	}
	for _, p := range m.Pods {
		pod, to := l.snap.Pod(p.Pod), l.state.Node(p.To)
		from := l.state.NodeOf(pod).Name()
		if why := l.state.Why(pod, to); why != nil || !slices.Contains(m.Retire, from) || weight(l.nodes[p.To].pool) < weight(l.nodes[from].pool) {
			l.t.Fatalf("%+v: %s cannot go from %s to %s: %v", m, p.Pod, from, p.To, why)
		}
		l.state.Place(pod, to)
	}
	for _, name := range m.Retire {
		if slices.ContainsFunc(l.state.Node(name).Pods(), func(p *snapshot.Pod) bool { return p.Occupant() && p.Active() }) {
			l.t.Fatalf("%+v leaves Pods on %s", m, name)
		}
		retired += l.nodes[name].price
		l.state.Retire(l.state.Node(name))
		delete(l.nodes, name)
	}
	return retired, launched
}

func (l *ledger) launch(launch consolidation.Launch) float64 {
	options, pool := l.market.Options(launch.NodePool), l.snap.Pool(launch.NodePool)
	o := options[slices.IndexFunc(options, func(o *catalog.Option) bool {
		return o.InstanceType == launch.InstanceType && o.Zone == launch.Zone && o.CapacityType == launch.CapacityType
	})]
	l.state.Launch(fit.Template{Name: launch.Name, Labels: o.Labels(), Taints: pool.Spec.Template.Spec.Taints, Allocatable: o.Allocatable})
	l.nodes[launch.Name] = entry{pool, o.Price, o.Capacity}
	var usage snapshot.Resources
	for _, node := range l.nodes {
		if node.pool == pool {
			usage = usage.Plus(karpenter.OneNode(node.capacity))
		}
	}
	if over := karpenter.OverLimits(pool, usage); len(over) > 0 {
		l.t.Fatalf("%+v passes the limit on %v", launch, over)
	}
	return o.Price
}

func weight(pool *karpv1.NodePool) int32 {
	if pool == nil || pool.Spec.Weight == nil {
		return 0
	}
	return *pool.Spec.Weight
}
