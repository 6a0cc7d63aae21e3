package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

// A small part of the benchmark, on the made-up catalog. It asserts nothing about speed.
func TestPlans(t *testing.T) {
	binary, err := cluster.Binary("belay")
	if err != nil {
		t.Fatal(err)
	}
	b, err := newBench(t.Context(), t.TempDir(), binary, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Run("come near the optimum", func(t *testing.T) {
		var gaps []float64
		for seed := uint64(1); seed <= 15; seed++ {
			gap, err := b.gapToOptimum(t.Context(), seed)
			if err != nil {
				t.Fatal(err)
			}
			gaps = append(gaps, gap)
		}
		if mean(gaps) > 2 {
			t.Errorf("they are above it by %.2f percent", gaps)
		}
	})
	t.Run("beat Karpenter", func(t *testing.T) {
		d, err := b.duel(t.Context(), 1, 5*time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if d.fromStart < 0 || d.afterwards < 0 {
			t.Errorf("they save %.1f%% from the same start, and %.1f%% after it", d.fromStart, d.afterwards)
		}
	})
	t.Run("are valid", func(t *testing.T) {
		for seed, shape := range []fleet.Shape{fleet.Typical(), fleet.Large(60), fleet.Typical(), fleet.Typical()} {
			in, err := b.generate(shape, uint64(seed+2), fmt.Sprint("valid-", seed))
			if err != nil {
				t.Fatal(err)
			}
			if r, err := b.plan(t.Context(), in, defaultMinSaving); err != nil || len(r.Moves) == 0 {
				t.Errorf("%d Moves, and the error %v", len(r.Moves), err)
			}
		}
	})
}
