package source

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/internal/snapshot"
)

const poolYAML = `apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: kubernetes.io/arch
          operator: In
          values: [arm64]
`

func read(t testing.TB, text string) *Input {
	t.Helper()
	return Files(t.Context(), []string{"-"}, strings.NewReader(text), Request{})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func zipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	must(writer.Write([]byte(text)))
	must(0, writer.Close())
	return out.String()
}

func wide(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	return must(unicode.UTF16(order, mark).NewEncoder().String(text))
}

func asItem(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(document), "\n", "\n  ") + "\n"
}

func TestEveryFormGivesTheSamePool(t *testing.T) {
	poolJSON := string(must(yaml.YAMLToJSON([]byte(poolYAML))))
	other := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {t: '{{ .Values.x }}'}\n"
	forms := map[string]string{
		"BOM":                    byteOrderMark + poolYAML,
		"BOMs after cat":         other + byteOrderMark + "---\n" + poolYAML,
		"CRLF":                   strings.ReplaceAll("---\n"+poolYAML+"---\n", "\n", "\r\n"),
		"CR":                     strings.ReplaceAll(other+"---\n"+poolYAML, "\n", "\r"),
		"UTF-16LE":               wide(unicode.LittleEndian, unicode.UseBOM, poolYAML),
		"UTF-16BE":               wide(unicode.BigEndian, unicode.UseBOM, poolJSON),
		"UTF-16 without a BOM":   wide(unicode.LittleEndian, unicode.IgnoreBOM, poolYAML),
		"Latin-1 comment":        "# caf\xe9\n" + poolYAML,
		"gzip":                   zipped(poolYAML),
		"gzip of UTF-16":         zipped(wide(unicode.LittleEndian, unicode.UseBOM, poolJSON)),
		"Helm output":            "---\n# Source: a.yaml\n---\n\n--- # b\n" + other + "---\n" + poolYAML + "...\n",
		"directive":              "%YAML 1.2\n---\n" + poolYAML,
		"no final newline":       strings.TrimSpace(poolYAML),
		"YAML list":              "apiVersion: v1\nitems:\n" + asItem(other) + asItem(poolYAML) + "kind: List\n",
		"YAML sequence":          asItem(poolYAML),
		"YAML flow style":        strings.Replace(poolJSON, `"apiVersion":`, "apiVersion: ", 1),
		"JSON":                   poolJSON,
		"JSON lines":             "{}\n" + poolJSON + "\n",
		"JSON documents":         "{\"a\":1}\n---\n" + poolJSON,
		"JSON array":             "[" + poolJSON + "]",
		"JSON list":              `{"apiVersion":"v1","items":[null,` + poolJSON + `],"kind":"List"}`,
		"JSON list in a list":    `{"kind":"List","items":[{"kind":"List","items":[` + poolJSON + `]}]}`,
		"typed list":             `{"kind":"NodePoolList","apiVersion":"karpenter.sh/v1","items":[{` + poolJSON[strings.Index(poolJSON, `"metadata"`):] + `]}`,
		"namespace":              strings.Replace(poolYAML, "name: web", "name: web\n  namespace: karpenter", 1),
		"merge key":              strings.Replace(poolYAML, "operator: In", "<<: [{operator: In}, {operator: NotIn}]", 1),
		"another API's NodePool": "{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool}\n---\n" + poolYAML,
		"another API's workload": "{apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet}\n---\n" + poolYAML,
		"a chart's values":       "kind: DaemonSet\nimage: {tag: v1}\n---\n" + poolYAML,
		"a chart's hook":         "{apiVersion: v1, kind: Pod, metadata: {generateName: test-}}\n---\n" + poolYAML,
		"empty value":            poolYAML + "  disruption:\n",
	}
	want := read(t, poolYAML).Snapshot.Pools
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			in := read(t, text)
			if diff := cmp.Diff(want, in.Snapshot.Pools); diff != "" || len(in.Problems) > 0 {
				t.Errorf("problems %v, difference:\n%s", in.Problems, diff)
			}
		})
	}
}

func TestTimesAreReadAsOtherToolsWriteThem(t *testing.T) {
	for _, written := range []string{"2027-01-06T12:00:00Z", "2027-01-06 12:00:00+00:00", "2027-01-06T13:00:00+0100", "2027-01-06T12:00:00.000Z"} {
		meta := "metadata:\n  name: web\n  creationTimestamp: " + written + "\n"
		in := read(t, "apiVersion: v1\nkind: Node\n"+meta+"---\napiVersion: karpenter.sh/v1\nkind: NodeClaim\n"+meta+"---\n"+
			strings.Replace(poolYAML, "metadata:\n  name: web\n", meta, 1))
		if len(in.Problems) > 0 || !in.Snapshot.Nodes[0].Created.Equal(taken) || !in.Snapshot.Claims[0].CreationTimestamp.Time.Equal(taken) {
			t.Errorf("%s: %v", written, in.Problems)
		}
	}
}

func TestDefaultsAreApplied(t *testing.T) {
	spec := read(t, poolYAML).Snapshot.Pool("web").Spec
	if got := *spec.Template.Spec.ExpireAfter.Duration; got != 720*time.Hour {
		t.Errorf("expireAfter = %v", got)
	}
	if budgets := spec.Disruption.Budgets; len(budgets) != 1 || budgets[0].Nodes != "10%" {
		t.Errorf("budgets = %v", budgets)
	}
	spec = read(t, poolYAML+"  disruption: {consolidateAfter: 0s, budgets: [{reasons: []}]}").Snapshot.Pool("web").Spec
	if budget := spec.Disruption.Budgets[0]; budget.Reasons == nil || budget.Nodes != "10%" {
		t.Errorf("an empty list of reasons became %#v", budget)
	}
}

func TestFieldsKeepTheirLines(t *testing.T) {
	const value = "spec.template.spec.requirements[0].values[0]"
	poolJSON := `{"kind": "NodePool", "apiVersion": "karpenter.sh/v1",
		"metadata": {"name": "web"},

		"spec": {"template": {"spec": {"requirements": [
			{"values": [
				"arm64"]}]}}}}`
	filler := strings.Repeat("- {kind: Filler, text: "+strings.Repeat("x", 1000)+"}\n", 1500)
	for name, test := range map[string]struct {
		text          string
		object, field int
	}{
		"YAML":           {"# a\n---\n" + poolYAML, 3, 14},
		"JSON":           {"\n" + poolJSON, 2, 7},
		"JSON list":      {"{\"items\": [\n{},\n" + poolJSON + "]}", 3, 8},
		"long YAML list": {"apiVersion: v1\nitems:\n" + filler + asItem(poolYAML) + filler + "kind: List\n", 1503, 1514},
	} {
		m := read(t, test.text).Manifests[0]
		if m.Line != test.object || m.At(value).Line != test.field || m.At(value+".absent").Line != test.field {
			t.Errorf("%s: object at %d and field at %d, want %d and %d", name, m.Line, m.At(value).Line, test.object, test.field)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	bomb := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, test := range []struct{ text, want string }{
		{strings.Replace(poolYAML, "sh/v1", "sh/v1beta1", 1), ":1: this NodePool is karpenter.sh/v1beta1"},
		{"apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\n", ":1: this Provisioner is karpenter.sh/v1alpha5"},
		{"apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\n", `write "apiVersion: policy/v1"`},
		{strings.Replace(poolYAML, "NodePool", "Nodepool", 1), `"kind: NodePool"`},
		{strings.Replace(poolYAML, "NodePool", "NodePol", 1), `has no kind "NodePol"; it has NodeClaim, NodePool`},
		{strings.Replace(poolYAML, "karpenter.sh", "karpenter.k8s.aws", 1), `write "apiVersion: karpenter.sh/v1"`},
		{"```yaml\n" + poolYAML + "```\n", ":1: not valid YAML: this line is a Markdown code fence"},
		{strings.Replace(poolYAML, ": ", ":\u00a0", 1), ":1: not valid YAML: this line has a no-break space"},
		{"kind: NodePool\n", "has no apiVersion"},
		{"{kind: Deployment, metadata: {name: a}}", "has no apiVersion"},
		{"apiVersion: karpenter.sh/v1\n", "has no kind"},
		{poolYAML + "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\n", ":14: this document has a second kind"},
		{"apiVersion: apps/v1\nkind: Deployment\nspec:\n  replicas: ${N}\n", "spec.replicas: ${N} is part of an unrendered template"},
		{`{apiVersion: v1, kind: Pod, spec: {containers: [{resources: {limits: {cpu: "${N}"}}}]}}`, "${N} is part of an unrendered template"},
		{strings.Replace(poolYAML, "web", "{{ .Values.name }}", 1), ":4: {{ .Values.name }} is part of an unrendered template"},
		{"{{- if .Values.on }}\n" + poolYAML + "{{- end }}\n", ":1: {{- if .Values.on }} is part of an unrendered template"},
		{strings.Replace(poolYAML, "arm64", `"${ARCH}"`, 1), ":12: ${ARCH} is part of an unrendered template"},
		{poolYAML + "\tweight: 1\n", ":13: not valid YAML: this line is indented with a tab"},
		{"a: 1\n---\na: b: c\n", ":3: not valid YAML"},
		{poolYAML + "      expireAfter: 30d\n", ":13: an API server would refuse NodePool/web"},
		{"{\"items\": [\n{},\n{\"a\": }]}", ":3: not valid JSON"},
		{"{\"items\": [\n{\"a\": ", "cut short"},
		{zipped(poolYAML)[:60], "cut short"},
		{"\x7fELF\x00\x00\x01", "not YAML or JSON"},
		{`{"apiVersion":"v1","kind":"Node","metadata":{"name":"n","labels":{"a":1}}}`, "metadata.labels.a must be text"},
		{`{"apiVersion":"v1","kind":"Pod","spec":{"priority":1.0}}`, "spec.priority must be a whole number"},
		{`{apiVersion: v1, kind: Pod, status: {startTime: 01/02/2027}}`, `status.startTime: "01/02/2027" is not a time such as`},
		{`{"apiVersion":"v1","kind":"Pod"}`, "has no metadata.name"},
		{poolYAML + "  disruption: {consolidateAfter: 0s, budgets: [" + strings.Repeat("{},", 51) + "]}", "must have at most 50 items"},
		{"{apiVersion: policy/v1, kind: PodDisruptionBudget}", "has no metadata.name"},
		{bomb, "aliases expand this document past the limit"},
		{"a: &a [*a]\n", "nesting is over the limit"},
		{"a: &a {<<: *a}\n", "nesting is over the limit"},
		{"a: " + strings.Repeat("[", 20000), "nesting is over the limit"},
		{strings.Repeat(`{"a":`, 20000), "nesting is over the limit"},
		{strings.Repeat(`{"kind":"List","items":[`, 20) + strings.Repeat("]}", 20), "nesting is over the limit"},
		{`{"a":"` + strings.Repeat("x", MaxObjectBytes+1<<20) + `"}`, "over the limit of 16 MiB"},
		{"a: " + strings.Repeat("x", MaxObjectBytes), "over the limit of 16 MiB"},
	} {
		in := read(t, test.text)
		if got := fmt.Sprint(in.Problems); !in.Incomplete() || len(in.Problems) != 1 || !strings.Contains(got, test.want) {
			t.Errorf("%.60q gave %s, want %q", test.text, got, test.want)
		}
	}
}

func TestWhatMayChangeTheAnswerGetsANotice(t *testing.T) {
	text := poolYAML + "  disruption: {consolidateAfter: 0s, budgets: [{nodes: '0', reason: [Drifted]}]}\n"
	in := Files(t.Context(), []string{"-"}, strings.NewReader(text), Request{Expect: []snapshot.Kind{NodePool, PDB}})
	if in.Incomplete() || len(in.Problems) != 2 ||
		!strings.Contains(in.Problems[0].String(), ":13: in NodePool/web, spec.disruption.budgets[0].reason is not a field") ||
		!strings.Contains(in.Problems[1].String(), "the input has no PodDisruptionBudget") {
		t.Error(in.Problems)
	}
}

func TestAFileOverTheLimitIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse.json")
	must(0, os.WriteFile(path, []byte(poolYAML), 0o600))
	must(0, os.Truncate(path, MaxFileBytes+1))
	if in := Files(t.Context(), []string{path}, nil, Request{}); !strings.Contains(fmt.Sprint(in.Problems), "over the limit of 8 GiB") {
		t.Error(in.Problems)
	}
}

func TestBadDocumentHidesNoOther(t *testing.T) {
	in := read(t, "a: [\n---\n"+poolYAML+"---\n{{ end }}\n")
	if len(in.Problems) != 2 || in.Snapshot.Pool("web") == nil {
		t.Errorf("problems %v, pools %v", in.Problems, in.Snapshot.Pools)
	}
}

func TestProblemsAreCapped(t *testing.T) {
	if in := read(t, strings.Repeat(`{"apiVersion":"v1","kind":"Pod"}`, 100)); len(in.Problems) != maxProblemsPerFile+1 {
		t.Errorf("%d problems", len(in.Problems))
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": poolYAML, "b/broken.yml": "a: [", "b/c/later.YAML.gz": zipped(poolYAML + "  weight: 7\n"),
		"README.md": "a: [", ".git/x.yaml": "a: [", "values.yaml": "replicas: 1",
	} {
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, []byte(text), 0o644))
	}
	in := Files(t.Context(), []string{dir, dir + "/a.yaml", dir + "/absent"}, nil, Request{Need: []snapshot.Kind{NodePool, Node}})
	var got []string
	for _, problem := range in.Problems {
		got = append(got, strings.ReplaceAll(problem.String(), dir+"/", ""))
	}
	want := []string{
		"b/broken.yml:1: not valid YAML: did not find expected node content",
		"b/c/later.YAML.gz:1: NodePool/web replaces the one at a.yaml:1",
		"absent: no such file or directory",
		"the part of the input that could be read has no Node",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if *in.Snapshot.Pool("web").Spec.Weight != 7 {
		t.Error("the later definition did not win")
	}
}

func TestUnwantedKindsAreNotDecoded(t *testing.T) {
	text := poolYAML + "---\n{apiVersion: v1, kind: Pod, spec: broken}\n"
	in := Files(t.Context(), []string{"-"}, strings.NewReader(text), Request{Need: []snapshot.Kind{NodePool}, Also: []snapshot.Kind{}})
	if len(in.Problems) > 0 || len(in.Snapshot.Pools) != 1 {
		t.Errorf("problems %v", in.Problems)
	}
}
