package savings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	stopLength = 24 * time.Hour
	// loopWindow is shorter than a day, so that following a daily cycle of load is no loop.
	loopWindow = 6 * time.Hour
	// timesBeforeLoop is how often Pods may be moved within loopWindow.
	timesBeforeLoop = 2
	// reversalWindow, after the pool's consolidateAfter, is how long a result has to last.
	reversalWindow = time.Hour
)

// stopped returns the pool's stop if it is in force.
func (j *judge) stopped(pool string) *v1alpha1.ConsolidationStop {
	if status := j.pools[pool]; status != nil && status.Stop != nil && status.Stop.Generation == j.policy.Generation {
		return status.Stop
	}
	return nil
}

func (j *judge) stop(pools []string, reason v1alpha1.StopReason, message string) {
	for _, pool := range pools {
		if j.governs(pool) && j.stopped(pool) == nil {
			j.pools[pool].Stop = &v1alpha1.ConsolidationStop{
				Reason: reason, Since: metav1.NewTime(j.Now.Truncate(time.Second)), Generation: j.policy.Generation, Message: message,
			}
		}
	}
}

// evidence returns the policy's recent Moves in these pools, but none that an earlier stop has answered.
func (j *judge) evidence(pools []string, span time.Duration) []*v1alpha1.Move {
	since := j.Now.Add(-span)
	for _, pool := range pools {
		if status := j.pools[pool]; status != nil && status.Stop != nil && status.Stop.Since.After(since) {
			since = status.Stop.Since.Time
		}
	}
	return slices.DeleteFunc(slices.Clone(j.history.ownFinished), func(move *v1alpha1.Move) bool {
		return !ended(move).After(since) || !overlap(PoolsOf(j.Snap, move), pools)
	})
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// noticeHarm stops a pool in which a Move went wrong after it had moved Pods.
func (j *judge) noticeHarm(pool string) {
	pools := []string{pool}
	for _, move := range j.evidence(pools, stopLength) {
		switch {
		case move.Status.Cause == v1alpha1.CauseSuccessorsNotReady:
			j.stop(pools, v1alpha1.StopSuccessorsNotReady, fmt.Sprintf("the Pods that Move %s handed over did not become Ready", move.Name))
		case succeeded(move) && slices.Contains(retiredPools(j.Snap, move), pool) && j.reversed(move):
			j.stop(pools, v1alpha1.StopLoop, fmt.Sprintf(
				"Move %s was reversed: the nodes that it launched are gone, and its Pods run as they did before", move.Name))
		}
	}
}

// reversed reports whether something other than Belay has taken a Move's new nodes away soon afterwards, and left
// its workloads no better off: back in the fallback pool, or on new nodes that cost as much as the retired ones.
func (j *judge) reversed(move *v1alpha1.Move) bool {
	if len(move.Status.Launches) == 0 {
		return false
	}
	for _, launch := range move.Status.Launches {
		lasted := ended(move).Add(reversalWindow)
		if pool := j.Snap.Pool(launch.NodePool); pool != nil && pool.Spec.Disruption.ConsolidateAfter.Duration != nil {
			lasted = lasted.Add(*pool.Spec.Disruption.ConsolidateAfter.Duration)
		}
		byBelay := slices.ContainsFunc(j.Snap.Moves, func(other *v1alpha1.Move) bool { return slices.Contains(other.Spec.Retire, launch.Node) })
		if j.Now.After(lasted) || j.Snap.Node(launch.Node) != nil || byBelay {
			return false
		}
	}
	hosts := j.laterHosts(move)
	if move.Spec.Reason == v1alpha1.ReasonReturn {
		pools := retiredPools(j.Snap, move)
		return slices.ContainsFunc(hosts, func(node *snapshot.Node) bool { return slices.Contains(pools, node.Pool()) })
	}
	var cost float64
	for _, node := range hosts {
		if price, known := j.Prices.Catalog.NodePrice(node); known && !node.Created.Before(ended(move)) {
			cost += price
		}
	}
	retired, _, known := CostOf(move.Spec)
	return known && cost > 0 && cost >= retired-rounding
}

// laterHosts returns the nodes that run Pods which a Move's workloads have made since it ended.
func (j *judge) laterHosts(move *v1alpha1.Move) []*snapshot.Node {
	workloads := sets.New[string]()
	for _, pod := range move.Status.Pods {
		workloads.Insert(workloadOf(pod))
	}
	return slices.DeleteFunc(slices.Clone(j.Snap.Nodes), func(node *snapshot.Node) bool {
		return !slices.ContainsFunc(node.Pods, func(pod *snapshot.Pod) bool {
			return !pod.Created.Before(ended(move)) && workloads.Has(j.workloadOfPod(pod))
		})
	})
}

func workloadOf(pod v1alpha1.HandOver) string {
	namespace, _, _ := strings.Cut(pod.Pod, "/")
	return namespace + "/" + pod.Workload
}

func (j *judge) workloadOfPod(pod *snapshot.Pod) string {
	key := j.Snap.WorkloadOf(pod)
	return key.Namespace + "/" + string(key.Kind) + "/" + key.Name
}

// repeats returns why a new Move would go round in a loop, or "".
func (j *judge) repeats(next *v1alpha1.Move) string {
	earlier := slices.DeleteFunc(j.evidence(PoolsOf(j.Snap, next), loopWindow), func(move *v1alpha1.Move) bool { return !succeeded(move) })
	if len(earlier) < timesBeforeLoop || j.continues(next, earlier) {
		return ""
	}
	byPod, byWorkload := timesMoved(earlier)
	var again []string
	for _, placement := range next.Spec.Pods {
		pod := j.Snap.Pod(placement.Pod)
		if pod == nil {
			continue
		}
		// A Pod's line of successors breaks when something else replaces it. Its workload's count does not.
		replicas := max(1, len(j.Snap.Members(j.Snap.WorkloadOf(pod))))
		if max(byPod[placement.Pod], byWorkload[j.workloadOfPod(pod)]/replicas) >= timesBeforeLoop {
			again = append(again, placement.Pod)
		}
	}
	if 2*len(again) <= len(next.Spec.Pods) {
		return ""
	}
	return fmt.Sprintf("the next Move would move Pods, such as %s, that were moved %d times since %s, last by Move %s",
		again[0], timesBeforeLoop, stamp(ended(earlier[0])), earlier[len(earlier)-1].Name)
}

// continues reports whether a consolidation only carries on from earlier ones. Each is cheaper than the last, so
// they cannot loop unless something else adds nodes in between.
func (j *judge) continues(next *v1alpha1.Move, earlier []*v1alpha1.Move) bool {
	launched := sets.New[string]()
	for _, move := range earlier {
		for _, launch := range move.Status.Launches {
			launched.Insert(launch.Node)
		}
	}
	return next.Spec.Reason == v1alpha1.ReasonConsolidation && !slices.ContainsFunc(next.Spec.Retire, func(name string) bool {
		node := j.Snap.Node(name)
		return node != nil && !launched.Has(name) && !node.Created.Before(ended(earlier[0]))
	})
}

func timesMoved(moves []*v1alpha1.Move) (byPod, byWorkload map[string]int) {
	byPod, byWorkload = map[string]int{}, map[string]int{}
	for _, move := range moves {
		for _, pod := range evicted(move) {
			namespace, _, _ := strings.Cut(pod.Pod, "/")
			byPod[namespace+"/"+pod.Successor] = byPod[pod.Pod] + 1
			byWorkload[workloadOf(pod)]++
		}
	}
	return byPod, byWorkload
}
