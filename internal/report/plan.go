package report

import (
	"math"

	"github.com/belay-sh/belay/internal/cli/plancmd"
	"github.com/belay-sh/belay/internal/consolidation"
)

type fleet struct {
	Summary string
	// HeldBack says what the budgets keep the plan from saving at this hour.
	HeldBack []string
	Pools    []poolBars
	Tables   []moveTable

	before, after int
}

type moveTable struct {
	Title, Summary string
	Open           bool
	Moves          []moveRow
}

type moveRow struct {
	Retire, Launch []string
	Pods           int
	Saving, Missed string
}

// monthly formats what a cost per hour comes to in a month.
func monthly(perHour float64) string {
	amount := sprintf("$%.0f", math.Abs(perHour)*plancmd.HoursPerMonth)
	if perHour < 0 && amount != "$0" {
		return "−" + amount
	}
	return amount
}

func fleetOf(in Input) fleet {
	before, after := machines(in)
	f := fleet{Pools: barsOf(before, after), before: len(before), after: len(after)}
	plan := in.Plan
	f.Summary = "The planner found no Move worth making."
	if len(plan.HeldBack) > 0 {
		f.Summary = "The budgets allow no Move worth making now."
	}
	if len(plan.Moves) > 0 {
		pods := 0
		for _, move := range plan.Moves {
			pods += len(move.Pods)
		}
		f.Summary = sprintf("The plan takes %d nodes to %d, in %s and with %s handed over.", f.before, f.after, count(len(plan.Moves), "Move"), count(pods, "Pod"))
		f.Tables = append(f.Tables, tableOf(in, "The plan", "in order, and each one pays by itself", plan.Moves))
	}
	if saving := plan.CostBefore - plan.CostAfter; saving > 0 {
		f.Summary += sprintf(" It saves %s a month, at %d hours a month.", monthly(saving), plancmd.HoursPerMonth)
	}
	for _, held := range plan.HeldBack {
		amount := "a saving"
		if held.Saving > 0 {
			amount = "at least " + monthly(held.Saving) + " a month"
		}
		f.HeldBack = append(f.HeldBack, sprintf("The Underutilized budget of %s holds back %s: it lets a Move retire %s now, and that takes up to %d.",
			held.NodePool, amount, count(held.Allowed, "node"), held.Needed))
	}
	if len(plan.Returns) > 0 {
		f.Tables = append(f.Tables, tableOf(in, "Returns to preferred pools", "no part of the plan; each stands alone", plan.Returns))
	}
	return f
}

func tableOf(in Input, title, summary string, moves []consolidation.Move) moveTable {
	const mostOpenMoves = 8
	table := moveTable{Title: title, Summary: joined(count(len(moves), "Move"), summary), Open: len(moves) <= mostOpenMoves}
	for _, move := range moves {
		row := moveRow{Retire: move.Retire, Pods: len(move.Pods), Saving: monthly(move.Saving()), Missed: move.Missed.Message}
		for _, name := range move.Retire {
			if node := in.Snapshot.Node(name); node != nil {
				if _, known := in.Market.NodePrice(node); !known {
					row.Saving = "not known"
				}
			}
		}
		for _, launch := range move.Launch {
			row.Launch = append(row.Launch, joined(launch.Name, launch.InstanceType))
		}
		table.Moves = append(table.Moves, row)
	}
	return table
}

func (f fleet) tiles(in Input) []tile {
	plan := in.Plan
	nodes := tile{Section: "plan", Label: "Karpenter’s nodes", Value: sprintf("%d", f.before), Detail: "in " + count(len(in.Snapshot.Pools), "pool")}
	if plan.CostBefore == 0 {
		return []tile{nodes, {Section: "plan", Label: "Nodes after the plan", Value: sprintf("%d", f.after), Detail: "prices are not known"}}
	}
	cost := tile{Section: "plan", Label: "Cost a month", Value: monthly(plan.CostBefore), Detail: "no plan gets below " + monthly(plan.LowerBound)}
	if len(plan.Unpriced) > 0 {
		cost.Detail = "without " + count(len(plan.Unpriced), "unpriced node")
	}
	saved := plan.CostBefore - plan.CostAfter
	saving := tile{
		Section: "plan", Label: "Saving a month", Value: monthly(saved),
		Detail: sprintf("%.1f%%, in %s", float64(share(saved, plan.CostBefore)), count(len(plan.Moves), "Move")),
	}
	if len(plan.HeldBack) > 0 {
		saving.Detail += "; budgets hold back more"
	}
	if saved > 0 {
		saving.Tone = good
	}
	return []tile{nodes, cost, saving}
}
