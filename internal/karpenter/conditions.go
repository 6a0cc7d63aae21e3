package karpenter

import (
	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition finds a condition of a NodePool or NodeClaim, or returns nil. Karpenter's own StatusConditions method
// changes its object, which a snapshot does not allow.
func Condition(conditions []status.Condition, kind string) *status.Condition {
	for i := range conditions {
		if conditions[i].Type == kind {
			return &conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether the condition is there and true.
func IsTrue(conditions []status.Condition, kind string) bool {
	condition := Condition(conditions, kind)
	return condition != nil && condition.Status == metav1.ConditionTrue
}
