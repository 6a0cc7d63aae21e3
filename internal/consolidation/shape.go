package consolidation

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
)

const (
	hostname = corev1.LabelHostname
	zoneKey  = corev1.LabelTopologyZone
)

// cell is a set of nodes, present or possible, that no Pod's constraints tell apart except by name.
type cell struct {
	id   int
	pool *pool
	zone int
	// sample is a new node if the cell has a shape.
	sample *fit.Node
}

// shape is the nodes that one pool can launch in one cell, with one capacity type. They differ in size and price alone.
type shape struct {
	*cell
	capacityType string
	// marks are those of the DaemonSet Pods.
	marks []counter
	// all is sorted by price. best leaves out what exceeds the pool's limits, or gives less than a cheaper offer.
	all, best []*offer
}

// offer is one node that can be launched. Its room is what the DaemonSets leave.
type offer struct {
	supply
	*catalog.Option
	shape *shape
	// uses is what it takes of each of the pool's limits.
	uses []int64
}

func (c *cluster) cell(p *pool, node *fit.Node) *cell {
	key := c.appendLabels(strconv.AppendInt(nil, int64(p.id), 10), node.Labels().Lookup)
	for _, taint := range node.Taints() {
		key = append(append(key, 0), taint.ToString()...)
	}
	if c.cellOf[string(key)] == nil {
		zone := node.Labels()[zoneKey]
		if !slices.Contains(c.zones, zone) {
			c.zones = append(c.zones, zone)
		}
		made := &cell{id: len(c.cells), pool: p, zone: slices.Index(c.zones, zone), sample: node}
		c.cells, c.cellOf[string(key)] = append(c.cells, made), made
	}
	return c.cellOf[string(key)]
}

func (c *cluster) appendLabels(key []byte, lookup func(string) (string, bool)) []byte {
	zone, _ := lookup(zoneKey)
	key = append(append(key, 0), zone...)
	for _, name := range c.keys {
		if value, ok := lookup(name); ok {
			key = append(append(key, '='), value...)
		}
		key = append(key, 0)
	}
	return key
}

func (c *cluster) readShapes() {
	options := make([][]*catalog.Option, len(c.pools))
	inParallel(len(c.pools), func(i int) {
		if p := c.pools[i]; p.inScope && simulate.Launches(p.NodePool) {
			options[i] = c.market.Options(p.Name)
		}
	})
	for i, p := range c.pools {
		shapes, overheads := map[string]*shape{}, map[*shape]*vector{}
		var key []byte
		for _, option := range options[i] {
			// How many instances a reservation has left is not known.
			if option.CapacityType == karpv1.CapacityTypeReserved || option.Presumed {
				continue
			}
			key = c.appendLabels(append(key[:0], option.CapacityType...), option.Lookup)
			s := shapes[string(key)]
			if s == nil {
				var overhead vector
				s, overhead = c.newShape(p, option)
				shapes[string(key)], overheads[s] = s, &overhead
			}
			o := &offer{supply: supply{c.dimensions.room(option.Allocatable, p.volumeLimits), option.Price}, Option: option, shape: s}
			if overheads[s].within(&o.room) {
				o.room.subtract(overheads[s])
				if len(p.limits) > 0 {
					o.uses = p.amounts(karpenter.OneNode(option.Capacity))
				}
				s.all = append(s.all, o)
			}
		}
	}
}

// newShape launches a node for a moment, to see which DaemonSets it gets.
func (c *cluster) newShape(p *pool, option *catalog.Option) (s *shape, overhead vector) {
	probe := c.state.Launch(template("<probe>", p, option))
	s = &shape{cell: c.cell(p, probe), capacityType: option.CapacityType}
	s.sample = probe
	for _, pod := range probe.Pods() {
		need, _ := c.dimensions.need(pod.Spec.Requests, nil)
		overhead.add(&need)
		s.marks = c.appendMarks(s.marks, pod)
	}
	c.state.Retire(probe)
	c.allShapes = append(c.allShapes, s)
	return s, overhead
}

func template(name string, p *pool, option *catalog.Option) fit.Template {
	return fit.Template{
		Name: name, Labels: option.Labels(), Taints: p.Spec.Template.Spec.Taints,
		Allocatable: option.Allocatable, VolumeLimits: p.volumeLimits,
	}
}

// chooseBest fills in best, given how much of each resource is wanted at all.
func (s *shape) chooseBest(demand *vector) {
	useful := func(o *offer) (v vector) {
		for i := range v {
			v[i] = min(o.room[i], demand[i])
		}
		return v
	}
	s.best = s.best[:0]
	for _, o := range s.all {
		room := useful(o)
		if withinLimits([]*offer{o}) && !slices.ContainsFunc(s.best, func(cheaper *offer) bool {
			return room.within(&cheaper.room) && takesNoMore(cheaper, o)
		}) {
			s.best = append(s.best, o)
		}
	}
}

// takesNoMore keeps a smaller machine in the running where a pool's limits could bar two of a larger, cheaper one.
func takesNoMore(a, b *offer) bool {
	const ample = 8
	for i, uses := range a.uses {
		if uses > b.uses[i] && uses*ample > a.shape.pool.headroom[i] {
			return false
		}
	}
	return true
}

// cheapest returns the cheapest offer below the price that holds the load, or nil.
func (s *shape) cheapest(load *vector, below float64) *offer {
	for _, o := range s.best {
		if o.price >= below {
			break
		}
		if load.within(&o.room) {
			return o
		}
	}
	return nil
}

func (s *shape) sameOffers(other *shape) bool {
	return slices.EqualFunc(s.best, other.best, func(a, b *offer) bool { return a.supply == b.supply })
}

// admits returns, by cell id, where the placement allows a Pod. If the placement names nodes, that holds only for the
// cells' new nodes.
func (c *cluster) admits(placement *fit.Placement) []bool {
	admitted, known := c.admitted[placement]
	if !known {
		admitted = make([]bool, len(c.cells))
		for i, cell := range c.cells {
			admitted[i] = placement.Admits(cell.sample)
		}
		c.admitted[placement] = admitted
	}
	return admitted
}

// alternatives returns the further instance types that a launch needs to satisfy its pool's minValues, and whether
// there are enough. Like Karpenter, it counts only those that hold the load and that cost less than the ceiling.
func (o *offer) alternatives(load *vector, ceiling float64, shapes []*shape) (types []string, enough bool) {
	p := o.shape.pool
	if len(p.minValues) == 0 {
		return nil, true
	}
	choices := []*offer{o}
	for _, s := range shapes {
		if s.pool != p || s.zone != o.shape.zone || s.capacityType != o.shape.capacityType {
			continue
		}
		for _, other := range s.all {
			if other.price >= ceiling {
				break
			}
			if other != o && load.within(&other.room) && withinLimits([]*offer{other}) {
				choices = append(choices, other)
			}
		}
	}
	slices.SortStableFunc(choices[1:], func(a, b *offer) int { return cmp.Compare(a.price, b.price) })
	values := map[string][]string{}
	for _, choice := range choices {
		helps, short := false, false
		for key, least := range p.minValues {
			if value, ok := choice.Lookup(key); ok && len(values[key]) < least && !slices.Contains(values[key], value) {
				values[key], helps = append(values[key], value), true
			}
			// The minimum for a key that a launch pins, such as the zone, is met by the pool's requirements alone.
			short = short || len(values[key]) < least && key != zoneKey && key != karpv1.CapacityTypeLabelKey
		}
		if helps && choice != o {
			types = append(types, choice.InstanceType)
		}
		if !short {
			return types, true
		}
	}
	return nil, false
}
