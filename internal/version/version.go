// Package version says which build of Belay is running.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"
)

// `make dist` sets these through the linker.
var release, commit string

// Build identifies a binary.
type Build struct {
	// Version is a release or a module version, or "dev" for a build that has neither.
	Version string `json:"version"`
	// Commit is empty if the build did not record one.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Karpenter is the version whose rules this build applies.
	Karpenter string `json:"karpenter,omitempty"`
}

// Get returns the running build.
func Get() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	build := recorded(info)
	build.Version = cmp.Or(release, build.Version)
	build.Commit = cmp.Or(commit, build.Commit)
	return build
}

// recorded returns what the Go toolchain wrote into the binary.
func recorded(info *debug.BuildInfo) Build {
	build := Build{Version: "dev", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if strings.HasPrefix(info.Main.Version, "v") {
		build.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			build.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == "sigs.k8s.io/karpenter" {
			build.Karpenter = module.Version
		}
	}
	return build
}
