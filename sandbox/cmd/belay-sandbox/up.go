package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/belay-sh/belay/sandbox/kit"
)

func up(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("up", flag.ExitOnError)
	operator := flags.Bool("operator", true, "install the chart's objects and run the operator")
	if err := flags.Parse(args); err != nil {
		return err
	}
	var options kit.Options
	if *operator {
		options.Operators = 1
	}
	fmt.Fprintln(os.Stderr, "Starting etcd, Kubernetes, KWOK and Karpenter...")
	env, err := kit.NewEnv(ctx, options)
	if err != nil {
		return err
	}
	defer env.Stop()
	fmt.Printf("export KUBECONFIG=%s\n", env.Kubeconfig)
	fmt.Fprintf(os.Stderr, "The cluster is up. Logs and catalog.json are in %s. Ctrl-C removes it all.\n", env.Dir)
	<-ctx.Done()
	return nil
}
