// Package rotations carries out what package rotation decides: it creates and
// withdraws Moves, and keeps the status, marks, metrics and Events. It moves no
// Pod itself.
package rotations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

const pace = 500 * time.Millisecond

// Options tune the controller.
type Options struct {
	// PreferredPool, if set, names the pool to try first for a node's replacement.
	PreferredPool func(*snapshot.Snapshot, *snapshot.Node, time.Time) string
}

// New returns the controller, for the manager to run on the leader.
func New(env control.Env, options Options) (manager.Runnable, error) {
	c := &controller{Env: env, options: options, metrics: NewMetrics()}
	if err := env.Metrics.Register(c.metrics); err != nil {
		return nil, fmt.Errorf("registering the rotation metrics: %w", err)
	}
	return env.Loop("rotation", pace, c.tick), nil
}

type controller struct {
	control.Env
	options Options
	metrics *Metrics
	survey  survey
}

// view is one pool in one pass.
type view struct {
	*rotation.Pool
	decision rotation.Decision
	warnings []rotation.Warning
	blocked  []rotation.Blocked
}

func (c *controller) tick(ctx context.Context, snap *snapshot.Snapshot, now time.Time) (time.Duration, error) {
	world := rotation.WorldOf(snap, c.Limits, now)
	pools := rotation.Pools(snap, now)
	sleep := c.survey.refresh(pools, world, now)
	world = c.survey.remembering(world)
	views := make([]view, len(pools))
	for i, pool := range pools {
		views[i] = view{Pool: pool, decision: pool.Decide(world, now), warnings: pool.Warnings(snap, now), blocked: c.survey.blocked(pool)}
	}
	c.metrics.show(views, now)
	c.metrics.forget(func(pool string) bool { return snap.Pool(pool) != nil })
	for _, view := range views {
		c.announce(snap, view, now)
		if wake := view.Wake(now); !wake.IsZero() {
			sleep = min(sleep, wake.Sub(now))
		}
	}
	// The writes that a window's end can make too late come first.
	return sleep, errors.Join(
		c.start(ctx, snap, views, world, now),
		c.withdraw(ctx, snap, pools, now),
		c.recordOutcomes(ctx, snap, pools),
		c.syncMarks(ctx, snap, now),
		c.sweep(ctx, snap),
		c.syncStatuses(ctx, snap, views, now),
	)
}

// start creates the decided Moves. Where the cluster's cap allows only some, the earliest deadlines get it.
func (c *controller) start(ctx context.Context, snap *snapshot.Snapshot, views []view, world rotation.World, now time.Time) error {
	waiting := slices.Clone(views)
	var errs []error
	for range rotation.Vacancies(snap, c.Limits) {
		if waiting = slices.DeleteFunc(waiting, func(v view) bool { return v.decision.Start == nil }); len(waiting) == 0 {
			break
		}
		slices.SortStableFunc(waiting, func(a, b view) int {
			return rotation.CompareDeadlines(a.decision.Start.Node.Expires, b.decision.Start.Node.Expires)
		})
		first := &waiting[0]
		errs = append(errs, c.create(ctx, snap, first.Pool, first.decision.Start, now))
		// Only the forceful fallback starts another beside a Move that has not started yet.
		first.decision = first.Decide(world, now)
	}
	return errors.Join(errs...)
}

func (c *controller) create(ctx context.Context, snap *snapshot.Snapshot, pool *rotation.Pool, start *rotation.Start, now time.Time) error {
	move := rotation.NewMove(snap, pool, start)
	forceful := move.Spec.Mode == v1alpha1.ModeForceful
	if c.options.PreferredPool != nil && !forceful {
		move.Spec.PreferredPool = c.options.PreferredPool(snap, snap.Node(start.Node.Name), now)
	}
	pool.Begin(start.Node, move)
	switch err := c.Client.Create(ctx, move); {
	case apierrors.IsAlreadyExists(err):
		return nil
	case err != nil:
		c.Events.Emit(failedEvent(snap.Claim(start.Node.Claim), "its Move could not be created: "+err.Error()))
		return fmt.Errorf("creating the Move %s: %w", move.Name, err)
	}
	logr.FromContextOrDiscard(ctx).Info("Rotation started", "nodepool", pool.Name(), "node", start.Node.Name, "move", move.Name, "mode", move.Spec.Mode)
	c.Events.Emit(startedEvent(pool, start, move.Name))
	if forceful {
		c.metrics.forceful.WithLabelValues(pool.Name()).Inc()
	}
	return nil
}

// withdraw calls off the rotations that their pool's policy no longer stands behind.
func (c *controller) withdraw(ctx context.Context, snap *snapshot.Snapshot, pools []*rotation.Pool, now time.Time) error {
	var errs []error
	for _, move := range rotation.Rotations(snap) {
		cancel, ungoverned := rotation.Withdrawal(poolNamed(pools, rotation.PoolName(move)), move, now)
		if cancel == "" {
			continue
		}
		cancelled := move.DeepCopy()
		cancelled.Spec.Cancel = cancel
		// The lock keeps a Move that has started meanwhile from being taken for one that has not.
		done, err := patched(move, c.Client.Patch(ctx, cancelled, client.MergeFromWithOptions(move, client.MergeFromWithOptimisticLock{})))
		errs = append(errs, err)
		if pool := snap.Pool(rotation.PoolName(move)); done && ungoverned && pool != nil {
			c.Events.Emit(governanceLostEvent(pool, cancelled))
		}
	}
	return errors.Join(errs...)
}

func poolNamed(pools []*rotation.Pool, name string) *rotation.Pool {
	if i := slices.IndexFunc(pools, func(p *rotation.Pool) bool { return p.Name() == name }); i >= 0 {
		return pools[i]
	}
	return nil
}
