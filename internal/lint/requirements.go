package lint

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/crd"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	requirementsField = "spec.template.spec.requirements"
	labelsField       = "spec.template.metadata.labels"
)

func refusesTemplate(v crd.Violation) bool {
	return slices.ContainsFunc([]string{requirementsField, labelsField, "spec.template.spec.taints", "spec.template.spec.startupTaints"},
		func(field string) bool { return strings.HasPrefix(v.Field, field) })
}

// requirementField returns the path of the last requirement on a label.
func requirementField(pool *karpv1.NodePool, key string) string {
	for i, r := range slices.Backward(pool.Spec.Template.Spec.Requirements) {
		if r.Key == key || karpv1.NormalizedLabels[r.Key] == key {
			return fmt.Sprintf("%s[%d]", requirementsField, i)
		}
	}
	return labelsField + "." + key
}

func checkRequirements(pool *karpv1.NodePool) []remark {
	if err := pool.DeepCopy().RuntimeValidate(logr.NewContext(context.Background(), logr.Discard())); err != nil {
		return []remark{{
			rule: PoolNotReady, field: "spec.template", fix: "Correct the label, taint or requirement that is named.",
			message: fmt.Sprintf("The API server accepts this pool, but Karpenter marks it not Ready and launches nothing from it: %s.", sortKnownValues(err)),
		}}
	}
	offered := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.DeepCopy().Requirements...)
	all := karpenter.Requirements(pool)
	var remarks []remark
	for _, key := range slices.Sorted(maps.Keys(all)) {
		label, labelled := pool.Spec.Template.Labels[key]
		if why := impossible(pool, all[key]); why != "" {
			remarks = append(remarks, unmatchable(pool, key, why))
		} else if labelled && offered.Has(key) && offered[key].Operator() == corev1.NodeSelectorOpIn && offered[key].Len() > 1 {
			remarks = append(remarks, remark{
				rule: LabelPinsRequirement, field: labelsField + "." + key, fix: "Remove the label: Karpenter labels each node with the value that it chose. The edit drifts the pool's nodes.",
				message: fmt.Sprintf("The template label %s=%s counts as a requirement too, so the pool never falls back to %s, although its requirements list that.",
					key, label, joinWith(slices.DeleteFunc(valuesOf(offered[key]), func(v string) bool { return v == label }), "or")),
			})
		}
	}
	if len(remarks) == 0 {
		remarks = slices.Concat(checkSpelling(pool), checkNames(pool, all))
	}
	return remarks
}

// spellings maps the usual slips, in lower case and without punctuation, to the value that nodes carry.
var spellings = map[string]map[string]string{
	karpv1.CapacityTypeLabelKey: {"ondemand": karpv1.CapacityTypeOnDemand, "spot": karpv1.CapacityTypeSpot, "reserved": karpv1.CapacityTypeReserved},
	corev1.LabelArchStable:      {"amd64": "amd64", "x8664": "amd64", "x86": "amd64", "x64": "amd64", "arm64": "arm64", "aarch64": "arm64"},
	corev1.LabelOSStable:        {"linux": string(corev1.Linux), "windows": string(corev1.Windows)},
}

// checkSpelling finds a value that no node has, in a requirement that works without it.
func checkSpelling(pool *karpv1.NodePool) []remark {
	var remarks []remark
	for i, r := range pool.Spec.Template.Spec.Requirements {
		for j, value := range r.Values {
			meant, known := spellings[r.Key][strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(value))]
			if !known || slices.Contains(r.Values, meant) {
				continue
			}
			effect := "does not admit"
			if r.Operator == corev1.NodeSelectorOpNotIn {
				effect = "does not rule out"
			}
			remarks = append(remarks, remark{
				rule: RequirementMisspelled, field: fmt.Sprintf("%s[%d].values[%d]", requirementsField, i, j), fix: fmt.Sprintf("Write %q.", meant),
				message: fmt.Sprintf("No node has %s=%s, so this requirement %s %s nodes.", r.Key, value, effect, meant),
			})
		}
	}
	return remarks
}

// sortKnownValues makes Karpenter's message the same on every run, and its list of capacity types readable.
func sortKnownValues(err error) string {
	parts := strings.Split(err.Error(), "; ")
	for i, part := range parts {
		if before, _, ok := strings.Cut(part, ", expected "); ok {
			parts[i] = before + ", which is on-demand, spot or reserved"
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

func valuesOf(r *scheduling.Requirement) []string { return slices.Sorted(slices.Values(r.Values())) }

func unmatchable(pool *karpv1.NodePool, key, why string) remark {
	return remark{
		rule: RequirementsUnmatched, field: requirementField(pool, key), fix: "Widen or remove one of the requirements. A node must meet all of them.",
		message: fmt.Sprintf("No node can meet the requirements, so the pool launches none: %s.", why),
	}
}

// knownValues holds the labels whose every value is known.
var knownValues = map[string][]string{
	corev1.LabelArchStable: {karpv1.ArchitectureAmd64, karpv1.ArchitectureArm64, "arm", "386", "ppc64le", "riscv64", "s390x", "loong64"},
	corev1.LabelOSStable:   {string(corev1.Linux), string(corev1.Windows)},
}

// impossible says why no value of one label will do, or returns "".
func impossible(pool *karpv1.NodePool, merged *scheduling.Requirement) string {
	var terms []string
	needed := false
	for _, r := range pool.Spec.Template.Spec.Requirements {
		if r.Key == merged.Key || karpv1.NormalizedLabels[r.Key] == merged.Key {
			terms = append(terms, strings.TrimSuffix(fmt.Sprintf("%s %v", r.Operator, r.Values), " []"))
			needed = needed || r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist
		}
	}
	if value, ok := pool.Spec.Template.Labels[merged.Key]; ok {
		terms, needed = append(terms, fmt.Sprintf("%q, as the template's label says", value)), true
	}
	switch known := knownValues[merged.Key]; {
	case merged.Len() == 0 && needed:
		return fmt.Sprintf("%s must be %s", merged.Key, and(terms))
	case merged.MinValues != nil && merged.Len() < *merged.MinValues:
		return fmt.Sprintf("minValues asks for %d values of %s, and only %d are left", *merged.MinValues, merged.Key, merged.Len())
	case known != nil && !slices.ContainsFunc(known, merged.Has):
		return fmt.Sprintf("%s must be %s, but nodes have values such as %s", merged.Key, and(terms), and(known[:2]))
	}
	return ""
}

// ec2Domain returns the prefix of the labels that describe an EC2 instance type, and false for another cloud's pool.
func ec2Domain(pool *karpv1.NodePool) (string, bool) {
	group := pool.Spec.Template.Spec.NodeClassRef.Group
	return group + "/instance-", group == "karpenter.k8s.aws" || group == karpenter.AutoModeGroup
}

// listed returns the values of a label if the requirements list them.
func listed(all scheduling.Requirements, key string) []string {
	if !all.Has(key) || all[key].Operator() != corev1.NodeSelectorOpIn {
		return nil
	}
	return valuesOf(all[key])
}

// ruledOutBy returns the label whose requirement rules an instance type or family out, or "". It trusts only the
// names of the categories that follow EC2's pattern without exception.
func ruledOutBy(all scheduling.Requirements, domain, name string) string {
	facts, ok := catalog.FactsOf(name)
	if !ok || !slices.Contains([]string{"c", "m", "r", "t", "g", "p"}, facts.Category) {
		return ""
	}
	labels := map[string]string{
		corev1.LabelArchStable: facts.Architecture, domain + "category": facts.Category, domain + "family": facts.Family,
		domain + "generation": facts.Generation, domain + "size": facts.Size,
	}
	if facts.Category == "p" {
		// p6e-gb200 has Arm processors, and nothing in the name's pattern says so.
		delete(labels, corev1.LabelArchStable)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] != "" && !all.Get(key).Has(labels[key]) {
			return key
		}
	}
	return ""
}

// checkNames finds a list of EC2 types, families or categories of which too few values are left.
func checkNames(pool *karpv1.NodePool, all scheduling.Requirements) []remark {
	domain, ec2 := ec2Domain(pool)
	if !ec2 {
		return nil
	}
	for _, label := range []struct{ key, form, example string }{
		{corev1.LabelInstanceTypeStable, `\.`, "m7i.large"}, {domain + "family", `^[^.]*[0-9][^.]*$`, "m7i"}, {domain + "category", `^[^0-9]*$`, "m"},
	} {
		key, names := label.key, listed(all, label.key)
		left := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return ruledOutBy(all, domain, name) != "" })
		var why string
		switch least := all.Get(key).MinValues; {
		case len(names) == 0:
		case !slices.ContainsFunc(names, regexp.MustCompile(label.form).MatchString):
			r := unmatchable(pool, key, fmt.Sprintf("%s takes values such as %s, not %s", key, label.example, names[0]))
			r.fix = "Put the values under the label that they belong to: instance-type, instance-family or instance-category."
			return []remark{r}
		case len(left) == 0:
			why = fmt.Sprintf("every value of %s fails another requirement, as %s fails %s", key, names[0], ruledOutBy(all, domain, names[0]))
		case least != nil && len(left) < *least:
			why = fmt.Sprintf("minValues asks for %d values of %s, and the other requirements leave %d", *least, key, len(left))
		}
		if why != "" {
			return []remark{unmatchable(pool, key, why)}
		}
	}
	return nil
}

// checkGenerations needs a sign of preference: the newer generation comes first, or the pool has a fallback. A pool
// that asks for variety, as spot pools do, is left alone.
func checkGenerations(snap *snapshot.Snapshot, pool *karpv1.NodePool) []remark {
	domain, ec2 := ec2Domain(pool)
	all := karpenter.Requirements(pool)
	if !ec2 || all.HasMinValues() || !all.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeOnDemand) {
		return nil
	}
	hasFallback := slices.ContainsFunc(rivalsOf(snap, pool), func(rival *karpv1.NodePool) bool { return weightOf(rival) < weightOf(pool) })
	for _, r := range pool.Spec.Template.Spec.Requirements {
		if r.Operator != corev1.NodeSelectorOpIn || !slices.Contains([]string{corev1.LabelInstanceTypeStable, domain + "family", domain + "generation"}, r.Key) {
			continue
		}
		usable := slices.DeleteFunc(slices.Clone(r.Values), func(name string) bool { return !all.Get(r.Key).Has(name) || ruledOutBy(all, domain, name) != "" })
		if newer, older := generationPair(usable, hasFallback); newer != "" {
			return []remark{{
				rule: OlderGeneration, field: requirementField(pool, r.Key),
				message: fmt.Sprintf("%s lists %s beside the older %s. Karpenter ignores their order and launches the cheapest, which is usually the older one.", r.Key, newer, older),
				fix:     "To prefer the newer generation, give it a pool of its own with a higher weight.",
			}}
		}
	}
	return nil
}

// generationPair finds two names that differ in their generation and are otherwise alike.
func generationPair(names []string, anyOrder bool) (newer, older string) {
	type line struct{ category, architecture string }
	type member struct {
		name       string
		generation int
	}
	first := map[line]member{}
	for _, name := range names {
		facts, ok := catalog.FactsOf(name)
		if !ok {
			facts.Generation = name
		} else if !slices.Contains([]string{"c", "m", "r"}, facts.Category) {
			continue
		}
		generation, err := strconv.Atoi(facts.Generation)
		switch earlier, seen := first[line{facts.Category, facts.Architecture}]; {
		case err != nil:
		case !seen:
			first[line{facts.Category, facts.Architecture}] = member{name, generation}
		case earlier.generation > generation:
			return earlier.name, name
		case earlier.generation < generation && anyOrder:
			return name, earlier.name
		}
	}
	return "", ""
}
