package simulate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// claim is a new node whose type and zone are still open. Each Pod narrows the choice.
type claim struct {
	pool     *karpv1.NodePool
	variants []*variant
	pods     []*snapshot.Pod
	load     snapshot.Resources
	// largest is what the claim takes of its pool's limits: Karpenter assumes the largest type that its first Pod allows.
	largest snapshot.Resources
	// node stands for the claim in the state, with the labels of the variant shown.
	node  *fit.Node
	shown *variant
}

// variant is those of a pool's options that differ only in size and price, as far as the Pods can tell.
type variant struct {
	// sample has the variant's labels and taints, and is not in the state.
	sample  *fit.Node
	daemons snapshot.Resources
	// options are cheapest first.
	options []*catalog.Option
}

type variantsKey struct{ pool, keys string }

// boundless is the room of a claim's node in the state. Sizes are checked against the options instead.
const boundless = math.MaxInt64 / 2

func (s *Simulator) launch(pool *karpv1.NodePool, option *catalog.Option, pods ...*snapshot.Pod) *fit.Node {
	room := snapshot.Resources{MilliCPU: boundless, Memory: boundless, Storage: boundless, Pods: boundless, Extended: map[corev1.ResourceName]int64{}}
	for _, pod := range pods {
		for name := range pod.Spec.Requests.Extended {
			room.Extended[name] = boundless
		}
	}
	s.launches++
	// No real node has a space in its name.
	return s.state.Launch(fit.Template{
		Name: fmt.Sprintf("new node %d", s.launches), Labels: option.Labels(), Taints: pool.Spec.Template.Spec.Taints, Allocatable: room,
	})
}

func (s *Simulator) keysOf(pods []*snapshot.Pod) []string {
	keys := []string{corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey}
	for _, pod := range slices.Concat(pods, s.state.Daemons()) {
		keys = append(keys, s.state.Placement(pod).Keys()...)
		for _, rule := range s.state.Rules(pod) {
			keys = append(keys, rule.Tally.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (s *Simulator) variantsOf(pool *karpv1.NodePool, keys []string) []*variant {
	key := variantsKey{pool.Name, strings.Join(keys, " ")}
	variants, known := s.variants[key]
	if known {
		return variants
	}
	byValues, values := map[string]*variant{}, make([]string, len(keys))
	for _, option := range s.market.Options(pool.Name) {
		for i, key := range keys {
			values[i], _ = option.Lookup(key)
		}
		id := strings.Join(values, " ")
		v := byValues[id]
		if v == nil {
			v = &variant{sample: s.launch(pool, option)}
			for _, daemon := range v.sample.Pods() {
				v.daemons = v.daemons.Plus(daemon.Spec.Requests)
			}
			s.state.Retire(v.sample)
			byValues[id], variants = v, append(variants, v)
		}
		v.options = append(v.options, option)
	}
	s.variants[key] = variants
	return variants
}

// holds searches from the dear end, where the large types are.
func (v *variant) holds(load snapshot.Resources) bool {
	load = load.Plus(v.daemons)
	for _, option := range slices.Backward(v.options) {
		if load.Within(option.Allocatable) {
			return true
		}
	}
	return false
}

// withinLimits drops the options that the pool's limits leave no room for. The nodes that go are not counted.
func (p *packing) withinLimits(pool *karpv1.NodePool, variants []*variant) []*variant {
	if len(pool.Spec.Limits) == 0 {
		return variants
	}
	used, known := p.usage[pool.Name]
	if !known {
		used = karpenter.Usage(p.snap, pool.Name)
		p.usage[pool.Name] = used
	}
	for _, node := range p.nodes {
		if node.Pool() == pool.Name {
			used = used.Minus(karpenter.OneNode(karpenter.Capacity(node)))
		}
	}
	for _, c := range p.claims {
		if c.pool == pool {
			used = used.Plus(c.largest)
		}
	}
	over := map[string]bool{}
	var allowed []*variant
	for _, v := range variants {
		options := slices.DeleteFunc(slices.Clone(v.options), func(option *catalog.Option) bool {
			if _, known := over[option.InstanceType]; !known {
				over[option.InstanceType] = len(karpenter.OverLimits(pool, used.Plus(karpenter.OneNode(option.Capacity)))) > 0
			}
			return over[option.InstanceType]
		})
		allowed = append(allowed, &variant{sample: v.sample, daemons: v.daemons, options: options})
	}
	return allowed
}

func largest(variants []*variant) (most snapshot.Resources) {
	for _, v := range variants {
		for _, option := range v.options {
			most.MilliCPU, most.Memory = max(most.MilliCPU, option.Capacity.MilliCPU), max(most.Memory, option.Capacity.Memory)
		}
	}
	return most
}

// add puts the Pod on the claim if some variant can take it.
func (p *packing) add(c *claim, pod *snapshot.Pod, wishes []preference) bool {
	load, placement := c.load.Plus(pod.Spec.Requests), p.state.Placement(pod)
	variants := slices.DeleteFunc(slices.Clone(c.variants), func(v *variant) bool {
		return !placement.Admits(v.sample) || !v.holds(load) || unmetByLabels(wishes, v.sample)
	})
	// Karpenter settles a claim's zone as soon as a Pod's topology depends on it, and takes the emptiest.
	rules := slices.DeleteFunc(slices.Clone(p.state.Rules(pod)), func(rule fit.Rule) bool { return rule.Tally.Key == corev1.LabelHostname })
	slices.SortStableFunc(variants, func(a, b *variant) int { return crowding(rules, a) - crowding(rules, b) })

	before := c.shown
	for _, v := range variants {
		p.show(c, v)
		if p.state.Fits(pod, c.node) && unmet(wishes, c.node) == nil {
			p.state.Place(pod, c.node)
			c.pods, c.load = append(c.pods, pod), load
			c.variants = slices.DeleteFunc(variants, func(other *variant) bool { return !sameDomains(rules, v, other) })
			return true
		}
	}
	if before != nil {
		p.show(c, before)
	}
	return false
}

func crowding(rules []fit.Rule, v *variant) (pods int) {
	for _, rule := range rules {
		if rule.Kind == fit.TopologySpread {
			pods += rule.Tally.Matching(v.sample)
		}
	}
	return pods
}

func sameDomains(rules []fit.Rule, a, b *variant) bool {
	return !slices.ContainsFunc(rules, func(rule fit.Rule) bool {
		return a.sample.Labels()[rule.Tally.Key] != b.sample.Labels()[rule.Tally.Key]
	})
}

// show makes the claim's node in the state one of this variant.
func (p *packing) show(c *claim, v *variant) {
	if c.shown == v {
		return
	}
	if c.node != nil {
		p.state.Retire(c.node)
	}
	c.node, c.shown = p.launch(c.pool, v.options[0], p.pods...), v
	for _, pod := range c.pods {
		p.state.Place(pod, c.node)
	}
}
