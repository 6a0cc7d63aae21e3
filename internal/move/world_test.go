package move_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	nodeCPU   = 4000
	poolName  = "pool"
	appSpace  = "apps"
	homeSpace = "belay"
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
)

var epoch = time.Date(2027, time.March, 1, 2, 0, 0, 0, time.UTC)

// world is a small cluster in memory: the API server's part. Stored objects are never changed, only replaced.
type world struct {
	now     time.Time
	version int
	store   *snapshot.Store

	pool   *karpv1.NodePool
	nodes  map[string]*corev1.Node
	claims map[string]*karpv1.NodeClaim
	pods   map[string]*corev1.Pod
	moves  map[string]*v1alpha1.Move
	apps   []*app

	// badImage keeps Pods on the nodes launched from now on from becoming Ready.
	badImage   bool
	broken     map[string]bool
	noCapacity bool
}

// app is a Deployment or StatefulSet.
type app struct {
	name     string
	kind     snapshot.Kind
	replicas int
	cpu      int64
	// maxUnavailable is its PDB's, or negative for none.
	maxUnavailable int
	annotations    map[string]string
	pdbStatus      policyv1.PodDisruptionBudgetStatus
}

func newWorld() *world {
	w := &world{
		now: epoch, store: snapshot.NewStore(), broken: map[string]bool{},
		nodes: map[string]*corev1.Node{}, claims: map[string]*karpv1.NodeClaim{}, pods: map[string]*corev1.Pod{}, moves: map[string]*v1alpha1.Move{},
	}
	w.put(&karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: poolName}})
	return w
}

func (w *world) put(object snapshot.Object) {
	w.version++
	object.SetResourceVersion(strconv.Itoa(w.version))
	if object.GetUID() == "" {
		object.SetUID(types.UID("uid-" + strconv.Itoa(w.version)))
		object.SetCreationTimestamp(metav1.NewTime(w.now))
	}
	switch o := object.(type) {
	case *karpv1.NodePool:
		w.pool = o
	case *corev1.Node:
		w.nodes[o.Name] = o
	case *karpv1.NodeClaim:
		w.claims[o.Name] = o
	case *corev1.Pod:
		w.pods[o.Name] = o
	case *v1alpha1.Move:
		w.moves[o.Name] = o
	}
	w.store.Put(object)
}

func (w *world) remove(object snapshot.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		delete(w.nodes, o.Name)
	case *karpv1.NodeClaim:
		delete(w.claims, o.Name)
	case *corev1.Pod:
		delete(w.pods, o.Name)
	}
	w.store.Delete(object)
}

func edit[T interface {
	snapshot.Object
	DeepCopy() T
}](w *world, object T, change func(T)) {
	next := object.DeepCopy()
	change(next)
	w.put(next)
}

func inOrder[T snapshot.Object](objects map[string]T) []T {
	return slices.SortedFunc(maps.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

func cpu(milli int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milli, resource.DecimalSI)}
}

func (w *world) addClaim(name string, requirements ...karpv1.NodeSelectorRequirementWithMinValues) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: poolName}}}
	claim.Spec.Requirements, claim.Status.ProviderID = requirements, name
	w.put(claim)
	return claim
}

// addNode gives a claim its Node, which has the same name.
func (w *world) addNode(claim *karpv1.NodeClaim) {
	size := cpu(nodeCPU)
	size[corev1.ResourcePods] = resource.MustParse("20")
	w.broken[claim.Name] = w.badImage
	w.put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Annotations: map[string]string{"example.com/own": "x"}, Labels: map[string]string{
			karpv1.NodePoolLabelKey: poolName, karpv1.NodeInitializedLabelKey: "true", corev1.LabelHostname: claim.Name, corev1.LabelTopologyZone: "a",
		}},
		Spec: corev1.NodeSpec{ProviderID: claim.Name},
		Status: corev1.NodeStatus{
			Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
}

func (w *world) saveApp(a *app) {
	if !slices.Contains(w.apps, a) {
		w.apps = append(w.apps, a)
	}
	meta := metav1.ObjectMeta{Namespace: appSpace, Name: a.name}
	replicas := new(int32(a.replicas))
	if a.kind == snapshot.KindStatefulSet {
		w.put(&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas}})
		return
	}
	w.put(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas}})
	set := &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: replicas}}
	set.OwnerReferences, set.Spec.Template.Labels = ownedBy(snapshot.KindDeployment, a.name), map[string]string{hashLabel: a.name}
	w.put(set)
}

func ownedBy(kind snapshot.Kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: string(kind), Name: name, Controller: new(true)}}
}

func (w *world) newPod(a *app, ordinal int) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: appSpace, Name: fmt.Sprintf("%s-%d", a.name, ordinal), Labels: map[string]string{"app": a.name},
			Annotations: maps.Clone(a.annotations), OwnerReferences: ownedBy(a.kind, a.name),
		},
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu(a.cpu)}}}},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	if a.kind == snapshot.KindDeployment {
		pod.Name, pod.Labels[hashLabel], pod.OwnerReferences = fmt.Sprintf("%s-%04d", a.name, w.version), a.name, ownedBy(snapshot.KindReplicaSet, a.name)
	}
	return pod
}

func (w *world) podsWhere(test func(*corev1.Pod) bool) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range w.pods {
		if test(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (w *world) occupants(node string) []*corev1.Pod {
	return w.podsWhere(func(p *corev1.Pod) bool {
		return p.Spec.NodeName == node && !isPlaceholder(p) && p.Status.Phase != corev1.PodSucceeded
	})
}

func (w *world) readyCount(a *app) int {
	n := 0
	for _, pod := range w.pods {
		if pod.Labels["app"] == a.name && isReady(pod) {
			n++
		}
	}
	return n
}

func (w *world) appOf(pod *corev1.Pod) *app {
	if i := slices.IndexFunc(w.apps, func(a *app) bool { return a.name == pod.Labels["app"] }); i >= 0 {
		return w.apps[i]
	}
	return nil
}

func (w *world) free(node string, countPlaceholders bool) int64 {
	free := int64(nodeCPU)
	for _, pod := range w.pods {
		if pod.Spec.NodeName == node && (countPlaceholders || !isPlaceholder(pod)) {
			free -= cpuOf(pod)
		}
	}
	return free
}

func cpuOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func isPlaceholder(pod *corev1.Pod) bool { return pod.Namespace == homeSpace }

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Type == corev1.PodReady
}

// mayEvict is the Eviction API's check of the PDB.
func (w *world) mayEvict(pod *corev1.Pod) bool {
	a := w.appOf(pod)
	return a == nil || a.maxUnavailable < 0 || !isReady(pod) || w.readyCount(a) > a.replicas-a.maxUnavailable
}

func (w *world) terminate(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" || isPlaceholder(pod) {
		w.remove(pod)
	} else if pod.DeletionTimestamp == nil {
		edit(w, pod, func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(w.now)) })
	}
}

func (w *world) deleteClaim(claim *karpv1.NodeClaim) {
	if claim.DeletionTimestamp == nil {
		edit(w, claim, func(c *karpv1.NodeClaim) { c.DeletionTimestamp = new(metav1.NewTime(w.now)) })
	}
}
