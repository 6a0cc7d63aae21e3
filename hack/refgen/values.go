package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// shape is as much of a CRD's schema as catches a misspelled key or a wrong type. The API server checks the rest.
type shape struct {
	Type       string           `json:"type,omitempty"`
	Properties map[string]shape `json:"properties,omitempty"`
	Items      *shape           `json:"items,omitempty"`
	Additional *bool            `json:"additionalProperties,omitempty"`
}

func shapeOf(s schema) shape {
	out := shape{Type: s.Type, Properties: map[string]shape{}}
	for name, field := range s.Properties {
		out.Properties[name], out.Additional = shapeOf(field), new(false)
	}
	if s.Items != nil {
		out.Items = new(shapeOf(*s.Items.Schema))
	}
	return out
}

// updateValuesSchema rewrites each definition that is named after a kind's spec, such as RotationPolicySpec.
func updateValuesSchema(crds []crd) error {
	content, err := os.ReadFile(valuesSchema)
	if err != nil {
		return err
	}
	var root, definitions map[string]json.RawMessage
	if err := json.Unmarshal(content, &root); err != nil {
		return fmt.Errorf("%s: %w", valuesSchema, err)
	}
	if err := json.Unmarshal(root["definitions"], &definitions); err != nil {
		return fmt.Errorf("%s: definitions: %w", valuesSchema, err)
	}
	for _, c := range crds {
		if name := c.Spec.Names.Kind + "Spec"; definitions[name] != nil {
			if definitions[name], err = json.Marshal(shapeOf(schemaOf(c).Properties["spec"])); err != nil {
				return err
			}
		}
	}
	if root["definitions"], err = json.Marshal(definitions); err != nil {
		return err
	}
	if content, err = json.MarshalIndent(root, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(valuesSchema, append(content, '\n'), 0o644)
}
