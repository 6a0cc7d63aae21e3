package liveconfigs

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/drivers"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
	"github.com/belay-sh/belay/internal/operator/control"
)

// retryPause is the longest wait while a rollback is failing or a Pod is behind.
const retryPause = 5 * time.Second

type reconciler struct {
	env     control.Env
	options Options
	// configs and pods are caches. Anything that decides about a write reads LiveConfigs through env.Client.
	configs, pods client.Reader
	metrics       *metrics
	turns         turns
	// failedRepairs holds why a Pod's repair was rolled back, until it is tried again.
	failedRepairs *expiring.Expiring
}

// pass is one turn of one LiveConfig. It works on the spec as it was at the start, so an edit made meanwhile waits.
type pass struct {
	*reconciler
	// config has that spec, and the status as it should be. stored is the object as the API server last returned it.
	config, stored *v1alpha1.LiveConfig
	kind           drivers.Kind
	live           []txn.Target
	// obstacle is why the spec is not being worked on, if there is such a reason.
	obstacle obstacle
}

type obstacle struct {
	phase   v1alpha1.LiveConfigPhase
	message string
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	p := &pass{reconciler: r, stored: &v1alpha1.LiveConfig{}}
	if err := r.env.Client.Get(ctx, req.NamespacedName, p.stored); apierrors.IsNotFound(err) {
		r.metrics.forget(req.NamespacedName)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	p.config = p.stored.DeepCopy()
	if err := p.load(); err != nil {
		// Guessing at a journal could make things worse, and a retry would read the same.
		r.metrics.report(p.config, tally{}, p.config.Status.Transaction.Open())
		p.emit(true, "Unreadable", "Belay leaves this LiveConfig alone: %v", err)
		return reconcile.Result{}, nil
	}
	wait, err := p.run(ctx)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

func (p *pass) load() (err error) {
	if version := p.config.Status.FormatVersion; version > formatVersion {
		return fmt.Errorf("its status has format version %d, and this release reads up to %d", version, formatVersion)
	}
	if p.kind, err = drivers.Named(p.config.Spec.Driver); err != nil {
		return err
	}
	if p.live, err = targetsOf(p.config.Status.Live); err != nil {
		return fmt.Errorf("status.live: %w", err)
	}
	if p.config.Status.Transaction.Open() {
		_, err = p.openRecord()
	}
	return err
}

func (p *pass) openRecord() (txn.Record, error) {
	record, err := recordOf(p.config.Status.Transaction)
	if err == nil {
		err = liveconfig.CheckStored(p.kind, record)
	}
	if err != nil {
		return record, fmt.Errorf("status.transaction: %w", err)
	}
	return record, nil
}

// run does all that there is to do now, and says when to look again.
func (p *pass) run(ctx context.Context) (time.Duration, error) {
	if p.config.Status.Transaction.Open() {
		if err := p.resume(ctx); err != nil {
			return 0, err
		}
	}
	if !p.config.Status.Transaction.Open() && p.config.DeletionTimestamp == nil {
		if hadTurn, err := p.work(ctx); err != nil || !hadTurn {
			return time.Second, err
		}
	}
	// A rollback outlives the operator's context, and its end must still be recorded.
	ctx = context.WithoutCancel(ctx)
	if err := p.writeStatus(ctx); err != nil {
		return 0, err
	}
	if !p.config.Status.Transaction.Open() {
		if err := p.setFinalizer(ctx, false); err != nil {
			return 0, err
		}
	}
	if p.config.Status.Transaction.Open() || p.tally().pending > 0 && !p.config.Spec.Suspend {
		return min(retryPause, p.options.CheckInterval), nil
	}
	return p.options.CheckInterval, nil
}

// resume takes up the transaction that an earlier pass, or another operator, left open.
func (p *pass) resume(ctx context.Context) error {
	record, err := p.openRecord()
	if err != nil {
		return err
	}
	if p.config.Annotations[v1alpha1.LiveConfigAbandonAnnotation] == strconv.FormatInt(p.config.Status.Transaction.ID, 10) {
		return p.Save(ctx, txn.Abandon(record))
	}
	// A namespace that is being deleted loses its Secrets with its Pods, and the finalizer would keep it for ever.
	if p.config.DeletionTimestamp != nil && p.allGone(ctx, record.Targets) {
		return p.Save(ctx, txn.Abandon(record))
	}
	if p.config.Spec.Suspend && record.Phase == txn.Degraded {
		return nil
	}
	engine, err := p.newEngine(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, errNoAnswer) && record.Phase != txn.Degraded && time.Now().Before(record.Deadline) {
		return err // a new leader often meets an API server that is only just coming back
	}
	if err != nil {
		p.obstacle = obstacle{v1alpha1.ConfigDegraded, err.Error()}
		return p.Save(ctx, txn.Degrade(record, "the transaction could not be resumed"))
	}
	_, err = engine.Resume(ctx, record)
	return err
}

func settingsOf(c *v1alpha1.LiveConfig) liveconfig.Settings {
	settings := liveconfig.Settings{}
	for key, value := range c.Spec.Settings {
		settings[key] = string(value)
	}
	return settings
}

// digest identifies an edit. Suspending is none, or lifting it would repeat a change that has failed.
func digest(c *v1alpha1.LiveConfig) string {
	spec := c.Spec
	spec.Suspend = false
	encoded, _ := json.Marshal(spec) // it was decoded from JSON
	sum := sha256.Sum256(append(encoded, c.Annotations[v1alpha1.LiveConfigRetryAnnotation]...))
	return fmt.Sprintf("%x", sum[:8])
}

func (p *pass) emit(warning bool, reason, format string, args ...any) {
	p.env.Events.Emit(control.Event{Regarding: p.stored, Warning: warning, Reason: reason, Action: "Configure", Message: fmt.Sprintf(format, args...)})
}
