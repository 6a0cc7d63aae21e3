package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// entry is a file in a tar archive: a directory if its name ends in a slash, a symbolic link if it has a target.
type entry struct {
	name    string
	mode    int64
	content []byte
	target  string
}

func (r *release) tar(entries []entry) ([]byte, error) {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content)), Linkname: e.target, ModTime: r.date}
		switch {
		case e.target != "":
			header.Typeflag = tar.TypeSymlink
		case strings.HasSuffix(e.name, "/"):
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

func (r *release) writeArchive(platform v1.Platform, binary []byte) error {
	entries := []entry{{name: "belay", mode: 0o755, content: binary}, {name: "kubectl-belay", mode: 0o777, target: "belay"}}
	for _, name := range []string{"LICENSE", "README.md"} {
		content, err := os.ReadFile(filepath.Join(r.source, name))
		if err != nil {
			return err
		}
		entries = append(entries, entry{name: name, mode: 0o644, content: content})
	}
	archive, err := r.tar(entries)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	_, err = zipper.Write(archive)
	if err := errors.Join(err, zipper.Close()); err != nil {
		return err
	}
	return r.write(fmt.Sprintf("belay_%s_%s_%s.tar.gz", r.version, platform.OS, platform.Architecture), out.Bytes())
}
