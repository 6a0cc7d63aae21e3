package catalog

import (
	"cmp"

	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	mebi = 1 << 20
	gibi = 1 << 30
	// lowStorage is below what a node has left of a 20 GiB root volume, the smallest default among providers.
	lowStorage = 16 * gibi
)

// complete fills in what the source left out. Sizes are estimated low: a plan that counts on room which a node turns
// out not to have is rolled back, while one that overlooks some room merely saves less.
func (t *InstanceType) complete(given traits) {
	known := given.or(traitsOf(t.Name))
	t.Architecture = cmp.Or(t.Architecture, known.architecture())
	reservedFor := cmp.Or(t.Capacity.Pods, mostPods(t.Capacity))
	t.Capacity.Pods = cmp.Or(t.Capacity.Pods, fewestPods(t.Capacity, known))
	t.Allocatable.MilliCPU = cmp.Or(t.Allocatable.MilliCPU, max(0, t.Capacity.MilliCPU-100-t.Capacity.MilliCPU/100))
	t.Allocatable.Memory = cmp.Or(t.Allocatable.Memory, lowMemory(t.Capacity.Memory, reservedFor, known.ec2))
	t.Allocatable.Pods, t.Allocatable.Extended = t.Capacity.Pods, t.Capacity.Extended
	t.Labels = providerLabels(t, known)
}

// lowMemory takes off the hypervisor's share, the kubelet's reserve and the eviction threshold. On EC2 the reserve
// grows with the number of Pods; elsewhere it can be a quarter of a small machine.
func lowMemory(size, pods int64, ec2 bool) int64 {
	reserved := (255 + 11*pods) * mebi
	if !ec2 {
		reserved = max(reserved, min(size/4, 2*gibi+size/16))
	}
	return max(0, size-size*8/100-reserved-100*mebi)
}

// fewestPods and mostPods bracket the limit that EC2's network interfaces set, which is tighter than other clouds'.
func fewestPods(size snapshot.Resources, known traits) int64 {
	switch {
	case size.Memory < 2*gibi || size.MilliCPU < 2000:
		return 4
	case !known.plain() || known.size == "small" || known.size == "medium":
		return 8
	case size.MilliCPU < 4000 || known.category == "t":
		return 18
	case size.MilliCPU < 16000:
		return 29
	}
	return 58
}

func mostPods(size snapshot.Resources) int64 {
	if size.Memory < 2*gibi {
		return 20
	}
	return min(1520, 32*size.MilliCPU/1000+14)
}
