// Package control holds what the operator's controllers share. Each controller is a loop over snapshots: it
// decides with pure code, then writes.
package control

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Env is the world as a controller sees it.
type Env struct {
	// Client has no cache. What it creates, updates or patches is in Store by the time the call returns, so a loop
	// always sees its own writes. Give it copies, never a snapshot's own objects.
	Client client.Client
	Store  *snapshot.Store
	// Synced closes once Store has every kind.
	Synced  <-chan struct{}
	Events  *Events
	Metrics prometheus.Registerer
	Log     logr.Logger
	// Namespace is where the operator's Lease and its placeholders are.
	Namespace string
	Limits    move.Limits
	// StandingBy, if set, holds every Loop for as long as it returns true.
	StandingBy func() bool
}

// Tick is one pass of a controller. It returns how long it can sleep if nothing changes; zero is a minute.
type Tick func(ctx context.Context, snap *snapshot.Snapshot, now time.Time) (time.Duration, error)

const (
	longestSleep = time.Minute
	errorSleep   = 2 * time.Second
)

// Loop returns a runnable that, on the leader, calls tick whenever the cluster has changed or its sleep is over,
// with a pause of at least pace between two calls. After an error it tries again soon.
func (e Env) Loop(name string, pace time.Duration, tick Tick) manager.Runnable {
	log := e.Log.WithName(name)
	return manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-e.Synced:
		case <-ctx.Done():
		}
		for ctx.Err() == nil {
			if e.StandingBy != nil && e.StandingBy() {
				wait(ctx, time.Second, nil)
				continue
			}
			began := time.Now()
			snap, changed := e.Store.Watch()
			sleep, err := tick(logr.NewContext(ctx, log), snap, began)
			if sleep <= 0 || sleep > longestSleep {
				sleep = longestSleep
			}
			if err != nil && ctx.Err() == nil {
				log.Error(err, "Pass failed; trying again")
				sleep = min(sleep, errorSleep)
			}
			wait(ctx, pace, nil)
			wait(ctx, time.Until(began.Add(sleep)), changed)
		}
		return nil
	})
}

func wait(ctx context.Context, duration time.Duration, until <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-until:
	case <-time.After(duration):
	}
}
