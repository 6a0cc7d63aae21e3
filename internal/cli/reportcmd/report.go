// Package reportcmd holds `belay report`.
package reportcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/plancmd"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/report"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

// defaultFile takes the page that would otherwise fill a terminal.
const defaultFile = "belay-report.html"

type options struct {
	app                 *command.App
	files               *input.Flags
	search              *plancmd.Search
	title, timezone, at string
	spotToSpot          bool
}

// Commands returns `belay report`.
func Commands(app *command.App) []*cobra.Command {
	o := &options{app: app}
	cmd := &cobra.Command{
		Use:   "report [FILE.html]",
		Short: "Write one HTML page about a cluster, to send to your team",
		Long: `Write one HTML page with the findings of lint, the budget week, node deadlines against windows, the nodes before
and after the plan, and why each other node stays. The page loads nothing and runs no script.

Without a file, the page goes to standard output or, if that is a terminal, to ` + defaultFile + `.
The exit code is 0 whatever the page says.`,
		Example: `  # The live cluster, with prices
  belay report report.html --catalog examples/plan/catalog.csv --timezone Europe/Berlin

  # A snapshot
  belay report -f examples/clusters/three.json.gz --catalog examples/plan/catalog.csv > report.html`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.title, "title", "", "the page's heading (default: the context's name, or the files')")
	cmd.Flags().StringVar(&o.timezone, "timezone", "UTC", "show times in this IANA `zone`, or in Local")
	cmd.Flags().StringVar(&o.at, "at", "", "report as of this `time` (default: now, or when the snapshot was saved)")
	cmd.Flags().BoolVar(&o.spotToSpot, "spot-to-spot", false, "Karpenter runs with its feature gate SpotToSpotConsolidation")
	o.files, o.search = input.AddFlags(cmd, app), plancmd.AddSearchFlags(cmd, app)
	return []*cobra.Command{cmd}
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	path, err := o.destination(args)
	if err != nil {
		return err
	}
	in, err := o.gather(cmd.Context())
	if err != nil {
		return err
	}
	page := report.New(in)
	if cmd.Context().Err() != nil {
		return errors.New("interrupted")
	}
	if path == "-" {
		return page.Write(o.app.Out)
	}
	if err := command.WriteWhole(path, page.Write); err != nil {
		return err
	}
	input.Notef(o.app, "wrote %s", path)
	return nil
}

// destination returns the file to write, or "-" for standard output.
func (o *options) destination(args []string) (string, error) {
	switch {
	case len(args) == 0 && term.IsTerminal(o.app.Out):
		return defaultFile, nil
	case len(args) == 0 || args[0] == "-":
		return "-", nil
	// Whoever forgets -f must not lose their snapshot.
	case !slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(args[0]))):
		return "", fmt.Errorf("%s would be overwritten with the page, so it must end in .html; to read it, put -f before it", args[0])
	}
	return args[0], nil
}

func (o *options) gather(ctx context.Context) (report.Input, error) {
	zone, err := command.LoadZone(o.timezone)
	var at time.Time
	if err == nil && o.at != "" {
		at, err = command.ParseTime(o.at, zone)
	}
	if err == nil {
		err = o.search.Prepare(ctx)
	}
	if err != nil {
		return report.Input{}, err
	}
	// Without the Pods, every node would look empty.
	in, err := o.files.Read(ctx, source.Request{Need: []snapshot.Kind{source.NodePool, source.NodeClaim, source.Node, source.Pod}})
	if err != nil {
		return report.Input{}, err
	}
	snap, now := in.Snapshot, cmp.Or(at, in.Moment(o.app.Now())).In(zone)
	market := o.search.Market(snap)
	plan := o.search.Run(ctx, snap, market, now)
	notes := o.search.Notes(snap, market, plan, now)
	for _, problem := range in.Problems {
		notes = append(notes, problem.Message)
	}
	return report.Input{
		Title: cmp.Or(o.title, o.origin()), Now: now, Snapshot: snap, Notes: notes, Findings: lint.Run(in, now),
		Plan: plan, Market: market, Explainer: explain.New(snap, o.search.Catalog(), simulate.Options{Now: now, SpotToSpot: o.spotToSpot}),
	}, nil
}

// origin names the input, without the paths of the machine that the page was made on.
func (o *options) origin() string {
	var names []string
	for _, path := range o.files.Files {
		if path != "-" {
			names = append(names, filepath.Base(path))
		}
	}
	if o.files.Live() {
		if config, err := o.app.Kube.ToRawKubeConfigLoader().RawConfig(); err == nil {
			names = append(names, cmp.Or(*o.app.Kube.Context, config.CurrentContext))
		}
	}
	return cmp.Or(strings.Join(names, ", "), "Cluster")
}
