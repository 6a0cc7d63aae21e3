package charts_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const namespace = "belay-system"

// release holds rendered objects by Kind/name. Those in another namespace are under Kind/namespace/name.
type release map[string][]byte

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	check(t, err)
	return string(content)
}

// helm runs a Helm command on the chart with these values. It works on a copy, because reading the files is what
// tells the test cache about them.
func helm(t *testing.T, values string, args ...string) ([]byte, error) {
	t.Helper()
	chart := filepath.Join(t.TempDir(), "belay")
	check(t, os.CopyFS(chart, os.DirFS("belay")))
	cmd := exec.CommandContext(t.Context(), "helm", append(args, chart, "--namespace", namespace, "--values", "-")...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(values), &stderr, append(os.Environ(), "KUBECONFIG="+os.DevNull)
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm: %w\n%s%s", err, out, &stderr)
	}
	return out, nil
}

func render(t *testing.T, values string) release {
	t.Helper()
	out, err := helm(t, values, "template", "belay")
	check(t, err)
	objects := release{}
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(out))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		var object metav1.PartialObjectMetadata
		check(t, yaml.Unmarshal(document, &object))
		objects[keyOf(object.Kind, object.Namespace, object.Name)] = document
	}
}

func keyOf(kind, where, name string) string {
	if where == namespace {
		where = ""
	}
	return path.Join(kind, where, name)
}

// get decodes one object, and refuses fields that its type does not have.
func get[T any](t *testing.T, objects release, key string) T {
	t.Helper()
	if objects[key] == nil {
		t.Fatalf("the chart gave no %s", key)
	}
	var object T
	check(t, yaml.UnmarshalStrict(objects[key], &object))
	return object
}
