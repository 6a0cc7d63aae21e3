package lint

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
	"github.com/belay-sh/belay/internal/window"
)

func rotationSelector(policy *rotationv1.RotationPolicy) *metav1.LabelSelector {
	return policy.Spec.NodePoolSelector
}

// rotationOf returns the policy that rotates the pool's nodes, or nil.
func rotationOf(snap *snapshot.Snapshot, pool *karpv1.NodePool) *rotation.Policy {
	if policies := window.MostSpecific(snap.RotationPolicies, rotationSelector, pool.Labels); len(policies) == 1 {
		policy, _ := rotation.Compile(policies[0]) // checkRotationPolicy reports an invalid one
		return policy
	}
	return nil
}

// ownWarnings are those that a policy earns whichever pool it governs. They are reported once.
var ownWarnings = []rotation.Code{rotation.PolicyInvalid, rotation.KBelowTwo, rotation.RetryBackoffShort, rotation.ProvisioningEstimateAboveReadyTimeout}

func (r *run) checkRotationPolicy(c *cluster, m *source.Manifest, policy *rotationv1.RotationPolicy) []remark {
	if _, err := rotation.Compile(policy); err != nil {
		return invalidPolicy(m, err)
	}
	remarks := selectsNothing(c.snap, policy.Spec.NodePoolSelector)
	empty := snapshot.Of()
	for _, w := range rotation.Under([]*rotationv1.RotationPolicy{policy}, empty, &karpv1.NodePool{}, r.now).Warnings(empty, r.now) {
		if slices.Contains(ownWarnings, w.Code) {
			remarks = append(remarks, remarkOf(w, sentence(w.Message)))
		}
	}
	return remarks
}

// checkRotation puts a warning on the policy if one of its fields is to blame, and otherwise on the pool.
func (r *run) checkRotation(c *cluster, m *source.Manifest, nodePool *karpv1.NodePool) {
	pool := rotation.PoolOf(c.snap, nodePool, r.now)
	if pool == nil {
		return
	}
	for _, w := range pool.Warnings(c.snap, r.now) {
		switch {
		case slices.Contains(ownWarnings, w.Code):
		case w.Field == "":
			r.report(m, remarkOf(w, sentence(w.Message)))
		default:
			r.report(c.manifestOf(pool.Policies[0]), remarkOf(w, fmt.Sprintf("In NodePool %s, %s.", pool.Name(), w.Message)))
		}
	}
	// Rotation judges by a pool's nodes. Without any, the weights have to tell.
	if preferred := preferredOver(c.snap, nodePool); preferred != nil && pool.Policy != nil && len(pool.Nodes) == 0 {
		r.report(m, remark{
			rule: RuleID(rotation.RotationKeepsFallback), fix: returnFix,
			message: fmt.Sprintf("Rotation keeps this fallback pool alive: it replaces each node like for like, where expiry would have sent the Pods back to %s.", preferred.Name),
		})
	}
}

func remarkOf(w rotation.Warning, message string) remark {
	r := remark{rule: RuleID(w.Code), message: message, fix: sentence(w.Fix)}
	if w.Field != "" {
		r.field = "spec." + w.Field
	}
	return r
}

// sentence leaves a field's name at the start as it is spelled.
func sentence(clause string) string {
	if word, _, _ := strings.Cut(clause, " "); word != "" && word == strings.ToLower(word) {
		clause = strings.ToUpper(clause[:1]) + clause[1:]
	}
	return clause + "."
}

// invalidPolicy takes an error with one line for each bad field, each starting with its path below spec.
func invalidPolicy(m *source.Manifest, err error) []remark {
	if _, refused := m.Refusal(); refused {
		return nil
	}
	var remarks []remark
	for line := range strings.SplitSeq(err.Error(), "\n") {
		field, _, _ := strings.Cut(line, ":")
		remarks = append(remarks, remark{
			rule: RuleID(rotation.PolicyInvalid), field: "spec." + field, fix: "Correct the field.",
			message: fmt.Sprintf("Belay does nothing in this policy's pools, because of spec.%s.", line),
		})
	}
	return remarks
}

func selectsNothing(snap *snapshot.Snapshot, selector *metav1.LabelSelector) []remark {
	itself := func(s *metav1.LabelSelector) *metav1.LabelSelector { return s }
	if len(snap.Pools) == 0 || slices.ContainsFunc(snap.Pools, func(pool *karpv1.NodePool) bool {
		return len(window.MostSpecific([]*metav1.LabelSelector{selector}, itself, pool.Labels)) > 0
	}) {
		return nil
	}
	return []remark{{
		rule: PolicySelectsNothing, field: "spec.nodePoolSelector", message: "The selector matches none of the NodePools, so the policy does nothing.",
		fix: "Put the labels in the NodePool's own metadata.labels. Those under spec.template go to its nodes, and are not matched.",
	}}
}

func checkConsolidationPolicy(snap *snapshot.Snapshot, m *source.Manifest, policy *v1alpha1.ConsolidationPolicy) []remark {
	if _, err := savings.SettingsOf(policy); err != nil {
		return invalidPolicy(m, err)
	}
	return selectsNothing(snap, policy.Spec.NodePoolSelector)
}

func checkConsolidationTie(snap *snapshot.Snapshot, pool *karpv1.NodePool) []remark {
	var names []string
	for _, policy := range savings.Governors(snap, pool) {
		names = append(names, policy.Name)
	}
	if len(names) < 2 {
		return nil
	}
	return []remark{{
		rule: RuleID(rotation.PolicyConflict), field: "metadata.labels", fix: "Add a term to the selector that should win.",
		message: fmt.Sprintf("Belay consolidates nothing here, because the ConsolidationPolicies %s select the pool with the same number of terms.", and(names)),
	}}
}
