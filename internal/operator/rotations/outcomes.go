package rotations

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// recordOutcomes writes each finished Move's consequences to its pool and
// claim, which can be repeated, and then marks the Move, which succeeds once.
// Only whoever marks it counts it.
func (c *controller) recordOutcomes(ctx context.Context, snap *snapshot.Snapshot, pools []*rotation.Pool) error {
	var errs []error
	for _, move := range snap.Moves {
		if !move.Status.Phase.Finished() || rotation.Recorded(move) {
			continue
		}
		// Such a Move may be gone before it can be marked, so recordDeletion counts it, on its claim.
		if move.DeletionTimestamp != nil && move.Status.Cause == v1alpha1.CauseCancelled {
			continue
		}
		halting := rotation.HaltedBy(move, pools)
		if !rotation.IsRotation(move) && len(halting) == 0 {
			continue
		}
		if err := errors.Join(c.halt(ctx, halting, move), c.markOutcome(ctx, snap, move)); err != nil {
			errs = append(errs, err)
			continue
		}
		done, err := marks{nrv1.RecordedAnnotation: "true"}.writeOnce(ctx, c.Client, move)
		errs = append(errs, err)
		if done && rotation.IsRotation(move) {
			logr.FromContextOrDiscard(ctx).Info("Rotation ended", "nodepool", rotation.PoolName(move), "move", move.Name, "phase", move.Status.Phase, "cause", move.Status.Cause)
			c.metrics.count(move)
			c.announceOutcome(snap, move)
		}
	}
	return errors.Join(errs...)
}

func (c *controller) halt(ctx context.Context, pools []*rotation.Pool, move *v1alpha1.Move) error {
	var errs []error
	for _, pool := range pools {
		halt := marks{nrv1.HaltedAnnotation: move.Name, nrv1.HaltedTemplateAnnotation: rotation.TemplateID(pool.NodePool)}
		errs = append(errs, halt.write(ctx, c.Client, pool.NodePool))
	}
	return errors.Join(errs...)
}

func (c *controller) markOutcome(ctx context.Context, snap *snapshot.Snapshot, move *v1alpha1.Move) error {
	if !rotation.IsRotation(move) {
		return nil
	}
	pool, claim := snap.Pool(rotation.PoolName(move)), snap.Claim(rotation.ClaimName(move))
	finished := stamp(cmp.Or(move.Status.FinishedAt, &move.CreationTimestamp))
	onPool, onClaim := marks{}, claimMarks(nil)
	switch outcome := rotation.OutcomeOf(move); {
	case outcome == rotation.Success, move.Status.Cause == v1alpha1.CausePodsRemain:
		onPool[nrv1.LastRotationAtAnnotation] = finished
	case outcome == rotation.Expired:
		onClaim[nrv1.StateAnnotation] = nrv1.StateExpired
	case outcome == rotation.Failure:
		onPool[nrv1.LastFailureAtAnnotation] = finished
		if claim != nil {
			onClaim = failureMarks(claim, finished)
		}
	}
	var errs []error
	if pool != nil {
		errs = append(errs, onPool.write(ctx, c.Client, pool))
	}
	if claim != nil {
		errs = append(errs, onClaim.write(ctx, c.Client, claim))
	}
	return errors.Join(errs...)
}

// failureMarks counts the failure unless the claim shows it already.
func failureMarks(claim *karpv1.NodeClaim, failedAt string) marks {
	m := claimMarks(nil)
	m[nrv1.StateAnnotation], m[nrv1.FailedAtAnnotation] = nrv1.StateFailed, failedAt
	if claim.Annotations[nrv1.FailedAtAnnotation] != failedAt {
		m[nrv1.RetryCountAnnotation] = strconv.Itoa(rotation.Failures(claim) + 1)
	}
	return m
}

// recordDeletion takes a rotation whose Move was deleted for a failure.
// Otherwise the policy would make the Move again at once.
func (c *controller) recordDeletion(ctx context.Context, snap *snapshot.Snapshot, claim *karpv1.NodeClaim, now time.Time) error {
	name := claim.Annotations[nrv1.RotationAnnotation]
	// The snapshot may show the claim's mark before it shows the Move, or after the Move is recorded.
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &v1alpha1.Move{}); !apierrors.IsNotFound(err) {
		return err
	}
	failedAt := stamp(&metav1.Time{Time: now})
	done, err := failureMarks(claim, failedAt).writeOnce(ctx, c.Client, claim)
	pool := snap.Pool(claim.Labels[karpv1.NodePoolLabelKey])
	if !done || pool == nil {
		return err
	}
	c.metrics.completed.WithLabelValues(pool.Name, string(rotation.Failure)).Inc()
	c.Events.Emit(failedEvent(claim, "the Move "+name+" was deleted"))
	return marks{nrv1.LastFailureAtAnnotation: failedAt}.write(ctx, c.Client, pool)
}
