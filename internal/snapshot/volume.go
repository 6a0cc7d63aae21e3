package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Volume is a PersistentVolume.
type Volume struct {
	Name string
	// Driver is the CSI driver that attaches it, or "".
	Driver string
	// NodeAffinity says which nodes can reach it. Nil means all.
	NodeAffinity *corev1.NodeSelector
	// Local is true if its data lives on one node.
	Local bool
	// Shared is true if several nodes can mount it at once.
	Shared bool
}

func volumeOf(pv *corev1.PersistentVolume) *Volume {
	volume := &Volume{
		Name:   pv.Name,
		Driver: driverOf(&pv.Spec),
		Local:  pv.Spec.Local != nil || pv.Spec.HostPath != nil,
		Shared: slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany),
	}
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		volume.NodeAffinity = affinity.Required
		volume.Local = volume.Local || !slices.ContainsFunc(affinity.Required.NodeSelectorTerms, spansNodes)
	} else if zone := pv.Labels[corev1.LabelTopologyZone]; zone != "" {
		volume.NodeAffinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zone, "__")},
			},
		}}}
	}
	return volume
}

func spansNodes(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchFields) == 0 && !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn
	})
}

// driverOf also knows the drivers that serve the in-tree disk types.
func driverOf(spec *corev1.PersistentVolumeSpec) string {
	switch {
	case spec.CSI != nil:
		return shared(spec.CSI.Driver)
	case spec.AWSElasticBlockStore != nil:
		return "ebs.csi.aws.com"
	case spec.GCEPersistentDisk != nil:
		return "pd.csi.storage.gke.io"
	case spec.AzureDisk != nil:
		return "disk.csi.azure.com"
	}
	return ""
}

func volumeLimitsOf(node *storagev1.CSINode) map[string]int {
	limits := map[string]int{}
	for _, driver := range node.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			limits[shared(driver.Name)] = int(*driver.Allocatable.Count)
		}
	}
	return limits
}
