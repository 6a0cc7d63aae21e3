package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// fate is what the plan does to a node. It is empty for a node that stays.
type fate string

const (
	retired  fate = "retired"
	launched fate = "launched"
)

// machine is a node before or after the plan.
type machine struct {
	name, pool, instanceType, zone string
	// price is per hour, and zero if it is not known.
	price                  float64
	allocatable, requested snapshot.Resources
	fate                   fate
}

// machines returns Karpenter's nodes as they are, and as the plan leaves them.
func machines(in Input) (before, after []machine) {
	state := fit.New(in.Snapshot)
	loaded := func(m machine) machine {
		m.requested = m.allocatable.Minus(state.Node(m.name).Free())
		return m
	}
	for _, node := range in.Snapshot.Nodes {
		if node.Claim != nil {
			price, _ := in.Market.NodePrice(node)
			before = append(before, loaded(machine{
				name: node.Name, pool: node.Pool(), instanceType: node.InstanceType(), zone: node.Zone(), price: price, allocatable: node.Allocatable,
			}))
		}
	}
	all, gone := slices.Clone(before), retiredBy(in.Plan)
	for _, move := range in.Plan.Moves {
		for _, launch := range move.Launch {
			all = append(all, launchOn(state, in, launch))
		}
		for _, placement := range move.Pods {
			state.Place(in.Snapshot.Pod(placement.Pod), state.Node(placement.To))
		}
	}
	for i, m := range all {
		if !gone[m.name] {
			after = append(after, loaded(m))
		} else if i < len(before) {
			before[i].fate = retired
		}
	}
	return before, after
}

func retiredBy(plan consolidation.Plan) map[string]bool {
	gone := map[string]bool{}
	for _, move := range plan.Moves {
		for _, name := range move.Retire {
			gone[name] = true
		}
	}
	return gone
}

// launchOn adds a planned node to the state, which gives it its DaemonSet Pods.
func launchOn(state *fit.State, in Input, launch consolidation.Launch) machine {
	options := in.Market.Options(launch.NodePool)
	option := options[slices.IndexFunc(options, func(o *catalog.Option) bool {
		return o.InstanceType == launch.InstanceType && o.Zone == launch.Zone && o.CapacityType == launch.CapacityType
	})]
	state.Launch(fit.Template{
		Name: launch.Name, Labels: option.Labels(), Taints: in.Snapshot.Pool(launch.NodePool).Spec.Template.Spec.Taints, Allocatable: option.Allocatable,
	})
	return machine{
		name: launch.Name, pool: launch.NodePool, instanceType: launch.InstanceType, zone: launch.Zone,
		price: launch.Price, allocatable: option.Allocatable, fate: launched,
	}
}

type poolBars struct {
	Name string
	// Dense draws the nodes small and without names.
	Dense bool
	Sides []side
}

type side struct {
	Title, Summary string
	Bars           []bar
}

type bar struct {
	Name, Type, Hint string
	Fate             fate
	CPU, Memory      meter
}

// meter is a node's size beside its pool's largest, and how much of it is requested.
type meter struct{ Size, Used percent }

func barsOf(before, after []machine) []poolBars {
	pools := map[string][2][]machine{}
	for i, machines := range [][]machine{before, after} {
		for _, m := range machines {
			sides := pools[m.pool]
			sides[i] = append(sides[i], m)
			pools[m.pool] = sides
		}
	}
	var drawn []poolBars
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		now, then := pools[name][0], pools[name][1]
		var largest snapshot.Resources
		for _, m := range slices.Concat(now, then) {
			largest.MilliCPU, largest.Memory = max(largest.MilliCPU, m.allocatable.MilliCPU), max(largest.Memory, m.allocatable.Memory)
		}
		drawn = append(drawn, poolBars{
			Name: name, Dense: len(now) > few || len(before) > 3*few,
			Sides: []side{sideOf("Now", now, largest), sideOf("After the plan", then, largest)},
		})
	}
	return drawn
}

func sideOf(title string, machines []machine, largest snapshot.Resources) side {
	// The nodes that stay come first and in one order, so that they line up on the two sides.
	slices.SortFunc(machines, func(a, b machine) int {
		return cmp.Or(cmp.Compare(a.fate, b.fate), cmp.Compare(b.allocatable.MilliCPU, a.allocatable.MilliCPU), cmp.Compare(a.name, b.name))
	})
	s := side{Title: title}
	var total machine
	for _, m := range machines {
		total.allocatable, total.requested, total.price = total.allocatable.Plus(m.allocatable), total.requested.Plus(m.requested), total.price+m.price
		const gibibyte = 1 << 30
		s.Bars = append(s.Bars, bar{
			Name: m.name, Type: m.instanceType, Fate: m.fate,
			CPU:    meter{share(m.allocatable.MilliCPU, largest.MilliCPU), share(m.requested.MilliCPU, m.allocatable.MilliCPU)},
			Memory: meter{share(m.allocatable.Memory, largest.Memory), share(m.requested.Memory, m.allocatable.Memory)},
			Hint: joined(m.name, string(m.fate), m.instanceType, m.zone, m.cost(),
				sprintf("%.1f of %.1f CPUs", float64(m.requested.MilliCPU)/1000, float64(m.allocatable.MilliCPU)/1000),
				sprintf("%.1f of %.1f GiB", float64(m.requested.Memory)/gibibyte, float64(m.allocatable.Memory)/gibibyte)),
		})
	}
	if slices.ContainsFunc(machines, func(m machine) bool { return m.price == 0 }) {
		total.price = 0
	}
	s.Summary = joined(count(len(machines), "node"), total.cost(), sprintf("CPU %.0f%%, memory %.0f%%",
		float64(share(total.requested.MilliCPU, total.allocatable.MilliCPU)), float64(share(total.requested.Memory, total.allocatable.Memory))))
	return s
}

func (m machine) cost() string {
	if m.price == 0 {
		return ""
	}
	return monthly(m.price) + " a month"
}
