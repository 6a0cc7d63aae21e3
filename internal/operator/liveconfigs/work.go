package liveconfigs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// repairPause keeps a Pod that refuses the committed values from being written to and rolled back without end.
const repairPause = time.Minute

// work first keeps the committed values in place, then tries the edit if there is a new one. It
// reports false, having nothing to say, if another worker is busy with some of the Pods.
func (p *pass) work(ctx context.Context) (bool, error) {
	if p.config.Spec.Suspend {
		p.obstacle = obstacle{v1alpha1.ConfigSuspended, "spec.suspend is true"}
		return true, nil
	}
	engine, err := p.newEngine(ctx)
	if err != nil {
		p.obstacle = obstacle{v1alpha1.ConfigRejected, err.Error()}
		return true, ctx.Err()
	}
	kept, err := p.selectPods(ctx, p.config.Status.Selector)
	if err != nil {
		return false, err
	}
	selected, err := p.selectPods(ctx, specSelector(p.config))
	if err != nil {
		return false, err
	}
	release, ok := p.turns.take(slices.Concat(kept, selected))
	if !ok {
		return p.queue(ctx, selected)
	}
	defer release()
	var others v1alpha1.LiveConfigList
	if err := p.env.Client.List(ctx, &others, client.InNamespace(p.config.Namespace)); err != nil {
		return false, err
	}
	if p.config.Status.Selector != "" {
		err = p.keep(ctx, engine, kept, others.Items)
	}
	if err == nil && p.editIsDue() && !p.config.Status.Transaction.Open() {
		err = p.edit(ctx, engine, selected, others.Items)
	}
	return true, err
}

// queue says what a new edit is waiting for, if that is a transaction, which can take minutes.
func (p *pass) queue(ctx context.Context, pods []corev1.Pod) (bool, error) {
	var others v1alpha1.LiveConfigList
	if err := p.configs.List(ctx, &others, client.InNamespace(p.config.Namespace)); err != nil {
		return false, err
	}
	why := occupied(p.config, others.Items, pods)
	if why == "" || p.editIsCurrent() {
		return false, nil
	}
	p.obstacle = obstacle{v1alpha1.ConfigWaiting, why}
	return true, nil
}

// keep reads the Pods, and gives the committed values to those that are new or have restarted.
func (p *pass) keep(ctx context.Context, engine liveconfig.Engine, pods []corev1.Pod, others []v1alpha1.LiveConfig) error {
	if why := conflict(p.config, others, p.kind, liveconfig.Settings(p.config.Status.Committed).Keys(), pods); why != "" {
		p.obstacle = obstacle{v1alpha1.ConfigConflict, why}
		return nil
	}
	p.live = engine.Survey(ctx, p.targets(pods))
	if p.config.Spec.DryRun || occupied(p.config, others, pods) != "" {
		return ctx.Err()
	}
	for _, t := range p.live {
		if ctx.Err() != nil || p.config.Status.Transaction.Open() {
			break
		}
		if t.Problem == "" && (behind(t) || handEdit(t) != nil && p.revertsDrift()) {
			if err := p.repair(ctx, engine, t); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// revertsDrift is false after a takeover, until the next edit is committed: the values are the person's till then.
func (p *pass) revertsDrift() bool {
	return p.config.Spec.OnDrift == v1alpha1.DriftRevert && len(p.config.Status.AbandonedKeys) == 0
}

// repair is a transaction on one Pod, so that a Pod that refuses holds up no other.
func (p *pass) repair(ctx context.Context, engine liveconfig.Engine, t txn.Target) error {
	attempt := [2]string{string(p.config.UID) + digest(p.config), t.UID + t.Process.ID}
	if cause, failed := p.failedRepairs.Get(attempt); failed {
		t.Problem = fmt.Sprint(cause)
		p.live = withEntry(p.live, t)
		return nil
	}
	status := &p.config.Status
	record := engine.Validate(ctx, liveconfig.Request{Targets: []txn.Target{t}, Settings: status.Committed, Repair: true, Revert: true})
	t.Problem = cmp.Or(record.Targets[0].Problem, record.Cause)
	if t.Problem == "" && !fits(afterCommit(p.live, record, p.kind)) {
		t.Problem = tooLarge
	}
	if t.Problem == "" {
		p.begin(status.Committed, status.Selector, 1)
		record, err := engine.Apply(ctx, record)
		if err != nil || record.Phase == txn.Committed {
			return err
		}
		t.Problem = liveconfig.Printable("rolled back: "+record.Cause, liveconfig.MaxProblemLength)
		p.failedRepairs.Set(attempt, t.Problem, repairPause)
	}
	p.live = withEntry(p.live, t)
	return nil
}

// editIsCurrent is true if the last edit tried is the spec as it is now.
func (p *pass) editIsCurrent() bool {
	return p.config.Status.Edit != nil && p.config.Status.Edit.Digest == digest(p.config)
}

// editIsDue is true for a spec that has not had its transaction. Validation changes nothing, so it is repeated freely.
func (p *pass) editIsDue() bool {
	edit := p.config.Status.Edit
	return !p.editIsCurrent() || edit.Phase == v1alpha1.ConfigRejected ||
		edit.Phase == v1alpha1.ConfigValidated || edit.Phase == v1alpha1.ConfigRolledBack && edit.Interrupted
}

func (p *pass) edit(ctx context.Context, engine liveconfig.Engine, pods []corev1.Pod, others []v1alpha1.LiveConfig) error {
	request, err := p.request(pods)
	if err != nil {
		p.obstacle = obstacle{v1alpha1.ConfigRejected, err.Error()}
		return nil
	}
	if why := conflict(p.config, others, p.kind, request.Settings.Keys(), pods); why != "" {
		p.obstacle = obstacle{v1alpha1.ConfigConflict, why}
		return nil
	}
	if why := occupied(p.config, others, pods); why != "" {
		p.obstacle = obstacle{v1alpha1.ConfigWaiting, why}
		return nil
	}
	record := engine.Validate(ctx, request)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !fits(record.Targets) || !fits(afterCommit(p.live, record, p.kind)) {
		p.obstacle = obstacle{v1alpha1.ConfigRejected, tooLarge}
		return nil
	}
	p.obstacle = obstacle{}
	p.config.Status.Edit = &v1alpha1.ConfigEdit{Digest: digest(p.config), Generation: p.config.Generation}
	if record.Phase == txn.Rejected || p.config.Spec.DryRun {
		for i := range record.Targets {
			// Nothing resumes from this record, and a start time worked out anew at each check wavers by a second.
			record.Targets[i].Process = txn.Process{}
		}
		p.begin(request.Settings, specSelector(p.config), 0)
		return p.Save(ctx, record)
	}
	p.begin(request.Settings, specSelector(p.config), 1)
	_, err = engine.Apply(ctx, record)
	return err
}

func (p *pass) request(pods []corev1.Pod) (request liveconfig.Request, err error) {
	if _, err := metav1.LabelSelectorAsSelector(&p.config.Spec.Selector); err != nil {
		return request, fmt.Errorf("spec.selector: %w", err)
	}
	if request.Settings, err = liveconfig.Parse(p.kind, settingsOf(p.config)); err != nil {
		return request, fmt.Errorf("spec.settings: %w", err)
	}
	if request.Allow, err = liveconfig.ParseAllowed(p.kind, p.config.Spec.Allow); err != nil {
		return request, fmt.Errorf("spec.allow: %w", err)
	}
	if len(pods) == 0 || len(pods) > liveconfig.MaxTargets {
		return request, fmt.Errorf("spec.selector matches %d Pods: a transaction takes 1 to %d", len(pods), liveconfig.MaxTargets)
	}
	request.Targets, request.Revert = p.targets(pods), p.config.Spec.OnDrift == v1alpha1.DriftRevert
	request.Overwrite = p.config.Status.AbandonedKeys
	return request, nil
}

// begin starts a fresh journal, whose id is that of the one before plus advance.
func (p *pass) begin(intent liveconfig.Settings, selector string, advance int64) {
	next := &v1alpha1.ConfigTransaction{ID: advance, Intent: intent, Selector: selector}
	if last := p.config.Status.Transaction; last != nil {
		next.ID += last.ID
	}
	p.config.Status.Transaction = next
}
