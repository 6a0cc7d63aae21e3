package consolidation

import (
	"fmt"
	"math"
	"slices"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// rehearsal is a draft carried out on the fit check's state as the Move engine would: launch, cordon, and then hand
// over one Pod at a time.
type rehearsal struct {
	*cluster
	*draft
	nodes    []*fit.Node
	cordoned []*fit.Node
	done     []handOver
	// serial is the number in the last name given to a launch.
	serial int
	// refused is an item that did not fit, or nil.
	refused *item
}

type handOver struct {
	pod  *snapshot.Pod
	item *item
	to   *fit.Node
}

// rehearse names the launches with the prefix and the numbers after serial.
func (c *cluster) rehearse(d *draft, prefix string, serial int) *rehearsal {
	r := &rehearsal{cluster: c, draft: d}
	for _, o := range d.launches {
		name := ""
		for name == "" || c.snap.Node(name) != nil {
			serial++
			name = fmt.Sprintf("%s-%d", prefix, serial)
		}
		r.nodes = append(r.nodes, c.state.Launch(template(name, o.shape.pool, o.Option)))
	}
	r.serial = serial
	for _, h := range d.retired {
		if !h.Cordoned() {
			c.state.Cordon(h.Node)
			r.cordoned = append(r.cordoned, h.Node)
		}
	}
	var waiting []handOver
	for _, t := range d.trips {
		for _, pod := range t.item.pods {
			waiting = append(waiting, handOver{pod, t.item, r.destination(t)})
		}
	}
	// A Pod that has to wait for another, for the sake of a spread or an affinity, is tried again.
	for before := -1; len(waiting) > 0 && len(r.done) > before; {
		before = len(r.done)
		waiting = slices.DeleteFunc(waiting, r.handOver)
	}
	if len(waiting) > 0 {
		r.refused = waiting[0].item
	}
	return r
}

func (r *rehearsal) destination(t trip) *fit.Node {
	if t.to != nil {
		return t.to.Node
	}
	return r.nodes[t.launch]
}

func (r *rehearsal) handOver(h handOver) bool {
	if !r.state.Fits(h.pod, h.to) {
		return false
	}
	r.state.Place(h.pod, h.to)
	r.done = append(r.done, h)
	return true
}

func (r *rehearsal) undo() {
	for _, h := range r.done {
		r.state.Place(h.pod, h.item.home.Node)
	}
	for _, node := range r.cordoned {
		r.state.Uncordon(node)
	}
	for _, node := range slices.Backward(r.nodes) {
		r.state.Retire(node)
	}
}

// finish retires the old nodes, and makes hosts of the new ones.
func (r *rehearsal) finish() {
	for i, o := range r.launches {
		p := o.shape.pool
		h := &host{
			Node: r.nodes[i], pool: p, cell: o.shape.cell, capacityType: o.CapacityType, capacity: o.Capacity,
			allocatable: r.dimensions.room(o.Allocatable, p.volumeLimits), price: o.price, priced: true, karpenters: true,
			receives: true, changed: true,
		}
		r.cluster.hosts = append(r.cluster.hosts, h)
		r.count(h, 1)
	}
	for _, t := range r.trips {
		if t.to != nil {
			t.to.changed = true
		}
	}
	for _, h := range r.retired {
		r.state.Retire(h.Node)
		r.count(h, -1)
		h.gone = true
	}
	r.launched = r.serial
}

func (r *rehearsal) move(wave int, missed Miss) Move {
	m := Move{
		Launch: []Launch{}, Pods: make([]Placement, len(r.done)), Wave: wave, Missed: missed,
		RetiredCost: rounded(r.retiredCost), LaunchedCost: rounded(r.launchedCost),
	}
	for _, h := range r.retired {
		m.Retire, m.Pools = append(m.Retire, h.Name()), append(m.Pools, h.pool.Name)
	}
	slices.Sort(m.Retire)
	slices.Sort(m.Pools)
	m.Pools = slices.Compact(m.Pools)
	for i, o := range r.launches {
		m.Launch = append(m.Launch, Launch{
			Name: r.nodes[i].Name(), NodePool: o.Pool, InstanceType: o.InstanceType, Zone: o.Zone, CapacityType: o.CapacityType,
			Price: o.price, Alternatives: r.alternatives[i],
		})
	}
	for i, h := range r.done {
		m.Pods[i] = Placement{Pod: h.pod.Key(), To: h.to.Name()}
	}
	return m
}

// rounded drops the noise that adding prices leaves.
func rounded(cost float64) float64 { return math.Round(cost/pricePrecision) / (1 / pricePrecision) }

// carryOut applies a wave's drafts to the cluster, the best saving per Pod first, and returns them as Moves. A draft
// that the Moves before it have made invalid is left out.
func (c *cluster) carryOut(drafts []*draft, wave int) (moves []*entry) {
	slices.SortStableFunc(drafts, func(a, b *draft) int { return a.merit().compare(b.merit()) })
	order := c.karpentersOrder()
	for _, d := range drafts {
		if !d.withinBudgets() || !withinLimits(d.launches) {
			continue
		}
		r := c.rehearse(d, "new", c.launched)
		if r.refused != nil {
			r.undo()
			r.refused.home.strikes++
			continue
		}
		moves = append(moves, r.entry(r.move(wave, c.whyMissed(d, wave, order))))
		r.finish()
	}
	c.hosts = slices.DeleteFunc(c.hosts, func(h *host) bool { return h.gone })
	for _, h := range c.hosts {
		if h.changed && h.pool != c.unpooled {
			h.settle()
		}
	}
	return moves
}
