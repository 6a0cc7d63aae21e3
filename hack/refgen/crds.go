package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type (
	crd    = apiextv1.CustomResourceDefinition
	schema = apiextv1.JSONSchemaProps
)

func readCRDs() ([]crd, error) {
	files, err := os.ReadDir(crdDir)
	if err != nil {
		return nil, err
	}
	crds := make([]crd, len(files))
	for i, file := range files {
		content, err := os.ReadFile(filepath.Join(crdDir, file.Name()))
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(content, &crds[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return crds, nil
}

func schemaOf(c crd) schema { return *c.Spec.Versions[0].Schema.OpenAPIV3Schema }

func crdPage(crds []crd) string {
	var index [][]string
	var sections strings.Builder
	for _, c := range crds {
		kind, root := c.Spec.Names.Kind, schemaOf(c)
		index = append(index, []string{
			link(kind), code(c.Spec.Group + "/" + c.Spec.Versions[0].Name), string(c.Spec.Scope), code(c.Spec.Names.ShortNames...),
		})
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n", kind, prose(root.Description))
		for _, part := range []string{"spec", "status"} {
			if fields, ok := root.Properties[part]; ok {
				fmt.Fprintf(&sections, "\n### %s %s\n", kind, part)
				if rules := rulesOf(fields); rules != "" {
					fmt.Fprintf(&sections, "\n%s\n", rules)
				}
				sections.WriteString(table([]string{"Field", "Type", "Default", "Meaning"}, fieldRows("", fields)))
			}
		}
	}
	return "# Custom resources\n\n`kubectl explain` shows the same text. A required field is required only where its parent is set.\n" +
		table([]string{"Kind", "API version", "Scope", "Short names"}, index) + sections.String()
}

// fieldRows lists an object's fields, each followed by the fields inside it.
func fieldRows(prefix string, object schema) [][]string {
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		var fallback string
		switch {
		case field.Default != nil:
			fallback = code(strings.Trim(string(field.Default.Raw), `"`))
		case slices.Contains(object.Required, name):
			fallback = "required"
		}
		path, inner, rules := prefix+name, field, rulesOf(field)
		if field.Items != nil {
			path, inner = path+"[]", *field.Items.Schema
			rules += " " + rulesOf(inner)
		}
		rows = append(rows, []string{code(prefix + name), typeOf(field), fallback, prose(field.Description) + " " + rules})
		if wellKnown(inner) == "" {
			rows = append(rows, fieldRows(path+".", inner)...)
		}
	}
	return rows
}

// wellKnown names a type of Kubernetes' own, whose fields need no telling.
func wellKnown(s schema) string {
	return map[string]string{
		"matchExpressions matchLabels": "label selector",
		"key operator values":          "node selector requirement",
		"lastTransitionTime message observedGeneration reason status type": "condition",
	}[strings.Join(slices.Sorted(maps.Keys(s.Properties)), " ")]
}

func typeOf(s schema) string {
	switch {
	case wellKnown(s) != "":
		return wellKnown(s)
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*s.AdditionalProperties.Schema)
	case s.XIntOrString:
		return "integer or string"
	case s.Type == "":
		return "any value"
	case s.Format == "date" || s.Format == "date-time":
		return s.Format
	}
	return s.Type
}

// rulesOf says what the API server refuses.
func rulesOf(s schema) string {
	var rules []string
	if len(s.Enum) > 0 {
		var values []string
		for _, value := range s.Enum {
			values = append(values, strings.Trim(string(value.Raw), `"`))
		}
		rules = append(rules, "one of "+code(values...))
	}
	if s.Minimum != nil {
		rules = append(rules, fmt.Sprintf("at least %g", *s.Minimum))
	}
	if s.Maximum != nil {
		rules = append(rules, fmt.Sprintf("at most %g", *s.Maximum))
	}
	for _, most := range []*int64{s.MaxItems, s.MaxProperties} {
		if most != nil {
			rules = append(rules, fmt.Sprintf("at most %d entries", *most))
		}
	}
	for _, rule := range s.XValidations {
		if rule.Message != "" {
			rules = append(rules, prose(rule.Message))
		}
	}
	if len(rules) == 0 {
		return ""
	}
	return "Checked: " + strings.Join(rules, "; ") + "."
}
