package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AgeThresholdAuto derives each node's age threshold from its own expiry.
const AgeThresholdAuto = "auto"

// RotationPolicy replaces the nodes of some NodePools inside maintenance
// windows, before Karpenter's expireAfter takes them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rotpol
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Age-Threshold",type=string,JSONPath=`.spec.ageThreshold`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.matchedNodePools`
// +kubebuilder:printcolumn:name="Rotating",type=integer,JSONPath=`.status.rotatingNodePools`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`,priority=1
type RotationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which nodes to rotate, when and how.
	Spec RotationPolicySpec `json:"spec"`

	// Status says what each pool is doing, and why.
	//
	// +optional
	Status RotationPolicyStatus `json:"status,omitzero"`
}

// RotationPolicyList is a list of RotationPolicies.
//
// +kubebuilder:object:root=true
type RotationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RotationPolicy `json:"items"`
}

// RotationPolicySpec says which nodes to rotate, when and how.
type RotationPolicySpec struct {
	// NodePoolSelector picks NodePools by their labels. Where several policies
	// match a pool, the one with the most terms wins; a tie stops its rotation.
	//
	// +required
	NodePoolSelector *metav1.LabelSelector `json:"nodePoolSelector"`

	// AgeThreshold is the age at which a node becomes due. With auto, a node
	// is due early enough to get minRotationChances windows before it expires.
	//
	// +kubebuilder:default=auto
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == 'auto' || self.matches('^[+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+$')",message="must be auto or a duration in h, m or s, such as 36h; write 7 days as 168h"
	// +optional
	AgeThreshold string `json:"ageThreshold,omitempty"`

	// MinRotationChances is how many windows a node should get between
	// becoming due and expiring.
	//
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +optional
	MinRotationChances *int32 `json:"minRotationChances,omitempty"`

	// MaintenanceWindows are the times at which a rotation may start. Their
	// union applies.
	//
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=200
	// +listType=atomic
	MaintenanceWindows []MaintenanceWindow `json:"maintenanceWindows"`

	// Exclusions are days on which no rotation starts. Nodes become due
	// earlier to make up for the windows that they take away.
	//
	// +kubebuilder:validation:MaxItems=500
	// +listType=atomic
	// +optional
	Exclusions []Exclusion `json:"exclusions,omitempty"`

	// RotateDrifted also makes a node due once Karpenter marks it Drifted. Set
	// the pool's Drifted budget to zero, so that drift waits for a window.
	//
	// +optional
	RotateDrifted bool `json:"rotateDrifted,omitempty"`

	// Surge says how a node is replaced.
	//
	// +kubebuilder:default={}
	// +optional
	Surge Surge `json:"surge,omitzero"`

	// PrePull is reserved.
	//
	// +kubebuilder:validation:XValidation:rule="!has(self.enabled) || !self.enabled",message="prePull is reserved: enabled must stay false"
	// +optional
	PrePull Toggle `json:"prePull,omitzero"`
}

// Surge says how a node is replaced.
type Surge struct {
	// MaxUnavailable is how many nodes of one pool may rotate at once: a
	// number, or a percentage of the pool's nodes, rounded up.
	//
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : size(self) <= 4 && self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number of at least 1, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// ReadyTimeout is how long to wait for room before undoing the rotation.
	//
	// +kubebuilder:default="15m"
	// +optional
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`

	// DrainTimeout is how long a hand-over may make no progress before the old
	// node goes back into service.
	//
	// +kubebuilder:default="1h"
	// +optional
	DrainTimeout Duration `json:"drainTimeout,omitempty"`

	// CooldownAfter is how long the pool waits after a rotation succeeds.
	//
	// +kubebuilder:default="10m"
	// +optional
	CooldownAfter Duration `json:"cooldownAfter,omitempty"`

	// FailurePause is how long the pool waits after a rotation fails. It
	// defaults to 10m or cooldownAfter, whichever is longer.
	//
	// +optional
	FailurePause Duration `json:"failurePause,omitempty"`

	// RetryBackoff is how long a node waits after its rotation fails. It
	// doubles with each further failure, up to eight times this value.
	//
	// +kubebuilder:default="30m"
	// +optional
	RetryBackoff Duration `json:"retryBackoff,omitempty"`

	// DrainEstimate is how long a hand-over usually takes, for forecasts,
	// warnings and the forceful fallback. It defaults to 10m, and is capped at
	// terminationGracePeriod.
	//
	// +optional
	DrainEstimate Duration `json:"drainEstimate,omitempty"`

	// ProvisioningEstimate is how long a launch usually takes, for forecasts
	// and warnings. It defaults to 5m, and is capped at readyTimeout.
	//
	// +optional
	ProvisioningEstimate Duration `json:"provisioningEstimate,omitempty"`

	// Pods starts a Deployment's new Pod before its old one goes, when all of
	// its ready replicas are on leaving nodes. One-replica apps then stay up.
	//
	// +optional
	Pods bool `json:"pods,omitempty"`

	// MatchNodeRequirements says what a launched node must share with the node
	// that it replaces.
	//
	// +optional
	MatchNodeRequirements MatchNodeRequirements `json:"matchNodeRequirements,omitzero"`

	// ForcefulFallback retires a node without holding room for its Pods when
	// too little time is left before it expires. It acts only inside a window,
	// and PodDisruptionBudgets still apply.
	//
	// +optional
	ForcefulFallback Toggle `json:"forcefulFallback,omitzero"`
}

// MatchNodeRequirements lists the Node labels whose values a launched node
// shares with the node that it replaces.
type MatchNodeRequirements struct {
	// Required are label keys that must match. When empty, they are
	// topology.kubernetes.io/zone, kubernetes.io/arch and
	// karpenter.sh/capacity-type.
	//
	// +listType=atomic
	// +optional
	Required []string `json:"required,omitempty"`

	// Preferred are label keys that match where they can.
	//
	// +listType=atomic
	// +optional
	Preferred []string `json:"preferred,omitempty"`
}

// RequiredKeys gives the required label keys, with the default applied.
func (m MatchNodeRequirements) RequiredKeys() []string {
	if len(m.Required) > 0 {
		return m.Required
	}
	return []string{"topology.kubernetes.io/zone", "kubernetes.io/arch", "karpenter.sh/capacity-type"}
}

// Toggle switches a feature on.
type Toggle struct {
	// Enabled switches the feature on.
	//
	// +kubebuilder:default=false
	// +optional
	Enabled bool `json:"enabled,omitempty"`
}
