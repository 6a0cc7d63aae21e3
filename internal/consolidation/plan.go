// Package consolidation finds the savings that Karpenter's consolidation misses, as an ordered list of small Moves.
package consolidation

import (
	"time"

	"github.com/belay-sh/belay/internal/snapshot"
)

// The defaults of `belay plan`.
const (
	// DefaultMinSaving is in percent.
	DefaultMinSaving = 5
	DefaultMaxNodes  = 10
)

// Options steer a search. The zero value plans all pools, and takes any saving.
type Options struct {
	// Now decides budgets, consolidateAfter and timed do-not-disrupt annotations.
	Now time.Time
	// Seed picks one of the possible searches. The same input and seed give the same plan on any number of cores.
	Seed uint64
	// MinSaving is the least that a Move must save, in percent of what its retired nodes cost.
	MinSaving float64
	// MaxNodes is the most nodes that one Move retires. Zero means DefaultMaxNodes.
	MaxNodes int
	// MaxPods is the most Pods that one Move hands over. Zero means no limit.
	MaxPods int
	// Effort multiplies the number of search steps. Zero means 1.
	Effort float64
	// Pools limits where nodes are retired and launched. Nil means every pool.
	Pools []string
	// Keep returns why a node must not be retired, or "". It may be nil.
	Keep func(*snapshot.Node) string
	// Avoid reports whether a node's spare room must not be used. It may be nil.
	Avoid func(*snapshot.Node) bool
	// AnyCapacityType lets a Pod go to a new node whose capacity type differs from that of its old one, and from any
	// node to a spot node's spare room.
	AnyCapacityType bool
	// Returns also looks for the way back from fallback pools.
	Returns bool
	// Progress is called after every round of the search. It may be nil.
	Progress func(Progress)
}

// Progress is the state of a search.
type Progress struct {
	// Done runs from 0 to 1.
	Done float64
	// Cost is what the cluster would cost per hour after the Moves found so far.
	CostBefore, Cost float64
	Moves            int
}

// Plan is the result of a search. Costs are per hour, and cover Karpenter's nodes whose price is known.
type Plan struct {
	CostBefore float64 `json:"costBefore"`
	CostAfter  float64 `json:"costAfter"`
	// Moves are in the order in which to run them. Each is valid and cheaper after the ones before it.
	Moves []Move `json:"moves"`
	// Returns are no part of CostAfter. Each is valid by itself on the cluster as it is now.
	Returns []Move `json:"returns"`
	// LowerBound is a cost that no plan can beat while the Kept nodes stay.
	LowerBound float64 `json:"lowerBound"`
	// Unpriced names the nodes whose price is not known. They may be deleted, but are never replaced.
	Unpriced []string `json:"unpriced,omitempty"`
	// Kept lists Karpenter's nodes that may not be retired.
	Kept []Kept `json:"kept,omitempty"`
	// HeldBack lists the pools where a budget stands in the way of a saving.
	HeldBack []HeldBack `json:"heldBack,omitempty"`
	// Interrupted is true if the search was stopped early. The Moves are valid all the same.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Move retires some nodes, and says where each of their Pods goes.
type Move struct {
	Retire []string `json:"retire"`
	Launch []Launch `json:"launch"`
	// Pods are in the order of the hand-over.
	Pods []Placement `json:"pods"`
	// Pools are those of the retired nodes, sorted.
	Pools []string `json:"pools"`
	// RetiredCost leaves out the nodes whose price is not known.
	RetiredCost  float64 `json:"retiredCost,omitzero"`
	LaunchedCost float64 `json:"launchedCost"`
	// Wave is 1 for a Move that needs no other to run first. A Move of a later wave may build on the Moves listed
	// before it, and name their launches as nodes.
	Wave int `json:"wave"`
	// Missed says why Karpenter does not make this Move.
	Missed Miss `json:"karpenter"`
}

// Saving returns what the Move saves per hour. It is negative for a Return that costs more.
func (m Move) Saving() float64 { return m.RetiredCost - m.LaunchedCost }

// Launch is a new node. Its name is unique in the plan.
type Launch struct {
	Name         string  `json:"name"`
	NodePool     string  `json:"nodePool"`
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	Price        float64 `json:"price"`
	// Alternatives are further instance types that would do, where the pool's minValues demand a choice.
	Alternatives []string `json:"alternatives,omitempty"`
}

// Placement sends a Pod, as namespace/name, to a node or a launch.
type Placement struct {
	Pod string `json:"pod"`
	To  string `json:"to"`
}

// Kept is a node that the search had to leave alone.
type Kept struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// HeldBack is a saving that a pool's Underutilized budget does not allow.
type HeldBack struct {
	NodePool string `json:"nodePool"`
	// Allowed is how many nodes the budget lets one Move retire now, and Needed how many the saving takes.
	Allowed int `json:"allowed"`
	Needed  int `json:"needed"`
	// Saving is a further saving per hour that a short search found without the budget. There may be more.
	Saving float64 `json:"saving"`
}

// MissKind names a blind spot of Karpenter's search.
type MissKind string

// Why Karpenter does not make a Move.
const (
	// NotMissed is a Move that Karpenter should find by itself, given time.
	NotMissed       MissKind = "NotMissed"
	SeveralLaunches MissKind = "SeveralLaunches"
	NotAPrefix      MissKind = "NotAPrefix"
	TiedOrder       MissKind = "TiedOrder"
	SizeNotProbed   MissKind = "SizeNotProbed"
	GreedyPacking   MissKind = "GreedyPacking"
	SpotToSpot      MissKind = "SpotToSpot"
	OtherPoolFirst  MissKind = "OtherPoolFirst"
	DearerPool      MissKind = "DearerPool"
	LaterWave       MissKind = "LaterWave"
)

// Miss says why Karpenter does not make a Move.
type Miss struct {
	Kind MissKind `json:"kind"`
	// Message is a clause in which "it" is Karpenter.
	Message string `json:"message"`
}
