package main

import "strings"

// table returns a Markdown table, or nothing if there are no rows.
func table(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			out.WriteString("| " + strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`) + " ")
		}
		out.WriteString("|\n")
	}
	return out.String()
}

// prose keeps Markdown from reading plain text as markup, except for its code spans.
func prose(text string) string {
	escape := strings.NewReplacer("<", "&lt;", "*", `\*`)
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = escape.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

// code returns the texts as a list of code spans, leaving out empty ones.
func code(texts ...string) string {
	var spans []string
	for _, text := range texts {
		if text != "" {
			spans = append(spans, "`"+text+"`")
		}
	}
	return strings.Join(spans, ", ")
}

// link returns a link to a heading of the same page.
func link(heading string) string {
	return "[" + heading + "](#" + strings.ReplaceAll(strings.ToLower(heading), " ", "-") + ")"
}
