package check

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

func (r *replay) nodesOf(pool *karpv1.NodePool) []*corev1.Node {
	var nodes []*corev1.Node
	for _, info := range r.nodes {
		if info.Node().Labels[karpv1.NodePoolLabelKey] == pool.Name {
			nodes = append(nodes, info.Node())
		}
	}
	return nodes
}

// withinBudgets takes percentages of each pool's size before the Move's launches.
func (r *replay) withinBudgets(retire []string) error {
	for _, pool := range r.cluster.Pools {
		nodes := r.nodesOf(pool)
		allowed := pool.MustGetAllowedDisruptions(clock.RealClock{}, len(nodes), karpv1.DisruptionReasonUnderutilized)
		retired := slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !slices.Contains(retire, node.Name) })
		if len(retired) > allowed {
			return fmt.Errorf("it retires %d nodes of %s, whose budget allows %d", len(retired), pool.Name, allowed)
		}
	}
	return nil
}

func (r *replay) mayRetire(info *framework.NodeInfo) error {
	pool := r.poolOf(info.Node())
	switch {
	case pool == nil || pool.Spec.Replicas != nil || pool.Spec.Disruption.ConsolidateAfter.Duration == nil:
		return errors.New("it is in no pool that consolidates")
	case info.Node().Annotations[karpv1.DoNotDisruptAnnotationKey] == "true":
		return errors.New("it has do-not-disrupt")
	}
	for _, podInfo := range info.GetPods() {
		if err := r.mayEvict(podInfo.GetPod(), pool); err != nil {
			return fmt.Errorf("%s/%s %w", podInfo.GetPod().Namespace, podInfo.GetPod().Name, err)
		}
	}
	return nil
}

func (r *replay) mayEvict(pod *corev1.Pod, pool *karpv1.NodePool) error {
	switch {
	case podutils.IsDoNotDisruptActive(pod, clock.RealClock{}, nil):
		return errors.New("has do-not-disrupt")
	case !podutils.IsReschedulable(pod):
		return nil
	case metav1.GetControllerOf(pod) == nil:
		return errors.New("has no owner")
	case pool.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty:
		return errors.New("is in a pool with the policy WhenEmpty")
	}
	var selecting int
	for _, pdb := range r.cluster.PDBs {
		if pdb.Namespace != pod.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if selecting++; selecting > 1 || pdb.Status.DisruptionsAllowed == 0 {
			return errors.New("is held by the PDB " + pdb.Name)
		}
	}
	return nil
}

// mayLaunch counts the retiring nodes against the limits too, because the new ones come first.
func (r *replay) mayLaunch(pool *karpv1.NodePool, node *corev1.Node) error {
	required := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
	if err := scheduling.NewLabelRequirements(node.Labels).Compatible(required); err != nil {
		return fmt.Errorf("it fails the pool's requirements: %w", err)
	}
	if len(pool.Spec.Limits) == 0 {
		return nil
	}
	used := corev1.ResourceList{}
	for _, member := range r.nodesOf(pool) {
		resources.MergeInto(used, resources.Merge(r.typeOf(member).Capacity.List(), oneNode))
	}
	if err := pool.Spec.Limits.ExceededBy(used); err != nil {
		return fmt.Errorf("it passes the pool's limits: %w", err)
	}
	return nil
}

var oneNode = corev1.ResourceList{resources.Node: *resources.Quantity("1")}
