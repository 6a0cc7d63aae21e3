package plancmd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// Search is the planner with its flags, for every command that shows a plan.
type Search struct {
	app      *command.App
	location string
	timeout  time.Duration
	options  consolidation.Options
	catalog  *catalog.Catalog
}

// percent is a flag value that may end in a percent sign.
type percent float64

func (p *percent) String() string { return strconv.FormatFloat(float64(*p), 'f', -1, 64) }
func (p *percent) Type() string   { return "percent" }

func (p *percent) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > 100 {
		return errors.New("give a percentage from 0 to 100, such as 5")
	}
	*p = percent(value)
	return nil
}

// AddSearchFlags gives a command the planner's flags.
func AddSearchFlags(cmd *cobra.Command, app *command.App) *Search {
	s := &Search{app: app, options: consolidation.Options{MinSaving: consolidation.DefaultMinSaving, Returns: true}}
	flags := cmd.Flags()
	flags.StringVar(&s.location, "catalog", "", "instance types and prices: a CSV `file`, KWOK's JSON, or Karpenter's /metrics as a file or URL (without it, only deletes are planned)")
	flags.Var((*percent)(&s.options.MinSaving), "min-saving", "the least that a Move must save, in percent of its retired nodes' cost")
	flags.Uint64Var(&s.options.Seed, "seed", 0, "picks one of the possible searches; the same input and seed give the same plan")
	flags.DurationVar(&s.timeout, "timeout", 0, "stop searching after this long, and show the best plan so far (default: search to the end)")
	flags.IntVar(&s.options.MaxNodes, "max-nodes", consolidation.DefaultMaxNodes, "the most nodes that one Move retires")
	flags.IntVar(&s.options.MaxPods, "max-pods", 0, "the most Pods that one Move hands over (default: no limit)")
	flags.Float64Var(&s.options.Effort, "effort", 1, "search this many times as long")
	flags.BoolVar(&s.options.AnyCapacityType, "any-capacity-type", false, "let Pods change their capacity type, such as from on-demand to spot")
	return s
}

// memoryLimit makes the garbage collector keep up with a search, which makes garbage on all cores. The largest cluster
// that Kubernetes supports needs about half of it.
const memoryLimit = 768 << 20

// Prepare checks the flags and loads the catalog.
func (s *Search) Prepare(ctx context.Context) (err error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	const leastEffort, mostEffort = 0.01, 1000
	switch o := s.options; {
	case s.timeout < 0:
		return errors.New("--timeout must not be negative")
	case o.MaxNodes < 1 || o.MaxNodes > consolidation.MaxMaxNodes:
		return fmt.Errorf("--max-nodes must be from 1 to %d", consolidation.MaxMaxNodes)
	case o.MaxPods < 0:
		return errors.New("--max-pods must not be negative")
	case math.IsNaN(o.Effort) || o.Effort < leastEffort || o.Effort > mostEffort:
		return fmt.Errorf("--effort must be from %v to %v", leastEffort, mostEffort)
	case s.location != "":
		s.catalog, err = catalog.Load(ctx, s.location)
	}
	return err
}

// Market returns the catalog as this cluster sees it.
func (s *Search) Market(snap *snapshot.Snapshot) *catalog.Market {
	return catalog.Resolve(s.catalog, snap)
}

// Run plans the cluster, and shows progress on the error stream if that takes long. As the operator does, it leaves
// alone the frozen pools, and the nodes that rotation wants.
func (s *Search) Run(ctx context.Context, snap *snapshot.Snapshot, market *catalog.Market, now time.Time) consolidation.Plan {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	due, options := rotation.DueNodes(snap, now), s.options
	options.Now, options.Avoid, options.Progress = now, due, s.progress(market.HasPrices())
	options.Keep = func(node *snapshot.Node) string {
		switch pool := snap.Pool(node.Pool()); {
		case pool != nil && window.Freeze(pool.Annotations, now).Active:
			return "the pool " + pool.Name + " is frozen"
		case due(node):
			return "it is due for rotation"
		}
		return ""
	}
	return consolidation.Find(ctx, snap, market, options)
}

func (s *Search) progress(priced bool) func(consolidation.Progress) {
	const every = 2 * time.Second
	out, last := term.New(s.app.Err), s.app.Now()
	return func(p consolidation.Progress) {
		if s.app.Now().Sub(last) < every {
			return
		}
		last = s.app.Now()
		line := fmt.Sprintf("Searching, %.0f%% done: %s", 100*p.Done, count(p.Moves, "Move"))
		if priced {
			line += fmt.Sprintf(", from %s to %s", savings.Hourly(p.CostBefore), savings.Hourly(p.Cost))
		}
		out.Linef("%s", term.Faint.Of(line))
	}
}
