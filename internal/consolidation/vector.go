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

// rate prices CPU, memory and Pod slots.
type rate [slots + 1]float64

func (r *rate) of(v *vector) float64 {
	return r[cpu]*float64(v[cpu]) + r[memory]*float64(v[memory]) + r[slots]*float64(v[slots])
}

// supply is room that can be had at a price.
type supply struct {
	room  vector
	price float64
}

// fairRate returns a rate that makes the demand dear while no supply's room is worth more than its price. No way of
// housing the demand can cost less than that rate makes it. CPU and memory each carry at least the share margin of the
// total. The shares are found on a grid, which is made finer the given number of times.
func fairRate(demand *vector, supplies []*supply, margin float64, refinements int) (r rate) {
	// A yield is the part of the demand that a unit of money buys.
	yields := make([]rate, len(supplies))
	for i, s := range supplies {
		for d := range r {
			yields[i][d] = float64(s.room[d]) / float64(max(1, demand[d])) / s.price
		}
	}
	best, least := rate{0.5, 0.5, 0}, math.Inf(1)
	const reach = 3
	for step := 1.0 / (2 * reach); refinements >= 0; step, refinements = step/2, refinements-1 {
		around := best
		for i := -reach; i <= reach; i++ {
			for j := -reach; j <= reach; j++ {
				a, b := around[cpu]+float64(i)*step, around[memory]+float64(j)*step
				if min(a, b) < margin-1e-9 || a+b > 1+1e-9 {
					continue
				}
				shares := rate{max(0, a), max(0, b), max(0, 1-a-b)}
				if most := highestYield(yields, shares, least); most < least && most > 0 {
					best, least = shares, most
				}
			}
		}
	}
	for d := range r {
		r[d] = best[d] / float64(max(1, demand[d])) / least
	}
	return r
}

// highestYield stops once the answer is known to be at least enough.
func highestYield(yields []rate, shares rate, enough float64) (most float64) {
	for i := 0; i < len(yields) && most < enough; i++ {
		if yield := shares[cpu]*yields[i][cpu] + shares[memory]*yields[i][memory] + shares[slots]*yields[i][slots]; yield > most {
			most = yield
		}
	}
	return most
}
