package main

import (
	"bytes"
	"fmt"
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
	dir := filepath.Join(scratch, "chart")
	if err := r.copyChart(dir); err != nil {
		return err
	}
	pack := exec.Command("helm", "package", dir, "--version", chartVersion, "--app-version", r.version, "--destination", scratch)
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
	manifest, err := r.run(exec.Command("helm", "template", "belay", path, "--namespace", namespace, "--include-crds", "--no-hooks"))
	if err != nil {
		return err
	}
	return r.write("belay_"+r.version+".yaml", append([]byte(namespaceManifest), manifest...))
}

// copyChart copies the chart, with the release's image as its default.
func (r *release) copyChart(dir string) error {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(r.source, "charts", "belay"))); err != nil {
		return err
	}
	path := filepath.Join(dir, "values.yaml")
	values, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	const line = "\n  repository: belay\n"
	before, after, found := bytes.Cut(values, []byte(line))
	if !found {
		return fmt.Errorf("the chart's values.yaml lacks the line %q", strings.TrimSpace(line))
	}
	return os.WriteFile(path, fmt.Appendf(nil, "%s\n  repository: %q\n%s", before, r.repository, after), 0o644)
}
