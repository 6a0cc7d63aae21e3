package doctest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A block of commands runs in bash, with a PATH on which each program is one of three things: a stand-in that
// checks the call, a filter that really runs, or a program that is taken on trust and does nothing.
var (
	standIns = map[string]func(args []string) error{
		"belay": belay, "go": goTool, "helm": helm, "kubectl": kubectl, "make": makeTool,
	}
	filters = []string{"awk", "cat", "cut", "date", "grep", "gunzip", "gzip", "head", "ls", "sed", "sort", "tail", "tee", "wc"}
	trusted = []string{
		"asinfo", "belay-sandbox", "curl", "docker", "git", "install", "jq", "kustomize", "ln", "mkdir", "redis-cli",
		"redis-server", "sha256sum", "skopeo", "sudo", "tar",
	}
)

// What a stand-in needs to know comes through the environment.
const (
	realPathVariable = "DOCTEST_PATH"
	rootVariable     = "DOCTEST_ROOT"
	failuresVariable = "DOCTEST_FAILURES"
)

// TestMain lets the test binary be each stand-in, under that name.
func TestMain(m *testing.M) {
	name := filepath.Base(os.Args[0])
	if slices.Contains(trusted, name) {
		return
	}
	standIn := standIns[name]
	if standIn == nil {
		os.Exit(m.Run())
	}
	if err := errors.Join(os.Setenv("PATH", os.Getenv(realPathVariable)), standIn(os.Args[1:])); err != nil {
		// A file, because a pipe or a command substitution would hide an exit code.
		failure := fmt.Sprintf("%s %s: %v", name, strings.Join(os.Args[1:], " "), err)
		if err := os.WriteFile(os.Getenv(failuresVariable), []byte(failure), 0o644); err != nil {
			panic(err)
		}
	}
}

// workspace returns a directory that stands for the repository's root. Its bin/ is the whole PATH.
func workspace(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"examples", "charts/belay"} {
		check(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(root, name))))
	}
	for _, name := range []string{"bin", "dist", "sandbox"} {
		check(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	self, err := os.Executable()
	check(t, err)
	for _, name := range slices.AppendSeq(slices.Clone(trusted), maps.Keys(standIns)) {
		check(t, os.Symlink(self, filepath.Join(dir, "bin", name)))
	}
	for _, name := range filters {
		path, err := exec.LookPath(name)
		check(t, err)
		check(t, os.Symlink(path, filepath.Join(dir, "bin", name)))
	}
	return dir
}

func runShell(t *testing.T, dir, script string) error {
	t.Helper()
	source, err := filepath.Abs(root)
	check(t, err)
	failures := filepath.Join(t.TempDir(), "failures")
	// A filter may find nothing in a stand-in's empty output, so the only exit code that counts is "not found".
	bash := exec.CommandContext(t.Context(), "bash", "-c", "set -o pipefail; trap '[ $? != 127 ] || exit 127' ERR\n"+script+"\nexit 0")
	bash.Dir = dir
	bash.Env = []string{
		"PATH=" + filepath.Join(dir, "bin"), "HOME=" + dir, "KUBECONFIG=" + os.DevNull,
		realPathVariable + "=" + os.Getenv("PATH"), rootVariable + "=" + source, failuresVariable + "=" + failures,
	}
	if _, err := output(bash); err != nil {
		return err
	}
	failure, err := os.ReadFile(failures)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, errors.New(string(failure)))
}

// output runs a command, and puts its error stream into the error.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return string(out), err
}
