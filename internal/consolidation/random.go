package consolidation

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
)

// dice is a seeded source of random numbers. It skips rand.Rand, whose indirect calls show in the search's profile.
type dice struct{ source rand.PCG }

func newDice(seed, stream uint64) *dice { return &dice{*rand.NewPCG(seed, stream)} }

// fork returns a source of its own for work that runs beside other work.
func (d *dice) fork() *dice { return newDice(d.source.Uint64(), d.source.Uint64()) }

// below returns a number from 0 to n-1.
func (d *dice) below(n int) int {
	high, _ := bits.Mul64(d.source.Uint64(), uint64(n))
	return int(high)
}

// fraction returns a number from 0 up to 1.
func (d *dice) fraction() float64 { return float64(d.source.Uint64()>>11) / (1 << 53) }

func (d *dice) chance(p float64) bool { return d.fraction() < p }

// bit returns the place of one of the set bits.
func (d *dice) bit(set uint64) int {
	for range d.below(bits.OnesCount64(set)) {
		set &= set - 1
	}
	return bits.TrailingZeros64(set)
}

func shuffle[T any](d *dice, list []T) {
	for i := len(list) - 1; i > 0; i-- {
		j := d.below(i + 1)
		list[i], list[j] = list[j], list[i]
	}
}

// inParallel calls work for 0 to n-1 on all cores.
func inParallel(n int, work func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	workers.Wait()
}
