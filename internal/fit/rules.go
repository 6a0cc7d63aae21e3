package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Rule is one constraint of a Pod on where other Pods are.
type Rule struct {
	// Kind is PodAffinity, PodAntiAffinity or TopologySpread.
	Kind  Kind
	Tally *Tally
	// Preferred rules do not decide whether a Pod fits.
	Preferred           bool
	MaxSkew, MinDomains int
}

type rulesKey struct {
	spec *snapshot.PodSpec
	// labelValues holds the Pod's values for its matchLabelKeys and mismatchLabelKeys.
	namespace, labelValues string
}

type affinityTerm struct {
	*corev1.PodAffinityTerm
	kind      Kind
	preferred bool
}

func affinityTerms(spec *snapshot.PodSpec) []affinityTerm {
	if spec.Affinity == nil {
		return nil
	}
	var terms []affinityTerm
	collect := func(kind Kind, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			terms = append(terms, affinityTerm{&required[i], kind, false})
		}
		for i := range preferred {
			terms = append(terms, affinityTerm{&preferred[i].PodAffinityTerm, kind, true})
		}
	}
	if a := spec.Affinity.PodAffinity; a != nil {
		collect(PodAffinity, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := spec.Affinity.PodAntiAffinity; a != nil {
		collect(PodAntiAffinity, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

func repelsOthers(pod *snapshot.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

func hasRules(spec *snapshot.PodSpec) bool {
	return len(spec.Spread) > 0 || spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil)
}

// Rules returns the Pod's rules, which must not be changed.
func (s *State) Rules(pod *snapshot.Pod) []Rule {
	if !hasRules(pod.Spec) {
		return nil
	}
	return s.compile(s.member(pod))
}

// Tallies returns the tallies that count the Pod, among those of the Pods whose Rules have been asked for.
func (s *State) Tallies(pod *snapshot.Pod) []*Tally {
	if m := s.members[pod]; m != nil {
		return m.tallies
	}
	if pod.Node != "" && s.inSnapshot(pod) {
		return nil
	}
	return s.member(pod).tallies
}

// indexRepelling compiles every required anti-affinity, because each also binds the Pods that it selects.
func (s *State) indexRepelling() {
	if s.repelIndexed {
		return
	}
	s.repelIndexed = true
	for _, pod := range s.snap.Pods {
		if repelsOthers(pod) {
			s.compile(s.resident(pod))
		}
	}
}

func (s *State) compile(m *member) []Rule {
	if m.compiled {
		return m.rules
	}
	m.compiled, m.rules = true, s.sharedRules(m.pod)
	for _, rule := range m.rules {
		if rule.Kind == PodAntiAffinity && !rule.Preferred {
			m.repels = append(m.repels, rule.Tally)
			for _, node := range m.on {
				rule.Tally.repelling.add(node, rule.Tally.Key, 1)
			}
		}
	}
	return m.rules
}

func (s *State) sharedRules(pod *snapshot.Pod) []Rule {
	if !hasRules(pod.Spec) {
		return nil
	}
	terms := affinityTerms(pod.Spec)
	key := rulesKey{spec: pod.Spec, namespace: pod.Namespace}
	note := func(labelKeys []string) {
		for _, name := range labelKeys {
			if value, ok := pod.Labels[name]; ok {
				key.labelValues += name + "=" + value + ","
			}
		}
	}
	for _, term := range terms {
		note(term.MatchLabelKeys)
		note(term.MismatchLabelKeys)
	}
	for i := range pod.Spec.Spread {
		note(pod.Spec.Spread[i].MatchLabelKeys)
	}
	rules, known := s.rules[key]
	if !known {
		for _, term := range terms {
			rules = append(rules, s.affinityRule(pod, term))
		}
		for i := range pod.Spec.Spread {
			rules = append(rules, s.spreadRule(pod, &pod.Spec.Spread[i]))
		}
		s.rules[key] = rules
	}
	return rules
}

func (s *State) affinityRule(pod *snapshot.Pod, term affinityTerm) Rule {
	tally := &Tally{Key: term.TopologyKey, namespaces: term.Namespaces}
	tally.selector = narrowed(selectorOf(term.LabelSelector), pod, selection.In, term.MatchLabelKeys)
	tally.selector = narrowed(tally.selector, pod, selection.NotIn, term.MismatchLabelKeys)
	if term.NamespaceSelector != nil {
		tally.namespaceSelector = selectorOf(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		tally.namespaces = []string{pod.Namespace}
	}
	return Rule{Kind: term.kind, Tally: s.tally(tally), Preferred: term.preferred}
}

func (s *State) spreadRule(pod *snapshot.Pod, constraint *corev1.TopologySpreadConstraint) Rule {
	// A node counts only if it has the keys of all the Pod's constraints of the same strictness.
	var keys []string
	for i := range pod.Spec.Spread {
		if other := &pod.Spec.Spread[i]; other.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
			keys = append(keys, other.TopologyKey)
		}
	}
	slices.Sort(keys)
	key := scopeKey{key: constraint.TopologyKey, allKeys: strings.Join(keys, ",")}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		key.affinity = s.specPlacement(pod.Spec)
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		key.taints = s.specPlacement(pod.Spec)
	}
	selector := narrowed(selectorOf(constraint.LabelSelector), pod, selection.In, constraint.MatchLabelKeys)
	if selector.Empty() {
		// Unlike an affinity term, a spread constraint with an empty selector counts no Pods.
		selector = labels.Nothing()
	}
	return Rule{
		Kind:       TopologySpread,
		Tally:      s.tally(&Tally{Key: constraint.TopologyKey, selector: selector, namespaces: []string{pod.Namespace}, scope: s.scope(key)}),
		Preferred:  constraint.WhenUnsatisfiable == corev1.ScheduleAnyway,
		MaxSkew:    int(constraint.MaxSkew),
		MinDomains: int(ptr.Deref(constraint.MinDomains, 1)),
	}
}

// selectorOf takes a selector that cannot be read to match nothing. Immovable reports it.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return compiled
}

// narrowed adds the Pod's own values of the keys. It does no harm where the API server has added them already.
func narrowed(selector labels.Selector, pod *snapshot.Pod, op selection.Operator, keys []string) labels.Selector {
	for _, key := range keys {
		if value, ok := pod.Labels[key]; ok {
			if requirement, err := labels.NewRequirement(key, op, []string{value}); err == nil {
				selector = selector.Add(*requirement)
			}
		}
	}
	return selector
}
