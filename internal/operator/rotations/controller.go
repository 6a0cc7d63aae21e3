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

const (
	pace = 500 * time.Millisecond
	// surveyRest is how many times longer the controller rests between surveys than one takes.
	surveyRest = 20
)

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

	// blocked holds each pool's last survey. Surveys only inform people, and
	// take long in a large cluster, so they may be older than the snapshot.
	blocked    map[string][]rotation.Blocked
	nextSurvey time.Time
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
	views := make([]view, len(pools))
	for i, pool := range pools {
		views[i] = view{Pool: pool, decision: pool.Decide(world, now), warnings: pool.Warnings(snap, now)}
	}
	sleep := c.survey(views, world, now)
	c.metrics.show(views, now)
	c.metrics.forget(func(pool string) bool { return snap.Pool(pool) != nil })
	for _, view := range views {
		c.announce(snap, view, now)
		if wake := view.Wake(now); !wake.IsZero() {
			sleep = min(sleep, wake.Sub(now))
		}
	}
	return sleep, errors.Join(
		c.recordOutcomes(ctx, snap, pools),
		c.withdraw(ctx, snap, pools, now),
		c.syncMarks(ctx, snap, now),
		c.sweep(ctx, snap),
		c.start(ctx, snap, views, now),
		c.syncStatuses(ctx, snap, views, now),
	)
}

// survey fills in each view's blocked nodes, and says how soon they should be looked at again.
func (c *controller) survey(views []view, world rotation.World, now time.Time) time.Duration {
	sleep := c.nextSurvey.Sub(now)
	if sleep <= 0 {
		began := time.Now()
		c.blocked, sleep = map[string][]rotation.Blocked{}, time.Minute
		for _, view := range views {
			c.blocked[view.Name()] = view.Survey(world, now)
		}
		c.nextSurvey = now.Add(surveyRest * time.Since(began))
	}
	for i := range views {
		for _, blocked := range c.blocked[views[i].Name()] {
			if node := views[i].Node(blocked.Node.Claim); node != nil && node.Rotating == "" {
				views[i].blocked = append(views[i].blocked, rotation.Blocked{Node: node, Obstacles: blocked.Obstacles})
			}
		}
	}
	return sleep
}

// start creates the decided Moves. Where the cluster's cap allows only some, the earliest deadlines get it.
func (c *controller) start(ctx context.Context, snap *snapshot.Snapshot, views []view, now time.Time) error {
	starting := slices.DeleteFunc(slices.Clone(views), func(v view) bool { return v.decision.Start == nil })
	slices.SortStableFunc(starting, func(a, b view) int {
		return rotation.CompareDeadlines(a.decision.Start.Node.Expires, b.decision.Start.Node.Expires)
	})
	var errs []error
	for _, view := range starting[:min(len(starting), rotation.Vacancies(snap, c.Limits))] {
		start := view.decision.Start
		move := rotation.NewMove(snap, view.Pool, start)
		if c.options.PreferredPool != nil && move.Spec.Mode != v1alpha1.ModeForceful {
			move.Spec.PreferredPool = c.options.PreferredPool(snap, snap.Node(start.Node.Name), now)
		}
		switch err := c.Client.Create(ctx, move); {
		case apierrors.IsAlreadyExists(err):
		case err != nil:
			errs = append(errs, fmt.Errorf("creating the Move %s: %w", move.Name, err))
		default:
			logr.FromContextOrDiscard(ctx).Info("Rotation started", "nodepool", view.Name(), "node", start.Node.Name, "move", move.Name, "mode", move.Spec.Mode)
			c.Events.Emit(startedEvent(view.Pool, start, move.Name))
			if start.Spec.Mode == v1alpha1.ModeForceful {
				c.metrics.forceful.WithLabelValues(view.Name()).Inc()
			}
		}
	}
	return errors.Join(errs...)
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
