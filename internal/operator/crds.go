package operator

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

const applyCRDs = "kubectl apply --server-side --force-conflicts -f charts/belay/crds"

// ownKinds returns the kinds whose CRDs come with Belay.
func ownKinds() []snapshot.Resource {
	return slices.DeleteFunc(slices.Clone(snapshot.Kinds), func(kind snapshot.Resource) bool {
		return kind.Group != v1alpha1.GroupVersion.Group && kind.Group != rotationv1.GroupVersion.Group
	})
}

func crdName(kind snapshot.Resource) string { return kind.Plural + "." + kind.Group }

// checkCRDs fails if a CRD lacks one of Belay's fields, which the API server would then drop in silence. That is so
// for node-rotation-controller's, and after an upgrade that left the CRDs out.
func checkCRDs(ctx context.Context, reader client.Reader) error {
	for _, kind := range ownKinds() {
		crd := &unstructured.Unstructured{}
		crd.SetAPIVersion("apiextensions.k8s.io/v1")
		crd.SetKind("CustomResourceDefinition")
		if err := reader.Get(ctx, client.ObjectKey{Name: crdName(kind)}, crd); err != nil {
			return fmt.Errorf("reading the CRD %s: %w", crdName(kind), err)
		}
		if field := lackingField(schemaOf(crd, kind.Version), reflect.TypeOf(kind.New())); field != "" {
			return fmt.Errorf("the CRD %s is older than Belay's (it lacks %s), and Helm does not upgrade CRDs; your objects are kept when you update it with: %s",
				crdName(kind), field, applyCRDs)
		}
	}
	return nil
}

func schemaOf(crd *unstructured.Unstructured, version string) any {
	versions, _ := child(crd.Object, "spec", "versions").([]any)
	for _, served := range versions {
		if child(served, "name") == version {
			return child(served, "schema", "openAPIV3Schema")
		}
	}
	return nil
}

func child(object any, path ...string) any {
	for _, key := range path {
		fields, _ := object.(map[string]any)
		object = fields[key]
	}
	return object
}

// lackingField returns the path of a field of the type that the schema does not know, or "".
func lackingField(schema any, t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return lackingField(schema, t.Elem())
	case t.Kind() == reflect.Slice:
		return lackingField(child(schema, "items"), t.Elem())
	case t.Kind() != reflect.Struct || !strings.HasPrefix(t.PkgPath(), "github.com/belay-sh/belay/") || child(schema, "properties") == nil:
		return ""
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			if inner := lackingField(schema, field.Type); inner != "" {
				return inner
			}
			continue
		}
		property := child(schema, "properties", name)
		if property == nil {
			return name
		}
		if inner := lackingField(property, field.Type); inner != "" {
			return name + "." + inner
		}
	}
	return ""
}
