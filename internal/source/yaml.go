package source

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// wholeListBytes is the size up to which a YAML list is parsed in one piece, so that its items can share anchors.
const wholeListBytes = 1 << 20

// yamlStream cuts YAML into pieces that parse on their own: documents and, of a long list, runs of items. It goes by
// lines, since a document marker or a top-level key cannot stand inside a value.
type yamlStream struct {
	loader *loader
	file   string

	// text is the piece in hand, which starts on line first.
	text  []byte
	first int
	list  *yamlList
}

// yamlList is the "items" sequence of the document in hand.
type yamlList struct {
	// start and line locate its first item in the text.
	start, line int
	// indent is the column of its dashes, or -1 before the first.
	indent int
	// cut says that the head of the document is gone, and that the text holds only items.
	cut     bool
	implied typeMeta
}

func (l *loader) readYAML(file string, text *bufio.Reader) error {
	s := &yamlStream{loader: l, file: file, first: 1}
	var line []byte
	for number := 1; ; number++ {
		var err error
		line, err = readLine(text, line[:0])
		if len(s.text)+len(line) > MaxObjectBytes {
			return tooLarge(s.first)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		// Files that were joined with cat keep their byte order marks.
		s.take(bytes.TrimPrefix(line, []byte(byteOrderMark)), number)
		if err != nil {
			s.endDocument(number)
			return nil
		}
	}
}

func readLine(text *bufio.Reader, line []byte) ([]byte, error) {
	for {
		part, err := text.ReadSlice('\n')
		line = append(line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) || len(line) > MaxObjectBytes {
			return line, err
		}
	}
}

// startsWithWord reports whether the line starts with the word and then a space or its end.
func startsWithWord(line []byte, word string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(word))
	return ok && (len(rest) == 0 || strings.IndexByte(" \t\r\n", rest[0]) >= 0)
}

func (s *yamlStream) take(line []byte, number int) {
	switch {
	case startsWithWord(line, "---"):
		s.endDocument(number)
	case startsWithWord(line, "..."), startsWithWord(line, "%YAML"):
		s.endDocument(number + 1)
		return
	case s.list != nil:
		s.followList(line, number)
	case startsWithWord(line, "items:"):
		s.list = &yamlList{indent: -1}
	}
	s.text = append(s.text, line...)
}

func (s *yamlStream) followList(line []byte, number int) {
	content := bytes.TrimLeft(line, " ")
	indent, list := len(line)-len(content), s.list
	switch dash := startsWithWord(content, "-"); {
	case list.indent >= 0 && indent > list.indent, len(bytes.TrimSpace(content)) == 0, content[0] == '#':
	case dash && list.indent < 0:
		list.indent, list.start, list.line = indent, len(s.text), number
	case dash && indent == list.indent:
		if !list.cut && len(s.text) > wholeListBytes {
			var head typeMeta
			_ = yaml.Unmarshal(s.text[:list.start], &head) // a head that does not parse implies nothing
			list.cut, list.implied = true, head.ofItems(typeMeta{})
			s.text, s.first = s.text[list.start:], list.line
		}
		if list.cut && len(s.text) > batchBytes {
			s.flush(number)
		}
	case list.cut:
		s.endDocument(number)
	default:
		s.list = nil
	}
}

func (s *yamlStream) endDocument(next int) {
	s.flush(next)
	s.list = nil
}

func (s *yamlStream) flush(next int) {
	text, first := bytes.Clone(s.text), s.first
	var implied typeMeta
	if s.list != nil {
		implied = s.list.implied
	}
	s.text, s.first = s.text[:0], next
	if len(text) > 0 {
		s.loader.submit(s.file, func(b *batch) { b.decodeYAML(text, first, implied) })
	}
}

// decodeYAML reads a piece that starts on the given line.
func (b *batch) decodeYAML(text []byte, first int, implied typeMeta) {
	// A comment may be in any encoding, and old editors end a file with ^Z.
	text = bytes.ToValidUTF8(bytes.TrimRight(text, "\x00\x1a"), []byte("\ufffd"))
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			err = b.decodeNode(&converter{offset: first - 1}, document.Content[0], implied, 0)
		}
		if err != nil {
			located := explainYAML(err, text)
			b.failf(first-1+located.line, "%s", located.message)
			return
		}
	}
}

// decodeNode reads an object, a sequence of them, or a List.
func (b *batch) decodeNode(c *converter, node *yaml.Node, implied typeMeta, depth int) error {
	if err := c.visit(node, depth); err != nil {
		return err
	}
	node = resolve(node)
	if node.Kind == yaml.SequenceNode {
		for _, child := range node.Content {
			if err := b.decodeNode(c, child, implied, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	fields, err := c.fields(node, depth)
	if err != nil {
		return err
	}
	// Only the last kind would count, and the objects before it would vanish.
	if i := slices.IndexFunc(fields, func(f yamlField) bool { return f.name == "kind" && f.repeated }); i >= 0 {
		return &lineError{fields[i].line, "this document has a second kind; put a line with --- between two objects"}
	}
	if items := fields.get("items"); items.Kind == yaml.SequenceNode {
		list := typeMeta{APIVersion: fields.get("apiVersion").Value, Kind: fields.get("kind").Value}
		return b.decodeNode(c, items, list.ofItems(implied), depth+1)
	}
	text, err := c.appendJSON(nil, node, depth)
	if err == nil {
		b.decode(item{json: text, line: c.offset + node.Line, implied: implied, layout: func() *layout { return c.layout(node) }})
	}
	return err
}

// explainYAML counts lines from the start of the text.
func explainYAML(err error, text []byte) *lineError {
	if line, placeholder := findTemplate(text); placeholder != "" {
		return &lineError{line, unrendered(placeholder)}
	}
	if located, ok := errors.AsType[*lineError](err); ok {
		return located
	}
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	line = max(line, 1)
	if strings.Contains(parts[2], "max depth") {
		return tooDeep(line)
	}
	number := 0
	for content := range bytes.Lines(text) {
		// The parser often stumbles a line or two after the cause.
		if number++; number >= line-2 && number <= line+1 {
			if cause := pastingSlip(content); cause != "" {
				return &lineError{number, "not valid YAML: " + cause}
			}
		}
	}
	return &lineError{line, "not valid YAML: " + parts[2]}
}

// pastingSlip names what an editor or a web page has left in a line, or returns "".
func pastingSlip(line []byte) string {
	switch content := bytes.TrimLeft(line, " "); {
	case bytes.HasPrefix(content, []byte("\t")):
		return "this line is indented with a tab; use spaces"
	case bytes.HasPrefix(content, []byte("\u00a0")), bytes.Contains(content, []byte(":\u00a0")):
		return "this line has a no-break space; use a plain one"
	case bytes.HasPrefix(content, []byte("```")):
		return "this line is a Markdown code fence; remove it"
	case bytes.HasPrefix(content, []byte("//")):
		return "a comment starts with #, not with //"
	}
	return ""
}
