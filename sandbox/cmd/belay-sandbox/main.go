// Command belay-sandbox runs a local Kubernetes cluster with Karpenter on simulated nodes. It holds every server of
// that cluster, and starts itself once for each.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/internal/server"
)

const usage = `Usage:
  belay-sandbox up       run a cluster until interrupted, and print its kubeconfig
  belay-sandbox catalog  print the instance types and their prices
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
	switch args[0] {
	case "up":
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return up(ctx, args[1:])
	case "catalog":
		_, err := os.Stdout.Write(cluster.DefaultCatalog().JSON())
		return err
	default:
		return fmt.Errorf("unknown command %q\n%s", args[0], usage)
	}
}

// exitWithParent ends a server when the pipe that its parent holds is closed, however the parent ended.
func exitWithParent() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}
