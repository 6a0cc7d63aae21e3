package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

type replay struct {
	*scheduler
	cluster *fleet.Cluster
	catalog fleet.Catalog
	// pods holds, by namespace/name, each Pod as it is now. A successor keeps its name.
	pods map[string]*corev1.Pod
	// named holds every node name that has been in use.
	named map[string]bool
}

func newReplay(ctx context.Context, cluster *fleet.Cluster, catalog fleet.Catalog) (*replay, error) {
	s, err := newScheduler(ctx, cluster)
	if err != nil {
		return nil, err
	}
	r := &replay{scheduler: s, cluster: cluster, catalog: catalog, pods: map[string]*corev1.Pod{}, named: map[string]bool{}}
	for _, node := range cluster.Nodes {
		r.addNode(node)
		r.named[node.Name] = true
	}
	for _, pod := range cluster.Pods {
		if node := r.byName[pod.Spec.NodeName]; node != nil && !podutils.IsTerminal(pod) {
			r.bind(pod, node)
			r.pods[pod.Namespace+"/"+pod.Name] = pod
		}
	}
	return r, nil
}

// run does a Move in the operator's order: cordon, launch, hand the Pods over as listed, retire.
func (r *replay) run(ctx context.Context, move Move, minSaving float64) (saving float64, err error) {
	if err := r.withinBudgets(move.Retire); err != nil {
		return 0, err
	}
	var retiring []*framework.NodeInfo
	var retired, launched float64
	for _, name := range move.Retire {
		node, err := r.cordon(name)
		if err != nil {
			return 0, fmt.Errorf("retire %s: %w", name, err)
		}
		retiring, retired = append(retiring, node), retired+r.typeOf(node.Node()).Price
	}
	for _, launch := range move.Launch {
		node, err := r.launch(launch)
		if err != nil {
			return 0, fmt.Errorf("launch %s: %w", launch.Name, err)
		}
		launched += r.typeOf(node).Price
	}
	// The margin keeps a sum that only rounding has made smaller from passing as cheaper.
	const margin = 1e-9
	if saving = retired - launched; saving < margin || saving < retired*minSaving/100-margin {
		return 0, fmt.Errorf("it saves too little: it retires %.4f and launches %.4f per hour", retired, launched)
	}
	for _, placement := range move.Pods {
		if err := r.place(ctx, move, placement); err != nil {
			return 0, fmt.Errorf("%s to %s: %w", placement.Pod, placement.To, err)
		}
	}
	for _, node := range retiring {
		for _, info := range node.GetPods() {
			if pod := info.GetPod(); podutils.IsReschedulable(pod) {
				return 0, fmt.Errorf("%s/%s is left on %s", pod.Namespace, pod.Name, node.Node().Name)
			}
		}
		r.removeNode(node)
	}
	return saving, nil
}

func (r *replay) poolOf(node *corev1.Node) *karpv1.NodePool {
	return r.cluster.Pool(node.Labels[karpv1.NodePoolLabelKey])
}

// typeOf cannot miss: Check has priced every node of the cluster, and launch every other.
func (r *replay) typeOf(node *corev1.Node) fleet.Type {
	t, _ := r.catalog.Type(node.Labels[corev1.LabelInstanceTypeStable])
	return t
}

func (r *replay) cordon(name string) (*framework.NodeInfo, error) {
	info := r.byName[name]
	if info == nil {
		return nil, errors.New("there is no such node")
	}
	if slices.ContainsFunc(info.Node().Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&cordonTaint) }) {
		return nil, errors.New("it is already cordoned")
	}
	if err := r.mayRetire(info); err != nil {
		return nil, err
	}
	node := info.Node().DeepCopy()
	node.Spec.Unschedulable, node.Spec.Taints = true, append(node.Spec.Taints, cordonTaint)
	info.SetNode(node)
	return info, nil
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (r *replay) launch(launch Launch) (*corev1.Node, error) {
	pool := r.cluster.Pool(launch.NodePool)
	t, offered := r.catalog.Type(launch.InstanceType)
	switch {
	case r.named[launch.Name]:
		return nil, errors.New("the name is taken")
	case pool == nil || pool.Spec.Replicas != nil:
		return nil, fmt.Errorf("%q is no pool that launches nodes for Pods", launch.NodePool)
	case !offered || !slices.Contains(fleet.Zones, launch.Zone) || launch.CapacityType != karpv1.CapacityTypeOnDemand:
		return nil, fmt.Errorf("%s is not offered %s in %s", launch.InstanceType, launch.CapacityType, launch.Zone)
	}
	machine := r.cluster.Launch(launch.Name, pool, t, launch.Zone)
	node := r.addNode(machine.Node)
	r.named[launch.Name] = true
	for _, pod := range machine.Daemons {
		r.bind(pod, node)
	}
	return machine.Node, r.mayLaunch(pool, machine.Node)
}

func (r *replay) place(ctx context.Context, move Move, placement Placement) error {
	pod, to := r.pods[placement.Pod], r.byName[placement.To]
	switch {
	case pod == nil || !podutils.IsReschedulable(pod) || !slices.Contains(move.Retire, pod.Spec.NodeName):
		return errors.New("no retired node has such a Pod to move")
	case to == nil || slices.Contains(move.Retire, placement.To):
		return errors.New("no such node stays")
	case r.weightOf(to.Node()) < r.weightOf(r.byName[pod.Spec.NodeName].Node()):
		return errors.New("it trades down to a pool of lower weight")
	}
	successor, err := r.move(ctx, pod, to)
	if err == nil {
		r.pods[placement.Pod] = successor
	}
	return err
}

func (r *replay) weightOf(node *corev1.Node) int32 {
	if pool := r.poolOf(node); pool != nil {
		return ptr.Deref(pool.Spec.Weight, 0)
	}
	return 0
}
