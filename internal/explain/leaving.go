package explain

import (
	"fmt"
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// leaving explains a node about which the decision has been taken. What is left is what holds up its drain.
func (e *Explainer) leaving(n *Node, node *snapshot.Node) {
	n.Verdict = Leaving
	switch {
	case node.Deleting():
		n.Summary = "It is being deleted."
		if deadline, bounded := drainDeadline(node.Claim); bounded {
			n.Summary += " Karpenter deletes the Pods that remain by " + e.when(deadline) + "."
		} else if node.Claim != nil {
			n.Summary += " It has no terminationGracePeriod, so the drain may wait for ever."
		}
	case node.Disrupted():
		n.Summary = "Karpenter has begun to disrupt it."
		n.Reasons = append(n.Reasons, Reason{
			Step: Drain, Kind: Replacement, Message: "Karpenter drains the node only when any replacement is initialized.",
			Remedy: "Wait. Karpenter gives up after 10 minutes; the new NodeClaim's conditions say what it lacks.",
		})
	default:
		name := e.retiring[node.Name]
		n.Summary = fmt.Sprintf("The Move %s is retiring it, and is in the phase %s.", name, e.snap.Move(name).Status.Phase)
	}
	n.Reasons = append(n.Reasons, slices.Concat(e.podBlockers(node, Drain), e.terminating(node), volumesAttached(node.Claim))...)
}

func drainDeadline(claim *karpv1.NodeClaim) (time.Time, bool) {
	if claim == nil {
		return time.Time{}, false
	}
	if deadline, err := time.Parse(time.RFC3339, claim.Annotations[karpv1.NodeClaimTerminationTimestampAnnotationKey]); err == nil {
		return deadline, true
	}
	if claim.DeletionTimestamp == nil || claim.Spec.TerminationGracePeriod == nil {
		return time.Time{}, false
	}
	return claim.DeletionTimestamp.Add(claim.Spec.TerminationGracePeriod.Duration), true
}

func (e *Explainer) terminating(node *snapshot.Node) []Reason {
	r := Reason{Step: Drain, Kind: PodTerminating}
	for _, pod := range node.Pods {
		// Karpenter stops waiting for a Pod a minute after its grace period.
		if until := pod.Deleting.Add(time.Minute); pod.Terminating() && until.After(e.now) {
			if r.Pods = append(r.Pods, pod.Key()); until.After(r.Until) {
				r.Until = until
			}
		}
	}
	if len(r.Pods) == 0 {
		return nil
	}
	r.Message, r.Remedy = fmt.Sprintf("The drain waits for %s to stop.", list(r.Pods)), fmt.Sprintf("Wait, until %s at most.", e.when(r.Until))
	return []Reason{r}
}

func volumesAttached(claim *karpv1.NodeClaim) []Reason {
	if claim == nil || !karpenter.IsTrue(claim.Status.Conditions, karpv1.ConditionTypeDrained) {
		return nil
	}
	if c := karpenter.Condition(claim.Status.Conditions, karpv1.ConditionTypeVolumesDetached); c == nil || !c.IsUnknown() {
		return nil
	}
	return []Reason{{
		Step: Drain, Kind: VolumesAttached, Message: "The node is drained, and Karpenter waits for its volumes to detach.",
		Remedy: "If this lasts, look at the node's VolumeAttachments and at the CSI driver's log.",
	}}
}
