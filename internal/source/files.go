package source

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
)

// StdinName stands for standard input in positions.
const StdinName = "<stdin>"

// peekBytes is how far ahead the format is judged.
const peekBytes = 64 << 10

// Files reads files, folders and, for "-", stdin. What it cannot read becomes a Problem and the rest is still read.
func Files(ctx context.Context, paths []string, stdin io.Reader, request Request) *Input {
	l := newLoader(request)
	seen := map[string]bool{}
	for _, path := range paths {
		for _, file := range l.expand(path) {
			if key := filepath.Clean(file); !seen[key] {
				seen[key] = true
				l.readFile(ctx, file, stdin)
			}
		}
	}
	in := l.finish()
	for _, kind := range request.Expect {
		if !in.Has(kind) && !in.Incomplete() {
			in.Problems = append(in.Problems, Problem{Notice: true, Message: fmt.Sprintf("the input has no %s, so the answer assumes that the cluster has none", kind)})
		}
	}
	return in
}

// expand returns the path itself or, for a folder, the YAML and JSON files below it that are not hidden.
func (l *loader) expand(path string) []string {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}
	}
	var files []string
	// The trailing separator makes WalkDir enter a root that is a symbolic link.
	root := path + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		hidden := err == nil && file != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			l.fail(file, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && isManifestFile(file):
			files = append(files, file)
		}
		return nil
	})
	if len(files) == 0 {
		l.fail(path, errors.New("the folder has no .yaml, .yml or .json file"))
	}
	return files
}

func isManifestFile(path string) bool {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
		return false
	}
	// A broken link is kept, to be reported.
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

func (l *loader) readFile(ctx context.Context, path string, stdin io.Reader) {
	if path == "-" {
		l.fail(StdinName, l.readStream(ctx, StdinName, stdin))
		return
	}
	if info, err := os.Stat(path); err == nil && info.Size() > MaxFileBytes {
		l.fail(path, errFileTooLarge)
		return
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		err = l.readStream(ctx, path, file)
	}
	l.fail(path, err)
}

// lineError is a fault at one line of a file.
type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return e.message }

// fail reports err, unless it is nil.
func (l *loader) fail(file string, err error) {
	if err == nil {
		return
	}
	problem := Problem{Position: Position{File: file}, Message: err.Error()}
	if located, ok := errors.AsType[*lineError](err); ok {
		problem.Line = located.line
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		problem.Message = pathErr.Err.Error()
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		problem.Message = "the file is cut short"
	}
	l.report(problem)
}

func (l *loader) readStream(ctx context.Context, file string, raw io.Reader) error {
	text, err := plainText(ctx, raw)
	if err != nil {
		return err
	}
	start, err := text.Peek(peekBytes)
	switch {
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.IndexByte(bytes.TrimRight(start, "\x00"), 0) >= 0:
		return errors.New("this is not YAML or JSON text, nor gzip of either")
	case looksLikeJSON(start):
		_, err = l.readJSON(file, text, typeMeta{})
		return err
	}
	return l.readYAML(file, text)
}

// plainText undoes gzip and UTF-16, and drops a byte order mark.
func plainText(ctx context.Context, raw io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(&boundedReader{ctx.Err, raw, MaxFileBytes}, peekBytes)
	if start, _ := text.Peek(2); string(start) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, err
		}
		text = bufio.NewReaderSize(&boundedReader{ctx.Err, unzipped, MaxFileBytes}, peekBytes)
	}
	start, _ := text.Peek(len(byteOrderMark))
	if order, wide := utf16Order(start); wide {
		text = bufio.NewReaderSize(unicode.UTF16(order, unicode.UseBOM).NewDecoder().Reader(text), peekBytes)
	} else if string(start) == byteOrderMark {
		_, _ = text.Discard(len(start))
	}
	return text, nil
}

const byteOrderMark = "\ufeff"

// utf16Order recognises UTF-16 by its byte order mark or, without one, by the zero half of its first character.
func utf16Order(start []byte) (order unicode.Endianness, wide bool) {
	if len(start) < 2 {
		return order, false
	}
	if string(start[:2]) == "\xff\xfe" || start[0] != 0 && start[1] == 0 {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, string(start[:2]) == "\xfe\xff" || start[0] == 0 && start[1] != 0
}

// looksLikeJSON is false for YAML's flow style, and for JSON among YAML's comments or document markers.
func looksLikeJSON(start []byte) bool {
	trimmed := bytes.TrimLeft(start, " \t\r\n")
	if len(trimmed) == 0 || trimmed[0] != '{' && trimmed[0] != '[' {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(start), lenient)
	for {
		if err := decoder.SkipValue(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return true
		} else if err != nil {
			return regexp.MustCompile(`^[\[\s]*\{\s*"`).Match(trimmed) && !regexp.MustCompile(`(?m)^\s*(---|#)`).Match(start)
		}
	}
}

// boundedReader stops at a size, and when the command is interrupted.
type boundedReader struct {
	interrupted func() error
	from        io.Reader
	left        int64
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if err := r.interrupted(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	if r.left -= int64(n); r.left < 0 {
		return 0, errFileTooLarge
	}
	return n, err
}

var errFileTooLarge = fmt.Errorf("the file is over the limit of %d GiB", MaxFileBytes>>30)

func tooLarge(line int) *lineError {
	return &lineError{line, fmt.Sprintf("this object is over the limit of %d MiB", MaxObjectBytes>>20)}
}

func tooDeep(line int) *lineError {
	return &lineError{line, fmt.Sprintf("nesting is over the limit of %d levels", MaxDepth)}
}
