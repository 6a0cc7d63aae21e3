package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	metaunstructured "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/crd"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Manifest is one definition of an object that people write by hand, with the place of each of its fields.
type Manifest struct {
	Position
	Kind            snapshot.Kind
	Namespace, Name string
	Annotations     map[string]string
	// Object has its CRD's defaults. It is nil if the object is beyond use.
	Object snapshot.Object
	// Violations is what an API server would refuse or drop. It is empty for an object that one has stored.
	Violations []crd.Violation

	content map[string]any
	lines   map[string]int
	// placeholders lists the fields that hold part of an unrendered template.
	placeholders []string
	// stored says that it comes from a live cluster, or from an archive of one.
	stored bool
}

// storedMark is the field with which an archive says that an API server has accepted an object. That server's CRDs
// may be newer or older than Belay's, so the object is not judged again.
const storedMark = "belayStored"

// Unrendered reports whether part of a template stands in the field or below it, so that its value is not known.
func (m *Manifest) Unrendered(field string) bool {
	return slices.ContainsFunc(m.placeholders, func(placeholder string) bool { return strings.HasPrefix(placeholder, field) })
}

// ID returns Kind/name or Kind/namespace/name.
func (m *Manifest) ID() string {
	if m.Namespace == "" {
		return fmt.Sprintf("%s/%s", m.Kind, m.Name)
	}
	return fmt.Sprintf("%s/%s/%s", m.Kind, m.Namespace, m.Name)
}

// At returns the place of a field such as spec.disruption.budgets[0].nodes or, if the file lacks it, of the nearest
// field around it.
func (m *Manifest) At(field string) Position {
	for ; field != ""; field = field[:max(strings.LastIndexAny(field, ".["), 0)] {
		if line, ok := m.lines[field]; ok {
			return Position{m.File, line}
		}
	}
	return m.Position
}

// Refusal returns the first violation for which an API server would refuse the whole object, and false if there is none.
func (m *Manifest) Refusal() (crd.Violation, bool) {
	if i := slices.IndexFunc(m.Violations, func(v crd.Violation) bool { return !v.Dropped }); i >= 0 {
		return m.Violations[i], true
	}
	return crd.Violation{}, false
}

// layout is where an object's fields stand in its file.
type layout struct {
	lines map[string]int
	// repeated lists the fields that are set more than once.
	repeated []string
}

// maxFieldBytes is longer than the path of any real field. Paths are not followed further, which keeps their cost linear.
const maxFieldBytes = 512

func newLayout() *layout { return &layout{lines: map[string]int{}} }

func member(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func element(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }

func unstructured(text []byte) (content map[string]any, err error) {
	err = utiljson.Unmarshal(text, &content)
	return content, err
}

func typed(content map[string]any, resource snapshot.Resource) (snapshot.Object, error) {
	text, err := json.Marshal(content, lenient, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	object := resource.New()
	if err := json.Unmarshal(text, object, lenient, json.WithUnmarshalers(json.UnmarshalFromFunc(decodeTime))); err != nil {
		return nil, err
	}
	object.SetNamespace(namespaceOf(resource, object.GetNamespace()))
	return object, nil
}

// maxManifestBytes is the most that an API server takes in one request. It bounds the cost of the schema checks.
const maxManifestBytes = 3 << 20

func (b *batch) decodeManifest(it item, resource snapshot.Resource) {
	if len(it.json) > maxManifestBytes {
		b.failf(it.line, "this %s is over the API server's limit of %d MiB", resource.Kind, maxManifestBytes>>20)
		return
	}
	content, err := unstructured(it.json)
	if err != nil || content == nil {
		b.failf(it.line, "this %s cannot be read: it is not a map of fields that JSON can hold", resource.Kind)
		return
	}
	meta := metaunstructured.Unstructured{Object: content}
	meta.SetGroupVersionKind(resource.GroupVersionKind)
	m := &Manifest{
		Kind: snapshot.Kind(resource.Kind), Namespace: namespaceOf(resource, meta.GetNamespace()), Name: meta.GetName(),
		Annotations: meta.GetAnnotations(), content: content, stored: b.file == "" || content[storedMark] == true,
	}
	delete(content, storedMark)
	if b.file != "" {
		b.check(m, it, crd.For(resource.GroupVersionKind))
	}
	// The CRD's limits are also what bounds the work on an object.
	oversized := slices.ContainsFunc(m.Violations, func(v crd.Violation) bool { return v.Oversized })
	if m.Name != "" && !oversized {
		m.Object, err = typed(content, resource)
	}
	if pool, ok := m.Object.(*karpv1.NodePool); ok {
		defuse(pool)
	}
	switch v, refused := m.Refusal(); {
	case refused && !b.request.ReportsViolations:
		b.problems = append(b.problems, Problem{
			Position: m.At(v.Field), Notice: m.Object != nil,
			Message: fmt.Sprintf("an API server would refuse %s: %s; \"belay lint\" says more", m.ID(), v.Message),
		})
	case !refused && m.Name == "":
		b.failf(m.Line, "this %s has no metadata.name", m.Kind)
	case !refused && err != nil && len(m.placeholders) == 0:
		b.failf(m.Line, "%s cannot be read: %s", m.ID(), describe(err, it.json))
	}
	if i := slices.IndexFunc(m.Violations, func(v crd.Violation) bool { return v.Dropped }); i >= 0 && !b.request.ReportsViolations {
		b.problems = append(b.problems, Problem{
			Position: m.At(m.Violations[i].Field), Notice: true,
			Message: fmt.Sprintf("in %s, %s; \"belay lint\" says more", m.ID(), m.Violations[i].Message),
		})
	}
	b.objects = append(b.objects, decoded{object: m.Object, manifest: m})
}

// check locates the fields of a manifest from a file, applies its defaults and finds its violations.
func (b *batch) check(m *Manifest, it item, definition *crd.Definition) {
	var found *layout
	if it.layout != nil {
		found = it.layout()
	} else {
		found = jsonLayout(it.json, it.line)
	}
	m.Position, m.lines = Position{b.file, it.line}, found.lines
	for _, field := range found.repeated {
		m.Violations = append(m.Violations, crd.Violation{
			Field: field, Dropped: true, Message: field + " is set more than once, and only the last value counts", Fix: "Keep one of them.",
		})
	}
	if m.Kind == NodePool {
		defaultAutoMode(m.content)
		defer mendSlips(m.content)
	}
	if definition != nil {
		m.Violations = append(m.Violations, definition.Admit(m.content)...)
	}
	if m.stored {
		m.Violations = slices.DeleteFunc(m.Violations, func(v crd.Violation) bool { return !v.Oversized })
	}
	// A LiveConfig's values are free text.
	if m.Kind == LiveConfig {
		return
	}
	findPlaceholders("", m.content, func(field, placeholder string) {
		m.placeholders = append(m.placeholders, field)
		b.failf(m.At(field).Line, "%s", unrendered(placeholder))
		m.Violations = slices.DeleteFunc(m.Violations, func(v crd.Violation) bool { return strings.HasPrefix(field, v.Field) })
	})
}
