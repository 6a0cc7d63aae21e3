package explain_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// now is a Wednesday.
var now = time.Date(2030, time.January, 9, 12, 0, 0, 0, time.UTC)

// Type cN has N CPUs, costs N on demand and half of that as spot.
const prices = `instance_type,arch,cpu,memory,allocatable_cpu,allocatable_memory,pods,on_demand_price,spot_price
c1,amd64,1,8Gi,1,8Gi,20,1,0.5
c2,amd64,2,8Gi,2,8Gi,20,2,1
c4,amd64,4,8Gi,4,8Gi,20,4,2
c8,amd64,8,8Gi,8,8Gi,20,8,4
`

// scene starts as node a, a c4 whose one Pod of 1 CPU fits on b, a c4 that is protected. So a goes.
type scene struct {
	objects  []snapshot.Object
	pool     *karpv1.NodePool
	a, b     machine
	pod      *corev1.Pod
	prices   string
	settings simulate.Options
}

type machine struct {
	*corev1.Node
	claim *karpv1.NodeClaim
}

func newScene() *scene {
	s := &scene{prices: prices, settings: simulate.Options{Now: now}}
	s.pool = s.addPool("main")
	s.a, s.b = s.addNode("a", 4), s.addNode("b", 4)
	s.b.Annotations = protected("true")
	s.pod = s.addPod("web-1", "a", "1")
	return s
}

func protected(value string) map[string]string {
	return map[string]string{karpv1.DoNotDisruptAnnotationKey: value}
}

func holds(name string) status.Condition {
	return status.Condition{Type: name, Status: metav1.ConditionTrue, Reason: "Because", LastTransitionTime: metav1.NewTime(now.Add(-24 * time.Hour))}
}

func in(key string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
	return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func (s *scene) add(object snapshot.Object) { s.objects = append(s.objects, object) }

func (s *scene) addPool(name string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
	pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements, in(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand))
	s.add(pool)
	return pool
}

func (s *scene) require(requirement karpv1.NodeSelectorRequirementWithMinValues) {
	s.pool.Spec.Template.Spec.Requirements = append(s.pool.Spec.Template.Spec.Requirements, requirement)
}

func (s *scene) addNode(name string, cpus int) machine {
	labels := map[string]string{
		karpv1.NodePoolLabelKey: "main", karpv1.NodeInitializedLabelKey: "true", karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand,
		corev1.LabelInstanceTypeStable: fmt.Sprint("c", cpus), corev1.LabelTopologyZone: "east", corev1.LabelArchStable: "amd64", corev1.LabelHostname: name,
	}
	size := corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(cpus)), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("20")}
	m := machine{
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{ProviderID: name},
			Status: corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		},
		&karpv1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name + "-claim", Labels: maps.Clone(labels), CreationTimestamp: metav1.NewTime(now.Add(-24 * time.Hour))},
			Status:     karpv1.NodeClaimStatus{ProviderID: name, Conditions: []status.Condition{holds(karpv1.ConditionTypeInitialized)}},
		},
	}
	s.add(m.Node)
	s.add(m.claim)
	return m
}

func (s *scene) addPod(name, node, cpu string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": name[:3]},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name[:3], Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(now.Add(-time.Hour))),
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	request(pod, cpu)
	s.add(pod)
	return pod
}

func request(pod *corev1.Pod, cpu string) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(cpu)}
}

var web = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}

func (s *scene) addPDB(name string, expected, desired, healthy int32) {
	s.add(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: web},
		Status: policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, DesiredHealthy: desired, CurrentHealthy: healthy, DisruptionsAllowed: max(0, healthy-desired)},
	})
}

// fill leaves b no room, so that a can only be replaced.
func (s *scene) fill() { s.addPod("big-1", "b", "4") }

// stuck leaves a neither room elsewhere nor a cheaper type.
func (s *scene) stuck() {
	s.fill()
	request(s.pod, "3")
}

func (s *scene) drift() {
	s.a.claim.Status.Conditions = append(s.a.claim.Status.Conditions, holds(karpv1.ConditionTypeDrifted))
}

func (s *scene) spot() {
	s.fill()
	s.a.Labels[karpv1.CapacityTypeLabelKey] = karpv1.CapacityTypeSpot
	s.pool.Spec.Template.Spec.Requirements[0] = in(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot)
}

func (s *scene) explainer(t *testing.T) (*explain.Explainer, *snapshot.Snapshot) {
	t.Helper()
	var parsed *catalog.Catalog
	if s.prices != "" {
		var err error
		if parsed, err = catalog.Parse("prices.csv", []byte(s.prices)); err != nil {
			t.Fatal(err)
		}
	}
	snap := snapshot.Of(s.objects...)
	return explain.New(snap, parsed, s.settings), snap
}

func (s *scene) explain(t *testing.T) explain.Node {
	t.Helper()
	explainer, snap := s.explainer(t)
	return explainer.Node(snap.Nodes[0])
}
