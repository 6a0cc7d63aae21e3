package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func init() { register(&ConsolidationPolicy{}, &ConsolidationPolicyList{}) }

// ConsolidationPolicy finds the savings that Karpenter's consolidation misses in some NodePools, and reports them or
// carries them out as Moves. It can also return Pods from fallback pools to preferred ones.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=conpol,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Prices",type=string,JSONPath=`.status.conditions[?(@.type=="PricesCurrent")].reason`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.savingAvailable`
// +kubebuilder:printcolumn:name="Realised",type=string,JSONPath=`.status.savingRealised`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ConsolidationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which pools to consolidate, when, and how calmly.
	Spec ConsolidationPolicySpec `json:"spec"`
	// Status says what each pool could save, and what it waits for.
	// +optional
	Status ConsolidationPolicyStatus `json:"status,omitzero"`
}

// ConsolidationPolicyList is a list of ConsolidationPolicies.
//
// +kubebuilder:object:root=true
type ConsolidationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ConsolidationPolicy `json:"items"`
}

// PolicyGenerationAnnotation holds, on a Move, the generation of the ConsolidationPolicy that created it.
const PolicyGenerationAnnotation = "belay.sh/policy-generation"

// ConsolidationMode says how far a policy goes by itself.
// +kubebuilder:validation:Enum=Report;Approve;Auto
type ConsolidationMode string

// The modes of a ConsolidationPolicy.
const (
	// ConsolidationReport shows savings in the status and the metrics, and creates no Move.
	ConsolidationReport ConsolidationMode = "Report"
	// ConsolidationApprove creates Moves that wait as Proposed.
	ConsolidationApprove ConsolidationMode = "Approve"
	// ConsolidationAuto creates Moves that start by themselves.
	ConsolidationAuto ConsolidationMode = "Auto"
)

// ConsolidationPolicySpec says which pools to consolidate, when, and how calmly.
type ConsolidationPolicySpec struct {
	// NodePoolSelector picks NodePools by their labels; {} picks all. Where several policies match a pool, the one
	// with the most terms wins; a tie stops the pool.
	// +required
	NodePoolSelector *metav1.LabelSelector `json:"nodePoolSelector"`

	// Mode is Report (savings in the status and the metrics, no Moves), Approve (Moves wait for `belay approve`)
	// or Auto.
	// +kubebuilder:default=Report
	// +optional
	Mode ConsolidationMode `json:"mode,omitempty"`

	// MaintenanceWindows are the times at which a Move may start. Their union applies. With none, any time will do.
	// +kubebuilder:validation:MaxItems=200
	// +listType=atomic
	// +optional
	MaintenanceWindows []rotationv1.MaintenanceWindow `json:"maintenanceWindows,omitempty"`

	// Exclusions are days on which no Move starts.
	// +kubebuilder:validation:MaxItems=500
	// +listType=atomic
	// +optional
	Exclusions []rotationv1.Exclusion `json:"exclusions,omitempty"`

	// MinSaving is the least that a Move must save, in percent of the cost of the nodes that it retires.
	// +kubebuilder:default="5%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100 : size(self) <= 8 && self.matches('^(100|[0-9]{1,2}([.][0-9]+)?)%$')",message="must be a percentage from 0% to 100%, such as 5%"
	// +optional
	MinSaving *intstr.IntOrString `json:"minSaving,omitempty"`

	// MinNodeAge is how old a node must be before a Move retires it.
	// +kubebuilder:default="1h"
	// +optional
	MinNodeAge rotationv1.Duration `json:"minNodeAge,omitempty"`

	// Cooldown is how long a pool rests after a Move in it has ended.
	// +kubebuilder:default="10m"
	// +optional
	Cooldown rotationv1.Duration `json:"cooldown,omitempty"`

	// RetryBackoff is how long the nodes of a Move that was rolled back are left alone. It doubles with each further
	// failure, up to eight times this value.
	// +kubebuilder:default="30m"
	// +optional
	RetryBackoff rotationv1.Duration `json:"retryBackoff,omitempty"`

	// MaxPodsPerHour caps the Pods that this policy moves in any hour, in all its pools together.
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxPodsPerHour *int32 `json:"maxPodsPerHour,omitempty"`

	// Surge tunes how room is held and Pods are handed over.
	// +optional
	Surge ConsolidationSurge `json:"surge,omitzero"`

	// ReturnToPreferred moves Pods from a fallback pool back to a pool of higher weight, even if that costs more.
	// +optional
	ReturnToPreferred ReturnToPreferred `json:"returnToPreferred,omitzero"`
}

// ConsolidationSurge tunes a policy's Moves.
type ConsolidationSurge struct {
	// Pods starts a Deployment's new Pod before its old one goes, when all of its ready replicas are on leaving nodes.
	// +optional
	Pods bool `json:"pods,omitempty"`
	// ReadyTimeout is how long to wait for room before undoing the Move. The default is 15m.
	// +optional
	ReadyTimeout rotationv1.Duration `json:"readyTimeout,omitempty"`
	// DrainTimeout is how long a hand-over may make no progress before the old nodes go back into service.
	// The default is 1h.
	// +optional
	DrainTimeout rotationv1.Duration `json:"drainTimeout,omitempty"`
}

// ReturnToPreferred says whether, and at what price, Pods leave a fallback pool.
type ReturnToPreferred struct {
	// Enabled switches Returns on. Rotating a fallback node then tries the preferred pool first, in every mode.
	// +optional
	Enabled bool `json:"enabled,omitempty"`
	// MaxExtraCost is how much more the new nodes may cost, in percent of the cost of the nodes that are retired.
	// +kubebuilder:default="50%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : size(self) <= 10 && self.matches('^[0-9]+([.][0-9]+)?%$')",message="must be a percentage, such as 50%"
	// +optional
	MaxExtraCost *intstr.IntOrString `json:"maxExtraCost,omitempty"`
}

// The conditions of a ConsolidationPolicy.
const (
	// ConsolidationReady is false if the policy is invalid, ties with another, or has stopped in a pool.
	ConsolidationReady = "Ready"
	// ConsolidationPricesCurrent is false while prices are missing or stale. Only deletes are planned then.
	ConsolidationPricesCurrent = "PricesCurrent"
)

// ConsolidationPolicyStatus says what each pool could save. Amounts are decimal numbers, per hour, in the catalog's
// currency. An amount that is not known is left out.
type ConsolidationPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and PricesCurrent.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// SavingAvailable is what the current plan would save per hour.
	// +optional
	SavingAvailable string `json:"savingAvailable,omitempty"`
	// SavingRealised is the sum of what this policy's Moves have taken off the hourly cost.
	// +optional
	SavingRealised string `json:"savingRealised,omitempty"`
	// Pools has an entry for each pool that the policy governs or ties for.
	// +listType=map
	// +listMapKey=name
	// +optional
	Pools []ConsolidationPoolStatus `json:"pools,omitempty"`
}

// ConsolidationState says in a word what a pool is doing.
type ConsolidationState string

// The states of a pool.
const (
	// PoolPlanning has no plan yet.
	PoolPlanning ConsolidationState = "Planning"
	// PoolSettled has nothing to gain.
	PoolSettled ConsolidationState = "Settled"
	// PoolReporting has something to gain, and a policy in Report mode.
	PoolReporting ConsolidationState = "Reporting"
	// PoolWaiting has something to gain, and waits for a window, a cooldown, a budget or the like.
	PoolWaiting ConsolidationState = "Waiting"
	// PoolProposed has a Move that waits for approval.
	PoolProposed ConsolidationState = "Proposed"
	// PoolMoving has a Move under way.
	PoolMoving ConsolidationState = "Moving"
	// PoolStopped needs a person: its policy is invalid or ties with another, or its Moves did harm or did not last.
	PoolStopped ConsolidationState = "Stopped"
)

// ConsolidationPoolStatus is the state of one pool.
type ConsolidationPoolStatus struct {
	// Name is the NodePool's name.
	Name string `json:"name"`
	// State is Planning, Settled, Reporting, Waiting, Proposed, Moving or Stopped.
	State ConsolidationState `json:"state"`
	// Message gives the reason for the state.
	// +optional
	Message string `json:"message,omitempty"`
	// SavingAvailable is this pool's share of what the current plan would save per hour.
	// +optional
	SavingAvailable string `json:"savingAvailable,omitempty"`
	// SavingRealised is the sum of what this policy's Moves have taken off the pool's hourly cost.
	// +optional
	SavingRealised string `json:"savingRealised,omitempty"`
	// RealisedAt is when the last Move in savingRealised ended.
	// +optional
	RealisedAt *metav1.Time `json:"realisedAt,omitempty"`
	// FallbackNodes counts the nodes whose Pods a pool of higher weight could host.
	// +optional
	FallbackNodes int32 `json:"fallbackNodes,omitempty"`
	// Fallback says what becomes of those nodes.
	// +optional
	Fallback string `json:"fallback,omitempty"`
	// Stop is the last time that the pool was stopped because of what its Moves led to.
	// +optional
	Stop *ConsolidationStop `json:"stop,omitempty"`
}

// StopReason says why a pool needs a person.
type StopReason string

// The reasons for which a pool stops.
const (
	// StopInvalid: the policy has a value that cannot be used.
	StopInvalid StopReason = "Invalid"
	// StopConflict: several policies match the pool equally well.
	StopConflict StopReason = "Conflict"
	// StopLoop: the same Pods keep being moved, or a Move was reversed.
	StopLoop StopReason = "Loop"
	// StopSuccessorsNotReady: Pods did not become Ready where a Move had put them.
	StopSuccessorsNotReady StopReason = "SuccessorsNotReady"
)

// ConsolidationStop records that Moves did harm or did not last. It holds for a day, or until the policy is edited.
type ConsolidationStop struct {
	// Reason is Loop or SuccessorsNotReady.
	Reason StopReason `json:"reason"`
	// Since is when the pool stopped.
	Since metav1.Time `json:"since"`
	// Generation is the policy's generation at that time.
	Generation int64 `json:"generation"`
	// Message says what was noticed.
	Message string `json:"message"`
}
