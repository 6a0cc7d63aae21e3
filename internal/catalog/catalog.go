// Package catalog knows instance types and their prices, and what a cluster's pools may launch. A price that is not
// known is reported as unknown, never as zero.
package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Catalog is a list of instance types, as its source gives them. It is read-only.
type Catalog struct {
	// Types is sorted by name.
	Types []*InstanceType
}

// InstanceType is one kind of machine.
type InstanceType struct {
	Name string
	// Architecture is empty if the source does not give it and the name does not tell.
	Architecture     string
	OperatingSystems []string
	// Capacity is the machine's size, which counts against a pool's limits.
	Capacity snapshot.Resources
	// Allocatable is what Pods can use. Where the source is silent it is a low estimate; Storage is then zero.
	Allocatable snapshot.Resources
	// Labels are the provider's labels on a node of this type.
	Labels    map[string]string
	Offerings []Offering
}

// Offering is one way to buy an instance type. Only offerings with a known price are listed.
type Offering struct {
	// Zone is empty for a price that holds in every zone.
	Zone         string
	CapacityType string
	// Price is per hour, and above zero.
	Price float64
	// Unavailable is true if the provider has none to launch at present.
	Unavailable bool
}

func catalogOf(types map[string]*InstanceType) *Catalog {
	return &Catalog{Types: slices.SortedFunc(maps.Values(types), func(a, b *InstanceType) int { return cmp.Compare(a.Name, b.Name) })}
}

// Type returns the instance type of that name, or nil. A nil catalog has no types.
func (c *Catalog) Type(name string) *InstanceType {
	if c == nil {
		return nil
	}
	i, ok := slices.BinarySearchFunc(c.Types, name, func(t *InstanceType, name string) int { return cmp.Compare(t.Name, name) })
	if !ok {
		return nil
	}
	return c.Types[i]
}

// NodePrice returns what a node costs per hour, and whether that is known.
func (c *Catalog) NodePrice(node *snapshot.Node) (float64, bool) {
	if t := c.Type(node.InstanceType()); t == nil || !t.runs(node.Labels[labelOS]) {
		return 0, false
	}
	return c.Price(node.InstanceType(), node.Zone(), node.CapacityType())
}

// Price returns what an offering costs per hour, and whether that is known.
func (c *Catalog) Price(instanceType, zone, capacityType string) (float64, bool) {
	t := c.Type(instanceType)
	if t == nil {
		return 0, false
	}
	offering, ok := t.offering(zone, capacityType)
	return offering.Price, ok
}

// Without returns a copy in which one offering is unavailable.
func (c *Catalog) Without(instanceType, zone, capacityType string) *Catalog {
	t := c.Type(instanceType)
	if t == nil {
		return c
	}
	offering, ok := t.offering(zone, capacityType)
	if !ok {
		return c
	}
	offering.Zone, offering.Unavailable = zone, true
	changed := *t
	changed.Offerings = append(slices.DeleteFunc(slices.Clone(t.Offerings), func(o Offering) bool {
		return o.Zone == zone && o.CapacityType == capacityType
	}), offering)
	types := slices.Clone(c.Types)
	types[slices.Index(types, t)] = &changed
	return &Catalog{Types: types}
}

func (t *InstanceType) runs(os string) bool {
	return os == "" || slices.Contains(t.OperatingSystems, os)
}

// offering prefers the zone's own price to the one for every zone.
func (t *InstanceType) offering(zone, capacityType string) (found Offering, ok bool) {
	for _, offering := range t.Offerings {
		switch {
		case offering.CapacityType != capacityType:
		case offering.Zone == zone:
			return offering, true
		case offering.Zone == "":
			found, ok = offering, true
		}
	}
	return found, ok
}
