package savings

import (
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	mostDoublings = 3
	// refusedPause follows a Move that changed nothing because its plan was out of date. A new plan will do.
	refusedPause = time.Minute
)

// PoolsOf returns the pools in which a Move retires or launches nodes, sorted.
func PoolsOf(snap *snapshot.Snapshot, move *v1alpha1.Move) []string {
	pools := retiredPools(snap, move)
	for _, launch := range move.Spec.Launch {
		pools = append(pools, launch.NodePool)
	}
	slices.Sort(pools)
	return slices.Compact(pools)
}

func retiredPools(snap *snapshot.Snapshot, move *v1alpha1.Move) []string {
	var pools []string
	for _, node := range move.Status.Nodes {
		pools = append(pools, node.NodePool)
	}
	for _, name := range move.Spec.Retire {
		if node := snap.Node(name); node != nil && node.Pool() != "" {
			pools = append(pools, node.Pool())
		}
	}
	slices.Sort(pools)
	return slices.Compact(pools)
}

// history sorts the cluster's Moves for one policy's questions.
type history struct {
	// open holds an unfinished Move of each pool that has one, and rested the last that finished after starting.
	// Both count every Move, whoever made it.
	open, rested map[string]*v1alpha1.Move
	// wanted names, for each node that an unfinished Move retires, that Move.
	wanted map[string]string
	// ownOpen and ownFinished are the policy's own. The finished ones are in the order in which they ended.
	ownOpen, ownFinished []*v1alpha1.Move
}

func historyOf(snap *snapshot.Snapshot, policy string) history {
	h := history{open: map[string]*v1alpha1.Move{}, rested: map[string]*v1alpha1.Move{}, wanted: map[string]string{}}
	for _, move := range snap.Moves {
		own := move.Spec.Reason.Planned() && move.Spec.Policy == policy
		if move.Status.Phase.Finished() {
			h.noteFinished(snap, move, own)
			continue
		}
		if own {
			h.ownOpen = append(h.ownOpen, move)
		}
		for _, pool := range PoolsOf(snap, move) {
			// Somebody else's proposal may wait for ever, and must not hold the pool.
			if own || move.Spec.Approval != v1alpha1.ApprovalRequired && h.open[pool] == nil {
				h.open[pool] = move
			}
		}
		for _, node := range move.Spec.Retire {
			h.wanted[node] = move.Name
		}
	}
	slices.SortStableFunc(h.ownFinished, func(a, b *v1alpha1.Move) int { return ended(a).Compare(ended(b)) })
	return h
}

func (h *history) noteFinished(snap *snapshot.Snapshot, move *v1alpha1.Move, own bool) {
	if own {
		h.ownFinished = append(h.ownFinished, move)
	}
	for _, pool := range PoolsOf(snap, move) {
		if last := h.rested[pool]; move.Status.StartedAt != nil && (last == nil || ended(move).After(ended(last))) {
			h.rested[pool] = move
		}
	}
}

func ended(move *v1alpha1.Move) time.Time {
	if move.Status.FinishedAt == nil {
		return move.CreationTimestamp.Time
	}
	return move.Status.FinishedAt.Time
}

func succeeded(move *v1alpha1.Move) bool { return move.Status.Phase == v1alpha1.MoveSucceeded }

// backoff is how long something rests after a run of failures.
type backoff struct {
	last     *v1alpha1.Move
	failures int
	until    time.Time
}

// backoffOf looks at the policy's Moves of one kind since the last of them that succeeded.
func (h *history) backoffOf(base time.Duration, counts func(*v1alpha1.Move) bool) backoff {
	var b backoff
	for _, move := range h.ownFinished {
		switch {
		case !counts(move):
		case succeeded(move):
			b = backoff{}
		case move.Status.StartedAt == nil && move.Status.Cause != v1alpha1.CauseCancelled:
			b.last, b.until = move, ended(move).Add(min(base, refusedPause))
		default:
			b.last, b.until = move, ended(move)
			// Adding, unlike multiplying, cannot overflow.
			for range 1 << min(b.failures, mostDoublings) {
				b.until = b.until.Add(base)
			}
			b.failures++
		}
	}
	return b
}

func retires(reason v1alpha1.MoveReason, nodes ...string) func(*v1alpha1.Move) bool {
	return func(move *v1alpha1.Move) bool {
		return move.Spec.Reason == reason && slices.ContainsFunc(nodes, func(node string) bool { return slices.Contains(move.Spec.Retire, node) })
	}
}

// podsMoved counts the Pods that the policy has moved in the last hour, or is about to.
func (h *history) podsMoved(now time.Time) (pods int) {
	for _, move := range h.ownOpen {
		pods += len(move.Spec.Pods)
	}
	for _, move := range h.ownFinished {
		switch {
		case !now.Before(ended(move).Add(time.Hour)):
		case succeeded(move):
			pods += max(len(move.Spec.Pods), len(move.Status.Pods))
		default:
			pods += len(evicted(move))
		}
	}
	return pods
}

// evicted returns the hand-overs that have gone beyond holding room.
func evicted(move *v1alpha1.Move) []v1alpha1.HandOver {
	return slices.DeleteFunc(slices.Clone(move.Status.Pods), func(pod v1alpha1.HandOver) bool {
		return pod.State == v1alpha1.PodWaiting || pod.State == v1alpha1.PodStaying || pod.State == v1alpha1.PodFinishing
	})
}
