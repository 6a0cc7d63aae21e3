package lint

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/internal/source"
)

// now is a Wednesday, in office hours.
var now = time.Date(2027, time.January, 6, 12, 0, 0, 0, time.UTC)

// page is docs/lint.md, whose examples are the main tests of the rules.
type page struct {
	text string
	// base holds the two sound objects, by kind.
	base map[string]string
}

func readPage(t testing.TB) page {
	t.Helper()
	text, err := os.ReadFile("../../docs/lint.md")
	if err != nil {
		t.Fatal(err)
	}
	pool, policy, _ := strings.Cut(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(text))[1], "---\n")
	return page{string(text), map[string]string{"NodePool": pool, "RotationPolicy": policy}}
}

// expand lays each document over the sound object of its kind, as a merge patch. The pool is always there.
func (p page) expand(t testing.TB, patches string) string {
	t.Helper()
	objects := map[string]map[string]any{}
	var documents []string
	for patch := range strings.SplitSeq("kind: NodePool\n---\n"+patches, "---\n") {
		var change, object map[string]any
		if err := yaml.Unmarshal([]byte(patch), &change); err != nil {
			t.Fatalf("%v in:\n%s", err, patch)
		}
		if err := yaml.Unmarshal([]byte(p.base[fmt.Sprint(change["kind"])]), &object); err != nil {
			t.Fatal(err)
		}
		object = merged(object, change)
		objects[fmt.Sprint(object["kind"], object["metadata"].(map[string]any)["name"])] = object
	}
	for _, object := range objects {
		text, _ := yaml.Marshal(object)
		documents = append(documents, string(text))
	}
	slices.Sort(documents)
	return strings.Join(documents, "---\n")
}

func merged(object, change map[string]any) map[string]any {
	if object == nil {
		object = map[string]any{}
	}
	for key, value := range change {
		if inner, ok := value.(map[string]any); ok {
			old, _ := object[key].(map[string]any)
			value = merged(old, inner)
		}
		if object[key] = value; value == nil {
			delete(object, key)
		}
	}
	return object
}

// fleet returns drifted nodes of the pool web, launched a day ago.
func fleet(nodes int, expireAfter string) string {
	var text strings.Builder
	for i := range nodes {
		meta := fmt.Sprintf(`metadata: {name: n%d, uid: u, creationTimestamp: "2027-01-05T12:00:00Z", labels: {karpenter.sh/nodepool: web, karpenter.sh/initialized: "true"}}`, i)
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Node, %s, status: {conditions: [{type: Ready, status: \"True\"}]}}\n", meta)
		fmt.Fprintf(&text, "---\n{apiVersion: karpenter.sh/v1, kind: NodeClaim, %s, spec: {expireAfter: %s}, status: {nodeName: n%d, conditions: [{type: Drifted, status: \"True\"}]}}\n", meta, expireAfter, i)
	}
	return text.String()
}

func findingsIn(t testing.TB, text string) []Finding {
	t.Helper()
	in := source.Files(t.Context(), []string{"-"}, strings.NewReader(text), Request())
	if len(in.Problems) > 0 {
		t.Fatalf("%v in:\n%s", in.Problems, text)
	}
	return Run(in, now)
}

// side returns the lines of a diff that are common or carry the sign.
func side(diff string, sign byte) string {
	var text strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] == ' ' || line[0] == sign {
			text.WriteString(line[1:])
		}
	}
	return text.String()
}

func TestEveryRuleHasAnExampleAndAFix(t *testing.T) {
	p := readPage(t)
	if found := findingsIn(t, p.expand(t, "kind: RotationPolicy\n")); len(found) > 0 {
		t.Errorf("the sound objects have findings: %v", found)
	}
	if sections := strings.Count(p.text, "\n### "); sections != len(Rules()) {
		t.Errorf("the page has %d rules, and the code %d", sections, len(Rules()))
	}
	fleets := map[RuleID]string{
		DriftBacklog: fleet(40, "336h"), "ShortLead": fleet(1, "120h"), "FreezeOutlastsNodes": fleet(1, "336h"),
		"ThroughputBelowArrival": fleet(40, "336h"), "ThroughputBurstShortfall": fleet(40, "336h"),
	}
	for _, rule := range Rules() {
		t.Run(string(rule.ID), func(t *testing.T) {
			at := regexp.MustCompile("(?s)\n### " + string(rule.ID) + "\n\n(\\w+)\\. .*?```diff\n(.*?)```").FindStringSubmatchIndex(p.text)
			if at == nil {
				t.Fatal("docs/lint.md has no example")
			}
			severity, diff := Severity(strings.ToLower(p.text[at[2]:at[3]])), p.text[at[4]:at[5]]
			if at[0] > strings.Index(p.text, "\n## RotationPolicy warnings") {
				diff = " kind: RotationPolicy\n ---\n" + diff
			}
			before := findingsIn(t, p.expand(t, side(diff, '-'))+fleets[rule.ID])
			i := slices.IndexFunc(before, func(f Finding) bool { return f.Rule == rule.ID })
			if i < 0 || before[i].Severity != severity || severity != rule.Severity || before[i].Line == 0 || before[i].Fix == "" {
				t.Fatalf("the example gives %v", before)
			}
			for _, f := range findingsIn(t, p.expand(t, side(diff, '+'))+fleets[rule.ID]) {
				if f.Rule == rule.ID || f.Severity != Info {
					t.Errorf("the fix leaves %v", f)
				}
			}
		})
	}
}
