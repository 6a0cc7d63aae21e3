// Command dist builds Belay's packages: archives, container images, the chart, a plain manifest and their checksums.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// release is one run of the packaging.
type release struct {
	source, out     string
	version, commit string
	repository      string
	trimPath        bool
	// date stands in every archive and image, so that one commit always gives the same bytes.
	date time.Time
	// sums holds the SHA-256 of each file written so far.
	sums map[string][sha256.Size]byte
}

func main() {
	log.SetFlags(0)
	r := release{sums: map[string][sha256.Size]byte{}}
	flag.StringVar(&r.source, "source", ".", "the checkout")
	flag.StringVar(&r.out, "out", "dist", "where the packages go")
	flag.StringVar(&r.version, "version", "", "the version, such as v1.2.3 (default: from git)")
	flag.StringVar(&r.repository, "image", "belay", "the image's repository")
	flag.BoolVar(&r.trimPath, "trimpath", true, "leave this machine's paths out of the binaries")
	platforms := flag.String("platforms", strings.Join(knownPlatforms, " "), "what to build for")
	flag.Parse()
	if err := r.make(strings.Fields(*platforms)); err != nil {
		log.Fatal("dist: ", err)
	}
}

func (r *release) make(platforms []string) error {
	if err := r.identify(); err != nil {
		return err
	}
	targets, err := r.check(platforms)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "belay-dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var images []v1.Image
	for _, platform := range targets {
		binary, err := r.build(platform, scratch)
		if err != nil {
			return err
		}
		if err := r.writeArchive(platform, binary); err != nil {
			return err
		}
		if platform.OS == "linux" {
			image, err := r.image(platform, binary)
			if err != nil {
				return err
			}
			images = append(images, image)
		}
	}
	if err := r.writeImages(images, scratch); err != nil {
		return err
	}
	if err := r.writeChart(scratch); err != nil {
		return err
	}
	return r.writeChecksums()
}

var knownPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

// check refuses at once what would otherwise fail after minutes of building, and parses the platforms.
func (r *release) check(platforms []string) ([]v1.Platform, error) {
	if _, err := name.NewRepository(r.repository); err != nil {
		return nil, fmt.Errorf("image %q is not a repository without a tag, such as registry.example.com/belay: %w", r.repository, err)
	}
	var targets []v1.Platform
	for _, text := range platforms {
		if !slices.Contains(knownPlatforms, text) {
			return nil, fmt.Errorf("platform %q is not one of these, which spaces separate: %s", text, strings.Join(knownPlatforms, " "))
		}
		system, architecture, _ := strings.Cut(text, "/")
		targets = append(targets, v1.Platform{OS: system, Architecture: architecture})
	}
	return targets, nil
}

// A version has to suit Helm, which wants SemVer, and image tags, which cannot hold a plus sign.
var validVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// identify reads the commit, its date and, unless one was given, the version.
func (r *release) identify() error {
	head, err := r.run(exec.Command("git", "log", "-1", "--format=%H %ct"))
	if err != nil {
		return err
	}
	commit, date, _ := strings.Cut(strings.TrimSpace(string(head)), " ")
	seconds, err := strconv.ParseInt(date, 10, 64)
	if err != nil {
		return fmt.Errorf("reading the commit's date: %w", err)
	}
	r.commit, r.date = commit, time.Unix(seconds, 0).UTC()
	if r.version == "" {
		described, err := r.run(exec.Command("git", "describe", "--tags", "--match=v[0-9]*", "--always", "--dirty"))
		if err != nil {
			return err
		}
		if r.version = strings.TrimSpace(string(described)); !strings.HasPrefix(r.version, "v") {
			r.version = "v0.0.0-g" + r.version
		}
	}
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("version %q is not like v1.2.3 or v1.2.3-rc.1", r.version)
	}
	return nil
}

func (r *release) build(platform v1.Platform, scratch string) ([]byte, error) {
	log.Printf("==> Building belay %s for %s (minutes, the first time)", r.version, platform)
	const variables = "github.com/belay-sh/belay/internal/version"
	path := filepath.Join(scratch, "belay")
	build := exec.Command("go", "build", "-o", path, "-trimpath="+strconv.FormatBool(r.trimPath),
		fmt.Sprintf("-ldflags=-s -w -X %[1]s.release=%[2]s -X %[1]s.commit=%[3]s", variables, r.version, r.commit), "./cmd/belay")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if _, err := r.run(build); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// run runs a command in the checkout and returns what it printed.
func (r *release) run(cmd *exec.Cmd) ([]byte, error) {
	cmd.Dir, cmd.Stderr = r.source, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}

func (r *release) write(file string, content []byte) error {
	path := filepath.Join(r.out, file)
	log.Printf("    %s", path)
	r.sums[file] = sha256.Sum256(content)
	return os.WriteFile(path, content, 0o644)
}

func (r *release) writeChecksums() error {
	var list bytes.Buffer
	for _, file := range slices.Sorted(maps.Keys(r.sums)) {
		fmt.Fprintf(&list, "%x  %s\n", r.sums[file], file)
	}
	return r.write("checksums.txt", list.Bytes())
}
