package kit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// list does not use the test's context, which is over by the time that a failed test is described.
func (s *Scenario) list(list client.ObjectList, options ...client.ListOption) {
	s.T.Helper()
	s.Must(s.Env.Client.List(context.Background(), list, options...))
}

// Selector returns the labels of the scenario's NodePools, NodeClaims and Nodes.
func (s *Scenario) Selector() map[string]string { return map[string]string{ScenarioLabel: s.Name} }

// Nodes returns the scenario's Nodes, by name.
func (s *Scenario) Nodes() []corev1.Node {
	s.T.Helper()
	var nodes corev1.NodeList
	s.list(&nodes, client.MatchingLabels(s.Selector()))
	return nodes.Items
}

// NodeNames returns the names of the scenario's Nodes, in order.
func (s *Scenario) NodeNames() []string {
	s.T.Helper()
	var names []string
	for _, node := range s.Nodes() {
		names = append(names, node.Name)
	}
	return names
}

// Node returns a Node that must exist.
func (s *Scenario) Node(name string) *corev1.Node {
	s.T.Helper()
	var node corev1.Node
	s.Must(s.Env.Client.Get(s.T.Context(), client.ObjectKey{Name: name}, &node))
	return &node
}

// Claims returns the scenario's NodeClaims, by name.
func (s *Scenario) Claims() []karpv1.NodeClaim {
	s.T.Helper()
	var claims karpv1.NodeClaimList
	s.list(&claims, client.MatchingLabels(s.Selector()))
	return claims.Items
}

// ClaimOf returns the NodeClaim of a Node.
func (s *Scenario) ClaimOf(node string) *karpv1.NodeClaim {
	s.T.Helper()
	var claim karpv1.NodeClaim
	s.Must(s.Env.Client.Get(s.T.Context(), client.ObjectKey{Name: strings.TrimPrefix(node, nodePrefix)}, &claim))
	return &claim
}

// nodePrefix and the NodeClaim's name make the name of a Node.
const nodePrefix = "node-"

// Pods returns the Pods in the scenario's namespace: all of them, or those of the named workloads.
func (s *Scenario) Pods(apps ...string) []corev1.Pod {
	s.T.Helper()
	var pods corev1.PodList
	s.list(&pods, client.InNamespace(s.Name))
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return len(apps) > 0 && !slices.Contains(apps, p.Labels[AppLabel]) })
}

// PodsOn returns the scenario's Pods on a Node, terminating ones included.
func (s *Scenario) PodsOn(node string) []corev1.Pod {
	s.T.Helper()
	return slices.DeleteFunc(s.Pods(), func(p corev1.Pod) bool { return p.Spec.NodeName != node })
}

// Ready reports whether the Pod is Ready and not terminating.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Unschedulable reports whether the scheduler has found no node for the Pod.
func Unschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

// owns reports whether a Node's or a NodeClaim's name comes from one of the scenario's pools, even if it is gone.
func (s *Scenario) owns(name string) bool {
	name = strings.TrimPrefix(name, nodePrefix)
	return slices.Contains(s.poolNames(), name[:max(0, strings.LastIndexByte(name, '-'))])
}

func (s *Scenario) poolNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pools)
}

// Moves returns the Moves that retire the scenario's nodes, oldest first.
func (s *Scenario) Moves() []v1alpha1.Move {
	s.T.Helper()
	var all v1alpha1.MoveList
	s.list(&all)
	moves := slices.DeleteFunc(all.Items, func(m v1alpha1.Move) bool { return !slices.ContainsFunc(m.Spec.Retire, s.owns) })
	slices.SortStableFunc(moves, func(a, b v1alpha1.Move) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return moves
}

// Placeholders returns the placeholder Pods of the scenario's Moves, and any others that are meant for its nodes.
func (s *Scenario) Placeholders() []corev1.Pod {
	s.T.Helper()
	var pods corev1.PodList
	s.list(&pods, client.HasLabels{v1alpha1.PlaceholderLabel})
	moves := s.Moves()
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
		return !s.owns(p.Spec.NodeName) && !slices.Contains(s.poolNames(), p.Labels[karpv1.NodePoolLabelKey]) &&
			!slices.ContainsFunc(moves, func(m v1alpha1.Move) bool { return m.Name == p.Annotations[v1alpha1.MoveAnnotation] })
	})
}

// Events returns the Events about the scenario's objects: all of them, or those with one of the reasons.
func (s *Scenario) Events(reasons ...string) []corev1.Event {
	s.T.Helper()
	var options []client.ListOption
	if len(reasons) == 1 {
		options = append(options, client.MatchingFields{"reason": reasons[0]})
	}
	var events corev1.EventList
	s.list(&events, options...)
	names := append(s.poolNames(), s.Name)
	for _, move := range s.Moves() {
		names = append(names, move.Name)
	}
	return slices.DeleteFunc(events.Items, func(e corev1.Event) bool {
		about := e.InvolvedObject
		ours := about.Namespace == s.Name || s.owns(about.Name) || slices.Contains(names, about.Name)
		return !ours || len(reasons) > 0 && !slices.Contains(reasons, e.Reason)
	})
}

// AwaitEvent waits for an Event with the reason whose message holds the text.
func (s *Scenario) AwaitEvent(reason, text string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("a %s Event says %q", reason, text), func() bool {
		return slices.ContainsFunc(s.Events(reason), func(e corev1.Event) bool { return strings.Contains(e.Message, text) })
	})
}

// Settle waits until every Deployment and StatefulSet is Ready, no Pod is pending or terminating, every PDB is up to
// date and every node is initialized. It returns the names of the Nodes.
func (s *Scenario) Settle() []string {
	s.T.Helper()
	s.Await("the scenario has settled", s.Settled)
	return s.NodeNames()
}

// Settled returns what Settle would wait for now, or nil.
func (s *Scenario) Settled() error {
	for _, check := range []func() error{s.workloadsSettled, s.nodesSettled, s.budgetsSettled} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scenario) workloadsSettled() error {
	var deployments appsv1.DeploymentList
	s.list(&deployments, client.InNamespace(s.Name))
	for _, d := range deployments.Items {
		if want := *d.Spec.Replicas; d.Status.ObservedGeneration != d.Generation || d.Status.ReadyReplicas != want || d.Status.UpdatedReplicas != want {
			return fmt.Errorf("%d of %d replicas of %s are ready", d.Status.ReadyReplicas, want, d.Name)
		}
	}
	var sets appsv1.StatefulSetList
	s.list(&sets, client.InNamespace(s.Name))
	for _, set := range sets.Items {
		if set.Status.ReadyReplicas != *set.Spec.Replicas {
			return fmt.Errorf("%d of %d replicas of %s are ready", set.Status.ReadyReplicas, *set.Spec.Replicas, set.Name)
		}
	}
	for _, pod := range s.Pods() {
		if pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil {
			return fmt.Errorf("%s is pending or terminating", pod.Name)
		}
	}
	return nil
}

func (s *Scenario) nodesSettled() error {
	claims := s.Claims()
	for _, claim := range claims {
		if claim.DeletionTimestamp != nil || !claim.StatusConditions().IsTrue(karpv1.ConditionTypeInitialized) {
			return fmt.Errorf("NodeClaim %s is coming or going", claim.Name)
		}
	}
	if nodes := s.Nodes(); len(nodes) != len(claims) {
		return fmt.Errorf("there are %d Nodes for %d NodeClaims", len(nodes), len(claims))
	}
	var pools karpv1.NodePoolList
	s.list(&pools, client.MatchingLabels(s.Selector()))
	for _, pool := range pools.Items {
		others := func(c karpv1.NodeClaim) bool { return c.Labels[karpv1.NodePoolLabelKey] != pool.Name }
		if count := len(slices.DeleteFunc(slices.Clone(claims), others)); pool.Spec.Replicas != nil && int64(count) != *pool.Spec.Replicas {
			return fmt.Errorf("pool %s has %d of %d replicas", pool.Name, count, *pool.Spec.Replicas)
		}
	}
	return nil
}

func (s *Scenario) budgetsSettled() error {
	var budgets policyv1.PodDisruptionBudgetList
	s.list(&budgets, client.InNamespace(s.Name))
	for _, budget := range budgets.Items {
		if budget.Status.ObservedGeneration != budget.Generation || budget.Status.CurrentHealthy != healthy(&budget, s.Pods()) {
			return fmt.Errorf("PDB %s is not up to date", budget.Name)
		}
	}
	return nil
}

func healthy(budget *policyv1.PodDisruptionBudget, pods []corev1.Pod) int32 {
	var count int32
	for i := range pods {
		if Ready(&pods[i]) && covers(budget, &pods[i]) {
			count++
		}
	}
	return count
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}
