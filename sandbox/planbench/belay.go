package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/belay-sh/belay/sandbox/planbench/check"
	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

// bench holds what every row needs.
type bench struct {
	binary, dir string
	catalog     fleet.Catalog
	catalogPath string
}

// newBench builds belay into dir, unless a binary is given. Without a catalog it writes the made-up one there.
func newBench(ctx context.Context, dir, binary, catalogPath string) (*bench, error) {
	b := &bench{binary: binary, dir: dir, catalogPath: catalogPath}
	if binary == "" {
		b.binary = filepath.Join(dir, "belay")
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", b.binary, "github.com/belay-sh/belay/cmd/belay").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building belay: %w\n%s", err, out)
		}
	}
	if catalogPath == "" {
		b.catalog, b.catalogPath = fleet.MadeUpCatalog(), filepath.Join(dir, "catalog.csv")
		return b, b.catalog.Write(b.catalogPath)
	}
	var err error
	b.catalog, err = fleet.ReadCatalog(catalogPath)
	return b, err
}

// input is a cluster, and the file from which belay reads it.
type input struct {
	*fleet.Cluster
	path string
}

func (b *bench) save(cluster *fleet.Cluster, name string) (input, error) {
	in := input{cluster, filepath.Join(b.dir, name+".json")}
	return in, cluster.Write(in.path)
}

func (b *bench) generate(shape fleet.Shape, seed uint64, name string) (input, error) {
	cluster, err := fleet.Generate(shape, b.catalog, seed)
	if err != nil {
		return input{}, err
	}
	return b.save(cluster, name)
}

// run is one run of `belay plan`, from the start of the process to its end.
type run struct {
	check.Plan
	usage
}

// plan runs `belay plan` and has the plan checked. An invalid plan is an error.
func (b *bench) plan(ctx context.Context, in input, minSaving float64, flags ...string) (run, error) {
	r, err := b.planUnchecked(ctx, in, minSaving, flags...)
	if err != nil {
		return r, err
	}
	return r, b.check(ctx, in, r, minSaving)
}

func (b *bench) check(ctx context.Context, in input, r run, minSaving float64) error {
	if err := check.Check(ctx, in.Cluster, b.catalog, r.Plan, minSaving); err != nil {
		return fmt.Errorf("the plan for %s is invalid: %w", filepath.Base(in.path), err)
	}
	return nil
}

func (b *bench) planUnchecked(ctx context.Context, in input, minSaving float64, flags ...string) (run, error) {
	args := []string{"plan", "-f", in.path, "--catalog", b.catalogPath, "--min-saving", strconv.FormatFloat(minSaving, 'f', -1, 64), "-o", "json"}
	cmd := exec.CommandContext(ctx, b.binary, append(args, flags...)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var r run
	var err error
	if r.usage, err = measure(cmd); err != nil {
		return r, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return r, json.Unmarshal(stdout.Bytes(), &r.Plan)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
