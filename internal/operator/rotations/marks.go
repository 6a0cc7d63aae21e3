package rotations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// marks are annotations to set. An empty value removes one.
type marks map[string]string

// write patches the marks that differ, and nothing else: Karpenter hashes a
// NodePool, so it must never be written back whole.
func (m marks) write(ctx context.Context, writer client.Writer, object client.Object) error {
	_, err := m.patch(ctx, writer, object, "")
	return err
}

// writeOnce is write, unless the object has changed since the snapshot. Of
// several leaders that try, at most one is told that it has done it.
func (m marks) writeOnce(ctx context.Context, writer client.Writer, object client.Object) (done bool, err error) {
	return m.patch(ctx, writer, object, object.GetResourceVersion())
}

func (m marks) patch(ctx context.Context, writer client.Writer, object client.Object, version string) (done bool, err error) {
	var body struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Annotations = version, map[string]*string{}
	for key, value := range m {
		switch current, set := object.GetAnnotations()[key]; {
		case value == "" && set:
			body.Metadata.Annotations[key] = nil
		case value != current:
			body.Metadata.Annotations[key] = &value
		}
	}
	if len(body.Metadata.Annotations) == 0 {
		return false, nil
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return false, err
	}
	target := object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // a copy has its original's type
	return patched(target, writer.Patch(ctx, target, client.RawPatch(types.MergePatchType, encoded)))
}

// patched sorts the result of a patch. An object that has changed or gone is no error: the next pass sees that.
func patched(object client.Object, err error) (done bool, _ error) {
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return err == nil, nil
}

// syncMarks makes each pool and claim show the rotation that is under way, or none.
func (c *controller) syncMarks(ctx context.Context, snap *snapshot.Snapshot, now time.Time) error {
	ofPool, ofClaim := map[string]*v1alpha1.Move{}, map[string]*v1alpha1.Move{}
	for _, move := range slices.Backward(rotation.Rotations(snap)) {
		if !rotation.Recorded(move) {
			ofClaim[rotation.ClaimName(move)] = move
		}
		if !move.Status.Phase.Finished() {
			ofPool[rotation.PoolName(move)] = move
		}
	}
	var errs []error
	for _, pool := range snap.Pools {
		errs = append(errs, poolMarks(ofPool[pool.Name]).write(ctx, c.Client, pool))
		if _, halted := rotation.Halt(pool); !halted {
			// The lock keeps this from removing a halt that is newer than the snapshot.
			_, err := marks{nrv1.HaltedAnnotation: "", nrv1.HaltedTemplateAnnotation: ""}.writeOnce(ctx, c.Client, pool)
			errs = append(errs, err)
		}
	}
	for _, claim := range snap.Claims {
		switch move := ofClaim[claim.Name]; {
		case claim.DeletionTimestamp != nil:
		case move != nil && !move.Status.Phase.Finished():
			errs = append(errs, claimMarks(move).write(ctx, c.Client, claim))
		case move != nil:
			// Recording the outcome writes the claim's marks.
		case claim.Annotations[nrv1.RotationAnnotation] != "":
			errs = append(errs, c.recordDeletion(ctx, snap, claim, now))
		case underWay(claim):
			errs = append(errs, claimMarks(nil).write(ctx, c.Client, claim))
		}
	}
	return errors.Join(errs...)
}

// Unmark removes the marks of rotations under way from every pool and claim,
// for when the operator is gone. Freezes, halts and the history stay.
func Unmark(ctx context.Context, writer client.Writer, snap *snapshot.Snapshot) error {
	var errs []error
	for _, pool := range snap.Pools {
		errs = append(errs, poolMarks(nil).write(ctx, writer, pool))
	}
	for _, claim := range snap.Claims {
		if underWay(claim) {
			errs = append(errs, claimMarks(nil).write(ctx, writer, claim))
		}
	}
	return errors.Join(errs...)
}

func underWay(claim *karpv1.NodeClaim) bool {
	state := claim.Annotations[nrv1.StateAnnotation]
	return state == nrv1.StatePending || state == nrv1.StateDraining
}

// poolMarks describes a rotation under way; or, for nil, none.
func poolMarks(move *v1alpha1.Move) marks {
	m := marks{
		nrv1.ActiveRotationAnnotation: "", nrv1.ActiveRotationStateAnnotation: "",
		nrv1.DrainingAtAnnotation: "", nrv1.SurgeWaitAnnotation: "", nrv1.RotationModeAnnotation: "",
	}
	if move == nil {
		return m
	}
	m[nrv1.ActiveRotationAnnotation] = rotation.ClaimName(move)
	if since := drainingSince(move); since != nil {
		m[nrv1.ActiveRotationStateAnnotation], m[nrv1.DrainingAtAnnotation] = nrv1.StateDraining, stamp(since)
	}
	if wait, waited := surgeWait(move); waited {
		m[nrv1.SurgeWaitAnnotation] = wait.String()
	}
	if move.Spec.Mode == v1alpha1.ModeForceful {
		m[nrv1.RotationModeAnnotation] = nrv1.ModeForcefulFallback
	}
	return m
}

// claimMarks describes a rotation under way; or, for nil, none.
func claimMarks(move *v1alpha1.Move) marks {
	m := marks{nrv1.StateAnnotation: "", nrv1.StartedAtAnnotation: "", nrv1.SurgeClaimAnnotation: "", nrv1.RotationAnnotation: ""}
	if move == nil {
		return m
	}
	m[nrv1.RotationAnnotation], m[nrv1.StartedAtAnnotation] = move.Name, stamp(&move.CreationTimestamp)
	m[nrv1.StateAnnotation] = nrv1.StatePending
	if drainingSince(move) != nil {
		m[nrv1.StateAnnotation] = nrv1.StateDraining
	}
	if launches := move.Status.Launches; len(launches) > 0 {
		m[nrv1.SurgeClaimAnnotation] = launches[0].NodeClaim
	}
	return m
}

// drainingSince is when the Move's Pods began to leave, or nil.
func drainingSince(move *v1alpha1.Move) *metav1.Time {
	if move.Spec.Mode == v1alpha1.ModeForceful {
		return move.Status.StartedAt
	}
	return move.Status.RoomReadyAt
}

// surgeWait is how long the Move waited for its room, once it has it.
func surgeWait(move *v1alpha1.Move) (time.Duration, bool) {
	status := move.Status
	if move.Spec.Mode == v1alpha1.ModeForceful || status.StartedAt == nil || status.RoomReadyAt == nil {
		return 0, false
	}
	return status.RoomReadyAt.Sub(status.StartedAt.Time), true
}

func stamp(t *metav1.Time) string { return t.UTC().Format(time.RFC3339) }
