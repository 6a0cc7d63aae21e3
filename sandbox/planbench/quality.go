package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
	"github.com/belay-sh/belay/sandbox/planbench/peer"
)

const (
	defaultMinSaving = 5
	typicalFleets    = 20
	tinyFleets       = 100
	// rounding is how far apart two sums of the same prices may be.
	rounding = 1e-6
)

// recorded plans the clusters that real Karpenter had finished with.
func (b *bench) recorded(ctx context.Context, o options) ([]result, error) {
	var results []result
	for _, c := range []struct {
		name            string
		minSaving, cost float64
		within          time.Duration
	}{{"three", defaultMinSaving, 0.357, 0}, {"blocker", defaultMinSaving, 0.8255, 0}, {"zones", defaultMinSaving, 0.714, 0}, {"fleet", 0, 8.62, 2 * time.Second}} {
		in := input{path: filepath.Join(o.clusters, c.name+".json.gz")}
		var err error
		if in.Cluster, err = fleet.Read(in.path); err != nil {
			return results, err
		}
		line := result{measure: fmt.Sprintf("`%s`, `--min-saving %v`", c.name, c.minSaving), target: fmt.Sprintf("%v $/h", c.cost)}
		if c.within > 0 {
			line.target += " within " + c.within.String()
		}
		if _, err := in.Cost(b.catalog); err != nil {
			line.measured = "not run: it needs a -catalog with EC2's types"
			results = append(results, line)
			continue
		}
		r, err := b.plan(ctx, in, c.minSaving)
		if err != nil {
			return results, err
		}
		line.measured = fmt.Sprintf("%.4f to %.4f $/h; %s", r.CostBefore, r.CostAfter, r.usage)
		line.met = r.CostAfter <= c.cost+rounding && (c.within == 0 || r.wall <= c.within)
		results = append(results, line)
	}
	return results, nil
}

func (b *bench) exhaustive(ctx context.Context, _ options) ([]result, error) {
	var gaps []float64
	var optimal int
	for seed := uint64(1); seed <= tinyFleets; seed++ {
		gap, err := b.gapToOptimum(ctx, seed)
		if err != nil {
			return nil, err
		}
		if gaps = append(gaps, gap); gap < rounding {
			optimal++
		}
	}
	return []result{{
		measure: fmt.Sprintf("%d small clusters against exhaustive search, `--min-saving 0`", tinyFleets), target: "never invalid; within 2% on average",
		measured: fmt.Sprintf("all valid; %.2f%% above the optimum on average, %.2f%% at worst; %d optimal", mean(gaps), slices.Max(gaps), optimal),
		met:      mean(gaps) <= 2,
	}}, nil
}

// gapToOptimum returns, in percent, how much dearer the plan for a Tiny fleet is than the best layout.
func (b *bench) gapToOptimum(ctx context.Context, seed uint64) (float64, error) {
	in, err := b.generate(fleet.Tiny(), seed, fmt.Sprintf("tiny-%03d", seed))
	if err != nil {
		return 0, err
	}
	optimum, err := in.Optimum(b.catalog)
	if err != nil {
		return 0, err
	}
	r, err := b.plan(ctx, in, 0)
	if err != nil {
		return 0, err
	}
	if r.CostAfter < optimum-rounding {
		return 0, fmt.Errorf("the plan for seed %d costs %.4f, which is below the optimum of %.4f", seed, r.CostAfter, optimum)
	}
	return max(0, (r.CostAfter/optimum-1)*100), nil
}

// duel is Belay against Karpenter on one fleet. Savings are in percent of the cost at which Karpenter stops.
type duel struct {
	karpenter peer.Result
	// fromStart plans the fleet that Karpenter was given, and afterwards the one that it left.
	fromStart, afterwards float64
}

func (b *bench) duel(ctx context.Context, seed uint64, limit time.Duration) (duel, error) {
	name := fmt.Sprintf("fleet-%02d", seed)
	start, err := b.generate(fleet.Typical(), seed, name)
	if err != nil {
		return duel{}, err
	}
	karpenter, err := peer.Consolidate(ctx, start.Cluster, b.catalog, limit)
	if err != nil {
		return duel{}, err
	}
	if !karpenter.Finished {
		return duel{}, fmt.Errorf("the search of Karpenter on %s did not finish in %s", name, limit)
	}
	left, err := b.save(karpenter.Cluster, name+"-after-karpenter")
	if err != nil {
		return duel{}, err
	}
	first, err := b.plan(ctx, start, 0)
	if err != nil {
		return duel{}, err
	}
	second, err := b.plan(ctx, left, 0)
	if err != nil {
		return duel{}, err
	}
	progress("%s: %d nodes, %.4f $/h; Karpenter %.4f in %s; Belay %.4f in %s, or %.4f after Karpenter",
		name, len(start.Nodes), first.CostBefore, karpenter.Cost, seconds(karpenter.Searched), first.CostAfter, seconds(first.wall), second.CostAfter)
	return duel{karpenter, (1 - first.CostAfter/karpenter.Cost) * 100, (1 - second.CostAfter/karpenter.Cost) * 100}, nil
}

func (b *bench) fleets(ctx context.Context, o options) ([]result, error) {
	var fromStart, afterwards []float64
	var timeouts int
	for seed := uint64(1); seed <= typicalFleets; seed++ {
		d, err := b.duel(ctx, seed, o.karpenterLimit)
		if err != nil {
			return nil, err
		}
		fromStart, afterwards, timeouts = append(fromStart, d.fromStart), append(afterwards, d.afterwards), timeouts+d.karpenter.Timeouts
	}
	line := func(start string, savings []float64) result {
		return result{
			measure: fmt.Sprintf("%d fleets against Karpenter's search, %s, `--min-saving 0`", typicalFleets, start), target: "never dearer; 7% cheaper on average",
			measured: fmt.Sprintf("%.1f%% cheaper on average, from %.1f%% to %.1f%%; Karpenter timed out %d times", mean(savings), slices.Min(savings), slices.Max(savings), timeouts),
			met:      slices.Min(savings) > -rounding && mean(savings) >= 7,
		}
	}
	return []result{line("from the same start", fromStart), line("from where Karpenter stops", afterwards)}, nil
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}
