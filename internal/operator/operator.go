// Package operator wires Belay's controllers to a cluster.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/belay-sh/belay/internal/operator/consolidations"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/operator/liveconfigs"
	"github.com/belay-sh/belay/internal/operator/mirror"
	"github.com/belay-sh/belay/internal/operator/moves"
	"github.com/belay-sh/belay/internal/operator/rotations"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	leaseName = "belay.belay.sh"
	// gcPercent trades a little CPU, of which the operator needs hardly any, for a lower peak of memory.
	gcPercent = 40
)

// Run checks the cluster, then runs the operator until the context ends.
func Run(ctx context.Context, config *rest.Config, options Options, log logr.Logger) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	config = rest.CopyConfig(config)
	// The API server's own priority and fairness decides the rate.
	config.QPS = -1
	direct, err := client.NewWithWatch(config, client.Options{Scheme: snapshot.Scheme()})
	if err != nil {
		return err
	}
	if err := preflight(ctx, direct, options); err != nil {
		return err
	}
	cluster := mirror.New(direct, snapshot.Kinds)
	mgr, err := newManager(config, cluster, options, log)
	if err != nil {
		return err
	}
	env := control.Env{
		Client: cluster.Client(), Store: cluster.Store, Synced: cluster.Synced(),
		Events: control.NewEvents(mgr.GetEventRecorder("belay")), Metrics: metrics.Registry, Log: log,
		Namespace: options.Placeholders.Namespace, Limits: options.limits(),
	}
	if err := addControllers(mgr, env, options); err != nil {
		return err
	}
	return mgr.Start(logr.NewContext(ctx, log))
}

func newManager(config *rest.Config, cluster *mirror.Mirror, options Options, log logr.Logger) (manager.Manager, error) {
	mgr, err := manager.New(config, manager.Options{
		Scheme: snapshot.Scheme(), Logger: log,
		NewClient:              func(*rest.Config, client.Options) (client.Client, error) { return cluster.Client(), nil },
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress: options.ProbeAddress,
		LeaderElection:         options.LeaderElect, LeaderElectionID: leaseName,
		LeaderElectionNamespace: options.Placeholders.Namespace, LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the operator: %w", err)
	}
	synced := func(*http.Request) error {
		select {
		case <-cluster.Synced():
			return nil
		default:
			return errors.New("still reading the cluster")
		}
	}
	return mgr, errors.Join(mgr.Add(cluster), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("synced", synced))
}

func addControllers(mgr manager.Manager, env control.Env, options Options) error {
	standby := newStandby(env)
	env.StandingBy = standby.active
	moveMetrics := moves.NewMetrics()
	for _, collector := range append(moveMetrics.Collectors(), standby.gauge) {
		if err := env.Metrics.Register(collector); err != nil {
			return err
		}
	}
	mover, err := moves.New(env, mgr.GetConfig(), options.Placeholders, moveMetrics)
	if err != nil {
		return err
	}
	consolidator, err := consolidations.Setup(mgr, env, options.Consolidations)
	if err != nil {
		return err
	}
	rotator, err := rotations.New(env, rotations.Options{PreferredPool: consolidator.PreferredPool})
	if err != nil {
		return err
	}
	return errors.Join(
		mgr.Add(standby),
		mgr.Add(env.Loop("moves", moves.Pace, mover.Tick)),
		mgr.Add(rotator),
		liveconfigs.Setup(mgr, env, options.LiveConfigs),
	)
}

// Collectors returns a fresh set of all of Belay's own metrics, for the reference to describe.
func Collectors() []prometheus.Collector {
	return slices.Concat(moves.NewMetrics().Collectors(), liveconfigs.Collectors(),
		[]prometheus.Collector{newStandbyGauge(), rotations.NewMetrics(), consolidations.NewCollector()})
}
