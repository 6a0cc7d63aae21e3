package karpenter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/internal/snapshot"
)

// DriftReason is the reason of a NodeClaim's Drifted condition.
type DriftReason string

// The reasons that follow from the API alone. Karpenter's own constants sit in a package that starts its controllers' metrics.
const (
	NodePoolDrifted     DriftReason = "NodePoolDrifted"
	RequirementsDrifted DriftReason = "RequirementsDrifted"
)

// DriftedClaim is a NodeClaim that would be drifted after an edit.
type DriftedClaim struct {
	Claim *karpv1.NodeClaim
	// Node is nil until the NodeClaim has registered.
	Node   *snapshot.Node
	Reason DriftReason
	// Causes names each field that is to blame, and how.
	Causes []string
	// Already says that it is drifted without the edit too.
	Already bool
}

// Name returns the name of the Node, or else of the NodeClaim.
func (d DriftedClaim) Name() string {
	if d.Node != nil {
		return d.Node.Name
	}
	return d.Claim.Name
}

// DriftPreview is what Karpenter would make of an edit to a NodePool.
type DriftPreview struct {
	// Claims counts the pool's NodeClaims that Karpenter checks for drift.
	Claims  int
	Drifted []DriftedClaim
	// Restored counts those that are drifted now and would be no longer.
	Restored int
	// Otherwise counts those that stay drifted for a reason of the provider's.
	Otherwise int
	// ForeignHash says that the pool's hash annotation is not what Belay computes, so the cluster's Karpenter hashes in
	// another way or has not caught up. The preview then rests on comparing the two templates.
	ForeignHash bool
}

// CheckEdit says why an API server would not let the current pool become the edited one.
func CheckEdit(current, edited *karpv1.NodePool) error {
	if Static(current) != Static(edited) {
		return errors.New("spec.replicas cannot be added or removed; create a new pool")
	}
	if current.Spec.Template.Spec.NodeClassRef.GroupKind() != edited.Spec.Template.Spec.NodeClassRef.GroupKind() {
		return errors.New("the group and kind of nodeClassRef cannot change; create a new pool")
	}
	return nil
}

// PreviewDrift returns the NodeClaims that Karpenter would mark Drifted once the current pool is replaced by the edited one.
func PreviewDrift(snap *snapshot.Snapshot, current, edited *karpv1.NodePool) DriftPreview {
	before := stampOf(current.Annotations)
	ours := hashStamp{current.Hash(), karpv1.NodePoolHashVersion}
	if !before.complete() {
		before = ours
	}
	preview := DriftPreview{ForeignHash: before != ours}
	after := hashStamp{edited.Hash(), before.version}
	if after.hash == ours.hash {
		after = before
	}
	changes := templateChanges(current, edited)
	if len(changes) == 0 {
		changes = []string{"an earlier change to spec.template"}
	}
	for _, claim := range snap.Claims {
		if claim.Labels[karpv1.NodePoolLabelKey] != current.Name || claim.DeletionTimestamp != nil ||
			!IsTrue(claim.Status.Conditions, karpv1.ConditionTypeLaunched) {
			continue
		}
		preview.Claims++
		stamp, unmet := stampOf(claim.Annotations), unmetRequirements(edited, claim)
		drifted := DriftedClaim{
			Claim: claim, Node: snap.NodeOfClaim(claim.Name), Reason: RequirementsDrifted, Causes: unmet,
			Already: stamp.differs(before) || len(unmetRequirements(current, claim)) > 0,
		}
		if stamp.differs(after) {
			drifted.Reason, drifted.Causes = NodePoolDrifted, slices.Concat(changes, unmet)
		}
		switch {
		case len(drifted.Causes) > 0:
			preview.Drifted = append(preview.Drifted, drifted)
		case drifted.Already:
			preview.Restored++
		case driftedByProvider(claim):
			preview.Otherwise++
		}
	}
	return preview
}

func driftedByProvider(claim *karpv1.NodeClaim) bool {
	conditions := claim.Status.Conditions
	return IsTrue(conditions, karpv1.ConditionTypeDrifted) &&
		!slices.Contains([]DriftReason{NodePoolDrifted, RequirementsDrifted}, DriftReason(Condition(conditions, karpv1.ConditionTypeDrifted).Reason))
}

// hashStamp is the pair of annotations by which Karpenter knows a template.
type hashStamp struct{ hash, version string }

func stampOf(annotations map[string]string) hashStamp {
	return hashStamp{annotations[karpv1.NodePoolHashAnnotationKey], annotations[karpv1.NodePoolHashVersionAnnotationKey]}
}

func (s hashStamp) complete() bool { return s.hash != "" && s.version != "" }

func (s hashStamp) differs(pool hashStamp) bool {
	return s.complete() && s.version == pool.version && s.hash != pool.hash
}

// unmetRequirements words the pool's requirements that the claim's labels fail.
func unmetRequirements(pool *karpv1.NodePool, claim *karpv1.NodeClaim) []string {
	// Karpenter normalizes the values in place.
	required := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.DeepCopy().Requirements...)
	labels := scheduling.NewLabelRequirements(claim.Labels)
	var unmet []string
	for _, key := range slices.Sorted(maps.Keys(required)) {
		if labels.IsCompatible(scheduling.NewRequirements(required[key])) {
			continue
		}
		if values := labels.Get(key).Values(); len(values) > 0 {
			unmet = append(unmet, fmt.Sprintf("spec.template.spec.requirements: %s=%s is not allowed", key, values[0]))
		} else {
			unmet = append(unmet, fmt.Sprintf("spec.template.spec.requirements: the node has no label %s", key))
		}
	}
	return unmet
}

// templateChanges words the hashed fields that differ. Karpenter's own hash judges each, so order and spelling do not count.
func templateChanges(current, edited *karpv1.NodePool) []string {
	type template = karpv1.NodeClaimTemplate
	var changes []string
	compare := func(field string, take func(to, from *template), entries func(*template) []string) {
		partly := &karpv1.NodePool{Spec: karpv1.NodePoolSpec{Template: current.Spec.Template}}
		take(&partly.Spec.Template, &edited.Spec.Template)
		if partly.Hash() != current.Hash() {
			changes = append(changes, "spec.template."+field+": "+difference(entries(&current.Spec.Template), entries(&edited.Spec.Template)))
		}
	}
	compare("metadata.labels", func(to, from *template) { to.Labels = from.Labels },
		func(t *template) []string { return pairs(t.Labels) })
	compare("metadata.annotations", func(to, from *template) { to.Annotations = from.Annotations },
		func(t *template) []string { return pairs(t.Annotations) })
	compare("spec.taints", func(to, from *template) { to.Spec.Taints = from.Spec.Taints },
		func(t *template) []string { return taintNames(t.Spec.Taints) })
	compare("spec.startupTaints", func(to, from *template) { to.Spec.StartupTaints = from.Spec.StartupTaints },
		func(t *template) []string { return taintNames(t.Spec.StartupTaints) })
	compare("spec.nodeClassRef", func(to, from *template) { to.Spec.NodeClassRef = from.Spec.NodeClassRef },
		func(t *template) []string { return []string{t.Spec.NodeClassRef.Name} })
	compare("spec.expireAfter", func(to, from *template) { to.Spec.ExpireAfter = from.Spec.ExpireAfter },
		func(t *template) []string {
			return []string{strings.Trim(fmt.Sprintf("%s", t.Spec.ExpireAfter.ToUnstructured()), `"`)}
		})
	compare("spec.terminationGracePeriod", func(to, from *template) { to.Spec.TerminationGracePeriod = from.Spec.TerminationGracePeriod },
		func(t *template) []string {
			if t.Spec.TerminationGracePeriod == nil {
				return nil
			}
			return []string{t.Spec.TerminationGracePeriod.Duration.String()}
		})
	return changes
}

func pairs(entries map[string]string) []string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		words = append(words, key+"="+entries[key])
	}
	return words
}

func taintNames(taints []corev1.Taint) []string {
	var words []string
	for _, taint := range taints {
		words = append(words, taint.ToString())
	}
	return words
}

func difference(before, after []string) string {
	only := func(in, notIn []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(in), func(s string) bool { return slices.Contains(notIn, s) }), ", ")
	}
	switch removed, added := only(before, after), only(after, before); {
	case removed != "" && added != "":
		return removed + " becomes " + added
	case removed != "":
		return "removes " + removed
	case added != "":
		return "adds " + added
	case len(before) == 0:
		return "Karpenter hashes an empty list or map differently from an absent one"
	}
	return "a detail of an entry changes"
}
