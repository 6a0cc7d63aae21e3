package snapshot

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
)

// Karpenter registers its types in client-go's scheme, so Belay's join them there.
func init() {
	utilruntime.Must(v1alpha1.AddToScheme(scheme.Scheme))
	utilruntime.Must(rotationv1.AddToScheme(scheme.Scheme))
}

// Scheme returns the scheme that knows every kind in Kinds, and their lists.
func Scheme() *runtime.Scheme { return scheme.Scheme }

// Resource is one kind of object that a Store takes.
type Resource struct {
	schema.GroupVersionKind
	// Plural is the kind's name in URLs and RBAC rules.
	Plural     string
	Namespaced bool
	// New returns an empty object.
	New func() Object
}

func resourceOf[T any, O interface {
	*T
	Object
}](version schema.GroupVersion, plural string, namespaced bool) Resource {
	return Resource{
		GroupVersionKind: version.WithKind(reflect.TypeFor[T]().Name()), Plural: plural, Namespaced: namespaced,
		New: func() Object { return O(new(T)) },
	}
}

var karpenterVersion = schema.GroupVersion{Group: apis.Group, Version: "v1"}

// Kinds lists what a Store takes.
var Kinds = []Resource{
	resourceOf[karpv1.NodePool](karpenterVersion, "nodepools", false),
	resourceOf[karpv1.NodeClaim](karpenterVersion, "nodeclaims", false),
	resourceOf[corev1.Node](corev1.SchemeGroupVersion, "nodes", false),
	resourceOf[corev1.Pod](corev1.SchemeGroupVersion, "pods", true),
	resourceOf[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces", false),
	resourceOf[corev1.PersistentVolume](corev1.SchemeGroupVersion, "persistentvolumes", false),
	resourceOf[corev1.PersistentVolumeClaim](corev1.SchemeGroupVersion, "persistentvolumeclaims", true),
	resourceOf[corev1.Event](corev1.SchemeGroupVersion, "events", true),
	resourceOf[storagev1.CSINode](storagev1.SchemeGroupVersion, "csinodes", false),
	resourceOf[policyv1.PodDisruptionBudget](policyv1.SchemeGroupVersion, "poddisruptionbudgets", true),
	resourceOf[appsv1.DaemonSet](appsv1.SchemeGroupVersion, "daemonsets", true),
	resourceOf[appsv1.Deployment](appsv1.SchemeGroupVersion, "deployments", true),
	resourceOf[appsv1.ReplicaSet](appsv1.SchemeGroupVersion, "replicasets", true),
	resourceOf[appsv1.StatefulSet](appsv1.SchemeGroupVersion, "statefulsets", true),
	resourceOf[rotationv1.RotationPolicy](rotationv1.GroupVersion, "rotationpolicies", false),
	resourceOf[v1alpha1.Move](v1alpha1.GroupVersion, "moves", false),
	resourceOf[v1alpha1.Brake](v1alpha1.GroupVersion, "brakes", false),
	resourceOf[v1alpha1.ConsolidationPolicy](v1alpha1.GroupVersion, "consolidationpolicies", false),
	resourceOf[v1alpha1.LiveConfig](v1alpha1.GroupVersion, "liveconfigs", true),
}
