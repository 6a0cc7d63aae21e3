package karpenter

import (
	"math"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Uncapped is what Karpenter allows when no budget applies.
const Uncapped = math.MaxInt32

// Allowance is the arithmetic of one pool's budgets, for one reason at one moment.
type Allowance struct {
	// Nodes is the number that percentages are taken of.
	Nodes int
	// Allowed is the strictest active budget, or Uncapped.
	Allowed int
	// Leaving counts the nodes that are being deleted or disrupted, whatever the cause. NotReady counts the others
	// that are not Ready. Karpenter subtracts both.
	Leaving, NotReady int
	// Moving counts the other nodes that Moves in flight are retiring. Karpenter does not see them, but Belay does.
	Moving int
}

// Remaining returns how many more nodes Karpenter may disrupt.
func (a Allowance) Remaining() int { return max(0, a.Allowed-a.Leaving-a.NotReady) }

// RemainingForMoves returns how many more nodes a Move that obeys the budget may retire.
func (a Allowance) RemainingForMoves() int { return max(0, a.Remaining()-a.Moving) }

// Budget works out a pool's allowance as Karpenter does.
func Budget(snap *snapshot.Snapshot, pool *karpv1.NodePool, reason karpv1.DisruptionReason, now time.Time) Allowance {
	moving := Retiring(snap)
	var a Allowance
	for _, node := range snap.PoolNodes(pool.Name) {
		if node.Claim == nil || !node.Initialized() || IsTrue(node.Claim.Status.Conditions, karpv1.ConditionTypeInstanceTerminating) {
			continue
		}
		a.Nodes++
		switch {
		case node.Deleting() || node.Disrupted():
			a.Leaving++
		case !node.Ready:
			a.NotReady++
		case moving[node.Name] != "":
			a.Moving++
		}
	}
	a.Allowed = pool.MustGetAllowedDisruptions(ClockAt(now), a.Nodes, reason)
	return a
}

// Retiring maps each node that a Move in flight is to retire to that Move's name.
func Retiring(snap *snapshot.Snapshot) map[string]string {
	retiring := map[string]string{}
	for _, move := range snap.Moves {
		if move.Status.Phase.InFlight() {
			for _, node := range move.Spec.Retire {
				retiring[node] = move.Name
			}
		}
	}
	return retiring
}
