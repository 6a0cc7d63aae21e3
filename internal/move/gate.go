package move

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Limits are the cluster-wide bounds on starting Moves.
type Limits struct {
	// MaxMoves caps the Moves in flight.
	MaxMoves int
	// MaxNotReady is how many nodes, or what share of them rounded up, may be not Ready while Moves still start.
	MaxNotReady intstr.IntOrString
}

// DefaultLimits are those of an operator with no flags.
var DefaultLimits = Limits{MaxMoves: 10, MaxNotReady: intstr.FromString("20%")}

// Gate returns why no Move with this reason may start now. Rotation comes first: Moves that carry out a plan take
// at most half of the cap, and do not count against a rotation.
func (l Limits) Gate(snap *snapshot.Snapshot, reason v1alpha1.MoveReason) []Obstacle {
	obstacles := braked(snap)
	planned, others := 0, 0
	for _, move := range snap.Moves {
		switch {
		case !move.Status.Phase.InFlight():
		case move.Spec.Reason.Planned():
			planned++
		default:
			others++
		}
	}
	if others >= l.MaxMoves || !reason.Rotation() && planned+others >= l.MaxMoves || reason.Planned() && planned >= max(1, l.MaxMoves/2) {
		obstacles = append(obstacles, Obstacle{
			Kind: TooManyMoves, Passing: true,
			Message: fmt.Sprintf("%d Moves are in flight, and --max-moves is %d", planned+others, l.MaxMoves),
		})
	}
	return append(obstacles, l.unhealthy(snap)...)
}

func (l Limits) unhealthy(snap *snapshot.Snapshot) []Obstacle {
	nodes, notReady := 0, 0
	for _, node := range snap.Nodes {
		// Nodes are not Ready for a while on their way in and out, and that is no sign of trouble.
		if node.Deleting() || node.Claim != nil && !node.Initialized() {
			continue
		}
		nodes++
		if !node.Ready {
			notReady++
		}
	}
	allowed, err := intstr.GetScaledValueFromIntOrPercent(&l.MaxNotReady, nodes, true)
	if err == nil && notReady <= allowed {
		return nil
	}
	return []Obstacle{{
		Kind: TooManyNotReady, Passing: true,
		Message: fmt.Sprintf("%d of %d nodes are not Ready, and --max-not-ready is %s", notReady, nodes, l.MaxNotReady.String()),
	}}
}

func braked(snap *snapshot.Snapshot) []Obstacle {
	var obstacles []Obstacle
	for _, brake := range snap.Brakes {
		message := "Belay is paused by the Brake " + brake.Name
		if brake.Spec.Reason != "" {
			message += " (" + brake.Spec.Reason + ")"
		}
		obstacles = append(obstacles, Obstacle{Kind: Braked, Passing: true, Message: message})
	}
	return obstacles
}
