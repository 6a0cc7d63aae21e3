//go:build !linux

package cluster

import "syscall"

// childAttributes asks for nothing: here the servers notice a dead parent by their standard input closing.
func childAttributes() *syscall.SysProcAttr { return nil }
