package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// decodeWhole reads YAML as kubectl does.
func decodeWhole[T any](text string) *T {
	value := new(T)
	must(0, json.Unmarshal(must(yaml.YAMLToJSON([]byte(text))), value))
	return value
}

func FuzzFiles(f *testing.F) {
	poolJSON := string(must(yaml.YAMLToJSON([]byte(poolYAML))))
	for _, seed := range []string{
		poolYAML, poolJSON, zipped(poolYAML), "items:\n" + asItem(poolYAML) + "...\n", `{"kind":"List","items":[{"kind":"List","items":[` + poolJSON + `]}]}`,
		"a: &a {b: [1]}\n<<: *a\n", "\xff\xfe{\x00", "{{ x }}", `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a","creationTimestamp":null}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var saved bytes.Buffer
		archive := NewArchive(&saved, taken)
		in := Files(t.Context(), []string{"-"}, strings.NewReader(text), Request{Archive: archive})
		for _, problem := range in.Problems {
			if problem.File != StdinName || problem.Message == "" || problem.Line < 0 {
				t.Errorf("a problem without a place or a message: %+v", problem)
			}
		}
		if archive.Close() == nil && !json.Valid(saved.Bytes()) {
			t.Errorf("the archive is not JSON: %s", &saved)
		}
	})
}

func convert(text string) (value any, err error) {
	var document yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	converted, err := new(converter).appendJSON(nil, document.Content[0], 0)
	if err != nil {
		return nil, err
	}
	must(0, json.Unmarshal(converted, &value))
	return value, nil
}

func TestYAMLIsReadAsKubectlReadsIt(t *testing.T) {
	for _, text := range []string{
		"[yes, 'yes', No, off, n, true, ~, null, '', !!str on]", "[010, 0o10, 0x10, 1_000, +1, 1e3, .5, 08, 1:30, 10%, 1.0]",
		"[2027-01-01, 2027-01-01T00:00:00Z, 02:00]", "a: |\n  x\n\nb: >-\n  x\n  z\n", "{a: 1, a: 2}", "{1: a}",
		"a: &a {x: 1, z: 1}\nb: {z: 2, <<: *a}\nc: {<<: *a, z: 2}\nd: {<<: [{x: 3}, *a]}",
	} {
		if diff := cmp.Diff(*decodeWhole[any](text), must(convert(text))); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

// A long list is cut into pieces by its lines. Whatever an item holds, that must give what parsing it whole gives.
func FuzzLongList(f *testing.F) {
	f.Add("a\n- b\n---\nitems:\n# c\n\n...", uint8(0))
	f.Add("\"- a\": [\n", uint8(2))
	f.Fuzz(func(t *testing.T, note string, indent uint8) {
		if note = strings.ToValidUTF8(note, ""); len(note) > 1000 {
			return
		}
		node := map[string]any{"metadata": map[string]any{"name": "NAME", "labels": map[string]string{"pad": strings.Repeat("x", batchBytes/2), "~": note}}}
		item, err := yamlv3.Marshal([]any{node})
		if whole, _ := convert(string(item)); err != nil || fmt.Sprint(whole) != fmt.Sprint([]any{node}) || strings.Contains(note, "NAME") {
			return
		}
		const count = 12
		list := "kind: NodeList\napiVersion: v1\nitems:\n"
		for i := range count {
			for line := range strings.Lines(strings.Replace(string(item), "NAME", fmt.Sprint("n", i), 1)) {
				list += strings.Repeat(" ", int(indent%3)) + line
			}
		}
		var whole struct {
			Items []struct {
				Metadata struct{ Labels map[string]string }
			}
		}
		if yamlv3.Unmarshal([]byte(list), &whole) != nil {
			return
		}
		in := read(t, list+"metadata: {}\n")
		if len(in.Problems) > 0 || len(in.Snapshot.Nodes) != count {
			t.Fatalf("%d nodes, problems %v", len(in.Snapshot.Nodes), in.Problems)
		}
		for _, n := range in.Snapshot.Nodes {
			if want := whole.Items[0].Metadata.Labels["~"]; n.Labels["~"] != want {
				t.Fatalf("got %q, want %q", n.Labels["~"], want)
			}
		}
	})
}
