package explaincmd

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/explain"
)

type printer struct {
	*term.Printer
	now time.Time
}

var tones = map[explain.Verdict]term.Tone{explain.Stays: term.Warn, explain.Goes: term.Good, explain.Leaving: term.Good, explain.Unknown: term.Normal}

func (p printer) node(n explain.Node) error {
	facts := []string{n.InstanceType, n.CapacityType, n.Zone}
	if n.NodePool != "" {
		facts = slices.Insert(facts, 0, "nodepool/"+n.NodePool)
	}
	if n.Price != nil {
		facts = append(facts, "$"+price(n)+"/h")
	}
	p.Linef("%s  %s", term.Strong.Of(n.Name), term.Faint.Of(strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ", ")))
	p.Linef("%s", tones[n.Verdict].Of(n.Summary))

	// With one method, saying which one each reason stops adds nothing.
	drifted := slices.ContainsFunc(n.Reasons, func(r explain.Reason) bool { return slices.Contains(r.Stops, explain.Drift) })
	for i, reason := range n.Reasons {
		where := string(reason.Step)
		if drifted {
			where += "; stops " + join(reason.Stops, " and ")
		}
		p.Linef("")
		p.Linef("%d. %s %s", i+1, term.Strong.Of(string(reason.Kind)), term.Faint.Of("("+where+")"))
		p.reason(reason)
	}
	p.Linef("")
	if n.Verdict == explain.Stays && n.Action != nil {
		p.Linef("%s Karpenter %s.", label("After that"), n.Action.Message)
	}
	p.Linef("%s %s", label("Expiry"), p.expiry(n))
	p.Linef("%s %s", label("Rotation"), strings.TrimSpace(n.Rotation.Message))
	for _, note := range n.Notes {
		p.Linef("%s %s", label("Note"), note)
	}
	p.events(n.Events)
	return p.Err()
}

func label(text string) term.Span { return term.Faint.Of(fmt.Sprintf("%-11s", text+":")) }

func (p printer) reason(r explain.Reason) {
	p.Linef("   %s", r.Message)
	for _, detail := range r.Details {
		p.Linef("   - %s", detail)
	}
	if len(r.Pods) > 0 && !strings.Contains(r.Message, r.Pods[0]) {
		const most = 3
		pods := strings.Join(r.Pods[:min(most, len(r.Pods))], ", ")
		if len(r.Pods) > most {
			pods += fmt.Sprintf(" and %d more", len(r.Pods)-most)
		}
		p.Linef("   - Pods: %s", pods)
	}
	p.Linef("   %s %s", term.Good.Of("Remedy:"), r.Remedy)
	if r.Command != "" {
		p.Linef("     %s", r.Command)
	}
}

func (p printer) expiry(n explain.Node) string {
	if n.Expires.IsZero() {
		return "Never."
	}
	return explain.When(n.Expires, p.now) + ". Its drain starts then, whatever the budgets and annotations."
}

func (p printer) events(events []explain.Event) {
	if len(events) == 0 {
		return
	}
	p.Linef("")
	p.Linef("%s", term.Faint.Of("Latest Events, which may be out of date:"))
	var rows [][]term.Span
	for _, event := range events {
		rows = append(rows, term.Normal.Row("  "+explain.When(event.Time, p.now), event.Reason, event.Message))
	}
	p.Table(nil, rows)
}

func (p printer) pool(pool explain.Pool) error {
	if len(pool.Nodes) == 0 {
		p.Linef("NodePool %s has no nodes.", pool.Name)
		return p.Err()
	}
	var rows [][]term.Span
	for _, n := range pool.Nodes {
		why := join(n.Kinds(), ", ")
		if n.Verdict == explain.Goes {
			why = "Karpenter " + n.Action.Message
		}
		row := term.Normal.Row(n.Name, n.InstanceType, price(n), strconv.Itoa(n.Pods), day(n.Expires), day(n.Rotation.Start))
		rows = append(rows, append(row, tones[n.Verdict].Of(string(n.Verdict)), term.Normal.Of(why)))
	}
	p.Table([]string{"NODE", "TYPE", "$/H", "PODS", "EXPIRES (UTC)", "ROTATES (UTC)", "VERDICT", "WHY"}, rows)
	if slices.ContainsFunc(pool.Nodes, func(n explain.Node) bool { return n.Verdict == explain.Goes }) {
		p.Linef("%s", term.Faint.Of("Each node is judged on the cluster as it is. Once one has gone, there is less room for the others' Pods."))
	}
	for _, cause := range pool.Causes {
		p.Linef("")
		p.Linef("%s %s", term.Strong.Of(string(cause.Kind)),
			term.Faint.Of(fmt.Sprintf("(%s) on %d of %d nodes, such as %s", cause.Example.Step, len(cause.Nodes), len(pool.Nodes), cause.Nodes[0])))
		p.reason(cause.Example)
	}
	p.events(pool.Events)
	return p.Err()
}

func price(n explain.Node) string {
	if n.Price == nil {
		return "?"
	}
	return fmt.Sprintf("%.4f", *n.Price)
}

func day(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format("2006-01-02 15:04")
}

func join[S ~string](items []S, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, separator)
}
