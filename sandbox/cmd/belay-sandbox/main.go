// Command belay-sandbox runs a local Kubernetes cluster with Karpenter on simulated nodes. It holds every server of
// that cluster, and starts itself once for each.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/internal/bench"
	"github.com/belay-sh/belay/sandbox/internal/server"
)

const usage = `Usage:
  belay-sandbox demo                     rotate a fleet, beside what plain expiry does to it
  belay-sandbox up [-operator=false]     run a cluster until interrupted, and print its kubeconfig
  belay-sandbox bench [rotation|memory]  run one benchmark, or both
  belay-sandbox catalog                  print the instance types and their prices
`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "belay-sandbox:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("no command\n%s", usage)
	}
	if serve, ok := server.Components[cluster.Component(args[0])]; ok {
		go exitWithParent()
		// The servers parse the process's arguments themselves.
		os.Args = args
		return serve(context.Background())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	switch args[0] {
	case "demo":
		return bench.Demo(ctx, term.New(os.Stdout))
	case "bench":
		return benchmark(ctx, args[1:])
	case "help", "-h", "--help":
		_, err := fmt.Print(usage)
		return err
	case "up":
		return up(ctx, args[1:])
	case "catalog":
		_, err := os.Stdout.Write(cluster.DefaultCatalog().JSON())
		return err
	default:
		return fmt.Errorf("unknown command %q\n%s", args[0], usage)
	}
}

func benchmark(ctx context.Context, names []string) error {
	benchmarks := map[string]func(context.Context, *term.Printer) error{"rotation": bench.Rotation, "memory": bench.Memory}
	if len(names) == 0 {
		names = []string{"rotation", "memory"}
	}
	var errs []error
	for _, name := range names {
		run, known := benchmarks[name]
		if !known {
			return fmt.Errorf("unknown benchmark %q\n%s", name, usage)
		}
		errs = append(errs, run(ctx, term.New(os.Stdout)))
	}
	return errors.Join(errs...)
}

// exitWithParent ends a server when the pipe that its parent holds is closed, however the parent ended.
func exitWithParent() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}
