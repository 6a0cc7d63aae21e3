package window

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// MostSpecific gives the policies that match a pool's labels with the most
// selector terms, in the order given. With none the pool is left alone, one
// governs it, and several are a tie, which halts it. A selector that fails
// CheckSelector matches nothing.
func MostSpecific[Policy any](policies []Policy, selectorOf func(Policy) *metav1.LabelSelector, poolLabels map[string]string) []Policy {
	var (
		best      []Policy
		bestTerms = -1
	)
	for _, policy := range policies {
		spec := selectorOf(policy)
		selector, err := metav1.LabelSelectorAsSelector(spec)
		if err != nil || !selector.Matches(labels.Set(poolLabels)) {
			continue
		}
		switch terms := len(spec.MatchLabels) + len(spec.MatchExpressions); {
		case terms > bestTerms:
			best, bestTerms = []Policy{policy}, terms
		case terms == bestTerms:
			best = append(best, policy)
		}
	}
	return best
}

// CheckSelector says what is wrong with a policy's nodePoolSelector.
func CheckSelector(selector *metav1.LabelSelector) error {
	if selector == nil {
		return errors.New("nodePoolSelector: is required; {} selects every pool")
	}
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("nodePoolSelector: %w", err)
	}
	return nil
}
