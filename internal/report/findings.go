package report

import (
	"slices"

	"github.com/belay-sh/belay/internal/lint"
)

// findings are the cases of one rule.
type findings struct {
	Rule     lint.RuleID
	Severity lint.Severity
	Tone     tone
	Summary  string
	Open     bool
	Cases    []lint.Finding
}

var severityTones = map[lint.Severity]tone{lint.Error: bad, lint.Warning: warn, lint.Info: calm}

func findingsOf(all []lint.Finding) []findings {
	const mostOpenCases = 5
	var groups []findings
	for _, severity := range lint.Severities {
		for _, finding := range all {
			if finding.Severity != severity {
				continue
			}
			i := slices.IndexFunc(groups, func(g findings) bool { return g.Rule == finding.Rule && g.Severity == severity })
			if i < 0 {
				rule, _ := lint.Lookup(finding.Rule)
				i, groups = len(groups), append(groups, findings{Rule: finding.Rule, Severity: severity, Tone: severityTones[severity], Summary: rule.Summary})
			}
			groups[i].Cases = append(groups[i].Cases, finding)
			groups[i].Open = severity != lint.Info && len(groups[i].Cases) <= mostOpenCases
		}
	}
	return groups
}

func findingsTile(all []lint.Finding) tile {
	t := tile{Section: "findings", Label: "Findings", Value: sprintf("%d", len(all)), Tone: good}
	counts := map[lint.Severity]int{}
	for _, finding := range all {
		counts[finding.Severity]++
	}
	for _, severity := range slices.Backward(lint.Severities) {
		if counts[severity] > 0 {
			t.Tone = severityTones[severity]
		}
	}
	t.Detail = sprintf("%s, %s, %d info", count(counts[lint.Error], "error"), count(counts[lint.Warning], "warning"), counts[lint.Info])
	return t
}
