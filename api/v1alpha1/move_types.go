package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func init() { register(&Move{}, &MoveList{}) }

// Move replaces nodes make-before-break: it holds room for their Pods, hands the Pods over, then retires the nodes.
// Deleting a Move in flight undoes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.progress`
// +kubebuilder:printcolumn:name="Cause",type=string,JSONPath=`.status.cause`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Retire",type=string,JSONPath=`.spec.retire`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type Move struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MoveSpec `json:"spec"`
	// +optional
	Status MoveStatus `json:"status,omitempty"`
}

// MoveList is a list of Moves.
//
// +kubebuilder:object:root=true
type MoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Move `json:"items"`
}

// MoveReason says why nodes are retired.
// +kubebuilder:validation:Enum=Expiry;Drift;Consolidation;Return;Manual
type MoveReason string

// The reasons for a Move.
const (
	ReasonExpiry        MoveReason = "Expiry"
	ReasonDrift         MoveReason = "Drift"
	ReasonConsolidation MoveReason = "Consolidation"
	ReasonReturn        MoveReason = "Return"
	ReasonManual        MoveReason = "Manual"
)

// Planned reports whether the Move carries out a plan. Such a Move obeys the Underutilized budget and launches only
// the nodes in its spec.
func (r MoveReason) Planned() bool { return r == ReasonConsolidation || r == ReasonReturn }

// Rotation reports whether a RotationPolicy makes Moves for this reason.
func (r MoveReason) Rotation() bool { return r == ReasonExpiry || r == ReasonDrift }

// MoveMode says what a Move does about Pods that it cannot hand over.
// +kubebuilder:validation:Enum=Complete;Partial;Forceful
type MoveMode string

// The modes of a Move.
const (
	// ModeComplete hands over every Pod, or starts nothing.
	ModeComplete MoveMode = "Complete"
	// ModePartial hands over the Pods that can move. If any stay, so does the node.
	ModePartial MoveMode = "Partial"
	// ModeForceful holds no room: it deletes the NodeClaim and lets Karpenter drain the node.
	ModeForceful MoveMode = "Forceful"
)

// Approval says whether a person has to agree to a Move.
// +kubebuilder:validation:Enum=Required;Granted
type Approval string

// The states of an approval. Without one, a Move starts by itself.
const (
	ApprovalRequired Approval = "Required"
	ApprovalGranted  Approval = "Granted"
)

// MoveSpec says which nodes go, and where their Pods may go.
type MoveSpec struct {
	// Reason says why the nodes are retired. Consolidation and Return obey the pools' Underutilized budgets,
	// and launch only the nodes under launch.
	// +kubebuilder:default=Manual
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="reason cannot be changed; create another Move"
	// +optional
	Reason MoveReason `json:"reason,omitempty"`

	// Policy names the policy that created the Move.
	// +optional
	Policy string `json:"policy,omitempty"`

	// Retire names the Nodes to retire.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="retire cannot be changed; create another Move"
	// +listType=set
	Retire []string `json:"retire"`

	// Launch lists the planned nodes. Without a plan, Belay uses spare room first and then launches like for like.
	// +kubebuilder:validation:MaxItems=100
	// +listType=map
	// +listMapKey=name
	// +optional
	Launch []Launch `json:"launch,omitempty"`

	// Pods says where each Pod is planned to go, in the order of the hand-over.
	// +listType=atomic
	// +optional
	Pods []Placement `json:"pods,omitempty"`

	// Avoid names Nodes whose spare room must not be used, such as those that are due themselves.
	// +listType=atomic
	// +optional
	Avoid []string `json:"avoid,omitempty"`

	// PreferredPool is tried first for the new node. If it has no capacity, the old node's own pool is used.
	// +optional
	PreferredPool string `json:"preferredPool,omitempty"`

	// Mode says what to do about Pods that cannot be handed over: Complete starts nothing, Partial hands over the
	// others and keeps the node, Forceful holds no room at all and lets Karpenter drain the node.
	// +kubebuilder:default=Complete
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="mode cannot be changed; create another Move"
	// +optional
	Mode MoveMode `json:"mode,omitempty"`

	// Surge tunes how room is held and Pods are handed over.
	// +optional
	Surge MoveSurge `json:"surge,omitzero"`

	// Approval set to Required keeps the Move Proposed until it is set to Granted.
	// +optional
	Approval Approval `json:"approval,omitempty"`

	// Cancel undoes the Move, like deleting it, but keeps it in the history. The text says why.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Cancel string `json:"cancel,omitempty"`

	// Cost is what the plan expects the Move to change.
	// +optional
	Cost *MoveCost `json:"cost,omitempty"`
}

// Launch is one planned node.
type Launch struct {
	// Name stands for the node in pods[].to.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// NodePool launches the node.
	NodePool string `json:"nodePool"`
	// InstanceType, if set, is the type to launch.
	// +optional
	InstanceType string `json:"instanceType,omitempty"`
	// Alternatives are further types to offer Karpenter, for a pool whose minValues forbid asking for one alone.
	// If it launches one of them, the Move rolls back.
	// +listType=atomic
	// +optional
	Alternatives []string `json:"alternatives,omitempty"`
	// Zone, if set, is the only zone that the node may be in.
	// +optional
	Zone string `json:"zone,omitempty"`
	// CapacityType, if set, is the only capacity type that the node may have.
	// +optional
	CapacityType string `json:"capacityType,omitempty"`
}

// Placement sends one Pod to one node.
type Placement struct {
	// Pod is namespace/name.
	Pod string `json:"pod"`
	// To is a Node's name or a launch's name.
	To string `json:"to"`
}

// MoveSurge tunes a Move.
type MoveSurge struct {
	// ReadyTimeout is how long room may take to be ready before everything is undone. The default is 15m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 15m"
	// +optional
	ReadyTimeout *metav1.Duration `json:"readyTimeout,omitempty"`

	// DrainTimeout is how long the hand-over may make no progress before the old nodes go back into service.
	// The default is 1h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 1h"
	// +optional
	DrainTimeout *metav1.Duration `json:"drainTimeout,omitempty"`

	// Pods starts the new Pod before the old one goes, for Deployments whose ready replicas are all on leaving nodes.
	// +optional
	Pods bool `json:"pods,omitempty"`

	// MatchNodeRequirements lists the labels that the new room shares with the old node. It has no effect on a plan.
	// +optional
	MatchNodeRequirements *rotationv1.MatchNodeRequirements `json:"matchNodeRequirements,omitempty"`
}

// The time-outs of a Move that sets none.
const (
	DefaultReadyTimeout = 15 * time.Minute
	DefaultDrainTimeout = time.Hour
)

// ReadyLimit returns ReadyTimeout or its default.
func (s MoveSurge) ReadyLimit() time.Duration { return durationOr(s.ReadyTimeout, DefaultReadyTimeout) }

// DrainLimit returns DrainTimeout or its default.
func (s MoveSurge) DrainLimit() time.Duration { return durationOr(s.DrainTimeout, DefaultDrainTimeout) }

func durationOr(set *metav1.Duration, fallback time.Duration) time.Duration {
	if set == nil {
		return fallback
	}
	return set.Duration
}

// MoveCost holds hourly costs as decimal numbers.
type MoveCost struct {
	// Retired is the cost of the nodes that go.
	// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?$`
	Retired string `json:"retired"`
	// Launched is the cost of the nodes that come.
	// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?$`
	Launched string `json:"launched"`
}
