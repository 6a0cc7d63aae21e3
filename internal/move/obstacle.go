package move

import (
	"fmt"
	"strings"

	"github.com/belay-sh/belay/internal/snapshot"
)

// ObstacleKind sorts the reasons why a Move cannot start or go on.
type ObstacleKind string

// The kinds of obstacle.
const (
	// Braked, TooManyMoves and TooManyNotReady hold for the whole cluster.
	Braked          ObstacleKind = "Braked"
	TooManyMoves    ObstacleKind = "TooManyMoves"
	TooManyNotReady ObstacleKind = "TooManyNotReady"
	// Frozen: the pool has a freeze.
	Frozen ObstacleKind = "Frozen"
	// OverBudget: the pool's Underutilized budget is used up.
	OverBudget ObstacleKind = "OverBudget"
	// NodeUnavailable: the node is missing, not Karpenter's, not initialized, or already leaving.
	NodeUnavailable ObstacleKind = "NodeUnavailable"
	// NodeOptedOut: a person has put do-not-disrupt on the node.
	NodeOptedOut ObstacleKind = "NodeOptedOut"
	// NodeBusy: another Move has the node, or the static pool's extra replica.
	NodeBusy ObstacleKind = "NodeBusy"
	// PodBlocked: a PDB, do-not-disrupt, a readiness condition or a config transaction forbids the eviction now.
	PodBlocked ObstacleKind = "PodBlocked"
	// PodImmovable: the Pod could run nowhere else, or the fit check cannot tell.
	PodImmovable ObstacleKind = "PodImmovable"
	// NoHeadroom: the pool's limits leave no room for a new node.
	NoHeadroom ObstacleKind = "NoHeadroom"
	// CannotLaunch: the pool cannot launch a node that would do.
	CannotLaunch ObstacleKind = "CannotLaunch"
	// PlanStale: the plan in the spec no longer matches the cluster.
	PlanStale ObstacleKind = "PlanStale"
)

// Obstacle is one reason why a Move cannot start or go on.
type Obstacle struct {
	Kind ObstacleKind
	// Pod is set where one Pod is the cause.
	Pod *snapshot.Pod
	// Passing is true if the obstacle is likely to go away by itself.
	Passing bool
	// Message is a clause that names the cause.
	Message string
}

// Describe joins the first few obstacles into one line.
func Describe(obstacles []Obstacle) string {
	const most = 3
	var clauses []string
	for _, obstacle := range obstacles[:min(most, len(obstacles))] {
		clauses = append(clauses, obstacle.Message)
	}
	if len(obstacles) > most {
		clauses = append(clauses, fmt.Sprintf("and %d more", len(obstacles)-most))
	}
	return strings.Join(clauses, "; ")
}
