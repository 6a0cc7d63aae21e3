package move_test

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// actors are the other controllers of the cluster, each reduced to what a Move depends on.
func (w *world) actors() []func() {
	return []func(){w.runKubelets, w.runWorkloads, w.runScheduler, w.runPDBs, w.runLifecycle, w.runProvisioner}
}

func (w *world) runKubelets() {
	for _, pod := range w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName != "" }) {
		switch {
		case pod.DeletionTimestamp != nil || w.nodes[pod.Spec.NodeName] == nil:
			w.remove(pod)
		case pod.Status.Phase == corev1.PodPending:
			edit(w, pod, func(p *corev1.Pod) {
				p.Status = corev1.PodStatus{Phase: corev1.PodRunning}
				if !w.broken[p.Spec.NodeName] {
					p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				}
			})
		}
	}
}

func (w *world) runWorkloads() {
	for _, a := range w.apps {
		if a.kind == snapshot.KindStatefulSet {
			for ordinal := range a.replicas {
				if w.pods[fmt.Sprintf("%s-%d", a.name, ordinal)] == nil {
					w.put(w.newPod(a, ordinal))
				}
			}
			continue
		}
		own := w.podsWhere(func(p *corev1.Pod) bool { return p.Labels[hashLabel] == a.name && p.DeletionTimestamp == nil })
		for range a.replicas - len(own) {
			w.put(w.newPod(a, 0))
		}
		for _, newest := range own[min(a.replicas, len(own)):] {
			w.terminate(newest)
		}
	}
}

func (w *world) runPDBs() {
	for _, a := range w.apps {
		ready, desired := int32(w.readyCount(a)), int32(max(0, a.replicas-a.maxUnavailable))
		status := policyv1.PodDisruptionBudgetStatus{
			ExpectedPods: int32(a.replicas), DesiredHealthy: desired, CurrentHealthy: ready, DisruptionsAllowed: max(0, ready-desired),
		}
		if a.maxUnavailable < 0 || status.String() == a.pdbStatus.String() {
			continue
		}
		a.pdbStatus = status
		w.put(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: appSpace, Name: a.name}, Status: status,
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}}},
		})
	}
}

func roleOf(pod *corev1.Pod) move.Role { return move.Role(pod.Labels[v1alpha1.PlaceholderLabel]) }

func (w *world) admits(node *corev1.Node, pod *corev1.Pod) bool {
	if node.Spec.Unschedulable || len(node.Spec.Taints) > 0 {
		return false
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return false
	}
	if role := roleOf(pod); role == move.RoleAnchor || role == move.RoleSlot {
		anchors := w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == node.Name && roleOf(p) == move.RoleAnchor })
		return role == move.RoleAnchor && len(anchors) == 0 ||
			role == move.RoleSlot && len(anchors) > 0 && anchors[0].Labels[v1alpha1.RoomLabel] == pod.Labels[v1alpha1.RoomLabel]
	}
	return true
}

func (w *world) runScheduler() {
	pending := w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == "" })
	// Workloads come before placeholders, as their namespace does.
	slices.SortStableFunc(pending, func(a, b *corev1.Pod) int { return cmp.Compare(a.Namespace, b.Namespace) })
	for _, pod := range pending {
		nodes := slices.DeleteFunc(inOrder(w.nodes), func(n *corev1.Node) bool { return !w.admits(n, pod) })
		slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(w.free(b.Name, true), w.free(a.Name, true)) })
		i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return w.free(n.Name, true) >= cpuOf(pod) })
		if i < 0 && !isPlaceholder(pod) {
			i = w.preempt(nodes, pod)
		}
		if i >= 0 {
			edit(w, pod, func(p *corev1.Pod) { p.Spec.NodeName, p.Status.Conditions = nodes[i].Name, nil })
		} else if len(pod.Status.Conditions) == 0 {
			edit(w, pod, func(p *corev1.Pod) {
				p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
			})
		}
	}
}

func (w *world) preempt(nodes []*corev1.Node, pod *corev1.Pod) int {
	i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return w.free(n.Name, false) >= cpuOf(pod) })
	if i < 0 {
		return i
	}
	victims := w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == nodes[i].Name && isPlaceholder(p) })
	// The scheduler spares as many as it can.
	if j := slices.IndexFunc(victims, func(p *corev1.Pod) bool { return cpuOf(p) == cpuOf(pod) }); j >= 0 {
		victims[0], victims[j] = victims[j], victims[0]
	}
	for _, victim := range victims {
		if w.free(nodes[i].Name, true) < cpuOf(pod) {
			w.remove(victim)
		}
	}
	return i
}

// runLifecycle boots new nodes and drains those that are being deleted.
func (w *world) runLifecycle() {
	for _, claim := range inOrder(w.claims) {
		node := w.nodes[claim.Name]
		switch {
		case claim.DeletionTimestamp == nil && node == nil:
			w.addNode(claim)
		case claim.DeletionTimestamp == nil:
		case node == nil:
			w.remove(claim)
		case len(node.Spec.Taints) == 0:
			w.taint(node)
		case len(w.occupants(node.Name)) == 0:
			w.remove(node)
		default:
			for _, pod := range w.occupants(node.Name) {
				if w.mayEvict(pod) {
					w.terminate(pod)
				}
			}
		}
	}
}

func (w *world) taint(node *corev1.Node) {
	edit(w, node, func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{karpv1.DisruptedNoScheduleTaint} })
}

func (w *world) runProvisioner() {
	live := slices.DeleteFunc(inOrder(w.claims), func(c *karpv1.NodeClaim) bool { return c.DeletionTimestamp != nil })
	if w.pool.Spec.Replicas != nil {
		w.runStatic(live)
		return
	}
	if w.noCapacity || slices.ContainsFunc(live, func(c *karpv1.NodeClaim) bool { return w.nodes[c.Name] == nil }) {
		return
	}
	for _, pod := range w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == "" && len(p.Status.Conditions) > 0 }) {
		fits := func(n *corev1.Node) bool { return w.admits(n, pod) && w.free(n.Name, true) >= cpuOf(pod) }
		if isPlaceholder(pod) && roleOf(pod) != move.RoleAnchor || cpuOf(pod) > nodeCPU || slices.ContainsFunc(inOrder(w.nodes), fits) {
			continue
		}
		var requirements []karpv1.NodeSelectorRequirementWithMinValues
		if isPlaceholder(pod) {
			for _, r := range pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions {
				requirements = append(requirements, karpv1.NodeSelectorRequirementWithMinValues{Key: r.Key, Operator: r.Operator, Values: r.Values})
			}
		}
		w.addClaim(fmt.Sprintf("new-%04d", w.version), requirements...)
		return
	}
}

func (w *world) runStatic(live []*karpv1.NodeClaim) {
	switch surplus := int64(len(live)) - *w.pool.Spec.Replicas; {
	case surplus < 0 && !w.noCapacity:
		w.addClaim(fmt.Sprintf("new-%04d", w.version))
	case surplus > 0:
		w.deleteClaim(slices.MinFunc(live, func(a, b *karpv1.NodeClaim) int { return slices.Compare(w.scaleDownRank(a), w.scaleDownRank(b)) }))
	}
}

// scaleDownRank is Karpenter's order: empty nodes, then those without a do-not-disrupt Pod, the cheapest first.
// An old node is cheap, because little of its life is left.
func (w *world) scaleDownRank(claim *karpv1.NodeClaim) []int {
	pods := w.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == claim.Name })
	protected := 0
	if slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.Annotations[karpv1.DoNotDisruptAnnotationKey] != "" }) {
		protected = 1
	}
	return []int{min(1, len(pods)), protected, int(claim.CreationTimestamp.Unix()), len(pods)}
}
