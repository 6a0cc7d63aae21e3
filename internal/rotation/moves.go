package rotation

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Rotations gives the Moves that RotationPolicies have made, oldest first.
func Rotations(snap *snapshot.Snapshot) []*v1alpha1.Move {
	moves := slices.DeleteFunc(slices.Clone(snap.Moves), func(move *v1alpha1.Move) bool { return !IsRotation(move) })
	slices.SortStableFunc(moves, func(a, b *v1alpha1.Move) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return moves
}

// IsRotation reports whether a RotationPolicy made the Move.
func IsRotation(move *v1alpha1.Move) bool {
	return move.Spec.Reason.Rotation() && ClaimName(move) != ""
}

// PoolName names the pool of a rotation.
func PoolName(move *v1alpha1.Move) string { return move.Labels[karpv1.NodePoolLabelKey] }

// ClaimName names the NodeClaim that a rotation retires.
func ClaimName(move *v1alpha1.Move) string { return move.Annotations[nrv1.SurgeForKey] }

// Recorded reports whether the Move's outcome has been written to its pool and counted.
func Recorded(move *v1alpha1.Move) bool { return move.Annotations[nrv1.RecordedAnnotation] == "true" }

// NewMove makes the Move for a Start. Its name follows from the NodeClaim and
// the attempt, so two leaders that decide alike cannot both create one.
func NewMove(snap *snapshot.Snapshot, pool *Pool, start *Start) *v1alpha1.Move {
	name := func(attempt int) string { return fmt.Sprintf("rotate-%s-%d", start.Node.Claim, attempt) }
	attempt := start.Node.Failures + 1
	for snap.Move(name(attempt)) != nil {
		attempt++
	}
	return &v1alpha1.Move{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name(attempt),
			Labels:      map[string]string{karpv1.NodePoolLabelKey: pool.Name()},
			Annotations: map[string]string{nrv1.SurgeForKey: start.Node.Claim},
		},
		Spec: *start.Spec.DeepCopy(),
	}
}

// Outcome is how a rotation ended. The values are those of the metric's label.
type Outcome string

// The outcomes. A Move that Belay withdrew has none.
const (
	Success Outcome = "success"
	Failure Outcome = "failure"
	Expired Outcome = "expired"
)

// withdrawn starts spec.cancel when Belay, and not a person, calls a rotation off.
const withdrawn = "withdrawn: "

// OutcomeOf gives the outcome of a finished rotation, or "" if it has none.
func OutcomeOf(move *v1alpha1.Move) Outcome {
	switch {
	case move.Status.Phase == v1alpha1.MoveSucceeded:
		return Success
	case move.Status.Phase == v1alpha1.MoveExpired:
		return Expired
	case move.Status.Cause == v1alpha1.CauseCancelled && strings.HasPrefix(move.Spec.Cancel, withdrawn):
		return ""
	}
	return Failure
}

// Withdrawal gives the spec.cancel with which to call an unfinished rotation
// off, or "". The pool is nil if no policy selects it any more; ungoverned says
// that this, a tie or an invalid policy is the cause.
func Withdrawal(pool *Pool, move *v1alpha1.Move, now time.Time) (cancel string, ungoverned bool) {
	phase := move.Status.Phase
	switch {
	case move.Spec.Cancel != "" || !Unstarted(move) && phase != v1alpha1.MoveReserving && phase != v1alpha1.MoveHandingOver:
		return "", false
	case pool == nil:
		return withdrawn + "no RotationPolicy selects the pool any more", true
	case pool.Policy == nil:
		return withdrawn + "the pool's RotationPolicy is invalid or ties with another", true
	case keptWaiting(move, now) && !pool.Window(now).Contains(now):
		return withdrawn + "the window closed before the Move could start", false
	case pool.halt != "" && phase != v1alpha1.MoveHandingOver:
		return withdrawn + "the pool has halted", false
	}
	return "", false
}

// keptWaiting is false for a Move that was made in the last moments of a
// window, and that the engine has just not seen yet.
func keptWaiting(move *v1alpha1.Move, now time.Time) bool {
	return Unstarted(move) && (move.Status.Phase != "" || now.Sub(move.CreationTimestamp.Time) > time.Minute)
}

// Unstarted reports whether the Move still waits for its turn.
func Unstarted(move *v1alpha1.Move) bool {
	return !move.Status.Phase.InFlight() && !move.Status.Phase.Finished()
}

// Failures is how many times the NodeClaim's rotation has failed.
func Failures(claim *karpv1.NodeClaim) int {
	count, _ := strconv.ParseUint(claim.Annotations[nrv1.RetryCountAnnotation], 10, 16) // Unreadable is none.
	return int(count)
}

// markedTime is zero for a mark that is missing or unreadable.
func markedTime(object metav1.Object, key string) time.Time {
	t, _ := time.Parse(time.RFC3339, object.GetAnnotations()[key])
	return t
}

// Halt says whether the pool has halted, because Pods did not become Ready on a
// new node, and what to do about it.
func Halt(pool *karpv1.NodePool) (message string, halted bool) {
	move, marked := pool.Annotations[nrv1.HaltedAnnotation]
	template, tied := pool.Annotations[nrv1.HaltedTemplateAnnotation]
	if !marked || tied && template != TemplateID(pool) {
		return "", false
	}
	return fmt.Sprintf("Pods did not become Ready on their new node in the Move %s; fix the cause, then change the pool's template or run: kubectl annotate nodepool %s %s-",
		move, pool.Name, nrv1.HaltedAnnotation), true
}

// TemplateID changes whenever the pool's template does. Karpenter's own hash
// would not do: it leaves the requirements out.
func TemplateID(pool *karpv1.NodePool) string {
	encoded, _ := json.Marshal(pool.Spec.Template) // It was decoded from JSON.
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded))
}
