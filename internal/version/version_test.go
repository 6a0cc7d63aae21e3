package version

import (
	"runtime/debug"
	"testing"
)

func TestRecorded(t *testing.T) {
	installed := recorded(&debug.BuildInfo{
		Main:     debug.Module{Version: "v1.2.3"},
		Settings: []debug.BuildSetting{{Key: "vcs.time", Value: "2026-01-01"}, {Key: "vcs.revision", Value: "abc123"}},
		Deps:     []*debug.Module{{Path: "sigs.k8s.io/karpenter", Version: "v1.14.1"}, {Path: "k8s.io/api", Version: "v0.36.3"}},
	})
	if installed.Version != "v1.2.3" || installed.Commit != "abc123" || installed.Karpenter != "v1.14.1" {
		t.Errorf("a build with a module version gives %+v", installed)
	}
	if local := recorded(&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}); local.Version != "dev" || local.Commit != "" {
		t.Errorf("a build without one gives %+v", local)
	}
}
