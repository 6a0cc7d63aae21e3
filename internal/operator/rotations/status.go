package rotations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	mostPassedOver = 20
	// longestMessage is well within what the API accepts in a condition.
	longestMessage = 4096
)

func (c *controller) syncStatuses(ctx context.Context, snap *snapshot.Snapshot, views []view, now time.Time) error {
	var errs []error
	for _, policy := range snap.RotationPolicies {
		status := statusOf(policy, views, now)
		if equality.Semantic.DeepEqual(status, policy.Status) {
			continue
		}
		updated := policy.DeepCopy()
		updated.Status = status
		_, err := patched(policy, c.Client.Status().Update(ctx, updated))
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func statusOf(policy *nrv1.RotationPolicy, views []view, now time.Time) nrv1.RotationPolicyStatus {
	status := nrv1.RotationPolicyStatus{ObservedGeneration: policy.Generation, Conditions: slices.Clone(policy.Status.Conditions)}
	var ties []string
	for _, view := range views {
		if !slices.Contains(view.Policies, policy) {
			continue
		}
		status.Pools = append(status.Pools, poolStatus(view, now))
		if len(view.Policies) > 1 {
			ties = append(ties, fmt.Sprintf("NodePool %s: %s", view.Name(), view.Problem))
			continue
		}
		status.MatchedNodePools++
		if len(view.Moves) > 0 {
			status.RotatingNodePools++
		}
	}
	ready := metav1.Condition{
		Type: nrv1.ConditionReady, Status: metav1.ConditionFalse,
		ObservedGeneration: policy.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	switch _, err := rotation.Compile(policy); {
	case err != nil:
		ready.Reason, ready.Message = nrv1.ReadyInvalid, rotation.OneLine(err)
	case len(ties) > 0:
		ready.Reason, ready.Message = nrv1.ReadyConflict, strings.Join(ties, "; ")
	case status.MatchedNodePools == 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, nrv1.ReadyAccepted, "the policy is valid, but governs no NodePool"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, nrv1.ReadyAccepted, "the policy is valid"
	}
	ready.Message = strings.ToValidUTF8(ready.Message[:min(len(ready.Message), longestMessage)], "")
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func poolStatus(v view, now time.Time) nrv1.PoolStatus {
	status := nrv1.PoolStatus{Name: v.Name(), Nodes: int32(len(v.Nodes)), Due: int32(v.Candidates(now)), Waiting: v.decision.Waiting}
	if v.Policy == nil {
		return status
	}
	for _, move := range v.Moves {
		status.Moves = append(status.Moves, move.Name)
	}
	if v.Lead.ByAge {
		status.AgeThreshold = rotation.Span(v.Lead.Age)
	}
	next := v.Window(now)
	if status.WindowOpen = next.Contains(now); !status.WindowOpen {
		status.NextWindow = apiTime(next.Start)
	}
	for _, warning := range v.warnings {
		status.Warnings = append(status.Warnings, warning.Reason())
	}
	obstacles := map[*rotation.Node][]move.Obstacle{}
	for _, blocked := range slices.Concat(v.blocked, v.decision.PassedOver) {
		obstacles[blocked.Node] = blocked.Obstacles
	}
	for _, node := range v.Nodes {
		if len(status.PassedOver) == mostPassedOver {
			break
		}
		if node.Rotating != "" || !node.IsDue(now) && obstacles[node] == nil {
			continue
		}
		if reasons := v.Excuses(node, obstacles[node], now); len(reasons) > 0 {
			status.PassedOver = append(status.PassedOver, nrv1.PassedOver{Node: node.Name, Expires: apiTime(node.Expires), Reasons: reasons})
		}
	}
	return status
}

// apiTime keeps only what the API stores, so that an unchanged status compares equal.
func apiTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}
