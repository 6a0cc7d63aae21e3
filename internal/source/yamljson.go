package source

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// converter turns one YAML document into the JSON that kubectl would send for it, within the limits on input.
type converter struct {
	// offset is the number of lines in the file before the document.
	offset int
	// size is about the length of the document so far, were its aliases written out.
	size int
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (c *converter) visit(node *yaml.Node, depth int) error {
	if c.size += 2 + len(resolve(node).Value); c.size > MaxObjectBytes {
		return &lineError{node.Line, fmt.Sprintf("YAML aliases expand this document past the limit of %d MiB", MaxObjectBytes>>20)}
	}
	if depth > MaxDepth {
		return tooDeep(node.Line)
	}
	return nil
}

// yamlField is one entry of a mapping.
type yamlField struct {
	name  string
	line  int
	value *yaml.Node
	// repeated says that the mapping spells the key out more than once.
	repeated, merged bool
}

type yamlFields []yamlField

// get returns an empty node for a name that is absent.
func (fields yamlFields) get(name string) *yaml.Node {
	for _, field := range fields {
		if field.name == name {
			return resolve(field.value)
		}
	}
	return &yaml.Node{}
}

// fields applies merge keys. As in kubectl, the last value for a key wins.
func (c *converter) fields(mapping *yaml.Node, depth int) (yamlFields, error) {
	fields := make(yamlFields, 0, len(mapping.Content)/2)
	index := map[string]int{}
	set := func(field yamlField) {
		if i, ok := index[field.name]; ok {
			field.repeated = !field.merged && !fields[i].merged
			fields[i] = field
			return
		}
		index[field.name] = len(fields)
		fields = append(fields, field)
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), mapping.Content[i+1]
		if err := c.visit(key, depth); err != nil {
			return nil, err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, &lineError{key.Line, "not valid YAML: a key must be text"}
		case key.Tag == "!!merge":
			if err := c.merge(value, depth+1, set); err != nil {
				return nil, err
			}
		default:
			set(yamlField{name: key.Value, line: mapping.Content[i].Line, value: value})
		}
	}
	return fields, nil
}

func (c *converter) merge(from *yaml.Node, depth int, set func(yamlField)) error {
	if err := c.visit(from, depth); err != nil {
		return err
	}
	switch node := resolve(from); node.Kind {
	case yaml.MappingNode:
		fields, err := c.fields(node, depth)
		c.size += 2 * len(fields)
		for _, field := range fields {
			field.merged, field.repeated = true, false
			set(field)
		}
		return err
	case yaml.SequenceNode:
		// Of several maps, the first wins.
		for i := len(node.Content) - 1; i >= 0; i-- {
			if err := c.merge(node.Content[i], depth+1, set); err != nil {
				return err
			}
		}
		return nil
	default:
		return &lineError{from.Line, "not valid YAML: << needs a map or a list of maps"}
	}
}

func (c *converter) appendJSON(out []byte, node *yaml.Node, depth int) (_ []byte, err error) {
	if err := c.visit(node, depth); err != nil {
		return nil, err
	}
	switch node = resolve(node); node.Kind {
	case yaml.MappingNode:
		fields, err := c.fields(node, depth)
		out = append(out, '{')
		for i := 0; i < len(fields) && err == nil; i++ {
			out = append(appendString(appendComma(out, i), fields[i].name), ':')
			out, err = c.appendJSON(out, fields[i].value, depth+1)
		}
		return append(out, '}'), err
	case yaml.SequenceNode:
		out = append(out, '[')
		for i := 0; i < len(node.Content) && err == nil; i++ {
			out, err = c.appendJSON(appendComma(out, i), node.Content[i], depth+1)
		}
		return append(out, ']'), err
	default:
		return appendScalar(out, node), nil
	}
}

func appendComma(out []byte, index int) []byte {
	if index > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // it only fails on invalid UTF-8, which it replaces
	return out
}

func appendScalar(out []byte, node *yaml.Node) []byte {
	switch node.Tag {
	case "!!null":
		return append(out, "null"...)
	case "!!bool", "!!int", "!!float":
		var value any
		if node.Decode(&value) == nil {
			if text, err := json.Marshal(value); err == nil {
				return append(out, text...)
			}
		}
	case "!!str":
		// kubectl reads YAML 1.1, in which these words are booleans unless they are quoted.
		if node.Style == 0 {
			switch node.Value {
			case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
				return append(out, "true"...)
			case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
				return append(out, "false"...)
			}
		}
	}
	return appendString(out, node.Value)
}

// layout finds the fields of a node that appendJSON has accepted.
func (c *converter) layout(root *yaml.Node) *layout {
	found := newLayout()
	var walk func(path string, node *yaml.Node)
	walk = func(path string, node *yaml.Node) {
		if len(path) > maxFieldBytes {
			return
		}
		if node = resolve(node); node.Kind == yaml.SequenceNode {
			for i, child := range node.Content {
				found.lines[element(path, i)] = c.offset + child.Line
				walk(element(path, i), child)
			}
			return
		}
		fields, _ := new(converter).fields(node, 0)
		for _, field := range fields {
			name := member(path, field.name)
			if field.repeated {
				found.repeated = append(found.repeated, name)
			}
			found.lines[name] = c.offset + field.line
			walk(name, field.value)
		}
	}
	walk("", root)
	return found
}
