// Package doctest exercises every example in examples/ and in the Markdown files. CONTRIBUTING.md gives the rules.
package doctest

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/format"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay-sh/belay/internal/catalog"
)

const root = "../.."

// page is a Markdown file.
type page struct {
	path   string
	blocks []block
	// prose is the text outside the blocks.
	prose string
}

// block is a fenced code block.
type block struct {
	line int
	// kind is what follows the opening fence, such as "yaml values".
	kind, text string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files returns the paths, from the root, of the project's files below dir.
func files(t *testing.T, dir string) []string {
	t.Helper()
	var paths []string
	check(t, fs.WalkDir(os.DirFS(root), dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			paths = append(paths, path)
		case slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()):
			return fs.SkipDir
		}
		return nil
	}))
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, path))
	check(t, err)
	return string(content)
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	p := page{path: path}
	var open *block
	var indent string
	for i, line := range strings.SplitAfter(read(t, path), "\n") {
		kind, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open, indent = &block{line: i + 1, kind: kind}, line[:strings.Index(line, "`")]
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent)
		default:
			p.prose += line
		}
	}
	if open != nil {
		t.Fatalf("%s:%d: the block is not closed", path, open.line)
	}
	return p
}

// eachPage runs a subtest for each Markdown file.
func eachPage(t *testing.T, test func(*testing.T, page)) {
	t.Parallel()
	for _, path := range files(t, ".") {
		if filepath.Ext(path) == ".md" {
			t.Run(path, func(t *testing.T) {
				t.Parallel()
				test(t, readPage(t, path))
			})
		}
	}
}

func TestBlocks(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		// A page's commands share a directory, so one can read what an earlier one wrote.
		var dir string
		for _, b := range p.blocks {
			var err error
			switch b.kind {
			case "yaml", "yaml invalid":
				err = checkObjects(b.text, b.kind == "yaml invalid")
			case "yaml values":
				err = checkValues(b.text)
			case "sh":
				if dir == "" {
					dir = workspace(t)
				}
				err = runShell(t, dir, b.text)
			case "csv":
				_, err = catalog.Parse("catalog.csv", []byte(b.text))
			case "json":
				err = json.Unmarshal([]byte(b.text), new(json.RawMessage))
			case "go":
				_, err = format.Source([]byte(b.text))
			case "text", "mermaid":
			case "diff":
				if p.path != "docs/lint.md" {
					err = errors.New("only the diffs of docs/lint.md are tested, by internal/lint")
				}
			default:
				err = fmt.Errorf("no test knows blocks of kind %q", b.kind)
			}
			if err != nil {
				t.Errorf("%s:%d: %v", p.path, b.line, err)
			}
		}
	})
}

var (
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)|\b(?:src|srcset|href)="([^"]+)"`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinks(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
			link, err := url.Parse(match[1] + match[2])
			check(t, err)
			if link.IsAbs() {
				continue
			}
			target := p.path
			if link.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), link.Path)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, link)
			} else if link.Fragment != "" && !slices.Contains(anchors(readPage(t, target)), link.Fragment) {
				t.Errorf("%s links to %s, but that page has no such heading", p.path, link)
			}
		}
	})
}

func anchors(p page) []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

// Running text names commands in part, so only the names of the command and of its flags are checked.
func TestCommandsInProse(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, match := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
			var err error
			switch words := strings.Fields(match[1]); {
			case len(words) < 2:
			case words[0] == "belay":
				err = checkNames(words[1:])
			case words[0] == "make":
				err = checkTargets(read(t, "Makefile"), words[1:2])
			}
			if err != nil {
				t.Errorf("%s: %s: %v", p.path, match[0], err)
			}
		}
	})
}
