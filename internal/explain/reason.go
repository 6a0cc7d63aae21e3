package explain

import (
	"time"
)

// Step is the stage of Karpenter's decision at which a Reason stops it.
type Step string

// The steps, in Karpenter's order.
const (
	Candidate  Step = "candidate"
	Policy     Step = "policy"
	Budget     Step = "budget"
	Simulation Step = "simulation"
	Price      Step = "price"
	// Drain comes after the decision, for a node that is already leaving.
	Drain Step = "drain"
)

// Method is one of Karpenter's ways to disrupt a node.
type Method string

// The methods. A node is open to either Emptiness or Consolidation, and to Drift if it has drifted.
const (
	Emptiness     Method = "emptiness"
	Drift         Method = "drift"
	Consolidation Method = "consolidation"
)

// Kind names a reason. The values of karpenter.BlockerKind, simulate.Gate and simulate.Verdict are Kinds too.
type Kind string

// The kinds that have no name elsewhere.
const (
	InMove          Kind = "InMove"
	Nominated       Kind = "Nominated"
	LaunchPending   Kind = "LaunchPending"
	BudgetZero      Kind = "BudgetZero"
	BudgetUsedUp    Kind = "BudgetUsedUp"
	BudgetBroken    Kind = "BudgetUnreadable"
	NoRoom          Kind = "NoRoom"
	Topology        Kind = "Topology"
	Preference      Kind = "Preference"
	RoomUnavailable Kind = "RoomUnavailable"
	OtherPoolFirst  Kind = "OtherPoolFirst"
	AtNodeLimit     Kind = "AtNodeLimit"
	Replacement     Kind = "AwaitingReplacement"
	PodTerminating  Kind = "PodTerminating"
	VolumesAttached Kind = "VolumesAttached"
)

// Reason is one thing that keeps a node.
type Reason struct {
	Step Step `json:"step"`
	Kind Kind `json:"kind"`
	// Stops lists the methods that it stops.
	Stops   []Method `json:"stops,omitempty"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
	// Pods are those that cause it, as namespace/name.
	Pods []string `json:"pods,omitempty"`
	// Until is when it ends by itself, if that is known.
	Until  time.Time `json:"until,omitzero"`
	Remedy string    `json:"remedy"`
	// Command applies the remedy in a POSIX shell, where one command can and needs no choice.
	Command string `json:"command,omitempty"`
}

// Verdict sums up what Karpenter does with a node.
type Verdict string

// The verdicts.
const (
	// Stays: every method is stopped.
	Stays Verdict = "Stays"
	// Goes: nothing stops some method.
	Goes Verdict = "Goes"
	// Leaving: the node is already being disrupted, deleted or retired.
	Leaving Verdict = "Leaving"
	// Unknown: only prices can tell.
	Unknown Verdict = "Unknown"
)

// Node is the explanation of one node.
type Node struct {
	Name         string `json:"node"`
	NodePool     string `json:"nodePool,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	Zone         string `json:"zone,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	// Price is per hour, and nil if it is not known.
	Price *float64 `json:"price"`
	// Pods counts those that would have to move.
	Pods int `json:"pods"`

	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Reasons are in the order of their steps. A node that goes has none.
	Reasons []Reason `json:"reasons"`
	// Action is what Karpenter does once the reasons are gone. It is nil if the simulation itself is a reason.
	Action *Action `json:"action,omitempty"`

	// Expires is when Karpenter starts to drain the node whatever the reasons. It is zero for never.
	Expires  time.Time `json:"expires,omitzero"`
	Rotation Rotation  `json:"rotation"`
	Notes    []string  `json:"notes,omitempty"`
	Events   []Event   `json:"events,omitempty"`
}

// Action is a command that Karpenter would issue.
type Action struct {
	Method Method `json:"method"`
	// Replace is false if the node is only deleted.
	Replace bool `json:"replace"`
	// Message is a clause whose subject is Karpenter.
	Message string `json:"message"`
}

// Rotation says when Belay rotates a node.
type Rotation struct {
	// Start is zero if it does not.
	Start   time.Time `json:"start,omitzero"`
	Message string    `json:"message"`
}

// Event is something that a controller said. Karpenter repeats itself rarely, so it may no longer be true.
type Event struct {
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
