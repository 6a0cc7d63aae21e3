//go:build unix

package configcmd

import (
	"errors"
	"os"
	"syscall"
)

// lock takes a lock that ends with the process, however that ends.
func lock(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || err == nil && !stillAt(file, path) {
		err = errLocked
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return func() {
		_ = os.Remove(path)
		_ = file.Close()
	}, nil
}

// stillAt is false if the holder before removed the file between our open and our lock.
func stillAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	named, namedErr := os.Stat(path)
	return err == nil && namedErr == nil && os.SameFile(opened, named)
}

// syncDir makes a rename survive a loss of power.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network and shared file systems cannot flush a directory
	}
	return errors.Join(err, dir.Close())
}
