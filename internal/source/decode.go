package source

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/karpenter/pkg/apis"

	"github.com/belay-sh/belay/internal/crd"
	"github.com/belay-sh/belay/internal/snapshot"
)

// item is one object of the input, as JSON.
type item struct {
	json []byte
	line int
	// implied is the type that the surrounding list gives to items that name none.
	implied typeMeta
	// layout is nil if the JSON is as it stood in the file.
	layout func() *layout
	// lists counts the lists around it that were not streamed.
	lists int
}

type typeMeta struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
}

// ofItems returns the type of the items in a list of this type, or fallback.
func (t typeMeta) ofItems(fallback typeMeta) typeMeta {
	if kind, ok := strings.CutSuffix(t.Kind, "List"); ok && kind != "" {
		return typeMeta{t.APIVersion, kind}
	}
	return fallback
}

// sniff reads no further than it must. The text may end early.
func sniff(text []byte) (t typeMeta) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return t
	}
	for t.APIVersion == "" || t.Kind == "" {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() != '"' {
			break
		}
		switch token.String() {
		case "apiVersion":
			err = json.UnmarshalDecode(decoder, &t.APIVersion)
		case "kind":
			err = json.UnmarshalDecode(decoder, &t.Kind)
		default:
			err = decoder.SkipValue()
		}
		if err != nil {
			break
		}
	}
	return t
}

func (b *batch) decode(it item) {
	t := sniff(it.json)
	if t == (typeMeta{}) {
		t = it.implied
	}
	if strings.HasSuffix(t.Kind, "List") {
		b.decodeList(it, t)
		return
	}
	gvk := schema.FromAPIVersionAndKind(t.APIVersion, t.Kind)
	known := slices.IndexFunc(snapshot.Kinds, func(r snapshot.Resource) bool { return r.GroupVersionKind == gvk })
	switch kind := snapshot.Kind(t.Kind); {
	case known < 0 && crd.For(gvk) == nil:
		b.explainUnknown(it, t, gvk)
	case known < 0, !b.request.wants(kind):
	case slices.Contains([]snapshot.Kind{NodePool, PDB, RotationPolicy, ConsolidationPolicy, LiveConfig}, kind):
		b.decodeManifest(it, snapshot.Kinds[known])
	default:
		b.decodeObject(it, snapshot.Kinds[known])
	}
}

// maxListsInLists is low, because each level reads its text once more.
const maxListsInLists = 8

// decodeList takes what was not streamed: the cover of an archive, and a list inside a list.
func (b *batch) decodeList(it item, t typeMeta) {
	if it.lists == maxListsInLists {
		b.failf(it.line, "nesting is over the limit of %d Lists inside one another", maxListsInLists)
		return
	}
	var list struct {
		Items []jsontext.Value `json:"items"`
		Cover archiveCover     `json:"belay"`
	}
	if err := json.Unmarshal(it.json, &list, lenient); err != nil {
		b.failf(it.line, "%s: %s", t.Kind, describe(err, it.json))
		return
	}
	b.present = append(b.present, list.Cover.Kinds...)
	if !list.Cover.Taken.IsZero() {
		b.taken = list.Cover.Taken
	}
	rest, line := it.json, it.line
	for _, value := range list.Items {
		before, after, _ := bytes.Cut(rest, value)
		line += bytes.Count(before, newline)
		b.decode(item{json: value, line: line, implied: t.ofItems(typeMeta{}), lists: it.lists + 1})
		rest, line = after, line+bytes.Count(value, newline)
	}
}

// explainUnknown is silent on other people's kinds, and speaks up about near misses of those that Belay reads.
func (b *batch) explainUnknown(it item, t typeMeta, gvk schema.GroupVersionKind) {
	line := it.line
	if gvk.Group == apis.Group && (gvk.Version == "v1beta1" || gvk.Version == "v1alpha5") {
		b.failf(line, "this %s is %s, but Belay reads karpenter.sh/v1, the API of Karpenter 1.0 and later; convert it first", t.Kind, t.APIVersion)
		return
	}
	if i := slices.IndexFunc(snapshot.Kinds, func(r snapshot.Resource) bool { return meant(r, t, gvk) }); i >= 0 {
		switch r := snapshot.Kinds[i]; {
		case !b.request.wants(snapshot.Kind(r.Kind)):
		// Many a chart's values.yaml says "kind: Deployment".
		case t.APIVersion == "" && crd.For(r.GroupVersionKind) == nil && valueAt(it.json, "/metadata/name") == nil:
		case t.APIVersion == "":
			b.failf(line, "this %s has no apiVersion; add \"apiVersion: %s\"", t.Kind, r.GroupVersion())
		default:
			b.failf(line, "%s %s is not a type that Belay reads; write \"apiVersion: %s\" and \"kind: %s\"", t.APIVersion, t.Kind, r.GroupVersion(), r.Kind)
		}
		return
	}
	switch kinds := crd.KindsOf(gvk.GroupVersion()); {
	case len(kinds) == 0:
	case t.Kind == "":
		b.failf(line, "this %s object has no kind", t.APIVersion)
	case gvk.Group != apis.Group || gvk.Version == "v1":
		b.failf(line, "%s has no kind %q; it has %s", t.APIVersion, t.Kind, strings.Join(kinds, ", "))
	}
}

// meant reports whether the type is a slip for the resource's, and not someone else's kind of the same name.
func meant(r snapshot.Resource, t typeMeta, gvk schema.GroupVersionKind) bool {
	sameKind := strings.EqualFold(r.Kind, t.Kind) || strings.EqualFold(r.Plural, t.Kind)
	if !sameKind || t.APIVersion == "" || r.Group == gvk.Group {
		return sameKind
	}
	// A product's name marks a slip, as in karpenter.k8s.aws. "apps" does not: apps.kruise.io has its own StatefulSet.
	product, _, _ := strings.Cut(r.Group, ".")
	return crd.For(r.GroupVersionKind) != nil && strings.HasPrefix(strings.ToLower(t.APIVersion), product)
}

// valueAt returns nil if the JSON has nothing there. It decodes all of it, so is only for wording a fault.
func valueAt(text []byte, pointer jsontext.Pointer) (value any) {
	_ = json.Unmarshal(text, &value, lenient) // what does not decode has no values
	for token := range pointer.Tokens() {
		list, _ := value.([]any)
		members, _ := value.(map[string]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		} else {
			value = members[token]
		}
	}
	return value
}

func (b *batch) decodeObject(it item, resource snapshot.Resource) {
	object := resource.New()
	err := json.Unmarshal(it.json, object, withoutBulk())
	// What an API server has stored has its defaults already.
	if definition := crd.For(resource.GroupVersionKind); err == nil && definition != nil && object.GetUID() == "" {
		var content map[string]any
		if content, err = unstructured(it.json); err == nil {
			definition.Default(content)
			object, err = typed(content, resource)
		}
	}
	if err != nil {
		b.failf(it.line, "this %s cannot be read: %s", resource.Kind, describe(err, it.json))
		return
	}
	if object.GetName() == "" {
		// One that is yet to be named, such as a chart's hook, is not part of the cluster.
		if object.GetGenerateName() == "" {
			b.failf(it.line, "this %s has no metadata.name", resource.Kind)
		}
		return
	}
	// Other Events are many, no decision needs them, and they can quote commands and values.
	if event, ok := object.(*corev1.Event); ok && !slices.Contains([]snapshot.Kind{Node, NodeClaim, NodePool}, snapshot.Kind(event.InvolvedObject.Kind)) {
		return
	}
	object.GetObjectKind().SetGroupVersionKind(resource.GroupVersionKind)
	object.SetNamespace(namespaceOf(resource, object.GetNamespace()))
	b.objects = append(b.objects, decoded{object: object})
}

// namespaceOf returns the namespace in which kubectl would create the object.
func namespaceOf(resource snapshot.Resource, written string) string {
	switch {
	case !resource.Namespaced:
		return ""
	case written == "":
		return metav1.NamespaceDefault
	}
	return written
}

// describe words a decoding error for someone who has never seen the Go types.
func describe(err error, text []byte) string {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err.Error()
	}
	field := strings.Join(slices.Collect(semantic.JSONPointer.Tokens()), ".")
	if value, isText := valueAt(text, semantic.JSONPointer).(string); isText && placeholderPattern().MatchString(value) {
		return field + ": " + unrendered(placeholderPattern().FindString(value))
	}
	if semantic.JSONKind == '0' && errors.Is(semantic.Err, strconv.ErrSyntax) {
		return field + " must be a whole number, without a point"
	}
	if semantic.Err != nil {
		return fmt.Sprintf("%s: %v", field, semantic.Err)
	}
	found := map[jsontext.Kind]string{'"': "text", '0': "a number", '{': "a map", '[': "a list", 't': "a boolean", 'f': "a boolean"}
	if semantic.GoType != nil && semantic.GoType.Kind().String() == "string" {
		return fmt.Sprintf("%s must be text, not %s; put it in quotes", field, found[semantic.JSONKind])
	}
	return fmt.Sprintf("%s cannot be %s", field, found[semantic.JSONKind])
}

// withoutBulk skips the large parts of objects that the snapshot drops anyway.
var withoutBulk = sync.OnceValue(func() json.Options {
	return json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		skip[[]metav1.ManagedFieldsEntry](), skip[[]corev1.EnvVar](), skip[[]corev1.EnvFromSource](), skip[[]corev1.VolumeMount](),
		skip[[]corev1.VolumeMountStatus](), skip[*corev1.Probe](), skip[*corev1.Lifecycle](), skip[*corev1.SecurityContext](),
		skip[*corev1.PodSecurityContext](), skip[*corev1.ProjectedVolumeSource](), skip[corev1.ContainerState](),
		skip[*corev1.ContainerUser](), skip[[]corev1.PodIP](), skip[[]corev1.HostIP](), skip[[]corev1.ContainerImage](),
		json.UnmarshalFromFunc(decodeTime),
	)))
})

func skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// decodeTime spares metav1.Time's own method, which starts a second JSON decoder for every timestamp.
func decodeTime(decoder *jsontext.Decoder, t *metav1.Time) error {
	if decoder.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	// A dump that has been through another YAML library, such as Python's, has a space in place of the T.
	text := strings.Replace(token.String(), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			t.Time = parsed.Local() // as metav1.Time does
			return nil
		}
	}
	return fmt.Errorf("%q is not a time such as 2027-01-09T03:00:00Z", token.String())
}
