package rotations

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	rotateNode = "RotateNode"
	// mostBlockedEvents keeps one cause that blocks a whole large pool from flooding the API server.
	mostBlockedEvents = 100
)

func warning(regarding snapshot.Object, reason, action, format string, args ...any) control.Event {
	return control.Event{Regarding: regarding, Warning: true, Reason: reason, Action: action, Message: fmt.Sprintf(format, args...)}
}

func standing(event control.Event) control.Event {
	event.Standing = true
	return event
}

func startedEvent(pool *rotation.Pool, start *rotation.Start, name string) control.Event {
	node := start.Node
	if start.Spec.Mode == v1alpha1.ModeForceful {
		return warning(pool.NodePool, "ForcefulFallback", "RotateSurgeless",
			"The Move %s retires node %s without holding room for its Pods, because it expires %s", name, node.Name, pool.When(node.Expires))
	}
	message := fmt.Sprintf("The Move %s rotates node %s (NodeClaim %s) for %s", name, node.Name, node.Claim, strings.ToLower(string(start.Spec.Reason)))
	if start.Spec.Mode == v1alpha1.ModePartial {
		message = fmt.Sprintf("The Move %s takes the Pods that can move off node %s, because this is its last window", name, node.Name)
	}
	return control.Event{Regarding: pool.NodePool, Reason: "RotationStarted", Action: rotateNode, Message: message}
}

func failedEvent(regarding snapshot.Object, why string) control.Event {
	return warning(regarding, "RotationFailed", rotateNode, "The rotation failed: %s", why)
}

func governanceLostEvent(pool *karpv1.NodePool, cancelled *v1alpha1.Move) control.Event {
	return warning(pool, "GovernanceLost", "ReapRotation", "The Move %s is %s", cancelled.Name, cancelled.Spec.Cancel)
}

func (c *controller) announceOutcome(snap *snapshot.Snapshot, finished *v1alpha1.Move) {
	pool := snap.Pool(rotation.PoolName(finished))
	if pool == nil {
		return
	}
	var regarding snapshot.Object = pool
	if claim := snap.Claim(rotation.ClaimName(finished)); claim != nil {
		regarding = claim
	}
	status, node := finished.Status, finished.Spec.Retire[0]
	switch rotation.OutcomeOf(finished) {
	case rotation.Success:
		c.Events.Emit(control.Event{
			Regarding: pool, Reason: "RotationCompleted", Action: rotateNode,
			Message: fmt.Sprintf("The Move %s has retired node %s (NodeClaim %s)", finished.Name, node, rotation.ClaimName(finished)),
		})
	case rotation.Expired:
		c.Events.Emit(warning(pool, "RotationExpired", rotateNode, "Node %s expired or was deleted during the Move %s", node, finished.Name))
	case rotation.Failure:
		c.Events.Emit(failedEvent(regarding, fmt.Sprintf("the Move %s ended with %s: %s", finished.Name, status.Cause, status.Message)))
	}
}

// announce emits what is wrong with the pool now. Events drops the repeats.
func (c *controller) announce(snap *snapshot.Snapshot, v view, now time.Time) {
	for _, w := range v.warnings {
		switch message := w.Reason().Message; w.Code {
		case rotation.PolicyConflict, rotation.PolicyInvalid:
			c.Events.Emit(standing(warning(v.NodePool, string(rotation.PolicyConflict), "ResolvePolicy", "%s", message)))
		case rotation.ShortLead:
			// Each of the claims gets its own.
		default:
			c.Events.Emit(standing(warning(v.NodePool, string(w.Code), "EvaluateSchedule", "%s", message)))
		}
	}
	if message, halted := rotation.Halt(v.NodePool); halted {
		c.Events.Emit(warning(v.NodePool, "RotationHalted", rotateNode, "%s", message))
	}
	for _, node := range v.Nodes {
		if node.Lead.Short() {
			c.Events.Emit(standing(warning(snap.Claim(node.Claim), string(rotation.ShortLead), "CheckExpiry",
				"expireAfter is %s, but minRotationChances windows and one rotation take %s", rotation.Span(node.Lead.ExpireAfter), rotation.Span(node.Lead.Wanted))))
		}
	}
	// Obstacles that tend to pass are worth an Event only when they cost a node its turn.
	lasting := slices.DeleteFunc(slices.Clone(v.blocked), func(b rotation.Blocked) bool { return !b.Lasting() || !b.Node.IsDue(now) })
	passedOver := slices.Concat(v.decision.PassedOver, lasting)
	for _, blocked := range passedOver[:min(len(passedOver), mostBlockedEvents)] {
		c.Events.Emit(warning(snap.Claim(blocked.Node.Claim), "RotationBlocked", rotateNode,
			"Node %s is passed over: %s", blocked.Node.Name, move.Describe(blocked.Obstacles)))
	}
}
