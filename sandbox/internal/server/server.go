// Package server holds the sandbox's servers. Only belay-sandbox imports it, because it takes long to link.
package server

import (
	"context"
	"flag"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// Components maps each server to the function that runs it. The functions read os.Args and return only on failure.
var Components = map[cluster.Component]func(context.Context) error{
	cluster.Etcd:              runEtcd,
	cluster.APIServer:         command(apiserver.NewAPIServerCommand),
	cluster.Scheduler:         command(func() *cobra.Command { return scheduler.NewSchedulerCommand() }),
	cluster.ControllerManager: command(controllermanager.NewControllerManagerCommand),
	cluster.KWOK:              runKWOK,
	cluster.Karpenter:         runKarpenter,
}

func command(build func() *cobra.Command) func(context.Context) error {
	return func(context.Context) error { return cli.RunNoErrOutput(build()) }
}

func runEtcd(context.Context) error {
	flags := flag.NewFlagSet("etcd", flag.ExitOnError)
	dir := flags.String("data-dir", "", "where the data is kept")
	address := flags.String("listen", "", "host:port for clients")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	config := embed.NewConfig()
	config.Dir = *dir
	config.UnsafeNoFsync = true
	config.LogLevel = "error"
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: *address}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	// A single member has no peers to listen for.
	config.ListenPeerUrls = nil
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-etcd.Err()
}
