// Package v1alpha1 is the noderotation.io/v1alpha1 API: RotationPolicy, and
// the marks that rotation leaves on NodePools, NodeClaims and Nodes. It accepts
// every policy written for node-rotation-controller.
//
// +kubebuilder:object:generate=true
// +groupName=noderotation.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "noderotation.io", Version: "v1alpha1"}

// AddToScheme registers RotationPolicy with a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RotationPolicy{}, &RotationPolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
