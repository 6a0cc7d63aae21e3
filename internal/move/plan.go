package move

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// layPlan takes the layout from the spec, and checks that it is still about the Pods and nodes that are there.
// Whether the Pods fit is settled later, on the real nodes.
func layPlan(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec, moving []*snapshot.Pod, busy map[string]string) (Layout, []Obstacle) {
	var layout Layout
	var obstacles []Obstacle
	stale := func(format string, args ...any) {
		obstacles = append(obstacles, Obstacle{Kind: PlanStale, Message: fmt.Sprintf(format, args...)})
	}
	unplanned := map[string]*snapshot.Pod{}
	for _, pod := range moving {
		unplanned[pod.Key()] = pod
	}
	groups := map[string][]*snapshot.Pod{}
	for _, placement := range spec.Pods {
		if pod := unplanned[placement.Pod]; pod != nil {
			delete(unplanned, placement.Pod)
			entry := newEntry(snap, pod)
			entry.To = placement.To
			layout.Pods, groups[entry.To] = append(layout.Pods, entry), append(groups[entry.To], pod)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unplanned)) {
		stale("Pod %s is on a node to retire, but not in the plan", key)
	}
	for _, planned := range spec.Launch {
		pods := groups[planned.Name]
		delete(groups, planned.Name)
		if pool := snap.Pool(planned.NodePool); pool == nil || karpenter.Static(pool) {
			stale("the pool %s is gone or static, and cannot launch %s", planned.NodePool, planned.Name)
		} else if len(pods) > 0 {
			layout.Launches = append(layout.Launches, plannedLaunch(snap, planned, pods))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if node := snap.Node(name); node == nil || !node.InService() || slices.Contains(spec.Retire, name) {
			stale("node %s is to take Pods, but is not in service", name)
		}
		obstacles = append(obstacles, nodeBusy(name, busy)...)
	}
	return layout, append(obstacles, overLimits(snap, layout.Launches)...)
}

func plannedLaunch(snap *snapshot.Snapshot, planned v1alpha1.Launch, pods []*snapshot.Pod) v1alpha1.LaunchStatus {
	launch := newLaunch(planned.Name, planned.NodePool, pods)
	pin := func(key, value string, alternatives ...string) {
		if value != "" {
			require(&launch, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: append([]string{value}, alternatives...)})
		}
	}
	pin(corev1.LabelInstanceTypeStable, planned.InstanceType, planned.Alternatives...)
	pin(corev1.LabelTopologyZone, planned.Zone)
	pin(karpv1.CapacityTypeLabelKey, planned.CapacityType)
	// Where the pool allows several values for a label, Karpenter picks one at random unless it is told.
	for _, pod := range pods {
		require(&launch, equalTo(pod.Spec.NodeSelector)...)
		if selector := requiredNodeAffinity(pod.Spec); selector != nil && len(selector.NodeSelectorTerms) == 1 {
			require(&launch, selector.NodeSelectorTerms[0].MatchExpressions...)
		}
	}
	// The plan counts on what live nodes of the type offer. Karpenter's estimate may be lower, and it would then
	// refuse the very type that it is asked for.
	i := slices.IndexFunc(snap.Nodes, func(n *snapshot.Node) bool { return n.Claim != nil && n.InstanceType() == planned.InstanceType })
	if i >= 0 && len(snap.Nodes[i].Claim.Status.Allocatable) > 0 {
		gap := snap.Nodes[i].Allocatable.Minus(snapshot.ResourcesOf(snap.Nodes[i].Claim.Status.Allocatable))
		requests := snapshot.ResourcesOf(launch.Requests)
		requests.MilliCPU = max(0, requests.MilliCPU-max(0, gap.MilliCPU))
		requests.Memory = max(0, requests.Memory-max(0, gap.Memory))
		launch.Requests = containerRequests(requests)
	}
	return launch
}
