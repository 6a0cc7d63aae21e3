package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const namespace = "belay-system"

// The plain manifest has no Helm to create its namespace.
const namespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + namespace + `
  labels:
    pod-security.kubernetes.io/enforce: restricted
`

// writeChart writes the packaged chart, and the manifest that it gives with default values.
func (r *release) writeChart(scratch string) error {
	chartVersion := strings.TrimPrefix(r.version, "v")
	name := "belay-" + chartVersion + ".tgz"
	path := filepath.Join(scratch, name)
	pack := exec.Command("helm", "package", "charts/belay", "--version", chartVersion, "--app-version", r.version, "--destination", scratch)
	if _, err := r.run(pack); err != nil {
		return err
	}
	chart, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := r.write(name, chart); err != nil {
		return err
	}
	manifest, err := r.run(exec.Command("helm", "template", "belay", path, "--namespace", namespace,
		"--include-crds", "--no-hooks", "--set-string", "image.repository="+r.repository))
	if err != nil {
		return err
	}
	return r.write("belay_"+r.version+".yaml", append([]byte(namespaceManifest), manifest...))
}
