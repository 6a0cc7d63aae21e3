package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The Ready condition of a RotationPolicy, and its reasons.
const (
	ConditionReady = "Ready"

	ReadyAccepted = "Accepted"
	ReadyInvalid  = "Invalid"
	ReadyConflict = "Conflict"
)

// RotationPolicyStatus says what each pool is doing, and why.
type RotationPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	//
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// MatchedNodePools is how many pools this policy governs.
	//
	// +optional
	MatchedNodePools int32 `json:"matchedNodePools"`

	// RotatingNodePools is how many of them have a rotation under way.
	//
	// +optional
	RotatingNodePools int32 `json:"rotatingNodePools"`

	// Conditions holds Ready, with the reason Accepted, Invalid or Conflict.
	//
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Pools describes each pool that this policy governs or ties for.
	//
	// +listType=map
	// +listMapKey=name
	// +optional
	Pools []PoolStatus `json:"pools,omitempty"`
}

// PoolStatus says what rotation is doing in one NodePool.
type PoolStatus struct {
	// Name is the NodePool's name.
	Name string `json:"name"`

	// Nodes is how many nodes the pool has.
	Nodes int32 `json:"nodes"`

	// Due is how many of them are waiting to be rotated.
	Due int32 `json:"due"`

	// Moves names the rotations under way.
	//
	// +listType=atomic
	// +optional
	Moves []string `json:"moves,omitempty"`

	// AgeThreshold is the age at which the pool's new nodes become due.
	//
	// +optional
	AgeThreshold string `json:"ageThreshold,omitempty"`

	// WindowOpen says whether a window is open now.
	WindowOpen bool `json:"windowOpen"`

	// NextWindow is when a window next opens, if none is open now.
	//
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// Waiting gives every reason why no further rotation starts now.
	//
	// +listType=atomic
	// +optional
	Waiting []Reason `json:"waiting,omitempty"`

	// PassedOver lists due nodes that cannot be rotated now, the most urgent
	// first. It holds at most 20.
	//
	// +listType=atomic
	// +optional
	PassedOver []PassedOver `json:"passedOver,omitempty"`

	// Warnings are settings that put the pool's nodes at risk of expiring.
	//
	// +listType=atomic
	// +optional
	Warnings []Reason `json:"warnings,omitempty"`
}

// PassedOver is a due node that cannot be rotated now.
type PassedOver struct {
	// Node is the node's name.
	Node string `json:"node"`

	// Expires is when Karpenter will take the node.
	//
	// +optional
	Expires *metav1.Time `json:"expires,omitempty"`

	// Reasons says what stands in the way.
	//
	// +listType=atomic
	Reasons []Reason `json:"reasons"`
}

// Reason is one cause, for programs and for people.
type Reason struct {
	// Reason is a fixed CamelCase word, such as OutOfWindow.
	Reason string `json:"reason"`

	// Message gives the details.
	Message string `json:"message"`
}
