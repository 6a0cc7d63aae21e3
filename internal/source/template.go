package source

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
)

// placeholderPattern knows the marks of Helm, Jinja, envsubst, Flux, Terraform and ERB.
var placeholderPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\{.{0,80}?\}\}|\{\{-|\{%.{0,80}?%\}|[$%]\{.{0,80}?\}|<%.{0,80}?%>|<<[A-Z_]+>>|\$[A-Z][A-Z0-9_]+`)
})

func unrendered(placeholder string) string {
	return fmt.Sprintf("%s is part of an unrendered template; render it first, as in \"helm template . | belay lint -f -\"", placeholder)
}

// findTemplate looks through text that did not parse. It skips comments, and variables that leave the syntax whole.
func findTemplate(text []byte) (line int, placeholder string) {
	for content := range bytes.Lines(text) {
		line++
		content, _, _ = bytes.Cut(content, []byte("#"))
		if !bytes.ContainsAny(content, "{%") {
			continue
		}
		if at := placeholderPattern().FindIndex(content); at != nil && breaksSyntax(content[:at[0]], content[at[0]]) {
			return line, string(content[at[0]:at[1]])
		}
	}
	return 0, ""
}

func breaksSyntax(before []byte, mark byte) bool {
	if mark == '$' {
		return len(bytes.TrimSpace(before)) == 0 || bytes.Contains(before, []byte("["))
	}
	return bytes.Count(before, []byte(`"`))%2 == 0 && bytes.Count(before, []byte(`'`))%2 == 0
}

// findPlaceholders calls found for each string below value that holds one. Annotations are free text, so are skipped.
func findPlaceholders(path string, value any, found func(path, placeholder string)) {
	if len(path) > maxFieldBytes {
		return
	}
	switch value := value.(type) {
	case string:
		if placeholder := placeholderPattern().FindString(value); placeholder != "" {
			found(path, placeholder)
		}
	case []any:
		for i, child := range value {
			findPlaceholders(element(path, i), child, found)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if name != "annotations" && name != "status" {
				findPlaceholders(member(path, name), value[name], found)
			}
		}
	}
}
