package fleet

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// Zones are the zones in which every type is offered.
var Zones = []string{"zone-a", "zone-b", "zone-c"}

// born is when every generated object was created.
var born = metav1.NewTime(time.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC))

// Machine is a ready node with its NodeClaim and its DaemonSet Pods.
type Machine struct {
	Node    *corev1.Node
	Claim   *karpv1.NodeClaim
	Daemons []*corev1.Pod
}

// Objects returns the NodeClaim, the Node and the Pods.
func (m Machine) Objects() []client.Object {
	return append([]client.Object{m.Claim, m.Node}, objects(m.Daemons)...)
}

// Launch returns the on-demand machine that the pool would bring up. It does not add it to the cluster.
func (c *Cluster) Launch(name string, pool *karpv1.NodePool, t Type, zone string) Machine {
	template := pool.Spec.Template
	labels := t.Labels()
	maps.Copy(labels, template.Labels)
	labels[karpv1.NodePoolLabelKey], labels[corev1.LabelTopologyZone] = pool.Name, zone
	providerID := "kwok://" + name

	claim := &karpv1.NodeClaim{TypeMeta: kind("karpenter.sh/v1", "NodeClaim"), ObjectMeta: meta("", name+"-claim", maps.Clone(labels))}
	claim.Spec = karpv1.NodeClaimSpec{
		Taints: template.Spec.Taints, Requirements: template.Spec.Requirements,
		NodeClassRef: template.Spec.NodeClassRef, ExpireAfter: template.Spec.ExpireAfter,
	}
	claim.Status = karpv1.NodeClaimStatus{
		NodeName: name, ProviderID: providerID, LastPodEventTime: born,
		Capacity: withDisk(t.Capacity), Allocatable: withDisk(t.Allocatable),
	}
	claim.Status.Conditions = holding(karpv1.ConditionTypeLaunched, karpv1.ConditionTypeRegistered,
		karpv1.ConditionTypeInitialized, karpv1.ConditionTypeConsolidatable, status.ConditionReady)

	labels[corev1.LabelHostname], labels[karpv1.NodeRegisteredLabelKey], labels[karpv1.NodeInitializedLabelKey] = name, "true", "true"
	node := &corev1.Node{
		TypeMeta: kind("v1", "Node"), ObjectMeta: meta("", name, labels),
		Spec: corev1.NodeSpec{ProviderID: providerID, Taints: template.Spec.Taints},
		Status: corev1.NodeStatus{
			Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable, Conditions: healthy,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo:  corev1.NodeSystemInfo{Architecture: t.Arch, OperatingSystem: "linux", KubeletVersion: "v1.36.3"},
		},
	}
	machine := Machine{Node: node, Claim: claim}
	for _, set := range c.DaemonSets {
		if pod := daemonPod(set, node); pod != nil {
			machine.Daemons = append(machine.Daemons, pod)
		}
	}
	return machine
}

// Labels returns the labels that every node of the type has.
func (t Type) Labels() map[string]string {
	return map[string]string{
		corev1.LabelInstanceTypeStable: t.Name, corev1.LabelArchStable: t.Arch, corev1.LabelOSStable: "linux",
		karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand,
	}
}

// AllowedBy returns the types that meet the pool's requirements.
func (c Catalog) AllowedBy(pool *karpv1.NodePool) Catalog {
	required := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
	return slices.DeleteFunc(slices.Clone(c), func(t Type) bool {
		return required.Intersects(scheduling.NewLabelRequirements(t.Labels())) != nil
	})
}

// daemonPod returns nil if the DaemonSet does not run on the node.
func daemonPod(set *appsv1.DaemonSet, node *corev1.Node) *corev1.Pod {
	pod := runningPod(set.Namespace, set.Name+"-"+node.Name, owner("DaemonSet", set.Namespace, set.Name), &set.Spec.Template, node.Name)
	if selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !selected || scheduling.Taints(node.Spec.Taints).ToleratesPod(pod) != nil {
		return nil
	}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
		}}},
	}}}
	return pod
}

var healthy = []corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", LastHeartbeatTime: born, LastTransitionTime: born},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", LastHeartbeatTime: born, LastTransitionTime: born},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", LastHeartbeatTime: born, LastTransitionTime: born},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: born, LastTransitionTime: born},
}

func holding(names ...string) []status.Condition {
	var conditions []status.Condition
	for _, name := range names {
		conditions = append(conditions, status.Condition{Type: name, Status: metav1.ConditionTrue, Reason: name, LastTransitionTime: born})
	}
	return conditions
}

func withDisk(size Size) corev1.ResourceList {
	list := size.List()
	list[corev1.ResourceEphemeralStorage] = resource.MustParse("20Gi")
	return list
}

func kind(apiVersion, name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: name}
}

func meta(namespace, name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: labels,
		UID: uid(namespace, name), CreationTimestamp: born, ResourceVersion: "1",
	}
}

func uid(namespace, name string) types.UID {
	sum := sha256.Sum256([]byte(namespace + "/" + name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}
