package source

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metaunstructured "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
)

// mapAt returns nil if the path does not lead to a map.
func mapAt(content map[string]any, path ...string) map[string]any {
	value, _, _ := metaunstructured.NestedFieldNoCopy(content, path...)
	found, _ := value.(map[string]any)
	return found
}

// defaultAutoMode applies the default in which EKS Auto Mode's CRD differs from Karpenter's own.
func defaultAutoMode(pool map[string]any) {
	spec := mapAt(pool, "spec", "template", "spec")
	if mapAt(spec, "nodeClassRef")["group"] == karpenter.AutoModeGroup && spec["expireAfter"] == nil {
		spec["expireAfter"] = karpenter.AutoModeExpireAfter
	}
}

// mendSlips reads two common violations as they were meant, so that they do not hide what else there is to say.
func mendSlips(pool map[string]any) {
	disruption := mapAt(pool, "spec", "disruption")
	if disruption != nil && disruption["consolidateAfter"] == nil {
		disruption["consolidateAfter"] = "0s"
	}
	budgets, _ := disruption["budgets"].([]any)
	for _, entry := range budgets {
		budget, _ := entry.(map[string]any)
		if nodes, ok := budget["nodes"].(int64); ok {
			budget["nodes"] = strconv.FormatInt(nodes, 10)
		}
	}
}

// defuse removes the violations on which Karpenter's code would panic, since it counts on the API server.
func defuse(pool *karpv1.NodePool) {
	spec := &pool.Spec.Template.Spec
	if spec.NodeClassRef == nil {
		spec.NodeClassRef = &karpv1.NodeClassReference{}
	}
	comparisons := []corev1.NodeSelectorOperator{corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, karpv1.NodeSelectorOpGte, karpv1.NodeSelectorOpLte}
	spec.Requirements = slices.DeleteFunc(spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return len(r.Values) == 0 && slices.Contains(comparisons, r.Operator)
	})
}
