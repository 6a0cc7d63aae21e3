package move

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Sweep returns the effects that remove the marks and placeholders of Moves that are not among those in flight.
// There are such only after a Move was removed by force or had its writes refused, or a deposed leader wrote late.
// The Moves must have been read after the snapshot was taken, or a Move that has just started could lose its marks.
func Sweep(snap *snapshot.Snapshot, namespace string, moves []*v1alpha1.Move, now time.Time) []Sequence {
	live := map[string]bool{"": true}
	for _, move := range moves {
		if move.Status.Phase.InFlight() {
			live[move.Name], live[fenceLabel(move)] = true, true
		}
	}
	var effects []Sequence
	for _, pod := range snap.Pods {
		switch {
		case pod.Annotations == nil || live[pod.Annotations[v1alpha1.MoveAnnotation]]:
		case pod.Terminating():
		case pod.Placeholder() && pod.Namespace == namespace:
			effects = append(effects, Sequence{DeletePlaceholder{pod}})
		case detached(pod):
			effects = append(effects, reattachment(snap, pod, now))
		}
	}
	for _, node := range snap.Nodes {
		edit := MarkNode{Node: node, Labels: Edits{}}
		if !live[node.Move()] {
			edit = Unlock(node)
		}
		for key := range maps.Keys(node.Labels) {
			if strings.HasPrefix(key, v1alpha1.FenceLabelPrefix) && !live[key] {
				edit.Labels[key] = nil
			}
		}
		if !edit.empty() {
			effects = append(effects, Sequence{edit})
		}
	}
	for _, pool := range snap.Pools {
		if !live[extraReplicaOf(pool).Move] {
			effects = append(effects, Sequence{lowering(pool)})
		}
	}
	return slices.DeleteFunc(effects, func(sequence Sequence) bool { return len(sequence) == 0 })
}
