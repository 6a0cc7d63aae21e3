package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// Node is a Node joined with its NodeClaim and its Pods.
type Node struct {
	Name            string
	ResourceVersion string
	Labels          labels.Set
	// Annotations holds only the keys that KeepAnnotation accepts.
	Annotations map[string]string
	ProviderID  string
	Taints      []corev1.Taint
	Cordoned    bool
	Ready       bool
	// Created is the Node's creation time. Expiry counts from the NodeClaim's.
	Created               time.Time
	Capacity, Allocatable Resources
	// VolumeLimits is how many volumes each CSI driver can attach. A driver that is absent has no known limit.
	VolumeLimits map[string]int
	// Claim is nil for a node that Karpenter does not manage.
	Claim *karpv1.NodeClaim
	// Pods are the Pods bound here that are not terminal, by namespace and name.
	Pods []*Pod

	deleting bool
}

func nodeOf(node *corev1.Node) *Node {
	return &Node{
		Name:            node.Name,
		ResourceVersion: node.ResourceVersion,
		Labels:          node.Labels,
		Annotations:     keptAnnotations(node.Annotations),
		ProviderID:      node.Spec.ProviderID,
		Taints:          node.Spec.Taints,
		Cordoned:        node.Spec.Unschedulable,
		Ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
		Created:     node.CreationTimestamp.Time,
		Capacity:    ResourcesOf(node.Status.Capacity),
		Allocatable: ResourcesOf(node.Status.Allocatable),
		deleting:    node.DeletionTimestamp != nil,
	}
}

// Pool returns the name of the node's NodePool, or "".
func (n *Node) Pool() string { return n.Labels[karpv1.NodePoolLabelKey] }

// Zone returns the node's zone, or "".
func (n *Node) Zone() string { return n.Labels[corev1.LabelTopologyZone] }

// InstanceType returns the node's instance type, or "".
func (n *Node) InstanceType() string { return n.Labels[corev1.LabelInstanceTypeStable] }

// CapacityType returns on-demand, spot or reserved, or "".
func (n *Node) CapacityType() string { return n.Labels[karpv1.CapacityTypeLabelKey] }

// Initialized reports whether Karpenter has finished setting the node up.
func (n *Node) Initialized() bool { return n.Labels[karpv1.NodeInitializedLabelKey] == "true" }

// Deleting reports whether the Node or its NodeClaim is being deleted.
func (n *Node) Deleting() bool {
	return n.deleting || n.Claim != nil && n.Claim.DeletionTimestamp != nil
}

// Disrupted reports whether Karpenter has begun to disrupt or drain the node.
func (n *Node) Disrupted() bool {
	return slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey })
}

// InService reports whether the node can take Pods and is not on its way out.
func (n *Node) InService() bool {
	return n.Ready && !n.Cordoned && !n.Deleting() && !n.Disrupted() && (n.Claim == nil || n.Initialized())
}

// Move returns the name of the Move that has locked the node, to retire it or to use its room, or "".
func (n *Node) Move() string { return n.Annotations[v1alpha1.MoveAnnotation] }

// Occupants returns the Pods that keep the node from being empty.
func (n *Node) Occupants() []*Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(p *Pod) bool { return !p.Occupant() })
}
