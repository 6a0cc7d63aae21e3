package liveconfigs

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// saveTimeout bounds one write with its retries, so that an API server that hangs does not hold up a rollback.
const saveTimeout = 15 * time.Second

var saveBackoff = wait.Backoff{Steps: 6, Duration: 20 * time.Millisecond, Factor: 3, Jitter: 0.1}

// Save writes a record into the status. A commit reaches the live table in the same write.
func (p *pass) Save(ctx context.Context, record txn.Record) error {
	status := &p.config.Status
	status.Transaction = withRecord(*status.Transaction, record)
	if edit := status.Edit; edit != nil && !record.Repair {
		edit.Phase, edit.Message, edit.Interrupted = status.Transaction.Phase, record.Cause, record.Interrupted
	}
	switch record.Phase {
	case txn.Committed:
		p.live = afterCommit(p.live, record, p.kind)
		status.Committed, status.Selector = status.Transaction.Intent, status.Transaction.Selector
		if !record.Repair {
			status.AbandonedKeys = nil
		}
	case txn.Abandoned:
		p.live = afterAbandon(p.live, record)
		status.AbandonedKeys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(status.AbandonedKeys, record.ChangedKeys()))))
	case txn.Applying:
		// Deleting the object would take the old values with it.
		if err := p.setFinalizer(ctx, true); err != nil {
			return err
		}
	}
	before := p.stored.Status.Transaction
	if err := p.writeStatus(ctx); err != nil {
		return err
	}
	if now := status.Transaction; before == nil || before.ID != now.ID || before.Phase != now.Phase {
		p.announce(record)
	}
	return nil
}

// writeStatus stores the status unless it is stored already. The stored status is also the
// fence between two operators: if it is not what this pass last saw, another has taken over.
func (p *pass) writeStatus(ctx context.Context) error {
	p.summarize()
	known := p.stored.Status
	return p.update(ctx, func(ctx context.Context, object *v1alpha1.LiveConfig) error {
		switch {
		case equality.Semantic.DeepEqual(object.Status, p.config.Status):
			return nil
		case !equality.Semantic.DeepEqual(object.Status, known):
			return liveconfig.ErrSuperseded
		}
		object.Status = *p.config.Status.DeepCopy()
		return p.env.Client.Status().Update(ctx, object)
	})
}

func (p *pass) setFinalizer(ctx context.Context, wanted bool) error {
	known := p.stored.Status
	return p.update(ctx, func(ctx context.Context, object *v1alpha1.LiveConfig) error {
		if !equality.Semantic.DeepEqual(object.Status, known) {
			return liveconfig.ErrSuperseded
		}
		patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
		change := controllerutil.RemoveFinalizer
		if wanted {
			change = controllerutil.AddFinalizer
		}
		if !change(object, v1alpha1.LiveConfigFinalizer) {
			return nil
		}
		return p.env.Client.Patch(ctx, object, patch)
	})
}

// update runs write on a copy of the stored object, and after a failure again on a fresh one.
func (p *pass) update(ctx context.Context, write func(context.Context, *v1alpha1.LiveConfig) error) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	object := p.stored.DeepCopy()
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsNotFound(err) && !errors.Is(err, liveconfig.ErrSuperseded)
	}
	return retry.OnError(saveBackoff, passing, func() error {
		if object == nil {
			fresh := &v1alpha1.LiveConfig{}
			if err := p.env.Client.Get(ctx, client.ObjectKeyFromObject(p.stored), fresh); err != nil {
				return err
			}
			if fresh.UID != p.stored.UID {
				return apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("liveconfigs").GroupResource(), p.stored.Name)
			}
			object = fresh
		}
		if err := write(ctx, object); err != nil {
			object = nil
			return err
		}
		p.stored = object
		return nil
	})
}

// announce tells of a transaction that has reached a new phase.
func (p *pass) announce(record txn.Record) {
	id := p.config.Status.Transaction.ID
	switch {
	case record.Phase == txn.Committed && record.Repair:
		p.emit(false, "Repaired", "Transaction %d brought Pod %s to the committed values", id, record.Targets[0].Name)
	case record.Phase == txn.Committed:
		p.emit(false, "Committed", "Transaction %d changed %d values on %d Pods", id, record.Writes(), len(record.Targets))
	case record.Phase == txn.RolledBack:
		p.emit(true, "RolledBack", "Transaction %d was rolled back: %s", id, record.Cause)
	case record.Phase == txn.Abandoned:
		p.emit(true, "Abandoned", "Transaction %d was abandoned; the Pods may disagree", id)
	case record.Phase != txn.Degraded:
		return
	}
	p.metrics.count(p.config, record.Phase)
}
