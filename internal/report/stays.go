package report

import (
	"slices"

	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/snapshot"
)

// heading says what keeps a group of nodes.
type heading string

const (
	blocked    heading = "Something blocks them"
	bySettings heading = "Their pool’s settings keep them"
	byBudget   heading = "A budget keeps them"
	nowhere    heading = "Their Pods have nowhere better to go"
	notCheaper heading = "No cheaper node holds their Pods"
	unpriced   heading = "Nothing blocks them, and the rest depends on prices that are not known"
	leaving    heading = "They are leaving already"
	unhindered heading = "Nothing keeps them, and Karpenter should act by itself"
	unmanaged  heading = "Karpenter does not manage them"
)

var (
	headings     = []heading{blocked, bySettings, byBudget, nowhere, notCheaper, unpriced, leaving, unhindered, unmanaged}
	stepHeadings = map[explain.Step]heading{
		explain.Candidate: blocked, explain.Policy: bySettings, explain.Budget: byBudget,
		explain.Simulation: nowhere, explain.Price: notCheaper, explain.Drain: leaving,
	}
)

// stays are the nodes that Karpenter leaves alone for the same kind of reason.
type stays struct {
	Title heading
	Open  bool
	Nodes []stayingNode
}

type stayingNode struct {
	Name, Detail, Headline string
	Reasons                []explain.Reason
}

func staysOf(in Input) []stays {
	gone, kept := retiredBy(in.Plan), map[string]string{}
	for _, k := range in.Plan.Kept {
		kept[k.Node] = k.Reason
	}
	nodes := map[heading][]stayingNode{}
	for _, node := range in.Snapshot.Nodes {
		if gone[node.Name] {
			continue
		}
		explained := in.Explainer.Node(node)
		title, reasons := headingOf(node, explained), explained.Reasons
		if len(reasons) == 0 {
			reasons = []explain.Reason{{Message: explained.Summary}}
		}
		headline := reasons[0].Message
		// The simulation first lists the Pods that fit nowhere, and then says why a new node would not help.
		if reasons[0].Step == explain.Simulation {
			headline = reasons[len(reasons)-1].Message
		}
		// What stops Karpenter that early stops the plan too, and has been said.
		if why := kept[node.Name]; why != "" && !slices.Contains([]heading{blocked, bySettings, leaving, unmanaged}, title) {
			reasons = append(reasons, explain.Reason{Message: "The plan leaves it alone: " + why + "."})
		}
		nodes[title] = append(nodes[title], stayingNode{node.Name, joined(node.Pool(), node.InstanceType(), count(explained.Pods, "Pod")), headline, reasons})
	}
	var groups []stays
	for _, title := range headings {
		if len(nodes[title]) > 0 {
			groups = append(groups, stays{Title: title, Open: len(nodes[title]) <= few && title != unmanaged, Nodes: nodes[title]})
		}
	}
	return groups
}

func headingOf(node *snapshot.Node, explained explain.Node) heading {
	switch {
	case explained.Verdict == explain.Leaving:
		return leaving
	case node.Claim == nil:
		return unmanaged
	case explained.Verdict == explain.Unknown:
		return unpriced
	case len(explained.Reasons) == 0:
		return unhindered
	}
	return stepHeadings[explained.Reasons[0].Step]
}
