package report

import (
	"slices"

	"github.com/belay-sh/belay/internal/explain"
)

// stays are the nodes that Karpenter leaves alone at the same step.
type stays struct {
	Title string
	Open  bool
	Nodes []stayingNode

	step explain.Step
}

type stayingNode struct {
	Name, Detail, Headline string
	Reasons                []explain.Reason
}

func staysOf(in Input) []stays {
	groups := []stays{
		{step: explain.Candidate, Title: "Something blocks them"},
		{step: explain.Policy, Title: "Their pool’s settings keep them"},
		{step: explain.Budget, Title: "A budget keeps them"},
		{step: explain.Simulation, Title: "Their Pods have nowhere better to go"},
		{step: explain.Price, Title: "No cheaper node is known to hold their Pods"},
		{step: explain.Drain, Title: "They are leaving already"},
		{Title: "Nothing keeps them, and Karpenter should act by itself"},
	}
	gone, kept := retiredBy(in.Plan), map[string]string{}
	for _, k := range in.Plan.Kept {
		kept[k.Node] = k.Reason
	}
	for _, node := range in.Snapshot.Nodes {
		if gone[node.Name] {
			continue
		}
		explained := in.Explainer.Node(node)
		step, reasons := stepOf(explained), explained.Reasons
		if len(reasons) == 0 {
			reasons = []explain.Reason{{Message: explained.Summary}}
		}
		headline := reasons[0].Message
		// The simulation first lists the Pods that fit nowhere, and then says why a new node would not help.
		if step == explain.Simulation {
			headline = reasons[len(reasons)-1].Message
		}
		// What stops Karpenter that early stops the plan too, and has been said.
		if why := kept[node.Name]; why != "" && step != explain.Candidate && step != explain.Policy && step != explain.Drain {
			reasons = append(reasons, explain.Reason{Message: "The plan leaves it alone: " + why + "."})
		}
		group := &groups[slices.IndexFunc(groups, func(g stays) bool { return g.step == step })]
		group.Nodes = append(group.Nodes, stayingNode{node.Name, joined(node.Pool(), node.InstanceType(), count(explained.Pods, "Pod")), headline, reasons})
		group.Open = len(group.Nodes) <= few
	}
	return slices.DeleteFunc(groups, func(g stays) bool { return len(g.Nodes) == 0 })
}

// stepOf returns the first step that stops the node, or "" if none does.
func stepOf(node explain.Node) explain.Step {
	switch {
	case node.Verdict == explain.Leaving:
		return explain.Drain
	case len(node.Reasons) == 0:
		return ""
	}
	return node.Reasons[0].Step
}
