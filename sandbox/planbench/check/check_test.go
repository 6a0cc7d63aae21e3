package check_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/sandbox/planbench/check"
	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

var catalog = fleet.Catalog{machine("two", 2, 2), machine("four", 4, 4), machine("eight", 8, 8), machine("twelve", 12, 12)}

func machine(name string, cpus int64, price float64) fleet.Type {
	size := fleet.Size{MilliCPU: cpus * 1000, MiB: cpus << 11, Pods: 20}
	return fleet.Type{Name: name, Arch: "amd64", Capacity: size, Allocatable: size, Price: price}
}

// scene is three nodes of four CPUs, one in each zone, and a plan that merges their Pods onto one node of eight.
type scene struct {
	*fleet.Cluster
	plan      check.Plan
	move      *check.Move
	minSaving float64
}

func newScene() *scene {
	s := &scene{Cluster: &fleet.Cluster{}, plan: check.Plan{CostBefore: 12, CostAfter: 8, Moves: make([]check.Move, 1)}}
	for _, name := range []string{"main", "other"} {
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
		pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
		s.Add(pool)
	}
	s.move = &s.plan.Moves[0]
	s.move.Launch = []check.Launch{{Name: "new", NodePool: "main", InstanceType: "eight", Zone: "zone-a", CapacityType: "on-demand"}}
	for i, zone := range fleet.Zones {
		node, pod := fmt.Sprint("node-", i), fmt.Sprint("pod-", i)
		s.Add(s.Launch(node, s.Pools[0], catalog[1], zone).Objects()...)
		s.Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: pod, UID: types.UID(pod), Labels: map[string]string{"app": "web"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: fleet.Size{MilliCPU: 2500}.List()}}}},
		})
		s.move.Retire, s.move.Pods = append(s.move.Retire, node), append(s.move.Pods, check.Placement{Pod: "shop/" + pod, To: "new"})
	}
	return s
}

func TestCheck(t *testing.T) {
	web := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	protect := map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
	for fault, spoil := range map[string]func(*scene){
		"":                   func(*scene) {},
		"costBefore":         func(s *scene) { s.plan.CostBefore = 13 },
		"costAfter":          func(s *scene) { s.plan.CostAfter = 7 },
		"launches 12.0000":   func(s *scene) { s.move.Launch[0].InstanceType = "twelve" },
		"saves too little":   func(s *scene) { s.minSaving = 34 },
		"Insufficient cpu":   func(s *scene) { s.move.Launch[0].InstanceType = "four" },
		"is not offered":     func(s *scene) { s.move.Launch[0].Zone = "zone-z" },
		"the name is taken":  func(s *scene) { s.move.Launch[0].Name = "node-0" },
		"is left on node-2":  func(s *scene) { s.move.Pods = s.move.Pods[:2] },
		"no such node stays": func(s *scene) { s.move.Pods[0].To = "node-1" },
		"has such a Pod":     func(s *scene) { s.move.Pods = append(s.move.Pods, s.move.Pods[0]) },
		"already cordoned":   func(s *scene) { s.move.Retire = append(s.move.Retire, "node-0") },
		"move 2: retire":     func(s *scene) { s.plan.Moves = append(s.plan.Moves, *s.move) },
		"budget allows 2":    func(s *scene) { s.Pools[0].Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "50%"}} },
		"trades down":        func(s *scene) { s.Pools[0].Spec.Weight, s.move.Launch[0].NodePool = new(int32(10)), "other" },
		"the pool's limits":  func(s *scene) { s.Pools[0].Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("19")} },
		"WhenEmpty":          func(s *scene) { s.Pools[0].Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty },
		"it has do-not":      func(s *scene) { s.Nodes[1].Annotations = protect },
		"pod-1 has do-not":   func(s *scene) { s.Pods[1].Annotations = protect },
		"has no owner":       func(s *scene) { s.Pods[1].OwnerReferences = nil },
		"NodeAffinity":       func(s *scene) { s.Pods[1].Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "zone-b"} },
		"TaintToleration": func(s *scene) {
			s.Pools[0].Spec.Template.Spec.Taints = []corev1.Taint{{Key: "x", Effect: corev1.TaintEffectNoSchedule}}
		},
		"no pool that consoli": func(s *scene) { s.Pools[0].Spec.Replicas = new(int64(3)) },
		"held by the PDB": func(s *scene) {
			s.Add(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: web}})
		},
		"requirements": func(s *scene) {
			s.Pools[0].Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
				{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"four"}},
			}
		},
		"NodePorts": func(s *scene) {
			for _, pod := range s.Pods {
				pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
			}
		},
		"PodTopologySpread": func(s *scene) {
			s.Pods[1].Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
				{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: web},
			}
		},
		"InterPodAffinity": func(s *scene) {
			s.Pods[0].Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: web}},
			}}
		},
		"VolumeBinding: no matching": func(s *scene) {
			s.Pods[1].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
			s.Add(&corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
				ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data"},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"zone-b"}}},
				}}}},
			}})
		},
	} {
		t.Run(fault, func(t *testing.T) {
			s := newScene()
			spoil(s)
			err := check.Check(t.Context(), s.Cluster, catalog, s.plan, s.minSaving)
			if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
				t.Errorf("got %v, want the fault %q", err, fault)
			}
		})
	}
}
