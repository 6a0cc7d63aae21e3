// Package v1alpha1 holds the belay.sh API.
//
// +kubebuilder:object:generate=true
// +groupName=belay.sh
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "belay.sh", Version: "v1alpha1"}

// knownTypes is filled by the file that declares each kind.
var knownTypes []runtime.Object

func register(objects ...runtime.Object) { knownTypes = append(knownTypes, objects...) }

// AddToScheme registers every kind of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, knownTypes...)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
