package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// image returns an image that holds the binary and the root certificates, and nothing else.
func (r *release) image(platform v1.Platform, binary []byte) (v1.Image, error) {
	files, err := r.tar([]entry{
		{name: "belay", mode: 0o755, content: binary},
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: rootCertificates()},
	})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Created: v1.Time{Time: r.date},
		RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, because the kubelet cannot check runAsNonRoot against a name.
			User:       "65532:65532",
			Entrypoint: []string{"/belay"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "belay",
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.revision": r.commit,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: r.date}}})
}

// rootCertificates returns Mozilla's roots as Go packages them. The build machine's own could hold private ones.
func rootCertificates() []byte {
	var out []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return out
}

// writeImages writes each image for `docker load`, and all of them as one OCI archive for a registry.
func (r *release) writeImages(images []v1.Image, scratch string) error {
	if len(images) == 0 {
		return nil
	}
	tag, err := name.NewTag(r.repository + ":" + r.version)
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		var out bytes.Buffer
		if err := tarball.Write(tag, image, &out); err != nil {
			return err
		}
		if err := r.write(fmt.Sprintf("belay_%s_image_%s.tar", r.version, config.Architecture), out.Bytes()); err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return r.writeOCIArchive(index, filepath.Join(scratch, "oci"))
}

func (r *release) writeOCIArchive(index v1.ImageIndex, dir string) error {
	named := v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": r.version}}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: named})); err != nil {
		return err
	}
	var entries []entry
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		entries = append(entries, entry{name: path, mode: 0o644, content: content})
		return err
	})
	if err != nil {
		return err
	}
	archive, err := r.tar(entries)
	if err != nil {
		return err
	}
	return r.write(fmt.Sprintf("belay_%s_image_oci.tar", r.version), archive)
}
