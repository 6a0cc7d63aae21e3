package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&Brake{}, &BrakeList{}) }

// Brake stops every further eviction by Belay for as long as it exists. `belay pause` creates one.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=belay
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Brake struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec BrakeSpec `json:"spec,omitempty"`
}

// BrakeSpec says why the brake is on.
type BrakeSpec struct {
	// Reason is shown wherever the brake holds something up.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
}

// BrakeList is a list of Brakes.
//
// +kubebuilder:object:root=true
type BrakeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Brake `json:"items"`
}
