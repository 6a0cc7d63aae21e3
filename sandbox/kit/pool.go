package kit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	kwokv1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
)

// Pool is a NodePool and the node class that is its alone.
type Pool struct {
	*karpv1.NodePool
	Class *kwokv1.KWOKNodeClass

	scenario *Scenario
}

// PoolOption changes a pool before it is created.
type PoolOption func(*Pool)

// Pool creates a NodePool named after the scenario. Unless options say otherwise, it launches on-demand c-4x nodes (3.9
// CPUs allocatable) in any zone that boot at once, expire after 720h and are never consolidated, with a budget of 100%.
func (s *Scenario) Pool(options ...PoolOption) *Pool {
	s.T.Helper()
	p := &Pool{scenario: s, Class: &kwokv1.KWOKNodeClass{}, NodePool: &karpv1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: s.Selector()},
		Spec: karpv1.NodePoolSpec{
			Template: karpv1.NodeClaimTemplate{ObjectMeta: karpv1.ObjectMeta{Labels: s.Selector()}},
			Disruption: karpv1.Disruption{
				ConsolidateAfter: karpv1.MustParseNillableDuration("Never"),
				Budgets:          []karpv1.Budget{{Nodes: "100%"}},
			},
		},
	}}
	defaults := []PoolOption{Types("c-4x"), Require(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand), ExpireAfter(720 * time.Hour)}
	for _, option := range append(defaults, options...) {
		option(p)
	}
	p.Class.Name = p.Name
	p.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: kwokapis.Group, Kind: "KWOKNodeClass", Name: p.Name}
	s.Create(p.newClass())
	s.Get(p.Class)
	s.Create(p.NodePool)
	s.mu.Lock()
	s.pools = append(s.pools, p.Name)
	s.mu.Unlock()
	// A Pod that Karpenter sees before its pool is ready waits ten seconds for the next try.
	s.Eventually("pool "+p.Name+" is ready", func() bool { return s.Get(p.NodePool) && p.StatusConditions().Root().IsTrue() })
	return p
}

// newClass leaves the status out, so that the CRD's default makes the class ready.
func (p *Pool) newClass() *unstructured.Unstructured {
	class := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": kwokapis.Group + "/v1alpha1", "kind": "KWOKNodeClass",
		"spec": map[string]any{"nodeRegistrationDelay": p.Class.Spec.NodeRegistrationDelay.Duration.String()},
	}}
	class.SetName(p.Class.Name)
	class.SetAnnotations(p.Class.Annotations)
	return class
}

// Suffix names the pool after the scenario, a hyphen and the suffix, for a scenario with several pools.
func Suffix(suffix string) PoolOption { return func(p *Pool) { p.Name += "-" + suffix } }

// Require replaces the pool's requirement on a label. Without values, it only removes it.
func Require(key string, values ...string) PoolOption {
	return func(p *Pool) {
		spec := &p.Spec.Template.Spec
		spec.Requirements = slices.DeleteFunc(spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key })
		if len(values) > 0 {
			spec.Requirements = append(spec.Requirements, karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
		}
	}
}

// Types limits the pool to instance types.
func Types(names ...string) PoolOption { return Require(corev1.LabelInstanceTypeStable, names...) }

// Families allows every size of the families, for one architecture.
func Families(architecture string, names ...string) PoolOption {
	return func(p *Pool) {
		Types()(p)
		Require(corev1.LabelArchStable, architecture)(p)
		Require(kwokv1.InstanceFamilyLabelKey, names...)(p)
	}
}

// Zones limits the pool to zones.
func Zones(names ...string) PoolOption { return Require(corev1.LabelTopologyZone, names...) }

// Boot is how long nodes take to register, in whole seconds.
func Boot(d time.Duration) PoolOption {
	return func(p *Pool) { p.Class.Spec.NodeRegistrationDelay.Duration = d }
}

// ExpireAfter is the nodes' lifetime, in whole seconds.
func ExpireAfter(d time.Duration) PoolOption {
	return func(p *Pool) { p.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration(d.String()) }
}

// Grace is the nodes' terminationGracePeriod.
func Grace(d time.Duration) PoolOption {
	return func(p *Pool) { p.Spec.Template.Spec.TerminationGracePeriod = &metav1.Duration{Duration: d} }
}

// Consolidate turns on Karpenter's own consolidation, with consolidateAfter: 0s.
func Consolidate(p *Pool) {
	p.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
	p.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
}

// Budgets replaces the pool's disruption budgets.
func Budgets(budgets ...karpv1.Budget) PoolOption {
	return func(p *Pool) { p.Spec.Disruption.Budgets = budgets }
}

// Weight is the pool's weight.
func Weight(weight int32) PoolOption { return func(p *Pool) { p.Spec.Weight = &weight } }

// Static makes the pool a static one.
func Static(replicas int64) PoolOption { return func(p *Pool) { p.Spec.Replicas = &replicas } }

// Limit sets one of the pool's limits.
func Limit(name corev1.ResourceName, quantity string) PoolOption {
	return func(p *Pool) {
		if p.Spec.Limits == nil {
			p.Spec.Limits = karpv1.Limits{}
		}
		p.Spec.Limits[name] = resource.MustParse(quantity)
	}
}

// ExtraCPU gives the Nodes that much more allocatable CPU than Karpenter and their NodeClaims believe.
func ExtraCPU(quantity string) PoolOption {
	return func(p *Pool) { p.Class.Annotations = with(p.Class.Annotations, cluster.ExtraCPUAnnotation, quantity) }
}

// Change applies options to the pool as it runs. Boot applies to the nodes that are launched afterwards.
func (p *Pool) Change(options ...PoolOption) {
	p.scenario.T.Helper()
	apply := func() {
		for _, option := range options {
			option(p)
		}
	}
	p.scenario.Update(p.Class, apply)
	p.scenario.Update(p.NodePool, apply)
}

// RunOutOf makes the pool's launches fail in the zones, instance types or capacity types, or for cluster.Everything.
// Called with nothing, it ends the shortage.
func (p *Pool) RunOutOf(names ...string) {
	p.scenario.T.Helper()
	p.scenario.Annotate(p.Class, cluster.NoCapacityAnnotation, strings.Join(names, ","))
}

// BadImage says whether workloads fail to become Ready on the nodes that the pool launches from now on.
func (p *Pool) BadImage(bad bool) {
	p.scenario.T.Helper()
	p.toggle(cluster.BadImageAnnotation, bad)
}

// HoldBoot says whether the pool's new nodes are kept from registering. It holds a Move in Reserving, with no timing.
func (p *Pool) HoldBoot(hold bool) {
	p.scenario.T.Helper()
	p.toggle(cluster.HoldBootAnnotation, hold)
}

// Freeze freezes the pool for an hour. That holds the Moves that have evicted nothing yet.
func (p *Pool) Freeze() (thaw func()) {
	p.scenario.T.Helper()
	p.scenario.Annotate(p.NodePool, rotationv1.FreezeAnnotation, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	return func() { p.scenario.Annotate(p.NodePool, rotationv1.FreezeAnnotation, "") }
}

func (p *Pool) toggle(annotation string, on bool) {
	p.scenario.T.Helper()
	value := ""
	if on {
		value = "true"
	}
	p.scenario.Annotate(p.Class, annotation, value)
}

// NudgeKarpenter makes a change without effect to a pool's budgets. Karpenter does not search again for five minutes
// unless something changes, even if it passed nodes over for having just been nominated.
func (s *Scenario) NudgeKarpenter() {
	var pools karpv1.NodePoolList
	s.list(&pools, client.MatchingLabels(s.Selector()))
	pool := &pools.Items[0]
	s.Update(pool, func() {
		idle := karpv1.Budget{Nodes: fmt.Sprint(1000 + pool.Generation)}
		pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets[:1], idle)
	})
	time.Sleep(2 * time.Second)
}
