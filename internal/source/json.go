package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient reads JSON as the API server does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var newline = []byte{'\n'}

// jsonStream cuts a stream of JSON values into objects, without holding a whole list in memory.
type jsonStream struct {
	loader  *loader
	file    string
	meter   meter
	decoder *jsontext.Decoder

	// items lie in text, and have not been submitted yet.
	items []item
	text  []byte
}

// meter counts the lines that the decoder has taken, and stops it inside an object that is too large.
type meter struct {
	from        io.Reader
	lines, used int
}

var errOverLimit = errors.New("over the limit")

func (m *meter) Read(p []byte) (int, error) {
	if m.used > MaxObjectBytes {
		return 0, errOverLimit
	}
	n, err := m.from.Read(p[:min(len(p), peekBytes)])
	m.used += n
	m.lines += bytes.Count(p[:n], newline)
	return n, err
}

// readJSON takes objects that name no kind to be of the kind implied. It returns the last value without its items.
func (l *loader) readJSON(file string, text io.Reader, implied typeMeta) (envelope []byte, err error) {
	s := &jsonStream{loader: l, file: file, meter: meter{from: text}}
	s.decoder = jsontext.NewDecoder(&s.meter, lenient)
	defer s.flush()
	for err == nil {
		s.meter.used = 0
		switch s.decoder.PeekKind() {
		case '{':
			envelope, err = s.object(implied)
		case '[':
			err = s.list(implied)
		default:
			if err = s.decoder.SkipValue(); errors.Is(err, io.EOF) {
				return envelope, nil
			}
		}
	}
	return nil, s.explain(err)
}

// line returns the line on which a value starts that the decoder has just returned.
func (s *jsonStream) line(value []byte) int {
	return 1 + s.meter.lines - bytes.Count(s.decoder.UnreadBuffer(), newline) - bytes.Count(value, newline)
}

// object streams the items of a list, and puts the other members together again, each on its own line as before.
func (s *jsonStream) object(implied typeMeta) ([]byte, error) {
	if _, err := s.decoder.ReadToken(); err != nil {
		return nil, err
	}
	first := s.line(nil)
	rest, line := []byte{'{'}, first
	for s.decoder.PeekKind() != '}' {
		name, err := s.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		isItems, nameLine := string(name) == `"items"`, s.line(nil)
		name = name.Clone()
		if isItems && s.decoder.PeekKind() == '[' {
			if err := s.list(sniff(rest).ofItems(implied)); err != nil {
				return nil, err
			}
			continue
		}
		value, err := s.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		if len(rest) > 1 {
			rest = append(rest, ',')
		}
		rest = append(rest, bytes.Repeat(newline, min(max(nameLine-line, 0), batchBytes))...)
		rest = append(append(append(rest, name...), ':'), value...)
		line = nameLine + bytes.Count(value, newline)
	}
	rest = append(rest, '}')
	s.add(rest, first, typeMeta{})
	_, err := s.decoder.ReadToken()
	return rest, err
}

func (s *jsonStream) list(implied typeMeta) error {
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	for s.decoder.PeekKind() != ']' {
		value, err := s.decoder.ReadValue()
		if err != nil {
			return err
		}
		s.add(value, s.line(value), implied)
		s.meter.used = 0
	}
	_, err := s.decoder.ReadToken()
	return err
}

func (s *jsonStream) add(value []byte, line int, implied typeMeta) {
	if len(s.text)+len(value) > cap(s.text) {
		s.flush()
		s.text = s.loader.buffer()
	}
	from := len(s.text)
	s.text = append(s.text, value...)
	s.items = append(s.items, item{json: s.text[from:], line: line, implied: implied})
}

func (s *jsonStream) flush() {
	items, text := s.items, s.text
	s.items, s.text = nil, nil
	s.loader.submit(s.file, func(b *batch) {
		defer s.loader.recycle(text)
		for _, it := range items {
			b.decode(it)
		}
	})
}

func (s *jsonStream) explain(err error) error {
	line := s.line(nil)
	if errors.Is(err, errOverLimit) {
		return tooLarge(line)
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	unread := s.decoder.UnreadBuffer()
	before := min(max(syntax.ByteOffset-s.decoder.InputOffset(), 0), int64(len(unread)))
	line += bytes.Count(unread[:before], newline)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &lineError{line, "the file is cut short"}
	case strings.Contains(syntax.Err.Error(), "depth"):
		return tooDeep(line)
	}
	if _, placeholder := findTemplate(unread); placeholder != "" {
		return &lineError{line, unrendered(placeholder)}
	}
	return &lineError{line, fmt.Sprintf("not valid JSON: %v", syntax.Err)}
}

// jsonLayout finds the fields of a JSON value that starts on the given line.
func jsonLayout(text []byte, line int) *layout {
	found := newLayout()
	decoder := jsontext.NewDecoder(bytes.NewReader(text), lenient)
	var counted int64
	read := func() jsontext.Token {
		token, _ := decoder.ReadToken()
		line += bytes.Count(text[counted:decoder.InputOffset()], newline)
		counted = decoder.InputOffset()
		return token
	}
	var walk func(path string, opening jsontext.Kind)
	walk = func(path string, opening jsontext.Kind) {
		if opening != '{' && opening != '[' {
			return
		}
		if len(path) > maxFieldBytes {
			for depth := decoder.StackDepth(); decoder.StackDepth() >= depth; {
				read()
			}
			return
		}
		for i, token := 0, read(); token.Kind() != '}' && token.Kind() != ']' && token.Kind() != 0; i, token = i+1, read() {
			if opening == '[' {
				found.lines[element(path, i)] = line
				walk(element(path, i), token.Kind())
				continue
			}
			field := member(path, token.String())
			if _, twice := found.lines[field]; twice {
				found.repeated = append(found.repeated, field)
			}
			found.lines[field] = line
			walk(field, read().Kind())
		}
	}
	walk("", read().Kind())
	return found
}
