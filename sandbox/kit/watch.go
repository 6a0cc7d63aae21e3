package kit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Measure is what a scenario's workloads have gone through, as seen in the API.
type Measure struct {
	// Waiting is the time that Pods have spent without a node, added up.
	Waiting time.Duration
	// ReadyLost is the time that replicas were missing, added up, against those that were Ready at the start.
	ReadyLost time.Duration
	// Outage is the time that Services have had no ready endpoint, added up.
	Outage time.Duration
	// Launches counts the nodes that Karpenter has launched.
	Launches int
	// Stopped counts the Pods that were evicted or deleted, DaemonSets' aside.
	Stopped int
	// Unschedulable counts the Pods that the scheduler found no node for, DaemonSets' aside.
	Unschedulable int
	// MostMissing is the most replicas that one workload has been short of at a time.
	MostMissing int
	// Breaches names each Ready Pod that was stopped although its PDB then had too few healthy ones.
	Breaches []string
}

// Watcher measures a scenario from outside the operator.
type Watcher struct {
	scenario *Scenario

	mu       sync.Mutex
	pods     map[string]*corev1.Pod
	budgets  map[string]*policyv1.PodDisruptionBudget
	services map[string]*corev1.Service
	launched map[types.UID]bool
	refused  map[types.UID]bool
	// wanted holds each workload's Ready replicas at the start.
	wanted  map[string]int
	since   time.Time
	measure Measure
	err     error
}

// Watch starts measuring. Call it once the scenario has settled.
func (s *Scenario) Watch() *Watcher {
	s.T.Helper()
	w := &Watcher{
		scenario: s, pods: map[string]*corev1.Pod{}, budgets: map[string]*policyv1.PodDisruptionBudget{},
		services: map[string]*corev1.Service{}, launched: map[types.UID]bool{}, refused: map[types.UID]bool{},
	}
	informers, err := cache.New(s.Env.Config, cache.Options{
		Mapper:            s.Env.Client.RESTMapper(),
		DefaultNamespaces: map[string]cache.Config{s.Name: {}},
		ByObject:          map[client.Object]cache.ByObject{&karpv1.NodeClaim{}: {Label: labels.SelectorFromSet(s.Selector())}},
	})
	s.Must(err)
	ctx, cancel := context.WithCancel(s.T.Context())
	s.T.Cleanup(cancel)
	var synced []toolscache.InformerSynced
	for _, kind := range []client.Object{&corev1.Pod{}, &policyv1.PodDisruptionBudget{}, &corev1.Service{}, &karpv1.NodeClaim{}} {
		informer, err := informers.GetInformer(ctx, kind)
		s.Must(err)
		handle, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { w.observe(object, false) },
			UpdateFunc: func(_, object any) { w.observe(object, false) },
			DeleteFunc: func(object any) { w.observe(object, true) },
		})
		s.Must(err)
		synced = append(synced, handle.HasSynced)
	}
	go func() { _ = informers.Start(ctx) }()
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		s.Must(ctx.Err())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted, w.measure, w.since = w.readyReplicas(), Measure{}, time.Now()
	return w
}

// Measure returns the figures so far, once the watcher has seen the Pods and nodes that exist now.
func (w *Watcher) Measure() Measure {
	s := w.scenario
	s.T.Helper()
	s.Eventually("the watcher has caught up", func() bool { return w.knows(s.Pods(), s.Claims()) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance()
	s.Must(w.err)
	measure := w.measure
	measure.Breaches = slices.Clone(measure.Breaches)
	return measure
}

func (w *Watcher) knows(pods []corev1.Pod, claims []karpv1.NodeClaim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(pods) == len(w.pods) &&
		!slices.ContainsFunc(pods, func(p corev1.Pod) bool {
			return w.pods[p.Name] == nil || w.pods[p.Name].ResourceVersion != p.ResourceVersion
		}) &&
		!slices.ContainsFunc(claims, func(c karpv1.NodeClaim) bool { return c.Status.ProviderID != "" && !w.launched[c.UID] })
}

func (w *Watcher) observe(object any, gone bool) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance()
	switch object := object.(type) {
	case *corev1.Pod:
		w.observePod(object, gone)
	case *policyv1.PodDisruptionBudget:
		keep(w.budgets, object, gone)
	case *corev1.Service:
		keep(w.services, object, gone)
	case *karpv1.NodeClaim:
		if object.Status.ProviderID != "" && !w.launched[object.UID] {
			w.launched[object.UID] = true
			w.measure.Launches++
		}
	}
}

func keep[O client.Object](objects map[string]O, object O, gone bool) {
	if gone {
		delete(objects, object.GetName())
	} else {
		objects[object.GetName()] = object
	}
}

func (w *Watcher) observePod(pod *corev1.Pod, gone bool) {
	if isDaemon(pod) {
		keep(w.pods, pod, gone)
		return
	}
	before := w.pods[pod.Name]
	keep(w.pods, pod, gone)
	if !w.refused[pod.UID] && Unschedulable(pod) {
		w.refused[pod.UID] = true
		w.measure.Unschedulable++
	}
	if before == nil || before.DeletionTimestamp != nil || before.Status.Phase == corev1.PodSucceeded || !gone && pod.DeletionTimestamp == nil {
		return
	}
	w.measure.Stopped++
	for _, budget := range w.budgets {
		if !Ready(before) || !covers(budget, before) {
			continue
		}
		var left int32
		for _, other := range w.pods {
			if Ready(other) && covers(budget, other) {
				left++
			}
		}
		if left < budget.Status.DesiredHealthy {
			w.measure.Breaches = append(w.measure.Breaches, fmt.Sprintf("%s left PDB %s with %d of %d", pod.Name, budget.Name, left, budget.Status.DesiredHealthy))
		}
	}
}

// advance charges the time since the last change to the state that has held meanwhile.
func (w *Watcher) advance() {
	now := time.Now()
	elapsed := now.Sub(w.since)
	w.since = now
	if w.wanted == nil {
		return
	}
	for _, pod := range w.pods {
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !isDaemon(pod) {
			w.measure.Waiting += elapsed
		}
	}
	ready := w.readyReplicas()
	for app, wanted := range w.wanted {
		missing := max(0, wanted-ready[app])
		w.measure.ReadyLost += time.Duration(missing) * elapsed
		w.measure.MostMissing = max(w.measure.MostMissing, missing)
	}
	for _, service := range w.services {
		up, err := served(service, w.pods)
		w.err = cmp.Or(w.err, err)
		if !up {
			w.measure.Outage += elapsed
		}
	}
}

func (w *Watcher) readyReplicas() map[string]int {
	ready := map[string]int{}
	for _, pod := range w.pods {
		if Ready(pod) && !isDaemon(pod) {
			ready[pod.Labels[AppLabel]]++
		}
	}
	return ready
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
