package peer

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const nodeNameField = "spec.nodeName"

// store is the fake client. Like the informer cache that Karpenter reads in production, it has indexes by namespace
// and by node, and copies what it returns. controller-runtime's fake encodes every object of a kind on each List,
// which would make Karpenter look far slower than it is.
type store struct {
	// Client is nil: a search only reads.
	client.Client
	indexes map[index]map[client.ObjectKey]client.Object
	spent   atomic.Int64
}

// index selects objects of one kind: all of them, those of a namespace, or the Pods of a node.
type index struct {
	kind            string
	namespace, node string
	byNode          bool
}

func kindOf(object runtime.Object) string {
	return strings.TrimSuffix(reflect.TypeOf(object).Elem().Name(), "List")
}

func indexesOf(object client.Object) []index {
	kind := kindOf(object)
	indexes := []index{{kind: kind}, {kind: kind, namespace: object.GetNamespace()}}
	if pod, ok := object.(*corev1.Pod); ok {
		indexes = append(indexes, index{kind: kind, node: pod.Spec.NodeName, byNode: true})
	}
	return indexes
}

func (s *store) add(object client.Object) {
	for _, i := range indexesOf(object) {
		if s.indexes[i] == nil {
			s.indexes[i] = map[client.ObjectKey]client.Object{}
		}
		s.indexes[i][client.ObjectKeyFromObject(object)] = object
	}
}

func (s *store) remove(object client.Object) {
	for _, i := range indexesOf(object) {
		delete(s.indexes[i], client.ObjectKeyFromObject(object))
	}
}

func (s *store) podsOn(node string) []client.Object {
	return slices.Collect(maps.Values(s.indexes[index{kind: "Pod", node: node, byNode: true}]))
}

// objects returns everything, in a fixed order.
func (s *store) objects() []client.Object {
	var all []client.Object
	for i, members := range s.indexes {
		if i == (index{kind: i.kind}) {
			all = slices.AppendSeq(all, maps.Values(members))
		}
	}
	slices.SortFunc(all, func(a, b client.Object) int {
		return strings.Compare(client.ObjectKeyFromObject(a).String(), client.ObjectKeyFromObject(b).String())
	})
	return all
}

func (s *store) timed(start time.Time) { s.spent.Add(int64(time.Since(start))) }

func (s *store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	defer s.timed(time.Now())
	kind := kindOf(into)
	found := s.indexes[index{kind: kind}][key]
	if found == nil {
		// Karpenter asks for PersistentVolumes, which have no namespace, in the Pod's. The cache drops it too.
		found = s.indexes[index{kind: kind}][client.ObjectKey{Name: key.Name}]
	}
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: kind}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found.DeepCopyObject()).Elem())
	return nil
}

func (s *store) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	defer s.timed(time.Now())
	options := (&client.ListOptions{}).ApplyOptions(opts)
	i := index{kind: kindOf(into), namespace: options.Namespace}
	if options.FieldSelector != nil {
		if i.node, i.byNode = options.FieldSelector.RequiresExactMatch(nodeNameField); !i.byNode {
			return apierrors.NewBadRequest("no index for " + options.FieldSelector.String())
		}
	}
	var items []runtime.Object
	for _, object := range s.indexes[i] {
		switch {
		case options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(object.GetLabels())):
		case options.UnsafeDisableDeepCopy != nil && *options.UnsafeDisableDeepCopy:
			items = append(items, object)
		default:
			items = append(items, object.DeepCopyObject())
		}
	}
	return meta.SetList(into, items)
}
