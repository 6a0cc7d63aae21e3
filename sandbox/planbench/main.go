// Command planbench measures `belay plan` against its targets, and against Karpenter's own search in the same run.
// Every plan is checked by code that the planner does not share. Run it in the sandbox directory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"time"
)

type options struct {
	catalog, binary, clusters, dir string
	rows                           []string
	karpenterLimit                 time.Duration
}

// result is one line of the table.
type result struct {
	measure, target, measured string
	met                       bool
}

type row struct {
	name string
	run  func(*bench, context.Context, options) ([]result, error)
}

var rows = []row{
	{"recorded", (*bench).recorded}, {"exhaustive", (*bench).exhaustive}, {"fleets", (*bench).fleets},
	{"speed", (*bench).speed}, {"scale", (*bench).scale},
}

func main() {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	var o options
	flag.StringVar(&o.catalog, "catalog", "", "CSV `file` of instance types (default: 1,345 made-up ones)")
	flag.StringVar(&o.binary, "belay", "", "the belay `binary` (default: build it)")
	flag.StringVar(&o.clusters, "clusters", "../examples/clusters", "`directory` of the recorded clusters")
	flag.StringVar(&o.dir, "keep", "", "`directory` in which to leave the generated clusters (default: a temporary one)")
	flag.DurationVar(&o.karpenterLimit, "karpenter-limit", 10*time.Minute, "when to stop Karpenter's search")
	chosen := flag.String("rows", strings.Join(names, ","), "the rows to run")
	flag.Parse()
	o.rows = strings.Split(*chosen, ",")
	if flag.NArg() > 0 || slices.ContainsFunc(o.rows, func(name string) bool { return !slices.Contains(names, name) }) {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := runRows(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "planbench:", err)
		os.Exit(1)
	}
}

// runRows prints a missed target, but fails only for an invalid plan or a run that broke.
func runRows(ctx context.Context, o options) (err error) {
	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "planbench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(o.dir)) }()
	} else if err := os.MkdirAll(o.dir, 0o755); err != nil {
		return err
	}
	b, err := newBench(ctx, o.dir, o.binary, o.catalog)
	if err != nil {
		return err
	}
	if o.catalog == "" {
		fmt.Println("No -catalog was given, so the instance types and their prices are made up.")
	}
	fmt.Printf("%d instance types, %d cores, %s/%s\n\n", len(b.catalog), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH)
	fmt.Println("| Measure | Target | Measured | Met |\n|---|---|---|---|")
	var failures []error
	for _, r := range rows {
		if !slices.Contains(o.rows, r.name) {
			continue
		}
		results, err := r.run(b, ctx, o)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		for _, result := range results {
			fmt.Printf("| %s | %s | %s | %s |\n", result.measure, result.target, result.measured, map[bool]string{true: "yes", false: "no"}[result.met])
		}
	}
	return errors.Join(failures...)
}

// progress goes to stderr, so that stdout holds only the table.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "  "+format+"\n", args...) }
