package kit

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// ScenarioLabel holds a scenario's name on its NodePools and their nodes. Its Pods and policies select by it.
const ScenarioLabel = "sandbox.belay.sh/scenario"

// Scenario is one test's share of a cluster: a namespace and NodePools, both named after it. Its methods fail the test
// on any error. When the test ends, what it created is deleted, after being described if the test has failed.
type Scenario struct {
	Env  *Env
	T    T
	Name string

	mu      sync.Mutex
	created []client.Object
	pools   []string
}

// Scenario starts a scenario. Its name is a short DNS label that no other scenario in the cluster has.
func (e *Env) Scenario(t T, name string) *Scenario {
	t.Helper()
	s := &Scenario{Env: e, T: t, Name: name}
	must(t, e.ensureNamespace(t.Context(), name))
	t.Cleanup(s.end)
	return s
}

func (s *Scenario) end() {
	if s.T.Failed() {
		s.T.Logf("%s", s.Describe())
	}
	for _, object := range slices.Backward(s.created) {
		_ = s.Env.Client.Delete(context.Background(), object, client.PropagationPolicy("Background"))
	}
}

// Must fails the test if there is an error.
func (s *Scenario) Must(err error) {
	s.T.Helper()
	must(s.T, err)
}

// Create creates the object, and deletes it when the test ends. A namespaced one goes into the scenario's namespace
// unless it names another.
func (s *Scenario) Create(object client.Object) {
	s.T.Helper()
	s.setNamespace(object)
	s.Must(s.Env.Client.Create(s.T.Context(), object))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created = append(s.created, object)
}

func (s *Scenario) setNamespace(object client.Object) {
	s.T.Helper()
	namespaced, err := s.Env.Client.IsObjectNamespaced(object)
	s.Must(err)
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(s.Name)
	}
}

// CreateYAML creates the objects of a manifest.
func (s *Scenario) CreateYAML(manifest string) {
	s.T.Helper()
	objects, err := cluster.Decode[unstructured.Unstructured]([]byte(manifest))
	s.Must(err)
	for _, object := range objects {
		s.Create(object)
	}
}

// Delete deletes the object, if it still exists.
func (s *Scenario) Delete(object client.Object) {
	s.T.Helper()
	s.Must(client.IgnoreNotFound(s.Env.Client.Delete(s.T.Context(), object)))
}

// Get reads the object again, by its name, and reports whether it exists.
func (s *Scenario) Get(object client.Object) bool {
	s.T.Helper()
	s.setNamespace(object)
	err := s.Env.Client.Get(s.T.Context(), client.ObjectKeyFromObject(object), object)
	s.Must(client.IgnoreNotFound(err))
	return err == nil
}

// Update reads the object again, lets change edit it and writes it, until no other write gets in between.
func (s *Scenario) Update(object client.Object, change func()) {
	s.T.Helper()
	s.update(object, change, func() error { return s.Env.Client.Update(s.T.Context(), object) })
}

// UpdateStatus is Update for the object's status.
func (s *Scenario) UpdateStatus(object client.Object, change func()) {
	s.T.Helper()
	s.update(object, change, func() error { return s.Env.Client.Status().Update(s.T.Context(), object) })
}

func (s *Scenario) update(object client.Object, change func(), write func() error) {
	s.T.Helper()
	for {
		if !s.Get(object) {
			s.T.Fatalf("%T %s does not exist", object, object.GetName())
		}
		change()
		if err := write(); !errors.IsConflict(err) {
			s.Must(err)
			return
		}
	}
}

// Annotate sets an annotation, or removes it if the value is empty.
func (s *Scenario) Annotate(object client.Object, key, value string) {
	s.T.Helper()
	s.Update(object, func() {
		annotations := with(object.GetAnnotations(), key, value)
		if value == "" {
			delete(annotations, key)
		}
		object.SetAnnotations(annotations)
	})
}

func with(entries map[string]string, key, value string) map[string]string {
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}

// KillNode stops a node's kubelet, as a hardware failure would: the Node stays, and is not Ready.
func (s *Scenario) KillNode(name string) {
	s.T.Helper()
	node := s.Node(name)
	s.Update(node, func() { node.Labels[cluster.DeadLabel] = "true" })
	s.UpdateStatus(node, func() {
		for i := range node.Status.Conditions {
			if condition := &node.Status.Conditions[i]; condition.Type == corev1.NodeReady {
				condition.Status, condition.Reason = corev1.ConditionUnknown, "NodeStatusUnknown"
			}
		}
	})
}
