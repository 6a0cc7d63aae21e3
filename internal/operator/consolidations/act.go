package consolidations

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// recheck is how soon the loops notice what no watch tells them: a new plan, new prices, the end of a pause.
	recheck = time.Second
	// longestCancel leaves room below the limit of spec.cancel.
	longestCancel = 1000
)

func (c *Controller) act(ctx context.Context, snap *snapshot.Snapshot, now time.Time) (time.Duration, error) {
	if !c.feed.hasTried() {
		return recheck, nil
	}
	var errs []error
	for _, orphan := range savings.Orphans(snap) {
		errs = append(errs, c.callOff(ctx, orphan))
	}
	world := c.world(snap, now)
	decisions := make([]savings.Decision, len(snap.ConsolidationPolicies))
	for i, policy := range snap.ConsolidationPolicies {
		decisions[i] = savings.Decide(world, policy, c.survey(policy.Name))
		if err := c.carryOut(ctx, policy, decisions[i]); err != nil {
			errs = append(errs, fmt.Errorf("ConsolidationPolicy %s: %w", policy.Name, err))
		}
		// The next policy must see this one's Move, which may want the same room.
		if decisions[i].Create != nil {
			world = c.world(c.env.Store.Snapshot(), now)
		}
	}
	c.metrics.publish(decisions)
	if len(decisions) == 0 {
		return 0, errors.Join(errs...)
	}
	return recheck, errors.Join(errs...)
}

func (c *Controller) carryOut(ctx context.Context, policy *v1alpha1.ConsolidationPolicy, decision savings.Decision) error {
	var errs []error
	for _, callOff := range decision.CallOffs {
		err := c.callOff(ctx, callOff)
		if errs = append(errs, err); err == nil {
			c.emit(policy, false, "MoveCalledOff", fmt.Sprintf("Move %s is called off: %s", callOff.Move.Name, callOff.Reason))
		}
	}
	if move := decision.Create; move != nil {
		switch err := c.env.Client.Create(ctx, move.DeepCopy()); {
		case err == nil:
			c.emit(policy, false, "MoveCreated", fmt.Sprintf("Move %s %s", move.Name, savings.Describe(move.Spec)))
		case !apierrors.IsAlreadyExists(err):
			c.emit(policy, true, "MoveRefused", fmt.Sprintf("could not create Move %s: %v", move.Name, err))
			errs = append(errs, err)
		}
	}
	for _, pool := range decision.Status.Pools {
		if reason := decision.Stopped[pool.Name]; reason != "" {
			c.emit(policy, true, "Stopped"+string(reason), pool.Message)
		}
	}
	if !equality.Semantic.DeepEqual(policy.Status, decision.Status) {
		updated := policy.DeepCopy()
		decision.Status.DeepCopyInto(&updated.Status)
		errs = append(errs, unlessOvertaken(c.env.Client.Status().Update(ctx, updated)))
	}
	return errors.Join(errs...)
}

// callOff deletes a Move only as it was judged: one that has started or been approved meanwhile is judged again.
func (c *Controller) callOff(ctx context.Context, callOff savings.CallOff) error {
	move := callOff.Move.DeepCopy()
	if callOff.Withdraw {
		return unlessOvertaken(c.env.Client.Delete(ctx, move, client.Preconditions{UID: &move.UID, ResourceVersion: &move.ResourceVersion}))
	}
	move.Spec.Cancel = strings.ToValidUTF8(callOff.Reason[:min(len(callOff.Reason), longestCancel)], "")
	return unlessOvertaken(c.env.Client.Patch(ctx, move, client.MergeFrom(callOff.Move)))
}

// unlessOvertaken drops the errors that mean that the snapshot was behind. A newer one is on its way.
func unlessOvertaken(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (c *Controller) emit(policy *v1alpha1.ConsolidationPolicy, warning bool, reason, message string) {
	c.env.Events.Emit(control.Event{Regarding: policy, Warning: warning, Reason: reason, Action: "Consolidate", Message: message})
}
