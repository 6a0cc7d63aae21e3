package kit

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/fake"
	listersv1 "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/endpointslice"
	endpointutil "k8s.io/endpointslice/util"
)

// served reports whether the Service's EndpointSlices hold a ready endpoint. The API server refuses loopback addresses
// in a slice, and the sandbox's Pods have no others, so Kubernetes' own reconciler writes the slices into memory.
func served(service *corev1.Service, pods map[string]*corev1.Pod) (bool, error) {
	selector := labels.SelectorFromSet(service.Spec.Selector)
	var selected []*corev1.Pod
	for _, pod := range pods {
		if selector.Matches(labels.Set(pod.Labels)) {
			selected = append(selected, pod)
		}
	}
	memory := fake.NewSimpleClientset()
	reconciler := endpointslice.NewReconciler(memory, anyNode{}, int32(len(selected)+1), endpointutil.NewEndpointSliceTracker(), nil, &record.FakeRecorder{}, "sandbox")
	if err := reconciler.Reconcile(logr.Discard(), service, selected, nil, time.Time{}); err != nil {
		return false, err
	}
	written, err := memory.DiscoveryV1().EndpointSlices(service.Namespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(written.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready })
	}), nil
}

// anyNode stands in for the Nodes, from which the reconciler takes only an endpoint's zone.
type anyNode struct{ listersv1.NodeLister }

func (anyNode) Get(name string) (*corev1.Node, error) {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
}
