package main

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadArgumentsAreRefusedBeforeAnyBuild(t *testing.T) {
	for _, c := range []struct{ image, platform, want string }{
		{"example.com/belay:v1", "linux/amd64", "without a tag"},
		{"", "linux/amd64", "without a tag"},
		{"belay", "linux", "is not one of"},
		{"belay", "linux/amd64,linux/arm64", "spaces separate"},
	} {
		r := release{repository: c.image}
		if _, err := r.check([]string{c.platform}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestTheChartAndTheManifestRunTheReleasesImage(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	r := &release{source: "../../..", out: t.TempDir(), version: "v1.2.3", repository: "localhost:5000/team/belay", sums: map[string][sha256.Size]byte{}}
	_, err := r.check(knownPlatforms)
	check(t, err)
	check(t, r.writeChart(t.TempDir()))
	rendered, err := r.run(exec.CommandContext(t.Context(), "helm", "template", "belay", filepath.Join(r.out, "belay-1.2.3.tgz")))
	check(t, err)
	manifest, err := os.ReadFile(filepath.Join(r.out, "belay_v1.2.3.yaml"))
	check(t, err)
	for what, content := range map[string][]byte{"chart": rendered, "manifest": manifest} {
		if !strings.Contains(string(content), `image: "localhost:5000/team/belay:v1.2.3"`) {
			t.Errorf("the %s runs another image", what)
		}
	}
}
