package snapshot

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Supposing returns the cluster as it would be without the retired nodes, with the added ones, and with each Pod in
// moved, by its key, on the node named there. Other Pods go with their retired node.
func (s *Snapshot) Supposing(retired []string, added []*Node, moved map[string]string) *Snapshot {
	next := *s
	next.Nodes, next.Pods = nil, make([]*Pod, 0, len(s.Pods))
	for _, node := range slices.Concat(s.Nodes, added) {
		if !slices.Contains(retired, node.Name) {
			own := *node
			own.Pods = nil
			next.Nodes = append(next.Nodes, &own)
		}
	}
	slices.SortFunc(next.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	next.Claims = slices.DeleteFunc(slices.Clone(s.Claims), func(claim *karpv1.NodeClaim) bool {
		node := s.NodeOfClaim(claim.Name)
		return node != nil && slices.Contains(retired, node.Name)
	})
	for _, pod := range s.Pods {
		if !slices.Contains(retired, pod.Node) {
			next.Pods = append(next.Pods, pod)
		} else if to, ok := moved[pod.Key()]; ok {
			successor := *pod
			successor.Node = to
			next.Pods = append(next.Pods, &successor)
		}
	}
	next.link()
	return &next
}
