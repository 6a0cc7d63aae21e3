package snapshot

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PDB is a PodDisruptionBudget with its selector compiled.
type PDB struct {
	*policyv1.PodDisruptionBudget
	Selector labels.Selector
}

func pdbOf(pdb *policyv1.PodDisruptionBudget) *PDB {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		// The Eviction API also takes a selector that it cannot read to match nothing.
		selector = labels.Nothing()
	}
	return &PDB{PodDisruptionBudget: pdb, Selector: selector}
}

// Key returns namespace/name.
func (b *PDB) Key() string { return b.Namespace + "/" + b.Name }
