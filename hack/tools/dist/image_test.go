package main

import (
	"archive/tar"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withImages writes the images of two made-up binaries.
func withImages(t *testing.T) *release {
	r := &release{out: t.TempDir(), version: "v1.2.3", repository: "example.com/belay", date: time.Unix(1e9, 0), sums: map[string][sha256.Size]byte{}}
	var images []v1.Image
	for _, architecture := range []string{"amd64", "arm64"} {
		image, err := r.image(v1.Platform{OS: "linux", Architecture: architecture}, []byte("binary for "+architecture))
		check(t, err)
		images = append(images, image)
	}
	check(t, r.writeImages(images, t.TempDir()))
	return r
}

func TestImageRunsTheBinaryAsNonRoot(t *testing.T) {
	image, err := tarball.ImageFromPath(filepath.Join(withImages(t).out, "belay_v1.2.3_image_arm64.tar"), nil)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	if config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{"/belay"}) || config.Architecture != "arm64" {
		t.Errorf("the config is %+v", config)
	}
	files := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		files[header.Name], err = io.ReadAll(archive)
		check(t, err)
	}
	if got := string(files["belay"]); got != "binary for arm64" {
		t.Errorf("/belay holds %q", got)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("the image has no root certificates")
	}
}

func TestOCIArchiveHoldsEveryPlatform(t *testing.T) {
	dir := t.TempDir()
	check(t, exec.Command("tar", "-xf", filepath.Join(withImages(t).out, "belay_v1.2.3_image_oci.tar"), "-C", dir).Run())
	outer, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	check(t, validate.Index(outer))
	listed, err := outer.IndexManifest()
	check(t, err)
	index, err := outer.ImageIndex(listed.Manifests[0].Digest)
	check(t, err)
	listed, err = index.IndexManifest()
	check(t, err)
	var platforms []string
	for _, manifest := range listed.Manifests {
		platforms = append(platforms, manifest.Platform.String())
	}
	if want := []string{"linux/amd64", "linux/arm64"}; !slices.Equal(platforms, want) {
		t.Errorf("the archive holds %v, want %v", platforms, want)
	}
}

func TestImagesAreReproducible(t *testing.T) {
	if first, second := withImages(t).sums, withImages(t).sums; len(first) != 3 || !maps.Equal(first, second) {
		t.Errorf("two runs gave %x and %x", first, second)
	}
}
