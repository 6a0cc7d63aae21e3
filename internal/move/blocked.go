package move

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// nodeObstacles returns why a node cannot be retired, its Pods aside.
func nodeObstacles(snap *snapshot.Snapshot, name string, busy map[string]string) []Obstacle {
	node := snap.Node(name)
	if node == nil {
		return []Obstacle{{Kind: NodeUnavailable, Message: "there is no node " + name}}
	}
	var obstacles []Obstacle
	for _, blocker := range karpenter.NodeBlockers(snap, node) {
		if blocker.Kind != karpenter.NodeDoNotDisrupt {
			obstacles = append(obstacles, Obstacle{Kind: NodeUnavailable, Message: blocker.Message})
		} else if karpenter.OptedOut(node) {
			obstacles = append(obstacles, Obstacle{Kind: NodeOptedOut, Message: blocker.Message})
		}
	}
	return append(obstacles, nodeBusy(name, busy)...)
}

func nodeBusy(name string, busy map[string]string) []Obstacle {
	if busy[name] == "" {
		return nil
	}
	return []Obstacle{{Kind: NodeBusy, Passing: true, Message: fmt.Sprintf("node %s belongs to the Move %s", name, busy[name])}}
}

// busyNodes maps the nodes that other Moves have, or are about to lock, to those Moves.
func busyNodes(snap *snapshot.Snapshot, self string) map[string]string {
	busy := map[string]string{}
	launching := map[string]string{}
	for _, move := range snap.Moves {
		if move.Name == self || !move.Status.Phase.InFlight() {
			continue
		}
		for _, name := range move.Spec.Retire {
			busy[name] = move.Name
		}
		for _, entry := range move.Status.Pods {
			if entry.State == v1alpha1.PodWaiting && snap.Node(entry.To) != nil {
				busy[entry.To] = move.Name
			}
		}
		if slices.ContainsFunc(move.Status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.Node == "" }) {
			launching[fenceLabel(move)] = move.Name
		}
	}
	for _, node := range snap.Nodes {
		for _, tag := range launchTags(node.Claim) {
			if launching[tag] != "" {
				busy[node.Name] = launching[tag]
			}
		}
		if owner := node.Move(); owner != "" && owner != self {
			busy[node.Name] = owner
		}
	}
	return busy
}

// podObstacles returns why a Pod keeps its node from being retired now.
func podObstacles(snap *snapshot.Snapshot, pod *snapshot.Pod, detach bool, now time.Time) []Obstacle {
	switch {
	case pod.Daemon():
		// Karpenter's drain would wait for it.
		return protectedPod(snap, pod, now)
	case !pod.Replaceable() || !pod.Active():
		return nil
	}
	var obstacles []Obstacle
	for _, reason := range fit.Immovable(snap, pod) {
		obstacles = append(obstacles, Obstacle{Kind: PodImmovable, Pod: pod, Message: fmt.Sprintf("Pod %s cannot be moved: %s", pod.Key(), reason)})
	}
	obstacles = append(obstacles, protectedPod(snap, pod, now)...)
	if !detach || !surgesPastPDB(snap, pod) {
		obstacles = append(obstacles, guardedByPDB(snap, pod, now)...)
	}
	return append(obstacles, conditionUnmet(snap, pod)...)
}

// protectedPod returns the protections that the Eviction API knows nothing of.
func protectedPod(snap *snapshot.Snapshot, pod *snapshot.Pod, now time.Time) []Obstacle {
	var obstacles []Obstacle
	for _, blocker := range karpenter.PodBlockers(snap, pod, now) {
		if blocker.Kind == karpenter.PodDoNotDisrupt {
			obstacles = append(obstacles, Obstacle{Kind: PodBlocked, Pod: pod, Message: blocker.Message})
		}
	}
	return append(obstacles, inTransaction(snap, pod)...)
}

func inTransaction(snap *snapshot.Snapshot, pod *snapshot.Pod) []Obstacle {
	var obstacles []Obstacle
	for _, config := range snap.LiveConfigs {
		if config.Namespace == pod.Namespace && slices.Contains(config.HeldPods(), pod.UID) {
			obstacles = append(obstacles, Obstacle{
				Kind: PodBlocked, Pod: pod, Passing: true,
				Message: fmt.Sprintf("Pod %s is in a transaction of the LiveConfig %s", pod.Key(), config.Name),
			})
		}
	}
	return obstacles
}

func guardedByPDB(snap *snapshot.Snapshot, pod *snapshot.Pod, now time.Time) []Obstacle {
	var obstacles []Obstacle
	for _, blocker := range karpenter.PodBlockers(snap, pod, now) {
		switch blocker.Kind {
		case karpenter.SeveralPDBs:
			obstacles = append(obstacles, Obstacle{Kind: PodBlocked, Pod: pod, Message: blocker.Message})
		case karpenter.PDBExhausted:
			if pdb := blocker.PDBs[0]; !evictableUnready(pod, pdb) {
				obstacles = append(obstacles, Obstacle{Kind: PodBlocked, Pod: pod, Passing: recovering(pdb), Message: blocker.Message})
			}
		default:
		}
	}
	return obstacles
}

// evictableUnready is the Eviction API's rule for Pods that are not Ready, which Karpenter does not model.
func evictableUnready(pod *snapshot.Pod, pdb *snapshot.PDB) bool {
	return pod.Phase == corev1.PodPending ||
		!pod.Ready() && pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy
}

// recovering reports whether the PDB will allow an eviction once all its Pods are healthy, or has yet to be counted.
func recovering(pdb *snapshot.PDB) bool {
	return pdb.Status.ObservedGeneration < pdb.Generation || pdb.Status.DesiredHealthy < pdb.Status.ExpectedPods
}

// conditionUnmet lets a store that turns Ready while it still copies data say "not yet".
func conditionUnmet(snap *snapshot.Snapshot, pod *snapshot.Pod) []Obstacle {
	condition := corev1.PodConditionType(snap.Setting(pod, v1alpha1.ReadyConditionAnnotation))
	if condition == "" {
		return nil
	}
	key := snap.WorkloadOf(pod)
	unmet := func(who string) []Obstacle {
		return []Obstacle{{Kind: PodBlocked, Pod: pod, Passing: true, Message: fmt.Sprintf("Pod %s waits for the condition %s on %s", pod.Key(), condition, who)}}
	}
	met := 0
	for _, member := range snap.Members(key) {
		if member.Terminal() {
			continue
		}
		if member.Terminating() || !member.HasCondition(condition) {
			return unmet("Pod " + member.Name)
		}
		met++
	}
	if workload := snap.Workload(key); workload != nil && met < workload.Replicas {
		return unmet("a Pod that does not exist yet")
	}
	return nil
}
