package inspectcmd

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/source"
)

// These types are the part of SARIF 2.1.0 that code-scanning services read.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifRule struct {
		ID               lint.RuleID `json:"id"`
		ShortDescription sarifText   `json:"shortDescription"`
		Configuration    struct {
			Level string `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifInvocation struct {
		Successful    bool          `json:"executionSuccessful"`
		Notifications []sarifResult `json:"toolExecutionNotifications,omitempty"`
	}
	sarifResult struct {
		RuleID    lint.RuleID     `json:"ruleId,omitempty"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations,omitempty"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		Physical sarifFile     `json:"physicalLocation,omitzero"`
		Logical  []sarifObject `json:"logicalLocations,omitempty"`
	}
	sarifFile struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	}
	sarifObject struct {
		Name string `json:"fullyQualifiedName"`
	}
)

func sarifOf(findings []lint.Finding, in *source.Input) sarifLog {
	levels := map[lint.Severity]string{lint.Error: "error", lint.Warning: "warning", lint.Info: "note"}
	run := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{{Successful: !in.Incomplete()}}}
	run.Tool.Driver.Name = "belay"
	for _, rule := range lint.Rules() {
		described := sarifRule{ID: rule.ID, ShortDescription: sarifText{rule.Summary}}
		described.Configuration.Level = levels[rule.Severity]
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, described)
	}
	for _, f := range findings {
		run.Results = append(run.Results, sarifResult{
			RuleID: f.Rule, Level: levels[f.Severity], Message: sarifMessage(f.Object + ": " + f.Message + " Fix: " + f.Fix),
			Locations: []sarifLocation{{Physical: sarifFileOf(f.File, f.Line), Logical: []sarifObject{{f.Object}}}},
		})
	}
	for _, problem := range in.Problems {
		if !problem.Notice {
			run.Invocations[0].Notifications = append(run.Invocations[0].Notifications, sarifResult{Level: "error", Message: sarifMessage(problem.String())})
		}
	}
	return sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}

// sarifMessage keeps a viewer from reading [text](target) in a user's value as a link.
func sarifMessage(text string) sarifText { return sarifText{strings.ReplaceAll(text, "](", `\](`)} }

func sarifFileOf(path string, line int) (file sarifFile) {
	if path == "" || path == source.StdinName {
		return file
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(path))}
	if filepath.IsAbs(path) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	file.Artifact.URI, file.Region.StartLine = uri.String(), line
	return file
}
