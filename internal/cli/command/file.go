package command

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// WriteWhole replaces a file only once all of it is written, so that a failure leaves an earlier one as it was.
// A name that ends in .gz is compressed.
func WriteWhole(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or redirect standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if strings.HasSuffix(path, ".gz") {
		zipped := gzip.NewWriter(file)
		if err = write(zipped); err == nil {
			err = zipped.Close()
		}
	} else {
		err = write(file)
	}
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
