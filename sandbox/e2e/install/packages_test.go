package install

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

const version = "v0.1.0-test"

// Each binary is the CLI and the operator in turn, under the plain manifest's ServiceAccount.
func TestPackages(t *testing.T) {
	t.Parallel()
	dist := makeDist(t)
	unpacked, installed := t.TempDir(), goInstall(t)
	archive := fmt.Sprintf("belay_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	run(t, exec.CommandContext(t.Context(), "tar", "-xzf", filepath.Join(dist, archive), "-C", unpacked))

	site := newSite(t)
	run(t, site.command(t, "kubectl", "apply", "--server-side", "-f", filepath.Join(dist, "belay_"+version+".yaml")))
	run(t, site.command(t, "kubectl", "wait", "--for=condition=Established", "--timeout=5m", "crds", "--all"))
	run(t, site.command(t, "kubectl", "--namespace", kit.Namespace, "rollout", "status", "deployment/belay", "--timeout=5m"))

	t.Run("chart", func(t *testing.T) {
		rendered := run(t, site.command(t, "helm", "template", "belay", filepath.Join(dist, "belay-"+version[1:]+".tgz")))
		if !strings.Contains(rendered, `image: "belay:`+version+`"`) {
			t.Errorf("the packaged chart does not run the packaged image:\n%s", rendered)
		}
	})
	t.Run("plugin", func(t *testing.T) {
		commit := run(t, exec.CommandContext(t.Context(), "git", "-C", repository(t), "rev-parse", "HEAD"))
		for call, want := range map[string][]string{
			"version":     {"belay " + version + "\n", commit, "karpenter  v1."},
			"plan --help": {"kubectl belay plan"},
		} {
			kubectl := site.command(t, "kubectl", strings.Fields("belay "+call)...)
			kubectl.Env = append(kubectl.Env, "PATH="+unpacked)
			got := run(t, kubectl)
			for _, text := range want {
				if !strings.Contains(got, text) {
					t.Errorf("kubectl belay %s does not say %q:\n%s", call, text, got)
				}
			}
		}
	})
	for name, dir := range map[string]string{"archive": unpacked, "go-install": installed} {
		t.Run(name, func(t *testing.T) {
			belay := filepath.Join(dir, "belay")
			checkTimeZonesAreBuiltIn(t, belay)
			checkPlans(t, site, belay)
			checkRotates(t, site, site.Scenario(t, name), belay)
		})
	}
}

// makeDist packages this platform only, with the flags of every other build, so that the build cache serves it.
func makeDist(t *testing.T) string {
	dist, root := t.TempDir(), repository(t)
	run(t, exec.CommandContext(t.Context(), "go", "-C", filepath.Join(root, "hack/tools"), "run", "./dist", "-source", root, "-out", dist,
		"-version", version, "-platforms", runtime.GOOS+"/"+runtime.GOARCH, "-trimpath=false"))
	sums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	check(t, err)
	files, err := filepath.Glob(filepath.Join(dist, "belay*"))
	check(t, err)
	var want []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		check(t, err)
		want = fmt.Appendf(want, "%x  %s\n", sha256.Sum256(content), filepath.Base(file))
	}
	if !bytes.Equal(sums, want) {
		t.Errorf("checksums.txt holds\n%s\nwant\n%s", sums, want)
	}
	return dist
}

// goInstall installs what is committed, from a clone that is gone by the time the binary runs.
func goInstall(t *testing.T) string {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, exec.CommandContext(t.Context(), "git", "clone", "--quiet", "--depth=1", "file://"+repository(t), clone))
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/belay")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	run(t, install)
	check(t, os.RemoveAll(clone))
	return bin
}

// Go would fall back on this machine's zone files, which the image does not have. So the check looks for the zone's
// entry in the embedded archive, where its name is followed by its data.
func checkTimeZonesAreBuiltIn(t *testing.T, belay string) {
	binary, err := os.ReadFile(belay)
	check(t, err)
	if !bytes.Contains(binary, []byte("Europe/BerlinTZif")) {
		t.Error("the binary has no time zone data")
	}
}

func checkPlans(t *testing.T, site site, belay string) {
	examples := filepath.Join(repository(t), "examples")
	out := run(t, site.command(t, belay, "plan", "-f", filepath.Join(examples, "clusters/three.json.gz"), "--catalog", filepath.Join(examples, "plan/catalog.csv"), "-o", "json"))
	var plan struct{ CostBefore, CostAfter float64 }
	check(t, json.Unmarshal([]byte(out), &plan))
	if plan.CostAfter <= 0 || plan.CostAfter >= plan.CostBefore {
		t.Errorf("the plan saves nothing:\n%s", out)
	}
}

func checkRotates(t *testing.T, site site, s *kit.Scenario, belay string) {
	s.Pool()
	s.Deployment("web", 1, "1")
	old := s.Settle()[0]
	operator := site.runOperator(t, belay)
	s.Policy(kit.RotateOnce, func(spec *rotationv1.RotationPolicySpec) { spec.MaintenanceWindows[0].Timezone = "Europe/Berlin" })
	s.AwaitPhase(s.AwaitMove(), v1alpha1.MoveSucceeded)
	if now := s.Settle(); len(now) != 1 || now[0] == old {
		t.Errorf("the nodes are %v, want one in place of %s", now, old)
	}
	s.AssertClean()
	if page := run(t, site.command(t, belay, "report")); !strings.Contains(page, s.NodeNames()[0]) || !strings.Contains(page, "policy "+s.Name) {
		t.Errorf("the report of the live cluster lacks the new node or its policy:\n%s", page)
	}
	// Without its Lease, the next operator need not wait for this one's to lapse.
	operator.Process.Kill()
	run(t, site.command(t, "kubectl", "delete", "lease", lease, "--namespace", kit.Namespace))
}
