package doctest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	_ "sigs.k8s.io/karpenter/kwok/apis/v1alpha1" // Adds the sandbox's node class to the scheme.

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/crd"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

func TestExampleFiles(t *testing.T) {
	t.Parallel()
	for _, path := range files(t, "examples") {
		var err error
		switch text, extension := read(t, path), filepath.Ext(path); {
		case extension == ".md":
		case strings.HasSuffix(path, "values.yaml"):
			err = checkValues(text)
		case extension == ".yaml":
			err = checkObjects(text, strings.Contains(path, "invalid"))
		case extension == ".gz":
			if in := source.Files(t.Context(), []string{filepath.Join(root, path)}, nil, source.Request{}); in.Incomplete() || len(in.Snapshot.Nodes) == 0 {
				err = fmt.Errorf("not a cluster: %v", in.Problems)
			}
		default:
			// What is left holds prices, in one of the catalog's formats.
			_, err = catalog.Parse(path, []byte(text))
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// checkObjects checks that an API server would take every object whole. If they are wrong on purpose, it checks
// that the API server or `belay lint` says so.
func checkObjects(text string, wrong bool) error {
	err := admit(text)
	switch {
	case !wrong:
		return err
	case err != nil:
		return nil
	}
	app := command.NewApp()
	app.In, app.Out, app.Err = strings.NewReader(text), io.Discard, io.Discard
	lint := newRoot(app)
	lint.SetArgs([]string{"lint", "-f", "-", "--fail-on", "info"})
	if command.Run(lint) != command.ExitFindings {
		return errors.New("marked invalid, but neither its schema nor belay lint finds fault with it")
	}
	return nil
}

func admit(text string) error {
	strict := serializer.NewCodecFactory(snapshot.Scheme(), serializer.EnableStrict).UniversalDeserializer()
	var problems []error
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return errors.Join(problems...)
		} else if err != nil {
			return err
		}
		var object unstructured.Unstructured
		if err := utilyaml.UnmarshalStrict(document, &object.Object); err != nil {
			return err
		}
		switch definition := crd.For(object.GroupVersionKind()); {
		case len(object.Object) == 0:
		case object.GetName() == "" && object.GetGenerateName() == "":
			problems = append(problems, errors.New("not a whole object: it has no metadata.name"))
		case definition != nil:
			for _, violation := range definition.Admit(object.Object) {
				problems = append(problems, fmt.Errorf("%s: %s: %s", object.GetName(), violation.Field, violation.Message))
			}
		default:
			_, _, err := strict.Decode(document, nil, nil)
			problems = append(problems, err)
		}
	}
}

// checkValues renders the chart with the values, and checks the objects that come out.
func checkValues(values string) error {
	helm := exec.CommandContext(context.Background(), "helm", "template", "belay", filepath.Join(root, "charts/belay"), "--values", "-")
	helm.Stdin = strings.NewReader(values)
	rendered, err := output(helm)
	if err != nil {
		return err
	}
	var known []string
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		if !strings.Contains(document, "apiVersion: monitoring.coreos.com/") {
			known = append(known, document)
		}
	}
	return admit(strings.Join(known, "\n---\n"))
}

func TestTheChecksCatchMistakes(t *testing.T) {
	t.Parallel()
	const brake = "apiVersion: belay.sh/v1alpha1\nkind: Brake\nmetadata: {name: a}\n"
	for name, err := range map[string]error{
		"an unknown field of a CRD":    checkObjects(brake+"spec: {reasn: x}", false),
		"an unknown field of a Pod":    checkObjects("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {nodeNam: x}", false),
		"part of an object":            checkObjects("spec: {}", false),
		"a sound object marked wrong":  checkObjects(brake, true),
		"a misspelled value":           checkValues("replicas: 2"),
		"a flag in running text":       checkNames([]string{"version", "--outptu"}),
		"a command in running text":    checkNames([]string{"versions"}),
		"a flag of a live command":     runShell(t, workspace(t), "belay move node-1 --dryrun"),
		"a missing file before a pipe": runShell(t, workspace(t), "belay lint -f examples/none.yaml | cat"),
		"a flag of kubectl":            runShell(t, workspace(t), "kubectl get moves --wide"),
		"a value set for helm":         runShell(t, workspace(t), "helm install belay charts/belay --set replicas=2"),
		"a make target":                runShell(t, workspace(t), "make tests"),
		"an unknown program":           runShell(t, workspace(t), "kubctl get moves"),
	} {
		if err == nil {
			t.Errorf("%s was not caught", name)
		}
	}
}
