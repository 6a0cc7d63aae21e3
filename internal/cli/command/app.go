// Package command holds what all of Belay's commands share: streams, the clock, the cluster flags and exit codes.
package command

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/internal/snapshot"
)

// App is the world as a command sees it.
type App struct {
	In       io.Reader
	Out, Err io.Writer
	Now      func() time.Time
	// Kube holds kubectl's usual flags. A command that reads a cluster offers them with AddClusterFlags.
	Kube *genericclioptions.ConfigFlags
}

// NewApp returns the App of this process.
func NewApp() *App {
	kube := genericclioptions.NewConfigFlags(true)
	// Everything that Belay reads is cluster-wide, and it keeps no discovery cache.
	kube.Namespace, kube.CacheDir = nil, nil
	return &App{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Now: time.Now, Kube: kube}
}

// AddClusterFlags gives a command kubectl's usual flags.
func (a *App) AddClusterFlags(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	a.Kube.AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		// All of them work, but listing all would bury the command's own flags.
		flag.Hidden = flag.Name != "kubeconfig" && flag.Name != "context"
	})
	cmd.Flags().AddFlagSet(flags)
}

// RESTConfig returns the connection that the cluster flags describe.
func (a *App) RESTConfig() (*rest.Config, error) {
	loader := a.Kube.ToRawKubeConfigLoader()
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no cluster to talk to: %w", err)
	}
	// With nothing configured, kubectl's loader guesses localhost:8080.
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && *a.Kube.APIServer == "" && config.BearerTokenFile == "" {
		return nil, errors.New("no cluster to talk to: set KUBECONFIG or pass --kubeconfig")
	}
	config.QPS, config.Burst = 200, 400
	return config, nil
}

// Client returns an uncached client for the cluster.
func (a *App) Client() (client.WithWatch, error) {
	config, err := a.RESTConfig()
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: snapshot.Scheme()})
}

// Installed explains the error that a cluster without Belay's CRDs gives, and returns any other as it is.
func Installed(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster does not have Belay's CRDs; install the Helm chart first")
	}
	return err
}
