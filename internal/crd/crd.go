// Package crd does to a custom object what an API server would: it prunes it, applies defaults and validates it,
// with the server's own code and the real CRDs of Karpenter and Belay. Nothing is loaded before it is needed.
package crd

import (
	"io/fs"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/yaml"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/charts"
)

// Definition is one version of a CRD. It is safe for concurrent use.
type Definition struct {
	structural *structuralschema.Structural
	openAPI    func() validation.SchemaValidator
	rules      func() *cel.Validator
}

type definitions map[schema.GroupVersionKind]*Definition

// For returns the definition of one of Karpenter's or Belay's kinds, or nil.
func For(kind schema.GroupVersionKind) *Definition { return inGroup(kind.Group)[kind] }

// KindsOf returns the kinds, sorted, in one version of Karpenter's or Belay's APIs.
func KindsOf(version schema.GroupVersion) []string {
	var kinds []string
	for kind := range inGroup(version.Group) {
		if kind.GroupVersion() == version {
			kinds = append(kinds, kind.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

func inGroup(group string) definitions {
	switch group {
	case apis.Group:
		return karpenter()
	case v1alpha1.GroupVersion.Group, rotationv1.GroupVersion.Group:
		return belay()
	}
	return nil
}

var karpenter = sync.OnceValue(func() definitions {
	all := definitions{}
	for _, crd := range apis.CRDs {
		all.add(crd)
	}
	return all
})

// belay panics only if the binary was built with a broken CRD, which every test of this package would show.
var belay = sync.OnceValue(func() definitions {
	all := definitions{}
	files, err := fs.Glob(charts.CRDs, "belay/crds/*.yaml")
	utilruntime.Must(err)
	for _, file := range files {
		text, err := charts.CRDs.ReadFile(file)
		utilruntime.Must(err)
		var crd apiextensionsv1.CustomResourceDefinition
		utilruntime.Must(yaml.Unmarshal(text, &crd))
		all.add(&crd)
	}
	return all
})

func (all definitions) add(crd *apiextensionsv1.CustomResourceDefinition) {
	for _, version := range crd.Spec.Versions {
		var props apiextensions.JSONSchemaProps
		utilruntime.Must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil))
		structural, err := structuralschema.NewStructural(&props)
		utilruntime.Must(err)
		all[schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}] = &Definition{
			structural: structural,
			openAPI: sync.OnceValue(func() validation.SchemaValidator {
				validator, _, err := validation.NewSchemaValidator(&props)
				utilruntime.Must(err)
				return validator
			}),
			rules: sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structural, true, celconfig.PerCallLimit) }),
		}
	}
}

// Default applies the CRD's defaults to an object.
func (d *Definition) Default(object map[string]any) {
	defaulting.PruneNonNullableNullsWithoutDefaults(object, d.structural)
	defaulting.Default(object, d.structural)
}
