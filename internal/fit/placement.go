package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Placement is the part of a Pod's constraints that depends on the node alone: selectors, node affinity,
// tolerations and the reach of its volumes. Pods that agree on these share one.
type Placement struct {
	selector    map[string]string
	affinity    *nodeTerms
	preferred   *nodeaffinity.PreferredSchedulingTerms
	tolerations []corev1.Toleration
	volumes     []*nodeTerms
	keys        []string
	content     string
}

// nodeTerms is a compiled node selector. One that could not be compiled matches nothing.
type nodeTerms struct {
	compiled *nodeaffinity.NodeSelector
}

var tolerationOperators = []corev1.TolerationOperator{
	"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt,
}

func compileTerms(selector *corev1.NodeSelector) (*nodeTerms, error) {
	compiled, err := nodeaffinity.NewNodeSelector(selector)
	return &nodeTerms{compiled}, err
}

func (t *nodeTerms) match(node *Node) bool {
	return t == nil || t.compiled != nil && t.compiled.Match(node.object())
}

func (n *Node) object() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: n.labels}}
}

func requiredNodeAffinity(spec *snapshot.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// Placement returns the Pod's placement.
func (s *State) Placement(pod *snapshot.Pod) *Placement {
	base := s.specPlacement(pod.Spec)
	if len(pod.Claims) == 0 {
		return base
	}
	m := s.member(pod)
	if m.placement == nil {
		m.placement = base
		for _, claim := range pod.Claims {
			if volume := s.snap.Volume(pod.Namespace, claim); volume != nil && volume.NodeAffinity != nil {
				m.placement = s.withVolume(m.placement, volume.NodeAffinity)
			}
		}
	}
	return m.placement
}

func (s *State) specPlacement(spec *snapshot.PodSpec) *Placement {
	if p := s.bySpec[spec]; p != nil {
		return p
	}
	relevant := corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		relevant.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	content := encode(&relevant)
	if s.placements[content] == nil {
		s.placements[content] = newPlacement(spec, content)
	}
	s.bySpec[spec] = s.placements[content]
	return s.bySpec[spec]
}

func newPlacement(spec *snapshot.PodSpec, content string) *Placement {
	p := &Placement{
		selector: spec.NodeSelector, tolerations: spec.Tolerations, content: content,
		keys: slices.Sorted(maps.Keys(spec.NodeSelector)),
	}
	if required := requiredNodeAffinity(spec); required != nil {
		// Immovable reports the error.
		p.affinity, _ = compileTerms(required)
		p.noteKeys(required.NodeSelectorTerms...)
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		preferred := spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		// A preference that cannot be read holds nowhere, so it cannot get worse.
		p.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(preferred)
		for _, term := range preferred {
			p.noteKeys(term.Preference)
		}
	}
	return p
}

func (s *State) withVolume(base *Placement, reach *corev1.NodeSelector) *Placement {
	content := base.content + "\x00" + encode(reach)
	if s.placements[content] == nil {
		p := *base
		// A reach that cannot be read matches no node.
		terms, _ := compileTerms(reach)
		p.content, p.keys, p.volumes = content, slices.Clone(p.keys), append(slices.Clone(p.volumes), terms)
		p.noteKeys(reach.NodeSelectorTerms...)
		s.placements[content] = &p
	}
	return s.placements[content]
}

// encode gives equal text for equal content, because the protobuf encoding sorts map keys. It cannot fail for the
// generated API types.
func encode(message interface{ Marshal() ([]byte, error) }) string {
	content, _ := message.Marshal()
	return string(content)
}

func (p *Placement) noteKeys(terms ...corev1.NodeSelectorTerm) {
	for _, term := range terms {
		for _, requirement := range term.MatchExpressions {
			p.keys = append(p.keys, requirement.Key)
		}
		if len(term.MatchFields) > 0 {
			p.keys = append(p.keys, corev1.LabelHostname)
		}
	}
}

// Keys returns the labels that the placement reads. The hostname label also stands for the node's name.
func (p *Placement) Keys() []string { return p.keys }

// Admits reports whether the node's labels and taints allow the Pod.
func (p *Placement) Admits(node *Node) bool {
	return p.selects(node) && p.tolerates(node) && p.reaches(node)
}

// Prefers reports whether the Pod likes a at least as well as b, by its preferred node affinity and by the
// PreferNoSchedule taints that it does not tolerate.
func (p *Placement) Prefers(a, b *Node) bool {
	if p.preferred != nil && p.preferred.Score(a.object()) < p.preferred.Score(b.object()) {
		return false
	}
	return p.discouraged(a) <= p.discouraged(b)
}

func (p *Placement) discouraged(node *Node) (taints int) {
	for i := range node.taints {
		if node.taints[i].Effect == corev1.TaintEffectPreferNoSchedule && !p.toleratesTaint(&node.taints[i]) {
			taints++
		}
	}
	return taints
}

func (p *Placement) selects(node *Node) bool {
	for key, value := range p.selector {
		if have, ok := node.labels[key]; !ok || have != value {
			return false
		}
	}
	return p.affinity.match(node)
}

func (p *Placement) tolerates(node *Node) bool {
	for i := range node.taints {
		if p.barredBy(&node.taints[i]) {
			return false
		}
	}
	return true
}

func (p *Placement) barredBy(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !p.toleratesTaint(taint)
}

func (p *Placement) toleratesTaint(taint *corev1.Taint) bool {
	// The API server admits the comparison operators only where the scheduler knows them.
	return helpers.TolerationsTolerateTaint(klog.Logger{}, p.tolerations, taint, true)
}

func (p *Placement) reaches(node *Node) bool {
	for _, volume := range p.volumes {
		if !volume.match(node) {
			return false
		}
	}
	return true
}
