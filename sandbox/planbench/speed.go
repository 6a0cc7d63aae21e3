package main

import (
	"context"
	"fmt"
	"time"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
	"github.com/belay-sh/belay/sandbox/planbench/peer"
)

const (
	mediumNodes = 500
	largeNodes  = 5000
	largeSeed   = 1
)

func (b *bench) large(nodes int) (input, error) {
	return b.generate(fleet.Large(nodes), largeSeed, fmt.Sprintf("large-%d", nodes))
}

// speed compares the time that Karpenter searched until its last saving with a whole run of belay, reading included.
func (b *bench) speed(ctx context.Context, o options) ([]result, error) {
	in, err := b.large(mediumNodes)
	if err != nil {
		return nil, err
	}
	karpenter, err := peer.Consolidate(ctx, in.Cluster, b.catalog, o.karpenterLimit)
	if err != nil {
		return nil, err
	}
	if karpenter.Commands == 0 {
		return nil, fmt.Errorf("the search of Karpenter found nothing in %s, so there is no cost to reach", o.karpenterLimit)
	}
	ending := map[bool]string{true: "finished", false: "stopped"}[karpenter.Finished]
	peerLine := fmt.Sprintf("Karpenter: %.2f $/h after %s wall, %s CPU and %d commands (%s at %s; %.1f%% in the fake client; %d time-outs)",
		karpenter.Cost, seconds(karpenter.Reached), seconds(karpenter.ReachedCPU), karpenter.Commands, ending, seconds(karpenter.Searched),
		100*karpenter.InClient.Seconds()/karpenter.Searched.Seconds(), karpenter.Timeouts)
	progress("%s", peerLine)

	r, err := b.reach(ctx, in, karpenter.Cost, o.karpenterLimit)
	if err != nil {
		return nil, err
	}
	ratio, reached := karpenter.Reached.Seconds()/r.wall.Seconds(), r.CostAfter <= karpenter.Cost+rounding
	verdict := "not reached"
	if reached {
		verdict = fmt.Sprintf("%.0f times faster, %.0f by CPU time", ratio, karpenter.ReachedCPU.Seconds()/r.cpu.Seconds())
	}
	return []result{{
		measure: fmt.Sprintf("%d nodes at %.2f $/h: time to reach Karpenter's cost, `--min-saving 0`", mediumNodes, r.CostBefore), target: "50 times faster",
		measured: fmt.Sprintf("%s. %s. Belay: %.2f $/h in %s", verdict, peerLine, r.CostAfter, r.usage), met: reached && ratio >= 50,
	}}, nil
}

// reach returns the run with the shortest --timeout, of a series, that gets down to the cost, or else the last one.
func (b *bench) reach(ctx context.Context, in input, cost float64, limit time.Duration) (run, error) {
	for timeout := 250 * time.Millisecond; ; timeout += timeout / 2 {
		r, err := b.planUnchecked(ctx, in, 0, "--timeout", timeout.String())
		if err != nil {
			return r, err
		}
		progress("--timeout %s: %.2f $/h in %s", timeout, r.CostAfter, r.usage)
		if endedByItself := r.wall < timeout; r.CostAfter <= cost+rounding || endedByItself || timeout > limit {
			return r, b.check(ctx, in, r, 0)
		}
	}
}

// scale runs belay with its defaults.
func (b *bench) scale(ctx context.Context, _ options) ([]result, error) {
	var runs []run
	for _, nodes := range []int{mediumNodes, largeNodes} {
		in, err := b.large(nodes)
		if err != nil {
			return nil, err
		}
		r, err := b.planUnchecked(ctx, in, defaultMinSaving)
		if err != nil {
			return nil, err
		}
		progress("%d nodes, %d Pods: %.2f to %.2f $/h in %d Moves; %s", len(in.Nodes), len(in.Pods), r.CostBefore, r.CostAfter, len(r.Moves), r.usage)
		if err := b.check(ctx, in, r, defaultMinSaving); err != nil {
			return nil, err
		}
		runs = append(runs, r)
	}
	medium, large := runs[0], runs[1]
	wall, cpu, memory := large.wall.Seconds()/medium.wall.Seconds(), large.cpu.Seconds()/medium.cpu.Seconds(), large.peakMiB/medium.peakMiB
	return []result{{
		measure: "5,000 nodes and 150,000 Pods, reading included", target: "30 s and 1 GiB",
		measured: fmt.Sprintf("%s; %.2f to %.2f $/h in %d Moves", large.usage, large.CostBefore, large.CostAfter, len(large.Moves)),
		met:      large.wall <= 30*time.Second && large.peakMiB > 0 && large.peakMiB <= 1024,
	}, {
		measure: "5,000 nodes against 500", target: "at most 12 times",
		measured: fmt.Sprintf("%.1f times the wall time, %.1f the CPU, %.1f the memory (500 nodes: %s; %.2f to %.2f $/h)", wall, cpu, memory, medium.usage, medium.CostBefore, medium.CostAfter),
		met:      wall <= 12 && cpu <= 12 && memory <= 12,
	}}, nil
}
