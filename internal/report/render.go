package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/belay-sh/belay/internal/cli/term"
)

var (
	//go:embed page.html.tmpl
	pageSource string
	//go:embed page.css
	styles string
)

// Write writes the page as one HTML file that loads nothing and runs no script.
func (p *Page) Write(out io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"styles": func() template.CSS { return template.CSS(styles) },
		// The template escapes markup. This also shows the characters that would hide or reorder text.
		"text":  term.Plain,
		"count": count,
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(out, p)
}

// sprintf groups the digits of large numbers.
func sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return sprintf("%d %s", n, noun)
}

// joined puts the parts that are not empty in a row.
func joined(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, " · ")
}
