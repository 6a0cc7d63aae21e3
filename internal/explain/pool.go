package explain

import (
	"cmp"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Pool is the explanation of every node of a NodePool.
type Pool struct {
	Name string `json:"nodePool"`
	// Causes are the kinds of reason, in the order of their steps and then by how many nodes they keep.
	Causes []Cause `json:"causes"`
	Nodes  []Node  `json:"nodes"`
	Events []Event `json:"events,omitempty"`
}

// Cause is one kind of reason across a pool.
type Cause struct {
	Kind  Kind     `json:"kind"`
	Nodes []string `json:"nodes"`
	// Example is the reason as the first of the nodes has it.
	Example Reason `json:"example"`
}

// Pool explains a NodePool.
func (e *Explainer) Pool(pool *karpv1.NodePool) Pool {
	p := Pool{Name: pool.Name, Causes: []Cause{}, Nodes: []Node{}, Events: latest(e.events[subject{kindNodePool, pool.Name}])}
	for _, node := range e.snap.PoolNodes(pool.Name) {
		n := e.Node(node)
		p.Nodes = append(p.Nodes, n)
		for _, reason := range n.Reasons {
			i := slices.IndexFunc(p.Causes, func(c Cause) bool { return c.Kind == reason.Kind })
			if i < 0 {
				i, p.Causes = len(p.Causes), append(p.Causes, Cause{Kind: reason.Kind, Example: reason})
			}
			p.Causes[i].Nodes = slices.Compact(append(p.Causes[i].Nodes, n.Name))
		}
	}
	slices.SortStableFunc(p.Causes, func(a, b Cause) int {
		return cmp.Or(slices.Index(steps, a.Example.Step)-slices.Index(steps, b.Example.Step), len(b.Nodes)-len(a.Nodes))
	})
	return p
}

// Kinds returns the kinds of the node's reasons, each once.
func (n Node) Kinds() []Kind {
	var kinds []Kind
	for _, reason := range n.Reasons {
		if !slices.Contains(kinds, reason.Kind) {
			kinds = append(kinds, reason.Kind)
		}
	}
	return kinds
}
