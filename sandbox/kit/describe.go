package kit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// Describe returns the scenario's state for a person: its nodes, Pods, Moves and Events, and what was logged about it.
func (s *Scenario) Describe() string {
	var out strings.Builder
	fmt.Fprintf(&out, "scenario %s at %s\n", s.Name, time.Now().UTC().Format(time.TimeOnly))
	for _, claim := range s.Claims() {
		fmt.Fprintf(&out, "NodeClaim %s node=%s deleting=%t\n", claim.Name, claim.Status.NodeName, claim.DeletionTimestamp != nil)
	}
	for _, node := range s.Nodes() {
		fmt.Fprintf(&out, "Node %s %s %s cordoned=%t taints=%d marks=%v\n", node.Name, node.Labels[corev1.LabelInstanceTypeStable],
			node.Labels[corev1.LabelTopologyZone], node.Spec.Unschedulable, len(node.Spec.Taints), marksOn(&node))
	}
	for _, pod := range last(30, append(s.Pods(), s.Placeholders()...)) {
		fmt.Fprintf(&out, "Pod %s/%s node=%s %s ready=%t deleting=%t\n", pod.Namespace, pod.Name, pod.Spec.NodeName,
			pod.Status.Phase, Ready(&pod), pod.DeletionTimestamp != nil)
	}
	for _, move := range last(3, s.Moves()) {
		move.Status.Conditions, move.Status.Pods = nil, last(12, move.Status.Pods)
		status, _ := yaml.Marshal(move.Status)
		fmt.Fprintf(&out, "Move %s %s %v\n%s", move.Name, move.Spec.Reason, move.Spec.Retire, status)
	}
	events := slices.DeleteFunc(s.Events(), func(e corev1.Event) bool {
		return slices.Contains([]string{"Scheduled", "SuccessfulCreate", "ScalingReplicaSet", "RegisteredNode"}, e.Reason)
	})
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, e := range last(25, events) {
		fmt.Fprintf(&out, "Event %s %s %s/%s: %.220s\n", e.CreationTimestamp.UTC().Format(time.TimeOnly), e.Reason, e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message)
	}
	if karpenter := s.Env.Process(cluster.Karpenter); karpenter != nil {
		describeLog(&out, "Karpenter", karpenter.Tail(8, s.Name))
	}
	for _, operator := range s.Env.Operators() {
		describeLog(&out, "operator", operator.Tail(30, s.Name))
		describeLog(&out, "operator", operator.Tail(5, `"error"`))
	}
	return out.String()
}

func describeLog(out *strings.Builder, source, log string) {
	for line := range strings.Lines(log) {
		fmt.Fprintf(out, "%s: %.450s\n", source, strings.TrimSpace(line))
	}
}

func last[E any](count int, all []E) []E { return all[max(0, len(all)-count):] }
