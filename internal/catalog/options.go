package catalog

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Option is a node that a pool may launch.
type Option struct {
	Pool, InstanceType, Zone, CapacityType string
	// Price is per hour, and above zero.
	Price float64
	// Capacity counts against the pool's limits. Allocatable is what Pods can use, DaemonSets included.
	Capacity, Allocatable snapshot.Resources
	// Presumed says that only the pool's requirements name the zone: no node is there, and the catalog is silent.
	// Karpenter would try it, but a plan keeps to the pool's zones that are in use.
	Presumed bool

	// layers hold the node's labels, and the first that has a key decides. They are shared between options.
	layers [5]map[string]string
}

// Lookup returns one label of the node that would be launched.
func (o *Option) Lookup(key string) (string, bool) {
	value, _ := o.lookup(key)
	return value, value != ""
}

// lookup returns "" for a label that the node surely lacks.
func (o *Option) lookup(key string) (value string, known bool) {
	for _, layer := range o.layers {
		if value, ok := layer[key]; ok {
			return value, true
		}
	}
	return "", false
}

// Labels returns the labels of the node that would be launched, apart from its hostname, in a new map.
func (o *Option) Labels() labels.Set {
	set := make(labels.Set, 48)
	for _, layer := range slices.Backward(o.layers[:]) {
		maps.Copy(set, layer)
	}
	maps.DeleteFunc(set, func(key, value string) bool { return value == "" && describesType(key) })
	return set
}

type poolOptions struct {
	options   []*Option
	undecided []string
}

// poolFilter applies one pool's requirements.
type poolFilter struct {
	requirements scheduling.Requirements
	// zones are where a type is offered when the catalog names none: those in use, and those that the pool names.
	zones []string
	// presumed holds the zones without nodes, if the pool has others.
	presumed  sets.Set[string]
	undecided sets.Set[string]
}

func (m *Market) optionsOf(pool *karpv1.NodePool, nodes []*snapshot.Node) poolOptions {
	filter := m.filterOf(pool)
	class := m.traitsOfPool(pool, nodes)
	poolLabels := labelsOfPool(pool, filter.requirements, class.labels)
	offeringLabels := map[Offering]map[string]string{}
	var options []*Option
	for _, t := range m.catalog.Types {
		base := Option{Pool: pool.Name, InstanceType: t.Name, Capacity: t.Capacity, Allocatable: m.allocatable(pool.Name, t, class)}
		base.layers = [...]map[string]string{nil, filter.machineLabels(t, m.typeLabels[t.Name]), m.typeLabels[t.Name], t.Labels, poolLabels}
		if base.layers[1] == nil || base.Allocatable.MilliCPU <= 0 || base.Allocatable.Memory <= 0 {
			continue
		}
		for _, offering := range filter.offeringsOf(t) {
			place := Offering{Zone: offering.Zone, CapacityType: offering.CapacityType}
			if offeringLabels[place] == nil {
				offeringLabels[place] = m.labelsOfOffering(place)
			}
			option := base
			option.Zone, option.CapacityType, option.Price = offering.Zone, offering.CapacityType, offering.Price
			if filter.presumed.Has(offering.Zone) {
				listed, _ := t.offering(offering.Zone, offering.CapacityType)
				option.Presumed = listed.Zone == ""
			}
			if option.layers[0] = offeringLabels[place]; filter.admits(&option) {
				options = append(options, &option)
			}
		}
	}
	slices.SortFunc(options, func(a, b *Option) int {
		return cmp.Or(cmp.Compare(a.Price, b.Price), cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.CapacityType, b.CapacityType))
	})
	return poolOptions{options: options, undecided: sets.List(filter.undecided)}
}

func (m *Market) filterOf(pool *karpv1.NodePool) *poolFilter {
	requirements := scheduling.NewLabelRequirements(pool.Spec.Template.Labels)
	for _, requirement := range pool.Spec.Template.Spec.Requirements {
		requirements.Add(requirementOf(requirement))
	}
	zones, presumed := sets.KeySet(m.zoneLabels), sets.New[string]()
	if zone := requirements.Get(corev1.LabelTopologyZone); zone.Operator() == corev1.NodeSelectorOpIn {
		if zones.HasAny(zone.Values()...) {
			presumed = sets.New(zone.Values()...).Difference(zones)
		}
		zones.Insert(zone.Values()...)
	}
	if len(zones) == 0 {
		zones.Insert("")
	}
	return &poolFilter{requirements: requirements, zones: sets.List(zones), presumed: presumed, undecided: sets.New[string]()}
}

// requirementOf turns a comparison without a bound, on which Karpenter's constructor panics, into one that nothing meets.
func requirementOf(r karpv1.NodeSelectorRequirementWithMinValues) *scheduling.Requirement {
	if len(r.Values) == 0 && r.Operator != corev1.NodeSelectorOpExists && r.Operator != corev1.NodeSelectorOpNotIn {
		return scheduling.NewRequirement(r.Key, corev1.NodeSelectorOpDoesNotExist)
	}
	return scheduling.NewRequirement(r.Key, r.Operator, slices.Clone(r.Values)...)
}

func labelsOfPool(pool *karpv1.NodePool, requirements scheduling.Requirements, learned map[string]string) map[string]string {
	set := map[string]string{}
	for key, value := range learned {
		if !requirements.Has(key) {
			set[key] = value
		}
	}
	// Karpenter stamps a label of the pool's own on the node. Of several values, which one is up to the Pods.
	for key, requirement := range requirements {
		if requirement.Operator() == corev1.NodeSelectorOpIn && requirement.Len() == 1 && !variesByNode(key) {
			set[key] = requirement.Values()[0]
		}
	}
	if class := pool.Spec.Template.Spec.NodeClassRef; class != nil {
		set[karpv1.NodeClassLabelKey(class.GroupKind())] = class.Name
	}
	set[karpv1.NodePoolLabelKey], set[karpv1.NodeRegisteredLabelKey], set[karpv1.NodeInitializedLabelKey] = pool.Name, "true", "true"
	return set
}

// machineLabels returns nil if the type runs no operating system that the pool allows, or its architecture is unknown.
func (f *poolFilter) machineLabels(t *InstanceType, learned map[string]string) map[string]string {
	architecture := cmp.Or(learned[corev1.LabelArchStable], t.Architecture)
	if architecture == "" {
		f.undecided.Insert(corev1.LabelArchStable)
		return nil
	}
	i := slices.IndexFunc(t.OperatingSystems, f.requirements.Get(labelOS).Has)
	if i < 0 {
		return nil
	}
	return map[string]string{
		corev1.LabelInstanceTypeStable: t.Name, corev1.LabelInstanceType: t.Name,
		corev1.LabelArchStable: architecture, "beta.kubernetes.io/arch": architecture,
		labelOS: t.OperatingSystems[i], "beta.kubernetes.io/os": t.OperatingSystems[i],
	}
}

func (m *Market) labelsOfOffering(offering Offering) map[string]string {
	set := map[string]string{karpv1.CapacityTypeLabelKey: offering.CapacityType}
	maps.Copy(set, m.zoneLabels[offering.Zone])
	if offering.Zone != "" {
		set[corev1.LabelTopologyZone] = offering.Zone
	}
	return set
}

// offeringsOf returns the available offerings, each with its zone.
func (f *poolFilter) offeringsOf(t *InstanceType) []Offering {
	var offerings []Offering
	for _, offering := range t.Offerings {
		if offering.Zone != "" {
			offerings = append(offerings, offering)
			continue
		}
		for _, zone := range f.zones {
			if best, _ := t.offering(zone, offering.CapacityType); best.Zone == "" {
				best.Zone = zone
				offerings = append(offerings, best)
			}
		}
	}
	return slices.DeleteFunc(offerings, func(o Offering) bool { return o.Unavailable })
}

// admits notes an undecided key only for an option that every other requirement lets through.
func (f *poolFilter) admits(option *Option) bool {
	var undecided []string
	for key, requirement := range f.requirements {
		value, known := option.lookup(key)
		switch {
		case !known && (describesType(key) || describesZone(key)):
			undecided = append(undecided, key)
		case !known:
		case value == "" && describesType(key):
			if operator := requirement.Operator(); operator != corev1.NodeSelectorOpNotIn && operator != corev1.NodeSelectorOpDoesNotExist {
				return false
			}
		case !requirement.Has(value):
			return false
		}
	}
	f.undecided.Insert(undecided...)
	return len(undecided) == 0
}
