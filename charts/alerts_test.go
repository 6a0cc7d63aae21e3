package charts_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type ruleFile struct {
	Groups []struct {
		Name  string `json:"name"`
		Rules []rule `json:"rules"`
	} `json:"groups"`
}

type rule struct {
	Alert       string            `json:"alert,omitempty"`
	Record      string            `json:"record,omitempty"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func alerts(t *testing.T, settings string) ruleFile {
	t.Helper()
	var object struct{ Spec ruleFile }
	check(t, yaml.Unmarshal(render(t, "prometheusRule: {enabled: true, "+settings+"}")["PrometheusRule/belay"], &object))
	return object.Spec
}

// promtool runs in a directory that holds the rules as rules.yaml, and the files of testdata.
func promtool(t *testing.T, rules ruleFile, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Dir = t.TempDir()
	check(t, os.CopyFS(cmd.Dir, os.DirFS("testdata")))
	content, err := yaml.Marshal(rules)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(cmd.Dir, "rules.yaml"), content, 0o644))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", cmd, err, out)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	// The default range would take eight days of samples.
	rules := alerts(t, "candidatesNotDraining: {windowRange: 2h}")
	promtool(t, rules, "check", "rules", "rules.yaml")
	promtool(t, rules, "test", "rules", "alerts.yaml")
}

func TestEveryAlertHasATestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	tests, runbook := read(t, "testdata/alerts.yaml"), read(t, "../docs/runbook.md")
	rules := alerts(t, "runbookURL: https://example.com/runbook").Groups[0].Rules
	var defined map[string]struct{}
	check(t, yaml.Unmarshal([]byte(read(t, "belay/alerts.yaml")), &defined))
	if len(rules) != len(defined) {
		t.Errorf("alerts.yaml has %d alerts, but values.yaml turns on %d", len(defined), len(rules))
	}
	for _, r := range rules {
		if !strings.Contains(tests, "alertname: "+r.Alert+"\n") {
			t.Errorf("testdata/alerts.yaml does not test %s", r.Alert)
		}
		if !strings.Contains(runbook, "\n### "+r.Alert+"\n") {
			t.Errorf("the runbook has no entry for %s", r.Alert)
		}
		if got, want := r.Annotations["runbook_url"], "https://example.com/runbook#"+strings.ToLower(r.Alert); got != want {
			t.Errorf("%s links to %s, want %s", r.Alert, got, want)
		}
	}
}

func TestAnAlertCanBeTunedOrTurnedOff(t *testing.T) {
	t.Parallel()
	rules := alerts(t, "drainStuck: {enabled: false}, stalledInWindow: {for: 1h, severity: page, completionRange: 6h}").Groups[0].Rules
	if slices.ContainsFunc(rules, func(r rule) bool { return r.Alert == "NodeRotationDrainStuck" }) {
		t.Error("a disabled alert is still there")
	}
	if !slices.ContainsFunc(rules, func(r rule) bool {
		return r.Alert == "NodeRotationStalledInWindow" && r.For == "1h" && r.Labels["severity"] == "page" && strings.Contains(r.Expr, "[6h]")
	}) {
		t.Errorf("the settings are not in %+v", rules)
	}
}

// dashboardQueries returns the dashboard's queries as recording rules, with Grafana's variables filled in.
func dashboardQueries(t *testing.T) []rule {
	t.Helper()
	var configMap struct{ Data map[string]string }
	check(t, yaml.Unmarshal(render(t, "grafanaDashboard: {enabled: true}")["ConfigMap/belay-dashboard"], &configMap))
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, yaml.Unmarshal([]byte(configMap.Data["belay.json"]), &dashboard))
	variables := strings.NewReplacer("$__range", "1d", "$__rate_interval", "5m")
	var rules []rule
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, rule{Record: "query", Expr: variables.Replace(target.Expr)})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return rules
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	rules := alerts(t, "")
	rules.Groups[0].Rules = dashboardQueries(t)
	promtool(t, rules, "check", "rules", "--lint=none", "rules.yaml")
}

// The reference is generated from the operator's collectors, and `make verify` keeps it current.
func TestEveryMetricNamedExists(t *testing.T) {
	t.Parallel()
	reference, text := read(t, "../docs/reference/metrics.md"), read(t, "../docs/runbook.md")
	for _, r := range append(alerts(t, "").Groups[0].Rules, dashboardQueries(t)...) {
		text += "\n" + r.Expr
	}
	for _, match := range regexp.MustCompile(`\b((?:belay|noderotation)_\w+?)(?:_bucket)?\b`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(reference, "| `"+match[1]+"` |") {
			t.Errorf("the operator has no metric %s", match[1])
		}
	}
}
