package move

import (
	"errors"
	"fmt"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Check holds a step's outcome to Belay's promises. It shares no reasoning with Step, and the operator runs no
// effect of an outcome that fails it.
func Check(move *v1alpha1.Move, seen Observation, out Outcome) error {
	next := *move
	next.Status = out.Status
	var broken []error
	for _, sequence := range out.Effects {
		for i, effect := range sequence {
			if problem := checkEffect(&next, seen, effect, sequence[:i]); problem != "" {
				broken = append(broken, fmt.Errorf("%T would %s", effect, problem))
			}
		}
	}
	return errors.Join(broken...)
}

func checkEffect(move *v1alpha1.Move, seen Observation, effect Effect, before Sequence) string {
	switch effect := effect.(type) {
	case Evict:
		return checkRelease(move, seen, effect.Pod, before)
	case MarkPod:
		if !detached(effect.Pod) {
			return checkRelease(move, seen, effect.Pod, before)
		}
	case DeleteClaim:
		return checkDelete(move, seen, effect, before)
	case MarkNode:
		return checkMarks(move, effect)
	case DeletePlaceholder:
		if !effect.Pod.Placeholder() {
			return "delete a Pod that is no placeholder"
		}
	}
	return ""
}

func checkRelease(move *v1alpha1.Move, seen Observation, pod *snapshot.Pod, before Sequence) string {
	i := slices.IndexFunc(move.Status.Pods, func(e v1alpha1.HandOver) bool { return e.UID == pod.UID })
	node := seen.Snap.Node(pod.Node)
	switch {
	case len(seen.Snap.Brakes) > 0:
		return "disturb a Pod while the brake is on"
	case karpenter.DoNotDisrupt(pod, seen.Now):
		return "disturb a Pod with do-not-disrupt"
	case detached(pod) && move.Status.Phase == v1alpha1.MoveRollingBack:
		return ""
	case i < 0 || node == nil || node.Move() != move.Name || !node.Cordoned:
		return "disturb a Pod that is not on one of the Move's cordoned nodes"
	case detached(pod) && move.Status.Pods[i].State != v1alpha1.PodDone:
		return "evict a detached Pod before its successor is Ready"
	case detached(pod):
		return ""
	}
	for _, effect := range before {
		var room *snapshot.Pod
		switch effect := effect.(type) {
		case ReleasePlaceholder:
			room = effect.Pod
		case ConfirmPlaceholder:
			room = effect.Pod
		}
		if room != nil && room.Node == move.Status.Pods[i].To && pod.Spec.Requests.Within(room.Spec.Requests) {
			return ""
		}
	}
	return "disturb a Pod whose room is not held"
}

func checkDelete(move *v1alpha1.Move, seen Observation, effect DeleteClaim, before Sequence) string {
	node := seen.Snap.NodeOfClaim(effect.Claim.Name)
	asked := slices.ContainsFunc(move.Status.Nodes, func(n v1alpha1.RetiredNode) bool { return n.NodeClaim == effect.Claim.Name })
	unfinished := slices.ContainsFunc(move.Status.Pods, func(e v1alpha1.HandOver) bool { return e.State != v1alpha1.PodDone })
	switch {
	case !asked && !launchedBy(move, effect.Claim):
		return "delete a node that the Move neither retires nor launched"
	case asked && (move.Status.Phase != v1alpha1.MoveRetiring || unfinished):
		return "retire a node before all its Pods are handed over"
	case node == nil || asked && move.Spec.Mode == v1alpha1.ModeForceful:
		return ""
	case len(node.Occupants()) > 0 || !slices.Contains(before, Effect(ConfirmEmpty{node})):
		return "delete a node that may hold a workload"
	}
	return ""
}

func checkMarks(move *v1alpha1.Move, effect MarkNode) string {
	node := effect.Node
	protection, edited := effect.Annotations[karpv1.DoNotDisruptAnnotationKey]
	switch {
	case node.Move() != "" && node.Move() != move.Name && (len(effect.Annotations) > 0 || effect.Cordon != nil):
		return "edit a node that belongs to another Move"
	case edited && protection == nil && karpenter.OptedOut(node):
		return "remove a person's do-not-disrupt"
	case effect.Cordon != nil && !*effect.Cordon && node.Annotations[rotationv1.CordonedAnnotation] != "true":
		return "remove a person's cordon"
	}
	return ""
}
