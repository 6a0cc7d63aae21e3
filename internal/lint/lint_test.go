package lint

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so it can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func summary(findings []Finding) string {
	var words []string
	for _, f := range findings {
		words = append(words, fmt.Sprintf("%s:%s", f.Severity, f.Rule))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func pool(spec string) string { return "{kind: NodePool, spec: {" + spec + "}}\n" }

func other(spec string) string {
	return "---\n{kind: NodePool, metadata: {name: other}, spec: {" + spec + "}}\n"
}

func budgets(list string) string {
	return pool("template: {spec: {expireAfter: Never}}, disruption: {budgets: [" + list + "]}")
}

func requiring(list string) string { return "template: {spec: {requirements: [" + list + "]}}" }

func in(key, values string) string {
	return fmt.Sprintf("{key: %s, operator: In, values: [%s]}", key, values)
}

func pdb(spec, deployment string) string {
	return "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, " + spec + "}}\n" +
		"---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {metadata: {labels: {app: a}}}, " + deployment + "}}\n"
}

// The page has one example of each rule. These are the cases at their edges.
func TestEdges(t *testing.T) {
	const family, capacity = "karpenter.k8s.aws/instance-family", "karpenter.sh/capacity-type"
	p := readPage(t)
	for _, test := range []struct{ name, patch, want string }{
		{"no budgets", budgets(""), "warning:budget-uncapped"},
		{"an explicit 100%", budgets("{nodes: 100%}"), ""},
		{"a count beside a percentage", budgets(`{nodes: 20%}, {nodes: "5"}`), ""},
		{"one node shadows any percentage", budgets(`{nodes: 20%}, {nodes: "1"}`), "warning:budget-shadowed"},
		{"any count shadows 100%", budgets(`{nodes: "5"}, {nodes: 100%, reasons: [Empty]}`), "warning:budget-shadowed"},
		{"a reason of Karpenter 1.15", budgets(`{nodes: "1", reasons: [Drifted]}, {nodes: "2", reasons: [Drifted, Unhealthy]}`), "error:schema warning:budget-uncapped"},
		{"equal budgets", budgets("{nodes: 10%}, {nodes: 10%}"), "warning:budget-shadowed"},
		{"schedules that tile the day", budgets(`{nodes: "1", schedule: 0 8 * * *, duration: 12h}, {nodes: "5", schedule: 0 20 * * *, duration: 12h}`), ""},
		{"a minute left over", budgets(`{nodes: "1", schedule: "@daily", duration: 23h59m}`), "warning:budget-uncapped"},
		{"hourly hits that do not overlap", budgets(`{nodes: 10%}, {nodes: "1", schedule: 0 9-17 * * *, duration: 1h}`), ""},
		{"a leap day", budgets(`{nodes: 10%}, {nodes: "1", schedule: 0 0 29 2 *, duration: 24h}`), ""},
		{"a date that is a weekday only in some years", budgets(`{nodes: 10%}, {nodes: "1", schedule: 0 0 * * 1-5, duration: 24h}, {nodes: "1", schedule: 0 0 7 1 *, duration: 24h}`), ""},
		{"uncapped on the 31st", budgets(`{nodes: "1", schedule: 0 0 1-30 * *, duration: 24h}`), "warning:budget-uncapped"},
		{"no duration to speak of", budgets(`{nodes: 10%}, {nodes: "1", schedule: "@daily", duration: 0m}`), "warning:budget-never-fires"},
		{"a time zone", budgets(`{nodes: "1", schedule: CRON_TZ=Europe/Berlin 0 9 * * *, duration: 1h}`), "error:budget-bad-schedule"},
		{"weekday 7", budgets(`{nodes: "1", schedule: 0 9 * * 7, duration: 1h}`), "error:budget-bad-schedule"},
		{"a schedule alone", budgets(`{nodes: "1", schedule: "@daily"}`), "error:schema"},
		{"a duration alone", budgets(`{nodes: "1", duration: 1h}`), "error:schema"},
		{"nodes that are no number", budgets("{nodes: many}"), "error:schema"},
		{"an unquoted zero", budgets("{nodes: 0}"), "error:schema warning:budget-blocks-empty warning:budget-never-allows"},
		{"drift switched off", budgets(`{nodes: 10%}, {nodes: 0%, reasons: [Drifted]}`), "info:budget-never-allows"},
		{"an unused reason uncapped", pool(`disruption: {consolidateAfter: Never, budgets: [{nodes: "1", reasons: [Drifted]}]}`), ""},
		{"a misplaced field", pool("disruption: {expireAfter: 1h}"), "error:schema"},
		{"a comparison without a value", pool(requiring("{key: a, operator: Gt}")), "error:schema"},
		{"no node class", pool("template: {spec: {nodeClassRef: null}}"), "error:schema"},
		{"crossed bounds", pool(requiring(`{key: a, operator: Gt, values: ["5"]}, {key: a, operator: Lt, values: ["6"]}`)), "error:requirements-unmatchable"},
		{"a label that must be absent", pool(requiring("{key: a, operator: DoesNotExist}, {key: a, operator: NotIn, values: [b]}")), ""},
		{"an unknown architecture", pool(requiring(in("kubernetes.io/arch", "x86_64"))), "error:requirements-unmatchable"},
		{"a misspelled exclusion", pool(requiring("{key: " + capacity + ", operator: NotIn, values: [Spot]}")), "warning:requirement-misspelled"},
		{"both spellings", pool(requiring(in("kubernetes.io/arch", "x86_64, amd64"))), ""},
		{"a label against a requirement", pool("template: {metadata: {labels: {karpenter.sh/capacity-type: spot}}}"), "error:requirements-unmatchable"},
		{"families given as types", pool(requiring(in("node.kubernetes.io/instance-type", "m5, c5"))), "error:requirements-unmatchable"},
		{"families given as categories", pool(requiring(in("karpenter.k8s.aws/instance-category", "m5"))), "error:requirements-unmatchable"},
		{"too few families left", pool(requiring("{key: " + family + ", operator: In, values: [m6g, m6i], minValues: 2}," + in("kubernetes.io/arch", "amd64"))), "error:requirements-unmatchable"},
		{"a GPU family on Arm", pool(requiring(in(family, "p6e-gb200") + "," + in("kubernetes.io/arch", "arm64"))), ""},
		{"spot behind reserved", pool("weight: 9,"+requiring(in(capacity, "reserved"))) + other(requiring(in(capacity, "spot"))), ""},
		{"Windows behind Linux", pool("weight: 9") + other(requiring(in("kubernetes.io/os", "windows"))), ""},
		{"some families left", pool(requiring(in(family, "c6g, m6i") + "," + in("kubernetes.io/arch", "amd64"))), ""},
		{"generations in order", pool(requiring(in(family, "m6i, m7i"))), ""},
		{"generations for spot", pool(requiring(in(family, "m7i, m6i") + "," + in(capacity, "spot"))), ""},
		{"generations in a preferred pool", pool("weight: 9,"+requiring(in(family, "m6i, m7i"))) + other(""), "info:fallback-never-returns info:older-generation"},
		{"on-demand behind spot", pool("weight: 9,"+requiring(in(capacity, "spot"))) + other(""), ""},
		{"spot behind on-demand", pool("weight: 9") + other(requiring(in(capacity, "spot"))), "warning:fallback-never-returns"},
		{"pools for different Pods", pool("weight: 9") + other("weight: 9, template: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}"), ""},
		{"pools without weights", pool("") + other(""), ""},
		{"Auto Mode's defaults", pool("template: {spec: {nodeClassRef: {group: eks.amazonaws.com}, expireAfter: null, terminationGracePeriod: null}}"), ""},
		{"Auto Mode for ever", pool("template: {spec: {nodeClassRef: {group: eks.amazonaws.com}, expireAfter: Never}}"), "warning:auto-mode-lifetime"},
		{"one replica", pdb("minAvailable: 1", "replicas: 1"), "warning:pdb-never-allows"},
		{"a spare replica", pdb("minAvailable: 1", "replicas: 2"), ""},
		{"an autoscaled workload", pdb("minAvailable: 1", ""), ""},
		{"none unavailable", pdb("maxUnavailable: 0%", "replicas: 9"), "warning:pdb-never-allows"},
		{"a small percentage", pdb("maxUnavailable: 1%", "replicas: 2"), ""},
		{"both fields", pdb("maxUnavailable: 1, minAvailable: 1", ""), "error:schema"},
		{"a number in quotes", pdb(`minAvailable: "1"`, ""), "error:schema"},
		{"over 100%", pdb("maxUnavailable: 150%", ""), "error:schema"},
		{"a LiveConfig", "{apiVersion: belay.sh/v1alpha1, kind: LiveConfig, metadata: {name: a}, spec: {selector: {matchLabels: {a: b}}, driver: memcached}}\n", "error:schema"},
		{"a silenced rule", "{kind: NodePool, metadata: {annotations: {belay.sh/lint-ignore: 'a, budget-uncapped'}}, spec: {disruption: {budgets: []}}}\n", ""},
	} {
		if found := findingsIn(t, p.expand(t, test.patch)); summary(found) != test.want {
			t.Errorf("%s: got %v, want %q", test.name, found, test.want)
		}
	}
}

func TestPolicyWithoutItsPools(t *testing.T) {
	policy := readPage(t).base["RotationPolicy"] + "  minRotationChances: 1\n"
	if got := summary(findingsIn(t, policy)); got != "warning:KBelowTwo" {
		t.Error(got)
	}
}

func TestOverlappingPDBs(t *testing.T) {
	const all = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}\n"
	for want, text := range map[string]string{
		"the Pods of Deployment a": pdb("maxUnavailable: 1", "") + all,
		"Pod bare":                 pdb("maxUnavailable: 1", "replicas: 0") + all + "---\n{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {app: a}}}",
	} {
		if found := findingsIn(t, text); summary(found) != "warning:pdb-overlap" || !strings.Contains(found[0].Message, want) {
			t.Errorf("got %v, want %q", found, want)
		}
	}
}

func TestAPlaceholderGivesNoFinding(t *testing.T) {
	text := readPage(t).expand(t, pool(requiring(in("kubernetes.io/arch", `"${ARCH}"`))+
		`, disruption: {budgets: [{nodes: "1", schedule: "${WHEN} * * * *", duration: 1h}, {nodes: "0"}]}`))
	in := source.Files(t.Context(), []string{"-"}, strings.NewReader(text), Request())
	if got := summary(Run(in, now)); got != "warning:budget-blocks-empty" || len(in.Problems) != 2 {
		t.Error(got, in.Problems)
	}
}

func TestABadScheduleGetsTheFixForItsSlip(t *testing.T) {
	for schedule, want := range map[string]string{
		"0 22-6 * * 1-5": "let the duration give the length", "0 9-17 * * 5-1": "Weekdays run from 0", "0 0 9 * * *": "five fields", "0 24 * * *": "hour (0-23)",
	} {
		if fix := mendSchedule(schedule); !strings.Contains(fix, want) {
			t.Errorf("%s: %s", schedule, fix)
		}
	}
}

func TestFixesSuitThePool(t *testing.T) {
	found := findingsIn(t, readPage(t).expand(t, pool(`template: {spec: {nodeClassRef: {group: eks.amazonaws.com}}},
		disruption: {consolidationPolicy: WhenEmpty, budgets: [{nodes: 10%}, {nodes: "0", schedule: "@daily", duration: 1h}]}`)))
	if len(found) != 2 || found[0].Fix != `Add "reasons: [Drifted]".` || strings.Contains(found[1].Fix, "Never") {
		t.Error(found)
	}
}

func TestRepeatedKey(t *testing.T) {
	found := findingsIn(t, readPage(t).base["NodePool"]+"  disruption:\n    consolidateAfter: 1m\n")
	if summary(found) != "error:schema" || found[0].Line != 16 || !strings.Contains(found[0].Message, "more than once") {
		t.Error(found)
	}
}

func TestOverlaysAreSeparateClusters(t *testing.T) {
	p, dir := readPage(t), t.TempDir()
	for name, patch := range map[string]string{"prod": pool("weight: 5") + other("weight: 5"), "staging": budgets("")} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name, "pools.yaml"), []byte(p.expand(t, patch)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := summary(Run(source.Files(t.Context(), []string{dir}, nil, Request()), now)); got != "info:weights-tied warning:budget-uncapped" {
		t.Error(got)
	}
}

func TestAnEditIsLintedAgainstTheClustersNodes(t *testing.T) {
	p := readPage(t)
	edit := budgets(`{nodes: 50%}, {nodes: "0", reasons: [Drifted], schedule: 0 9 * * *, duration: 8h}`)
	if got := summary(findingsIn(t, p.expand(t, budgets(""))+fleet(4, "Never")+"---\n"+p.expand(t, edit))); got != "warning:drift-backlog" {
		t.Error(got)
	}
}

// What the coverage rules claim is checked by asking Karpenter about every hour of a week.
func TestCoverageAgreesWithKarpenter(t *testing.T) {
	anyBudget := rapid.Custom(func(t *rapid.T) karpv1.Budget {
		b := karpv1.Budget{Nodes: rapid.SampledFrom([]string{"0", "1", "4", "10%", "50%", "100%"}).Draw(t, "nodes")}
		b.Reasons = append(b.Reasons, rapid.SliceOfDistinct(rapid.SampledFrom(budget.Reasons), rapid.ID).Draw(t, "reasons")...)
		if rapid.Bool().Draw(t, "scheduled") {
			b.Schedule = new(rapid.SampledFrom([]string{"@daily", "0 12 * * *", "0 9 * * 1-5", "0 0 * * 6"}).Draw(t, "schedule"))
			b.Duration = &metav1.Duration{Duration: time.Hour * time.Duration(rapid.SampledFrom([]int{4, 12, 24, 168}).Draw(t, "hours"))}
		}
		return b
	})
	week := func(budgets []karpv1.Budget, nodes int) (allowed [3][]int) {
		pool := &karpv1.NodePool{Spec: karpv1.NodePoolSpec{Disruption: karpv1.Disruption{Budgets: budgets}}}
		for i, reason := range budget.Reasons {
			for hour := range 168 {
				allowed[i] = append(allowed[i], pool.MustGetAllowedDisruptions(karpenter.ClockAt(now.Add(time.Duration(hour)*time.Hour)), nodes, reason))
			}
		}
		return allowed
	}
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(anyBudget, 0, 4).Draw(t, "budgets")
		pool := &karpv1.NodePool{Spec: karpv1.NodePoolSpec{Disruption: karpv1.Disruption{Budgets: list, ConsolidateAfter: karpv1.MustParseNillableDuration("0s")}}}
		found := map[RuleID]bool{}
		kept := slices.Clone(list)
		for _, r := range checkBudgets(snapshot.Of(), pool, now) {
			found[r.rule] = true
			if r.rule == BudgetShadowed {
				kept[r.field[len(budgetsField)+1]-'0'].Reasons = []karpv1.DisruptionReason{}
			}
		}
		nodes := rapid.IntRange(1, 100).Draw(t, "size")
		allowed := week(list, nodes)
		uncapped := slices.ContainsFunc(allowed[:], func(hours []int) bool { return slices.Max(hours) == karpenter.Uncapped })
		never := slices.ContainsFunc(allowed[:], func(hours []int) bool { return slices.Max(hours) == 0 })
		if found[BudgetUncapped] != uncapped || found[BudgetNeverAllows] != never {
			t.Fatalf("found %v, but uncapped is %v and never is %v", found, uncapped, never)
		}
		sameEffect := func(a, b int) bool { return min(a, nodes) == min(b, nodes) }
		for i, hours := range week(kept, nodes) {
			if !slices.EqualFunc(hours, allowed[i], sameEffect) {
				t.Fatal("the shadowed budgets have an effect")
			}
		}
	})
}

func FuzzLint(f *testing.F) {
	p := readPage(f)
	f.Add(p.expand(f, "kind: RotationPolicy\n") + fleet(1, "1h"))
	f.Add(p.expand(f, budgets(`{nodes: "0", reasons: [Empty], schedule: 0 9-17 1 * 1, duration: 8h}`)+other("weight: 1")))
	f.Add(p.expand(f, pdb("minAvailable: 50%", "replicas: 1")))
	f.Fuzz(func(t *testing.T, text string) {
		for _, finding := range Run(source.Files(t.Context(), []string{"-"}, strings.NewReader(text), Request()), now) {
			if _, known := Lookup(finding.Rule); !known || finding.Line < 1 || finding.Message == "" || finding.Fix == "" {
				t.Errorf("incomplete: %+v", finding)
			}
		}
	})
}
