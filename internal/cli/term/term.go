// Package term prints text for people: colour on a terminal only, aligned tables, and users' text kept as text.
package term

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"
	xterm "golang.org/x/term"
)

// Tone is what a piece of text means, and so how it is coloured.
type Tone int

// The tones.
const (
	Normal Tone = iota
	Strong
	Faint
	Good
	Warn
	Bad
)

func (t Tone) style() lipgloss.Style {
	style := lipgloss.NewStyle()
	switch t {
	case Strong:
		return style.Bold(true)
	case Faint:
		return style.Faint(true)
	case Good:
		return style.Foreground(lipgloss.Green)
	case Warn:
		return style.Foreground(lipgloss.Yellow)
	case Bad:
		return style.Foreground(lipgloss.Red)
	default:
		return style
	}
}

// Span is text in one tone. A Printer takes it as an argument or as a table cell.
type Span struct {
	Tone Tone
	Text string
}

// Of returns text in this tone.
func (t Tone) Of(text string) Span { return Span{t, text} }

// Printer writes to one stream, and remembers the first write error.
type Printer struct {
	out    io.Writer
	colour bool
	err    error
}

// New returns a Printer that uses colour only if out is a terminal and NO_COLOR is not set.
func New(out io.Writer) *Printer {
	return &Printer{out: out, colour: IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal[S any](stream S) bool {
	file, ok := any(stream).(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// Err returns the first write error.
func (p *Printer) Err() error { return p.err }

// Linef prints one line. Control characters in the arguments are escaped, and a Span is coloured.
func (p *Printer) Linef(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = argument{p, arg}
	}
	p.write(fmt.Sprintf(format, safe...))
}

type argument struct {
	printer *Printer
	value   any
}

func (a argument) Format(state fmt.State, verb rune) {
	span, ok := a.value.(Span)
	if ok {
		a.value = span.Text
	}
	span.Text = fmt.Sprintf(fmt.FormatString(state, verb), a.value)
	_, _ = io.WriteString(state, a.printer.render(span))
}

// Table prints rows in aligned columns, under a header if one is given.
func (p *Printer) Table(header []string, rows [][]Span) {
	if len(header) > 0 {
		rows = append([][]Span{Faint.Row(header...)}, rows...)
	}
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], lipgloss.Width(Plain(cell.Text)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(p.render(cell))
			line.WriteString(strings.Repeat(" ", widths[i]-lipgloss.Width(Plain(cell.Text))+2))
		}
		p.write(strings.TrimRight(line.String(), " "))
	}
}

// Row returns a table row in this tone.
func (t Tone) Row(cells ...string) []Span {
	row := make([]Span, len(cells))
	for i, cell := range cells {
		row[i] = t.Of(cell)
	}
	return row
}

func (p *Printer) render(span Span) string {
	if !p.colour || span.Tone == Normal {
		return Plain(span.Text)
	}
	return span.Tone.style().Render(Plain(span.Text))
}

func (p *Printer) write(line string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.out, line+"\n")
	}
}

// Plain escapes the characters with which text could steer a terminal or forge a line.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			plain.WriteRune(r)
		}
	}
	return plain.String()
}

// PlainLines is Plain for text that may have several lines.
func PlainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = Plain(lines[i])
	}
	return strings.Join(lines, "\n")
}
