// Package explaincmd is belay explain.
package explaincmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

type options struct {
	app        *command.App
	files      *input.Flags
	format     *command.Format
	catalog    string
	at         string
	spotToSpot bool
}

// Commands returns belay explain.
func Commands(app *command.App) []*cobra.Command {
	o := &options{app: app}
	cmd := &cobra.Command{
		Use:   "explain NODE | nodepool/NAME",
		Short: "List every reason why a node stays, each with its remedy",
		Long: `Explain follows Karpenter's steps for one node: whether it is a candidate, which methods its pool's policy and
budgets allow, where a simulation puts its Pods, and whether that is cheaper. It lists every reason that it meets, where
Karpenter reports only the first. It also says when the node expires, and when Belay will rotate it.

Name a node, nodeclaim/NAME, or nodepool/NAME for all nodes of a pool. Without --catalog it can tell whether a node
could be deleted, but not whether a cheaper one would replace it.

A node that stays is no fault, so the exit code is 0 whatever the reasons.`,
		Example: `  # Why is this node still here?
  belay explain ip-10-0-4-17.ec2.internal --catalog prices.csv

  # Every node of a pool, from a saved cluster
  belay explain nodepool/web -f examples/clusters/fleet.json.gz

  # For scripts
  belay explain nodepool/web -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one node, or a pool as nodepool/NAME")
			}
			return nil
		},
		ValidArgsFunction: o.complete,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.catalog, "catalog", "", "instance types and prices: a CSV `file`, KWOK's JSON, or Karpenter's /metrics as a file or URL")
	flags.StringVar(&o.at, "at", "", command.AtUsage("judge schedules and waits at this", "UTC"))
	flags.BoolVar(&o.spotToSpot, "spot-to-spot", false, "Karpenter runs with its feature gate SpotToSpotConsolidation")
	o.files, o.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	return []*cobra.Command{cmd}
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	kind, name, err := parseTarget(args[0])
	if err != nil {
		return err
	}
	var at time.Time
	if o.at != "" {
		if at, err = command.ParseTime(o.at, time.UTC); err != nil {
			return err
		}
	}
	var prices *catalog.Catalog
	if o.catalog != "" {
		if prices, err = catalog.Load(cmd.Context(), o.catalog); err != nil {
			return err
		}
	}
	in, err := o.files.Read(cmd.Context(), source.Request{
		Need: []snapshot.Kind{source.NodePool, source.NodeClaim, source.Node, source.Pod}, Expect: []snapshot.Kind{source.PDB},
	})
	if err != nil {
		return err
	}
	snap, now := in.Snapshot, cmp.Or(at, in.Moment(o.app.Now()))
	explainer := explain.New(snap, prices, simulate.Options{Now: now, SpotToSpot: o.spotToSpot})
	text := printer{term.New(o.app.Out), now}
	if kind == source.NodePool {
		pool := snap.Pool(name)
		if pool == nil {
			return fmt.Errorf("there is no NodePool %q", name)
		}
		return write(o, explainer.Pool(pool), text.pool)
	}
	node, err := findNode(snap, kind, name)
	if err != nil {
		return err
	}
	return write(o, explainer.Node(node), text.node)
}

func write[T any](o *options, result T, text func(T) error) error {
	if *o.format == command.JSON {
		return command.WriteJSON(o.app.Out, result)
	}
	return text(result)
}

// parseTarget takes the forms that `kubectl get -o name` prints too.
func parseTarget(target string) (snapshot.Kind, string, error) {
	resource, name, qualified := strings.Cut(target, "/")
	if !qualified {
		return source.Node, target, nil
	}
	for _, kind := range []snapshot.Kind{source.Node, source.NodeClaim, source.NodePool} {
		if strings.EqualFold(strings.TrimSuffix(strings.TrimSuffix(resource, ".karpenter.sh"), "s"), string(kind)) {
			return kind, name, nil
		}
	}
	return "", "", fmt.Errorf("cannot explain %q: name a node, nodeclaim/NAME or nodepool/NAME", target)
}

func findNode(snap *snapshot.Snapshot, kind snapshot.Kind, name string) (*snapshot.Node, error) {
	switch {
	case kind == source.Node && snap.Node(name) != nil:
		return snap.Node(name), nil
	case snap.NodeOfClaim(name) != nil:
		return snap.NodeOfClaim(name), nil
	case snap.Claim(name) != nil:
		return nil, fmt.Errorf("the NodeClaim %q has no Node; Karpenter deletes one that has not registered after 15 minutes", name)
	case snap.Pool(name) != nil:
		return nil, fmt.Errorf("there is no %s %q; for the pool, say nodepool/%s", kind, name, name)
	}
	return nil, fmt.Errorf("there is no %s %q", kind, name)
}

const completionTimeout = 5 * time.Second

func (o *options) complete(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	// Reading standard input would hang the shell.
	if len(args) > 0 || slices.Contains(o.files.Files, "-") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	in, err := o.files.ReadPartial(ctx, source.Request{Also: []snapshot.Kind{source.Node, source.NodePool}})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []cobra.Completion
	for _, pool := range in.Snapshot.Pools {
		names = append(names, "nodepool/"+pool.Name)
	}
	for _, node := range in.Snapshot.Nodes {
		names = append(names, term.Plain(node.Name))
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}
