// Package forecastcmd is belay forecast.
package forecastcmd

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

const mostNodes = 2000

type options struct {
	app     *command.App
	files   *input.Flags
	format  *command.Format
	request forecast.Request
	at      string
	all     bool
}

// Commands returns belay forecast.
func Commands(app *command.App) []*cobra.Command {
	o := &options{app: app, request: forecast.Request{Limits: move.DefaultLimits}}
	cmd := &cobra.Command{
		Use:   "forecast [NODEPOOL...]",
		Short: "Show which node rotates in which window, and which would expire",
		Long: `Forecast runs the operator's own rotation decisions in virtual time. For each pool that a RotationPolicy selects,
it shows which node goes in which window, the smallest margin before expiry, which nodes would expire, and which
single change would prevent that.

Each rotation takes the policy's provisioningEstimate and drainEstimate, and none fails. What blocks a node today
for good, such as a PDB that allows no eviction, is taken to stay.

The exit code is 1 if a node would expire, or if a tie or an invalid policy stops rotation in a pool.`,
		Example: `  # The live cluster
  belay forecast

  # Would these windows cope with 40 nodes that were born together?
  belay forecast -f nodepool.yaml -f policy.yaml --nodes 40

  # One pool, past the end of an exclusion
  belay forecast general --for 2160h`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&o.request.Nodes, "nodes", 0, "forecast this many nodes a pool, all born at the start, instead of the real ones")
	flags.StringVar(&o.at, "at", "", command.AtUsage("start at this", "UTC"))
	flags.DurationVar(&o.request.For, "for", 0, "how far to look, such as 2160h (default: one lifetime of each pool's nodes)")
	flags.IntVar(&o.request.Limits.MaxMoves, "max-moves", o.request.Limits.MaxMoves, "the operator's cap on Moves in flight")
	flags.BoolVar(&o.all, "all", false, "list the replacements' own rotations too")
	o.files, o.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	return []*cobra.Command{cmd}
}

func (o *options) check(cmd *cobra.Command) error {
	switch request := o.request; {
	case cmd.Flags().Changed("nodes") && (request.Nodes < 1 || request.Nodes > mostNodes):
		return fmt.Errorf("--nodes must be from 1 to %d", mostNodes)
	case cmd.Flags().Changed("for") && (request.For <= 0 || request.For > forecast.MaxSpan):
		return fmt.Errorf("--for must be above zero and at most %s", rotation.Span(forecast.MaxSpan))
	case request.Limits.MaxMoves < 1:
		return errors.New("--max-moves must be at least 1")
	case o.at == "":
		return nil
	}
	var err error
	o.request.From, err = command.ParseTime(o.at, time.UTC)
	return err
}

func (o *options) run(cmd *cobra.Command, names []string) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	request := source.Request{Need: []snapshot.Kind{source.NodePool}, Also: source.AllBut(source.Event)}
	if o.request.Nodes > 0 {
		request.Also = []snapshot.Kind{source.RotationPolicy, source.Brake}
	} else {
		request.Expect = []snapshot.Kind{source.PDB}
	}
	in, err := o.files.Read(cmd.Context(), request)
	if err != nil {
		return err
	}
	if o.at == "" {
		o.request.From = in.Moment(o.app.Now().Truncate(time.Second))
	}
	pools, err := o.choose(in, names)
	if err != nil {
		return err
	}
	result := newReport(in.Snapshot, pools, o.request, len(names) == 0)
	if *o.format == command.JSON {
		err = command.WriteJSON(o.app.Out, result)
	} else {
		err = result.print(term.New(o.app.Out), o.all)
	}
	if err != nil {
		return err
	}
	return input.Outcome(in, slices.ContainsFunc(result.Pools, func(p poolReport) bool { return p.Expiring > 0 || p.Problem != "" }))
}

// choose forecasts all pools, because they share the cap on Moves, and keeps the named ones.
func (o *options) choose(in *source.Input, names []string) ([]forecast.Pool, error) {
	snap := in.Snapshot
	if len(snap.RotationPolicies) == 0 {
		return nil, errors.New(`there is no RotationPolicy; to try one on a cluster, run "belay snapshot | belay forecast -f - -f policy.yaml"`)
	}
	for _, name := range names {
		switch pool := snap.Pool(name); {
		case pool == nil:
			return nil, fmt.Errorf("there is no NodePool %q", name)
		case rotation.PoolOf(snap, pool, o.request.From) == nil:
			return nil, fmt.Errorf("no RotationPolicy selects the NodePool %q", name)
		}
	}
	pools := forecast.Run(snap, o.request)
	if len(pools) == 0 {
		return nil, errors.New("no RotationPolicy selects any NodePool; compare each nodePoolSelector with the pools' own labels")
	}
	if o.request.Nodes == 0 && !in.Has(source.NodeClaim) {
		return nil, errors.New("the input has no NodeClaim; add them, or pass --nodes N to forecast N nodes born together")
	}
	return slices.DeleteFunc(pools, func(p forecast.Pool) bool { return len(names) > 0 && !slices.Contains(names, p.Today.Name()) }), nil
}
