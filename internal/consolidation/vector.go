package consolidation

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// vector is an amount of resources in a form that is quick to add and compare.
type vector [8]int64

// The first places of a vector. The others go to extended resources and volume attachments, as Pods ask for them.
const (
	cpu = iota
	memory
	slots
	storage
	firstExtra
)

// unlimited leaves room to add many of it without an overflow.
const unlimited = math.MaxInt32

func (v *vector) add(other *vector) {
	for i := range v {
		v[i] += other[i]
	}
}

func (v *vector) subtract(other *vector) {
	for i := range v {
		v[i] -= other[i]
	}
}

// floor treats what is overdrawn as used up, so that it bars only the Pods that ask for it.
func (v *vector) floor() {
	for i := range v {
		v[i] = max(0, v[i])
	}
}

func (v *vector) within(room *vector) bool {
	return v[0] <= room[0] && v[1] <= room[1] && v[2] <= room[2] && v[3] <= room[3] &&
		v[4] <= room[4] && v[5] <= room[5] && v[6] <= room[6] && v[7] <= room[7]
}

// extra is an extended resource, or the attachments of a CSI driver.
type extra struct {
	resource corev1.ResourceName
	driver   string
}

// dimensions gives the extras their places in a vector.
type dimensions []extra

// include gives the extra a place, if one is left.
func (d *dimensions) include(e extra) {
	if len(*d) < len(vector{})-firstExtra && !slices.Contains(*d, e) {
		*d = append(*d, e)
	}
}

// need returns what a Pod takes, and whether the vector holds all of it.
func (d dimensions) need(requests snapshot.Resources, volumes []*snapshot.Volume) (v vector, whole bool) {
	v, whole = vector{cpu: requests.MilliCPU, memory: requests.Memory, slots: requests.Pods, storage: requests.Storage}, true
	note := func(e extra, amount int64) {
		if i := slices.Index(d, e); i >= 0 {
			v[firstExtra+i] += amount
		} else {
			whole = false
		}
	}
	for name, amount := range requests.Extended {
		note(extra{resource: name}, amount)
	}
	for _, volume := range volumes {
		note(extra{driver: volume.Driver}, 1)
	}
	return v, whole
}

// room returns what a node offers.
func (d dimensions) room(allocatable snapshot.Resources, volumeLimits map[string]int) vector {
	v, _ := d.need(allocatable, nil)
	for i, e := range d {
		if e.driver == "" {
			continue
		}
		v[firstExtra+i] = unlimited
		if limit, ok := volumeLimits[e.driver]; ok {
			v[firstExtra+i] = int64(limit)
		}
	}
	return v
}

// rate prices CPU and memory.
type rate struct{ cpu, memory float64 }

func (r rate) of(v *vector) float64 { return r.cpu*float64(v[cpu]) + r.memory*float64(v[memory]) }

// supply is room that can be had at a price.
type supply struct {
	room  vector
	price float64
}

// fairRate returns the rate that makes the demand dearest while no supply's room is worth more than its price. No
// way of housing the demand can cost less than that rate makes it. CPU and memory each carry at least the share
// margin of the total.
func fairRate(demand *vector, supplies []*supply, margin float64, steps int) rate {
	var best rate
	for step := range steps + 1 {
		share := margin + (1-2*margin)*float64(step)/float64(steps)
		unit := rate{share / float64(max(1, demand[cpu])), (1 - share) / float64(max(1, demand[memory]))}
		var most float64
		for _, s := range supplies {
			most = max(most, unit.of(&s.room)/s.price)
		}
		if r := (rate{unit.cpu / most, unit.memory / most}); most > 0 && (best == rate{} || r.of(demand) > best.of(demand)) {
			best = r
		}
	}
	return best
}
