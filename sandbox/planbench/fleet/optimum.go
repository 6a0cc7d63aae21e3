package fleet

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// maxExhaustive is the most Pods in a pool that Optimum takes: it does 3 to that power steps.
const maxExhaustive = 16

// item is a Pod as the exhaustive search sees it.
type item struct {
	size Size
	// zone is empty if any will do. Pods with the same rival, if they have one, may not share a node.
	zone, rival string
}

// Optimum returns the cost of the cheapest layout of a Tiny fleet, by trying every way to divide each pool's Pods
// among nodes.
func (c *Cluster) Optimum(catalog Catalog) (float64, error) {
	var overhead Size
	for _, set := range c.DaemonSets {
		overhead = overhead.Plus(requestsOf(&set.Spec.Template.Spec))
	}
	var cost float64
	for _, pool := range c.Pools {
		items, err := c.itemsOf(pool.Name)
		if err != nil {
			return 0, err
		}
		cost += cheapestPartition(items, overhead, catalog.AllowedBy(pool))
	}
	return cost, nil
}

func requestsOf(spec *corev1.PodSpec) Size {
	requests := spec.Containers[0].Resources.Requests
	return Size{requests.Cpu().MilliValue(), requests.Memory().Value() >> 20, 1}
}

func (c *Cluster) itemsOf(pool string) ([]item, error) {
	var items []item
	for _, pod := range c.Pods {
		if !podutils.IsReschedulable(pod) || pod.Spec.NodeSelector[karpv1.NodePoolLabelKey] != pool {
			continue
		}
		if len(pod.Spec.TopologySpreadConstraints) > 0 {
			return nil, errors.New("the exhaustive search does not handle topology spread")
		}
		it := item{size: requestsOf(&pod.Spec), zone: pod.Spec.NodeSelector[corev1.LabelTopologyZone]}
		if pod.Spec.Affinity != nil {
			it.rival = pod.Labels["app"]
		}
		if i := slices.IndexFunc(c.Volumes, func(v *corev1.PersistentVolume) bool { return v.Spec.ClaimRef.Name == "data-"+pod.Name }); i >= 0 {
			it.zone = c.Volumes[i].Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
		}
		items = append(items, it)
	}
	if len(items) > maxExhaustive {
		return nil, fmt.Errorf("%s has %d Pods, and the exhaustive search takes %d", pool, len(items), maxExhaustive)
	}
	return items, nil
}

// cheapestPartition builds on subsets, as bit masks: the first item of a set shares its node with some of the rest.
func cheapestPartition(items []item, overhead Size, types Catalog) float64 {
	sets := 1 << len(items)
	oneNode, best := make([]float64, sets), make([]float64, sets)
	for set := 1; set < sets; set++ {
		oneNode[set], best[set] = nodePrice(items, set, overhead, types), math.Inf(1)
		first := set & -set
		for node := set; node > 0; node = (node - 1) & set {
			if node&first != 0 {
				best[set] = min(best[set], oneNode[node]+best[set^node])
			}
		}
	}
	return best[sets-1]
}

// nodePrice is infinite if no node can hold the set.
func nodePrice(items []item, set int, load Size, types Catalog) float64 {
	var together []item
	for ; set > 0; set &= set - 1 {
		it := items[bits.TrailingZeros(uint(set))]
		if slices.ContainsFunc(together, it.excludes) {
			return math.Inf(1)
		}
		together, load = append(together, it), load.Plus(it.size)
	}
	if t, ok := types.Cheapest(load); ok {
		return t.Price
	}
	return math.Inf(1)
}

func (a item) excludes(b item) bool {
	return a.rival != "" && a.rival == b.rival || a.zone != "" && b.zone != "" && a.zone != b.zone
}
