// Package moves is the shell around the Move state machine: it saves each step's journal, then runs its effects.
package moves

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// Pace is the least time between two passes. It bounds how long a hand-over takes to react.
	Pace = 100 * time.Millisecond
	// heartbeat lets time-outs fire in a cluster where nothing else changes.
	heartbeat = time.Second
	// chorePause spaces the sweep and the pruning of the history, neither of which is urgent.
	chorePause = 10 * time.Second
)

// Controller carries out every Move in the cluster, one step after another.
type Controller struct {
	env          control.Env
	placeholders move.PlaceholderOptions
	applier      applier
	metrics      *Metrics
	runs         map[types.UID]*run
	lastChores   time.Time
}

// run is the effects of a Move's latest step. They run apart from the loop, so that one slow webhook does not hold
// up every Move, and the Move takes no further step until they are done.
type run struct {
	done     chan struct{}
	refusals []move.Refusal
}

func (r *run) busy() bool {
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

// New returns a controller. Its Tick is to be run in a loop.
func New(env control.Env, config *rest.Config, placeholders move.PlaceholderOptions, metrics *Metrics) (*Controller, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Controller{
		env: env, placeholders: placeholders, metrics: metrics, runs: map[types.UID]*run{},
		applier: applier{client: env.Client, core: core.RESTClient(), braked: env.Store.Braked},
	}, nil
}

// Tick takes one step of each Move that has not finished.
func (c *Controller) Tick(ctx context.Context, snap *snapshot.Snapshot, now time.Time) (time.Duration, error) {
	var failures []error
	sleep := chorePause
	open := map[types.UID]bool{}
	for _, m := range inTurn(snap.Moves) {
		if m.Status.Phase != v1alpha1.MoveProposed {
			sleep = min(sleep, heartbeat)
		}
		open[m.UID] = true
		if last := c.runs[m.UID]; last != nil && last.busy() {
			sleep = Pace
			continue
		}
		if err := c.step(ctx, m.Name); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("move %s: %w", m.Name, err))
		}
	}
	maps.DeleteFunc(c.runs, func(uid types.UID, _ *run) bool { return !open[uid] })
	c.metrics.observe(c.env.Store.Snapshot())
	if now.Sub(c.lastChores) >= chorePause {
		c.lastChores = now
		_, err := c.Sweep(ctx)
		failures = append(failures, err, c.prune(ctx, snap, now))
	}
	return sleep, errors.Join(failures...)
}

// inTurn returns the Moves that need a step: rotations first, as they have a deadline, and then the oldest.
func inTurn(moves []*v1alpha1.Move) []*v1alpha1.Move {
	open := slices.DeleteFunc(slices.Clone(moves), func(m *v1alpha1.Move) bool {
		return m.Status.Phase.Finished() && !controllerutil.ContainsFinalizer(m, v1alpha1.MoveFinalizer)
	})
	slices.SortStableFunc(open, func(a, b *v1alpha1.Move) int {
		switch {
		case a.Spec.Reason.Rotation() == b.Spec.Reason.Rotation():
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		case a.Spec.Reason.Rotation():
			return -1
		default:
			return 1
		}
	})
	return open
}

func (c *Controller) step(ctx context.Context, name string) error {
	// A fresh snapshot has what the Moves before this one have just claimed.
	snap := c.env.Store.Snapshot()
	stored := snap.Move(name)
	if stored == nil {
		return nil
	}
	seen := move.Observation{Snap: snap, Now: time.Now(), Limits: c.env.Limits, Placeholders: c.placeholders}
	if last := c.runs[stored.UID]; last != nil {
		seen.Refusals = last.refusals
	}
	out := move.Step(stored, seen)
	if err := move.Check(stored, seen, out); err != nil {
		return fmt.Errorf("the step would break an invariant, and was not taken: %w", err)
	}
	saved, err := c.save(ctx, stored, out.Status)
	if err != nil {
		return err
	}
	c.report(ctx, stored.Status.Phase, saved, out.Notices)
	if saved.Status.Phase.Finished() {
		return c.editFinalizer(ctx, saved, controllerutil.RemoveFinalizer)
	}
	delete(c.runs, stored.UID)
	if len(out.Effects) > 0 {
		next := &run{done: make(chan struct{})}
		c.runs[stored.UID] = next
		go func() {
			defer close(next.done)
			var err error
			if next.refusals, err = c.act(ctx, snap, stored, saved, out.Effects); client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Some effects failed; the next step tries again", "move", name)
			}
		}()
	}
	return nil
}

func (c *Controller) act(ctx context.Context, snap *snapshot.Snapshot, stored, saved *v1alpha1.Move, effects []move.Sequence) ([]move.Refusal, error) {
	if saved.ResourceVersion == stored.ResourceVersion {
		// Nothing was written, so nothing has shown yet that another leader has not taken the Move further.
		var live v1alpha1.Move
		if err := c.env.Client.Get(ctx, client.ObjectKeyFromObject(stored), &live); err != nil || live.ResourceVersion != stored.ResourceVersion {
			return nil, err
		}
	}
	return c.applier.run(ctx, snap, effects)
}

// save writes the journal under an optimistic lock, so a step made from a stale Move goes no further.
func (c *Controller) save(ctx context.Context, stored *v1alpha1.Move, status v1alpha1.MoveStatus) (*v1alpha1.Move, error) {
	m := stored.DeepCopy()
	if status.Phase.InFlight() && m.DeletionTimestamp == nil {
		if err := c.editFinalizer(ctx, m, controllerutil.AddFinalizer); err != nil {
			return nil, err
		}
	}
	if equality.Semantic.DeepEqual(m.Status, status) {
		return m, nil
	}
	m.Status = status
	return m, c.env.Client.Status().Update(ctx, m)
}

func (c *Controller) editFinalizer(ctx context.Context, m *v1alpha1.Move, edit func(client.Object, string) bool) error {
	before := m.DeepCopy()
	if !edit(m, v1alpha1.MoveFinalizer) {
		return nil
	}
	return c.env.Client.Patch(ctx, m, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (c *Controller) report(ctx context.Context, before v1alpha1.MovePhase, m *v1alpha1.Move, notices []move.Notice) {
	if status := m.Status; status.Phase != before {
		logr.FromContextOrDiscard(ctx).Info("Move changed phase", "move", m.Name, "phase", status.Phase, "cause", status.Cause, "message", status.Message)
		if status.Phase.Finished() {
			c.metrics.finished(m)
		}
	}
	for _, notice := range notices {
		event := control.Event{Regarding: m, Warning: notice.Warning, Reason: string(notice.Reason), Action: "Move", Message: notice.Message}
		if notice.Claim != nil {
			event.Regarding, event.Action = notice.Claim.DeepCopy(), "ProvisionSurge"
		}
		c.env.Events.Emit(event)
	}
}

// Sweep removes the marks and placeholders that no Move in flight accounts for, and returns how many it found.
func (c *Controller) Sweep(ctx context.Context) (int, error) {
	snap := c.env.Store.Snapshot()
	if len(move.Sweep(snap, c.placeholders.Namespace, snap.Moves, time.Now())) == 0 {
		return 0, nil
	}
	// The store may not have a Move that another leader has just started, so the API server is asked.
	var list v1alpha1.MoveList
	if err := c.env.Client.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return 0, err
	}
	moves := make([]*v1alpha1.Move, len(list.Items))
	for i := range moves {
		moves[i] = &list.Items[i]
	}
	effects := move.Sweep(snap, c.placeholders.Namespace, moves, time.Now())
	refusals, err := c.applier.run(ctx, snap, effects)
	for _, refusal := range refusals {
		err = errors.Join(err, fmt.Errorf("removing what a Move has left: %s", refusal.Message))
	}
	return len(effects), err
}

func (c *Controller) prune(ctx context.Context, snap *snapshot.Snapshot, now time.Time) error {
	var failures []error
	for _, old := range move.Outdated(snap.Moves, now) {
		failures = append(failures, client.IgnoreNotFound(c.env.Client.Delete(ctx, old.DeepCopy(), client.Preconditions{UID: new(old.UID)})))
	}
	return errors.Join(failures...)
}
