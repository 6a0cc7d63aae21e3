package fleet

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	workloadsPerNamespace = 40
	// recentHosts bounds the search for room, which would otherwise be quadratic.
	recentHosts = 60
	maxPods     = 110
	// maxOnePerNode keeps one workload from deciding how many nodes its pool has.
	maxOnePerNode = 4
)

var daemons = []struct {
	name string
	size Size
}{{"agent", Size{200, 512, 1}}, {"logs", Size{150, 256, 1}}}

type pool struct {
	poolShape
	object *karpv1.NodePool
	types  Catalog
	hosts  []*host
}

type host struct {
	name, zone string
	load, room Size
	// instance is the zero Type until the wave that opened the host ends.
	instance Type
}

type generator struct {
	Shape
	random    *rand.Rand
	pools     []*pool
	deployed  []*workload
	hostCount int
}

// Generate plays out a fleet's history. Workloads arrive in waves. Their Pods fill the room that there is, and the
// rest get the cheapest nodes that hold them, as under Karpenter. Then some workloads scale down, which leaves gaps.
func Generate(shape Shape, catalog Catalog, seed uint64) (*Cluster, error) {
	g := &generator{Shape: shape, random: rand.New(rand.NewPCG(seed, 0))}
	for _, shape := range shape.pools {
		p := &pool{poolShape: shape, object: shape.nodePool(catalog, g.budget)}
		p.types = catalog.AllowedBy(p.object)
		g.pools = append(g.pools, p)
	}
	for !g.grown() {
		if err := g.wave(); err != nil {
			return nil, err
		}
	}
	g.scaleDown()
	return g.cluster(), nil
}

func draw[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (g *generator) full() bool { return g.nodes > 0 && g.hostCount == g.nodes }

func (g *generator) grown() bool {
	return g.full() || g.workloads > 0 && len(g.deployed) == g.workloads
}

func (g *generator) wave() error {
	var wave []*workload
	for n := draw(g.random, g.workloadsPerWave); n > 0 && !g.grown(); n-- {
		wave = append(wave, g.newWorkload())
	}
	slices.SortStableFunc(wave, func(a, b *workload) int { return cmp.Compare(b.size.MilliCPU, a.size.MilliCPU) })
	for _, w := range wave {
		replicas := draw(g.random, g.replicas)
		if w.constraint == onePerNode {
			replicas = min(replicas, maxOnePerNode)
		}
		for replicas > 0 && g.place(w) {
			replicas--
		}
	}
	for _, p := range g.pools {
		for _, h := range p.hosts {
			if h.instance.Name != "" {
				continue
			}
			instance, ok := p.types.Cheapest(h.load)
			if !ok {
				return fmt.Errorf("the catalog has no %s type of the families %v that holds %+v", p.arch, p.families, h.load)
			}
			h.instance, h.room = instance, instance.Allocatable
		}
	}
	return nil
}

func (g *generator) newWorkload() *workload {
	var byShare []*pool
	for _, p := range g.pools {
		byShare = append(byShare, slices.Repeat([]*pool{p}, p.share)...)
	}
	p, cpu, index := draw(g.random, byShare), draw(g.random, g.milliCPU), len(g.deployed)
	w := &workload{
		namespace: fmt.Sprintf("team-%d", index/workloadsPerNamespace), name: fmt.Sprintf("%s-%d", p.name, index), pool: p,
		size:       Size{cpu, cpu * draw(g.random, p.gibPerCPU) * 1024 / 1000, 1},
		constraint: draw(g.random, p.constraints), firstZone: g.random.IntN(len(Zones)),
		pdb: g.random.IntN(3) == 0, protected: g.random.IntN(1000) < g.protectedPerMille,
	}
	g.deployed = append(g.deployed, w)
	return w
}

// place adds a replica, unless that needs a node more than the fleet may have.
func (g *generator) place(w *workload) bool {
	zone, recent := w.zoneOf(len(w.hosts)), w.pool.hosts[max(0, len(w.pool.hosts)-recentHosts):]
	i := slices.IndexFunc(recent, func(h *host) bool {
		return (zone == "" || h.zone == zone) && h.load.Plus(w.size).Within(h.room) && (w.constraint != onePerNode || !slices.Contains(w.hosts, h))
	})
	var h *host
	switch {
	case i >= 0:
		h = recent[i]
	case g.full():
		return false
	default:
		h = g.open(w.pool, cmp.Or(zone, draw(g.random, Zones)))
	}
	h.load, w.hosts = h.load.Plus(w.size), append(w.hosts, h)
	return true
}

func (g *generator) open(p *pool, zone string) *host {
	cpus := draw(g.random, g.maxNodeCPUs)
	h := &host{name: fmt.Sprintf("%s-node-%04d", p.name, len(p.hosts)), zone: zone, room: Size{cpus * 1000, cpus * 7 << 10, maxPods}}
	for _, daemon := range daemons {
		h.load = h.load.Plus(daemon.size)
	}
	p.hosts = append(p.hosts, h)
	g.hostCount++
	return h
}

// scaleDown drops the last replicas of workloads, which keeps their spreads even.
func (g *generator) scaleDown() {
	var peak int
	for _, w := range g.deployed {
		peak += len(w.hosts)
	}
	surplus := peak - peak*g.keepPercent/100
	if g.pods > 0 {
		surplus = peak + len(daemons)*g.hostCount - g.pods
	}
	for surplus > 0 {
		w := draw(g.random, g.deployed)
		drop := min(surplus, (len(w.hosts)+1)/2)
		w.hosts, surplus = w.hosts[:len(w.hosts)-drop], surplus-drop
	}
}

func (g *generator) cluster() *Cluster {
	cluster := &Cluster{}
	cluster.Add(zonalStorageClass(), namespace(metav1.NamespaceSystem))
	for _, daemon := range daemons {
		template := podTemplate(daemon.name, daemon.size)
		template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		cluster.Add(&appsv1.DaemonSet{
			TypeMeta: kind("apps/v1", "DaemonSet"), ObjectMeta: meta(metav1.NamespaceSystem, daemon.name, nil),
			Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
		})
	}
	for _, p := range g.pools {
		cluster.Add(p.object)
		for _, h := range p.hosts {
			cluster.Add(cluster.Launch(h.name, p.object, h.instance, h.zone).Objects()...)
		}
	}
	for i, w := range g.deployed {
		if i%workloadsPerNamespace == 0 {
			cluster.Add(namespace(w.namespace))
		}
		w.addTo(cluster)
	}
	return cluster
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{TypeMeta: kind("v1", "Namespace"), ObjectMeta: meta("", name, map[string]string{corev1.LabelMetadataName: name})}
}

func (p poolShape) nodePool(catalog Catalog, budget string) *karpv1.NodePool {
	in := func(key string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
		return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
	}
	pool := &karpv1.NodePool{TypeMeta: kind("karpenter.sh/v1", "NodePool"), ObjectMeta: meta("", p.name, nil)}
	pool.Spec.Disruption = karpv1.Disruption{
		ConsolidateAfter: karpv1.MustParseNillableDuration("0s"), ConsolidationPolicy: karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized,
		Budgets: []karpv1.Budget{{Nodes: budget}},
	}
	spec := &pool.Spec.Template.Spec
	spec.ExpireAfter = karpv1.MustParseNillableDuration(karpv1.Never)
	spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.kwok.sh", Kind: "KWOKNodeClass", Name: "default"}
	spec.Taints = []corev1.Taint{{Key: dedicatedTaint, Value: p.name, Effect: corev1.TaintEffectNoSchedule}}
	spec.Requirements = append(spec.Requirements, in(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand), in(corev1.LabelArchStable, p.arch))
	if len(p.families) > 0 {
		spec.Requirements = append(spec.Requirements, in(corev1.LabelInstanceTypeStable, p.typeNames(catalog)...))
	}
	pool.Status.Conditions = holding(karpv1.ConditionTypeValidationSucceeded, karpv1.ConditionTypeNodeClassReady, status.ConditionReady)
	return pool
}

func (p poolShape) typeNames(catalog Catalog) []string {
	var names []string
	for _, family := range p.families {
		for _, cpus := range []int64{2, 4, 8, 16, 32} {
			name := family + "." + sizeName(cpus)
			if _, madeUp := catalog.Type(madeUpPrefix + name); madeUp {
				name = madeUpPrefix + name
			}
			names = append(names, name)
		}
	}
	return names
}
