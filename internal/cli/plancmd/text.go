package plancmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/savings"
)

// How much is shown without --all.
const (
	shownMoves   = 20
	shownReasons = 5
)

// page is a report on its way to a terminal.
type page struct {
	*report
	out *term.Printer
	all bool
	// launches holds those of the Moves printed so far, which a later wave may retire.
	launches map[string]consolidation.Launch
}

func (r *report) print(out *term.Printer, all bool) error {
	p := &page{report: r, out: out, all: all, launches: map[string]consolidation.Launch{}}
	p.summary()
	p.moves("Move", r.Moves, nil)
	if len(r.Returns) > 0 {
		out.Linef("")
		out.Linef("%s", term.Strong.Of("The way back to preferred pools. These are no part of the plan, and each stands alone:"))
		p.moves("Return", r.Returns, r.undone)
	}
	p.budgets()
	p.kept()
	for _, note := range r.Notes {
		out.Linef("")
		out.Linef("%s", term.Warn.Of(note))
	}
	return out.Err()
}

func (p *page) summary() {
	var retired, launched, pods int
	for _, m := range p.Moves {
		retired, launched, pods = retired+len(m.Retire), launched+len(m.Launch), pods+len(m.Pods)
	}
	if p.CostBefore != nil {
		plan := p.Plan
		row := func(tone term.Tone, name string, cost float64, remark string) []term.Span {
			return tone.Row(name, savings.Hourly(cost), Monthly(cost)+"/month", remark)
		}
		rows := [][]term.Span{row(term.Normal, "Cost before", plan.CostBefore, ""), row(term.Normal, "Cost after", plan.CostAfter, "")}
		if saving := plan.CostBefore - plan.CostAfter; saving > 0 {
			rows = append(rows, row(term.Good, "Saving", saving, fmt.Sprintf("%.1f%%", 100*saving/plan.CostBefore)))
		}
		p.out.Table(nil, append(rows, row(term.Faint, "Lower bound", plan.LowerBound, "if Pods could be cut up to fill nodes")))
		p.out.Linef("")
	}
	switch {
	case len(p.Moves) > 0:
		p.out.Linef("%s: retire %s, launch %d, hand over %s.", count(len(p.Moves), "Move"), count(retired, "node"), launched, count(pods, "Pod"))
	case p.minSaving > 0 && p.market.HasPrices():
		p.out.Linef("Found no Move that saves %v%% or more.", p.minSaving)
	default:
		p.out.Linef("Found no Move that saves anything.")
	}
}

// moves prints a list of Moves. warn may add a warning to each.
func (p *page) moves(noun string, moves []consolidation.Move, warn func(consolidation.Move) string) {
	for i, m := range moves {
		p.out.Linef("")
		if i == shownMoves && !p.all {
			p.out.Linef("%s", term.Faint.Of(fmt.Sprintf("... and %d more; --all lists them.", len(moves)-i)))
			return
		}
		p.out.Linef("%s  %s", term.Strong.Of(fmt.Sprintf("%s %d", noun, i+1)), p.headline(m))
		p.out.Table(nil, p.nodeRows(m))
		if p.all {
			for _, pod := range m.Pods {
				p.out.Linef("  %s", term.Faint.Of(pod.Pod+" -> "+pod.To))
			}
		}
		switch m.Missed.Kind {
		case consolidation.NotMissed:
			p.out.Linef("  Karpenter does not need help here: %s.", m.Missed.Message)
		case consolidation.TiedOrder:
			p.out.Linef("  Karpenter may miss it: %s.", m.Missed.Message)
		default:
			p.out.Linef("  Karpenter misses it: %s.", m.Missed.Message)
		}
		if warn != nil {
			if warning := warn(m); warning != "" {
				p.out.Linef("  %s", term.Warn.Of("It would not last: "+warning+"."))
			}
		}
	}
}

func (p *page) headline(m consolidation.Move) string {
	var parts []string
	switch saving := m.Saving(); {
	case m.RetiredCost == 0:
		parts = append(parts, "saves "+count(len(m.Retire), "node"))
	case saving >= 0:
		parts = append(parts, fmt.Sprintf("saves %s (%.0f%%)", savings.Hourly(saving), 100*saving/m.RetiredCost))
	default:
		parts = append(parts, fmt.Sprintf("costs %s more (%.0f%%)", savings.Hourly(-saving), -100*saving/m.RetiredCost))
	}
	parts = append(parts, "hands over "+count(len(m.Pods), "Pod"))
	if m.Wave > 1 {
		parts = append(parts, fmt.Sprintf("in wave %d", m.Wave))
	}
	return strings.Join(parts, ", ")
}

func (p *page) nodeRows(m consolidation.Move) (rows [][]term.Span) {
	arrivals := map[string]int{}
	var receivers []string
	for _, pod := range m.Pods {
		if arrivals[pod.To]++; arrivals[pod.To] == 1 {
			receivers = append(receivers, pod.To)
		}
	}
	row := func(verb, name string) {
		node, price, gains := p.describe(name), "", ""
		if verb != "fill" {
			if price = "no price"; node.Price > 0 {
				price = savings.Hourly(node.Price)
			}
		}
		if verb != "retire" {
			gains = "+" + count(arrivals[name], "Pod")
		}
		rows = append(rows, term.Normal.Row("  "+verb, name, node.NodePool, node.InstanceType, node.Zone, node.CapacityType, price, gains))
	}
	for _, name := range m.Retire {
		row("retire", name)
	}
	for _, launch := range m.Launch {
		p.launches[launch.Name] = launch
		receivers = slices.DeleteFunc(receivers, func(name string) bool { return name == launch.Name })
		row("launch", launch.Name)
	}
	slices.Sort(receivers)
	for _, name := range receivers {
		row("fill", name)
	}
	return rows
}

// describe gives a node the form of a launch. Its price is zero if it is not known.
func (p *page) describe(name string) consolidation.Launch {
	node := p.snap.Node(name)
	if node == nil {
		return p.launches[name]
	}
	price, _ := p.market.NodePrice(node)
	return consolidation.Launch{NodePool: node.Pool(), InstanceType: node.InstanceType(), Zone: node.Zone(), CapacityType: node.CapacityType(), Price: price}
}

func (p *page) budgets() {
	if len(p.HeldBack) > 0 {
		p.out.Linef("")
	}
	for _, held := range p.HeldBack {
		amount := "a further saving"
		if held.Saving > 0 {
			amount = "at least " + savings.Hourly(held.Saving) + " more"
		}
		p.out.Linef("%s", term.Warn.Of(fmt.Sprintf("The Underutilized budget of the pool %s holds back %s: it lets a Move retire %s now, and that takes up to %d.",
			held.NodePool, amount, count(held.Allowed, "node"), held.Needed)))
	}
}

// kept lists the nodes that were left alone, the commonest reason first.
func (p *page) kept() {
	if len(p.Kept) == 0 {
		return
	}
	var reasons []string
	nodes := map[string][]string{}
	for _, kept := range p.Kept {
		if nodes[kept.Reason] = append(nodes[kept.Reason], kept.Node); len(nodes[kept.Reason]) == 1 {
			reasons = append(reasons, kept.Reason)
		}
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(len(nodes[b]), len(nodes[a])) })
	p.out.Linef("")
	p.out.Linef("%s", term.Strong.Of(count(len(p.Kept), "node")+" left alone:"))
	for i, reason := range reasons {
		switch {
		case p.all:
			p.out.Linef("  %s: %s", strings.Join(nodes[reason], ", "), reason)
		case i < shownReasons:
			p.out.Linef("  %s: %s", some(nodes[reason]), reason)
		case i == shownReasons:
			p.out.Linef("  %s", term.Faint.Of("... and more; --all lists them."))
		}
	}
}
