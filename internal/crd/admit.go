package crd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Violation is something in an object that an API server would refuse or drop.
type Violation struct {
	// Field is a path such as spec.disruption.budgets[0].nodes.
	Field        string
	Message, Fix string
	// Dropped is true if the field is lost, and false if the whole object is refused.
	Dropped bool
	// Oversized is true if a list or map has too many entries.
	Oversized bool
}

// mostViolations bounds the unknown fields, and the refusals, that are reported for one object.
const mostViolations = 100

// Admit prunes the object and applies its defaults, as on creation, and returns what is wrong with it.
func (d *Definition) Admit(object map[string]any) []Violation {
	unknown, errs := checkMetadata(object)
	unknown = append(unknown, pruning.PruneWithOptions(object, d.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	d.Default(object)

	// An API server ignores the status of a new object.
	written := maps.Clone(object)
	delete(written, "status")
	errs = append(errs, validation.ValidateCustomResource(nil, written, d.openAPI())...)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, d.structural, written)...)
	if !slices.ContainsFunc(errs, stopsRules) {
		broken, _ := d.rules().Validate(context.Background(), nil, d.structural, written, nil, celconfig.RuntimeCELCostBudget)
		errs = append(errs, broken...)
	}

	var violations []Violation
	for _, path := range unknown[:min(len(unknown), mostViolations)] {
		if !strings.HasPrefix(path, "status.") {
			violations = append(violations, Violation{
				Field: path, Dropped: true, Fix: d.suggest(path),
				Message: path + " is not a field: kubectl refuses it, and clients that do not validate strictly drop it in silence",
			})
		}
	}
	for i, err := range errs {
		if i < mostViolations || err.Type == field.ErrorTypeTooMany {
			violations = append(violations, refusal(err))
		}
	}
	slices.SortFunc(violations, func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(violations)
}

func checkMetadata(object map[string]any) (unknown []string, errs field.ErrorList) {
	path := field.NewPath("metadata")
	// The server sets the time of creation itself, so its spelling in a dump says nothing about the object.
	if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "creationTimestamp")
		object = map[string]any{"metadata": metadata}
	}
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, "names, labels and annotations must be of type string")}
	}
	if meta == nil {
		meta = &metav1.ObjectMeta{}
	}
	// The namespace comes from the request, and a generated name from the server.
	written := metav1.ObjectMeta{Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	if meta.Name == "" && meta.GenerateName != "" {
		written.Name = meta.GenerateName + "x"
	}
	return unknown, metavalidation.ValidateObjectMeta(&written, false, metavalidation.NameIsDNSSubdomain, path)
}

// stopsRules is true of the errors after which an API server does not run the CEL rules.
func stopsRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func refusal(err *field.Error) Violation {
	// The OpenAPI validator repeats the path in its detail.
	detail := strings.TrimPrefix(err.Detail, err.Field+" in body ")
	v := Violation{Field: err.Field, Message: fmt.Sprintf("%s: %s", err.Field, detail), Fix: "Change the value so that it meets the rule."}
	text, isText := err.BadValue.(string)
	switch {
	case err.Type == field.ErrorTypeRequired:
		v.Message, v.Fix = err.Field+" is required", "Add the field."
		if strings.HasSuffix(err.Field, ".consolidateAfter") {
			v.Fix = "Add \"consolidateAfter: 0s\". Up to Karpenter 1.14 that is the default only when the whole disruption block is absent."
		}
	case err.Type == field.ErrorTypeTooMany:
		v.Oversized, v.Fix = true, "Remove some of them."
	case err.Type == field.ErrorTypeDuplicate:
		v.Message, v.Fix = fmt.Sprintf("%s repeats %v", err.Field, err.BadValue), "Remove the repeat."
	case err.Type == field.ErrorTypeTypeInvalid && strings.Contains(detail, "of type string"):
		v.Fix = "Write the value as text, in quotes."
	case err.Type == field.ErrorTypeTypeInvalid:
		v.Fix = "Give the value that type, and check the indentation around it."
	case err.Type == field.ErrorTypeNotSupported:
		v.Message, v.Fix = fmt.Sprintf("%s cannot be %#v; %s", err.Field, err.BadValue, detail), "Use one of the supported values."
		if text == "Unhealthy" {
			v.Fix = "Remove it, unless the cluster runs Karpenter 1.15 or later, which adds this reason."
		}
	case isText && strings.HasPrefix(detail, "should match"):
		v.Message = fmt.Sprintf("%s is %q, but %s", err.Field, text, detail)
		if strings.Contains(detail, "h|m") || strings.Contains(detail, "m|h") {
			v.Fix = "Write whole hours and minutes, such as 720h or 1h30m. There is no unit for days."
		} else if strings.Contains(detail, "[KMGTPE]i") {
			v.Message, v.Fix = fmt.Sprintf("%s is %q, which is not a quantity", err.Field, text), "Write a number with a suffix such as m, G or Gi, as in 100Gi."
		}
	}
	return v
}

// suggest looks for a field of the same name elsewhere, and for a like name in the same place.
func (d *Definition) suggest(unknown string) string {
	cut := strings.LastIndex(unknown, ".") + 1
	parent, name := withoutIndexes(unknown[:cut]), unknown[cut:]
	var elsewhere []string
	for _, known := range fieldsOf("", d.structural) {
		at := strings.LastIndex(known, ".") + 1
		if known[:at] == parent && alike(known[at:], name) {
			return fmt.Sprintf("Rename it to %s.", known[at:])
		}
		if known[at:] == name && strings.HasPrefix(known, "spec.") {
			elsewhere = append(elsewhere, known)
		}
	}
	if len(elsewhere) == 1 {
		return fmt.Sprintf("Move it to %s.", elsewhere[0])
	}
	return "Remove it, or correct its spelling or indentation."
}

func withoutIndexes(path string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("[]0123456789", r) {
			return -1
		}
		return r
	}, path)
}

func fieldsOf(prefix string, s *structuralschema.Structural) []string {
	if s.Items != nil {
		return fieldsOf(prefix, s.Items)
	}
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property := s.Properties[name]
		fields = append(append(fields, prefix+name), fieldsOf(prefix+name+".", &property)...)
	}
	return fields
}

// alike reports whether two names differ only in case and in one stretch of at most two letters.
func alike(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	longest := max(len(a), len(b))
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b)) <= min(2, longest/3)
}
