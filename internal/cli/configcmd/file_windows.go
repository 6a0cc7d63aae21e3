package configcmd

import (
	"errors"
	"syscall"
)

const (
	errSharingViolation = syscall.Errno(32)
	deleteOnClose       = 0x04000000
)

// lock takes a lock that ends with the process, however that ends.
func lock(path string) (unlock func(), err error) {
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := syscall.CreateFile(name, syscall.GENERIC_WRITE, 0, nil, syscall.OPEN_ALWAYS, deleteOnClose, 0)
	if errors.Is(err, errSharingViolation) {
		err = errLocked
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = syscall.CloseHandle(handle) }, nil
}

// syncDir does nothing, because Windows cannot flush a directory.
func syncDir(string) error { return nil }
