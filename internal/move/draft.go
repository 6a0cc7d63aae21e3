package move

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// draft is a node to launch in place of an old one, while Pods are still being added to it.
type draft struct {
	source *snapshot.Node
	pool   *karpv1.NodePool
	labels map[string]string
	node   *fit.Node
	// daemons is what DaemonSets will take of the node.
	daemons snapshot.Resources
	pods    []*snapshot.Pod
}

// draftsFor yields the drafts that may take a node's Pods, ending with an empty one.
func (p *placer) draftsFor(source *snapshot.Node) iter.Seq[*draft] {
	return func(yield func(*draft) bool) {
		pool := p.poolFor(source)
		if p.spec.Reason.Planned() || p.nodeStays && karpenter.Static(pool) {
			return
		}
		for _, d := range p.drafts {
			// A static pool is raised by one replica only.
			if d.source == source && (!yield(d) || len(d.pods) == 0 || karpenter.Static(pool)) {
				return
			}
		}
		yield(p.newDraft(source, pool))
	}
}

func (p *placer) newDraft(source *snapshot.Node, pool *karpv1.NodePool) *draft {
	d := &draft{source: source, pool: pool, labels: maps.Clone(source.Labels)}
	delete(d.labels, corev1.LabelHostname)
	for key, requirement := range karpenter.Requirements(pool) {
		if requirement.Operator() == corev1.NodeSelectorOpIn && !requirement.Has(d.labels[key]) {
			d.labels[key] = slices.Min(requirement.Values())
		}
	}
	// Karpenter chooses the size, so the old node's size must not split the Pods over two nodes.
	ample := source.Allocatable.Plus(source.Allocatable)
	d.node = p.state.Launch(fit.Template{
		Name:   fmt.Sprintf("launch:%d", len(p.earlier)+len(p.drafts)+1),
		Labels: d.labels, Taints: pool.Spec.Template.Spec.Taints, Allocatable: ample, VolumeLimits: source.VolumeLimits,
	})
	d.daemons = ample.Minus(d.node.Free())
	p.drafts = append(p.drafts, d)
	return d
}

// request turns a draft into what Karpenter is asked for.
func (p *placer) request(d *draft) (v1alpha1.LaunchStatus, []Notice, []Obstacle) {
	launch := newLaunch(d.node.Name(), d.pool.Name, d.pods)
	if karpenter.Static(d.pool) {
		launch.Static, launch.Existing = true, claimNames(p.snap, d.pool.Name)
		if len(p.earlier) > 0 {
			launch.Existing = p.earlier[0].Existing
		}
		return launch, nil, nil
	}
	require(&launch, equalTo(p.shared(d.source, p.match().RequiredKeys()))...)
	for _, pod := range d.pods {
		require(&launch, p.demands(pod, d.labels)...)
	}
	require(&launch, p.tooFewAttachments(d)...)
	launch.Preferred = equalTo(p.shared(d.source, p.match().Preferred))
	notices := clamp(launch.Requests, d)
	if err := karpenter.Requirements(d.pool).Intersects(scheduling.NewNodeSelectorRequirements(launch.DeepCopy().Required...)); err != nil {
		return launch, notices, []Obstacle{{Kind: CannotLaunch, Message: fmt.Sprintf(
			"the pool %s no longer allows a node like %s (%v); if that is meant, take the key out of matchNodeRequirements", d.pool.Name, d.source.Name, err)}}
	}
	return launch, notices, nil
}

// require adds to what a launch demands of its node's labels. Karpenter turns a Pod away for naming the hostname or
// most of its own labels, and those are either the same on every new node or checked by the fit.
func require(launch *v1alpha1.LaunchStatus, requirements ...corev1.NodeSelectorRequirement) {
	for _, requirement := range requirements {
		refused := requirement.Key == corev1.LabelHostname ||
			strings.HasPrefix(requirement.Key, "karpenter.sh/") && requirement.Key != karpv1.CapacityTypeLabelKey
		same := func(other corev1.NodeSelectorRequirement) bool { return other.String() == requirement.String() }
		if !refused && !slices.ContainsFunc(launch.Required, same) {
			launch.Required = append(launch.Required, requirement)
		}
	}
}

func equalTo(set map[string]string) []corev1.NodeSelectorRequirement {
	var requirements []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(set)) {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{set[key]}})
	}
	return requirements
}

// demands returns what a Pod needs of its new node's labels. Spread and Pod affinity cannot be copied to a
// placeholder, so the domain in which they were found to hold is pinned instead.
func (p *placer) demands(pod *snapshot.Pod, nodeLabels map[string]string) []corev1.NodeSelectorRequirement {
	pinned := maps.Clone(pod.Spec.NodeSelector)
	if pinned == nil {
		pinned = map[string]string{}
	}
	for _, key := range topologyKeys(pod.Spec) {
		if value, ok := nodeLabels[key]; ok {
			pinned[key] = value
		}
	}
	demands := append(equalTo(pinned), matchingTerm(requiredNodeAffinity(pod.Spec), nodeLabels)...)
	for _, claim := range pod.Claims {
		if volume := p.snap.Volume(pod.Namespace, claim); volume != nil {
			demands = append(demands, matchingTerm(volume.NodeAffinity, nodeLabels)...)
		}
	}
	return demands
}

func requiredNodeAffinity(spec *snapshot.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func topologyKeys(spec *snapshot.PodSpec) []string {
	var keys []string
	for _, constraint := range spec.Spread {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			keys = append(keys, constraint.TopologyKey)
		}
	}
	terms := antiAffinity(spec)
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		terms = slices.Concat(terms, spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, term := range terms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

func antiAffinity(spec *snapshot.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func matchingTerm(selector *corev1.NodeSelector, nodeLabels map[string]string) []corev1.NodeSelectorRequirement {
	if selector == nil {
		return nil
	}
	node := &corev1.Node{}
	node.Labels = nodeLabels
	for _, term := range selector.NodeSelectorTerms {
		one := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
		if matches, err := one.Match(node); matches && err == nil {
			return term.MatchExpressions
		}
	}
	return nil
}

// tooFewAttachments rules out the types that are known to attach too few volumes. Karpenter cannot know that of a
// node before it exists. If an unknown type falls short, the Pods that are left over get another node.
func (p *placer) tooFewAttachments(d *draft) []corev1.NodeSelectorRequirement {
	needed := map[string]int{}
	for _, pod := range d.pods {
		for _, claim := range slices.Concat(pod.Claims, pod.EphemeralClaims) {
			if volume := p.snap.Volume(pod.Namespace, claim); volume != nil {
				needed[volume.Driver]++
			}
		}
	}
	short := map[string]bool{}
	for _, node := range p.snap.Nodes {
		for driver, limit := range node.VolumeLimits {
			if limit < needed[driver] && node.InstanceType() != d.source.InstanceType() && node.InstanceType() != "" {
				short[node.InstanceType()] = true
			}
		}
	}
	if len(short) == 0 {
		return nil
	}
	return []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: slices.Sorted(maps.Keys(short))},
	}
}

// clamp lowers the requests to what Karpenter believes the old node's type to offer. Its estimate is often a little
// under the truth, and it would otherwise find no type for the Pods of a full node.
func clamp(requests corev1.ResourceList, d *draft) []Notice {
	claim := d.source.Claim
	estimate := snapshot.ResourcesOf(claim.Status.Allocatable)
	believed, actual := estimate.Minus(d.daemons).List(), d.source.Allocatable.Minus(d.daemons).List()
	var notices []Notice
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		wanted, limit := requests[name], believed[name]
		if _, known := claim.Status.Allocatable[name]; !known || wanted.IsZero() || wanted.Cmp(limit) <= 0 {
			continue
		}
		if limit.Sign() <= 0 {
			notices = append(notices, Notice{Claim: claim, Warning: true, Reason: SurgeClampRefused, Message: fmt.Sprintf(
				"DaemonSets take all the %s that Karpenter expects of this type, so the new node has to be larger", name)})
			continue
		}
		requests[name] = limit
		notices = append(notices, Notice{Claim: claim, Reason: SurgeClamped, Message: fmt.Sprintf(
			"The Pods request %s of %s, and Karpenter expects this type to offer %s; it is asked for that, and the fit is checked on the new node", &wanted, name, &limit)})
		if wanted.Cmp(actual[name]) > 0 {
			notices = append(notices, Notice{Claim: claim, Warning: true, Reason: SurgeClampBandExceeded, Message: fmt.Sprintf(
				"The Pods request more %s than this type leaves beside today's DaemonSets, so some may need a second node", name)})
		}
	}
	return notices
}
