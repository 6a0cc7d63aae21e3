package savings

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Fallbacks finds the nodes whose Pods a pool of higher weight could host. It is not safe for concurrent use.
type Fallbacks struct {
	snap   *snapshot.Snapshot
	market *catalog.Market
	// pools are those that can launch for a pending Pod, in the order in which Karpenter tries them.
	pools   []*karpv1.NodePool
	state   func() *fit.State
	accepts map[poolAndSpec]bool
}

type poolAndSpec struct {
	pool string
	spec *snapshot.PodSpec
}

// NewFallbacks prepares for questions about many nodes. The market may be without prices.
func NewFallbacks(snap *snapshot.Snapshot, market *catalog.Market) *Fallbacks {
	pools := slices.DeleteFunc(slices.Clone(snap.Pools), func(pool *karpv1.NodePool) bool { return !simulate.Launches(pool) })
	slices.SortFunc(pools, func(a, b *karpv1.NodePool) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.Name, a.Name))
	})
	return &Fallbacks{
		snap: snap, market: market, pools: pools, accepts: map[poolAndSpec]bool{},
		state: sync.OnceValue(func() *fit.State { return fit.New(snap) }),
	}
}

func weight(pool *karpv1.NodePool) int32 {
	if pool == nil {
		return 0
	}
	return ptr.Deref(pool.Spec.Weight, 0)
}

// Preferred returns the pool of highest weight, above the node's own, that could host all its Pods, or "".
func (f *Fallbacks) Preferred(node *snapshot.Node) string {
	for _, pool := range f.candidates(node) {
		if !f.market.HasPrices() || f.cheapestFor(node, pool) != nil {
			return pool.Name
		}
	}
	return ""
}

// RotateInto returns the pool that the rotation of a node should try first, or "" for like for like. Where prices
// are known, the policy's ceiling holds. Where they are not, the preferred pool is tried, as it would be after expiry.
func RotateInto(snap *snapshot.Snapshot, prices *catalog.Catalog, node *snapshot.Node) string {
	own := snap.Pool(node.Pool())
	if own == nil {
		return ""
	}
	settings, ok := SettingsFor(snap, own)
	if !ok || !settings.Returns {
		return ""
	}
	fallbacks := NewFallbacks(snap, catalog.Resolve(prices, snap))
	price, priced := prices.NodePrice(node)
	for _, pool := range fallbacks.candidates(node) {
		if !priced {
			return pool.Name
		}
		if option := fallbacks.cheapestFor(node, pool); option != nil && settings.affords(price, option.Price) {
			return pool.Name
		}
	}
	return ""
}

// candidates returns the pools of higher weight whose requirements and taints admit every Pod of the node.
func (f *Fallbacks) candidates(node *snapshot.Node) []*karpv1.NodePool {
	own := f.snap.Pool(node.Pool())
	if own == nil || karpenter.Static(own) {
		return nil
	}
	var candidates []*karpv1.NodePool
	for _, pool := range f.pools {
		if weight(pool) <= weight(own) {
			break
		}
		pods := node.Occupants()
		if len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *snapshot.Pod) bool { return !f.admits(pool, pod) }) {
			candidates = append(candidates, pool)
		}
	}
	return candidates
}

func (f *Fallbacks) admits(pool *karpv1.NodePool, pod *snapshot.Pod) bool {
	key := poolAndSpec{pool.Name, pod.Spec}
	if _, known := f.accepts[key]; !known {
		view := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}}
		var required *corev1.NodeSelector
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			required = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		hard := slices.DeleteFunc(slices.Clone(pool.Spec.Template.Spec.Taints), func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
		f.accepts[key] = scheduling.Taints(hard).ToleratesPod(view) == nil && allows(pool, pod.Spec.NodeSelector, required)
	}
	return f.accepts[key] && !slices.ContainsFunc(pod.Claims, func(claim string) bool {
		volume := f.snap.Volume(pod.Namespace, claim)
		return volume != nil && (volume.Local || !allows(pool, nil, volume.NodeAffinity))
	})
}

// allows reports whether some node of the pool could meet the selector and one of the terms.
func allows(pool *karpv1.NodePool, selector map[string]string, required *corev1.NodeSelector) bool {
	terms := []corev1.NodeSelectorTerm{{}}
	if required != nil {
		terms = required.DeepCopy().NodeSelectorTerms
	}
	offered := karpenter.Requirements(pool)
	return slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		wanted := scheduling.NewLabelRequirements(selector)
		for _, expression := range term.MatchExpressions {
			if len(expression.Values) == 0 && (expression.Operator == corev1.NodeSelectorOpGt || expression.Operator == corev1.NodeSelectorOpLt) {
				return false
			}
			wanted.Add(scheduling.NewRequirement(catalog.CanonicalKey(expression.Key), expression.Operator, expression.Values...))
		}
		return len(term.MatchFields) == 0 && offered.IsCompatible(wanted, scheduling.AllowUndefinedWellKnownLabels)
	})
}

// cheapestFor returns the cheapest node of the pool that could take the place of this one, or nil.
func (f *Fallbacks) cheapestFor(node *snapshot.Node, pool *karpv1.NodePool) *catalog.Option {
	return cheapestHost(f.state(), pool, f.market.Options(pool.Name), node.Occupants())
}

// cheapestHost returns the first option on which all the Pods fit together, or nil. It leaves the state as it was.
func cheapestHost(state *fit.State, pool *karpv1.NodePool, options []*catalog.Option, pods []*snapshot.Pod) *catalog.Option {
	var requests snapshot.Resources
	for _, pod := range pods {
		requests = requests.Plus(pod.Spec.Requests)
	}
	for _, option := range options {
		if requests.Within(option.Allocatable) && hostsAll(state, templateOf("trial node", pool, option), pods) {
			return option
		}
	}
	return nil
}

func hostsAll(state *fit.State, template fit.Template, pods []*snapshot.Pod) bool {
	trial := state.Launch(template)
	defer state.Retire(trial)
	for _, pod := range pods {
		if !state.Fits(pod, trial) {
			return false
		}
		if from := state.NodeOf(pod); from != nil {
			defer state.Place(pod, from)
		}
		state.Place(pod, trial)
	}
	return true
}

func templateOf(name string, pool *karpv1.NodePool, option *catalog.Option) fit.Template {
	return fit.Template{Name: name, Labels: option.Labels(), Taints: pool.Spec.Template.Spec.Taints, Allocatable: option.Allocatable}
}
