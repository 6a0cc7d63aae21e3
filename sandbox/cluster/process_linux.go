package cluster

import "syscall"

// childAttributes has the kernel kill a child whose parent dies, and keeps Ctrl-C for the parent to handle.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
