package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// usage is what a process took.
type usage struct {
	wall, cpu time.Duration
	// peakMiB is the peak resident memory, or zero where there is no /proc.
	peakMiB float64
}

func (u usage) String() string {
	return fmt.Sprintf("%s wall, %s CPU, %.0f MiB", seconds(u.wall), seconds(u.cpu), u.peakMiB)
}

// measure runs a command. It polls the kernel's high-water mark of memory, because the figure that comes with the
// exit status starts from the size of this process, which holds whole clusters.
func measure(cmd *exec.Cmd) (u usage, err error) {
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return u, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for {
		select {
		case <-poll.C:
			u.peakMiB = max(u.peakMiB, highWaterMiB(cmd.Process.Pid))
		case err := <-done:
			u.wall, u.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return u, err
		}
	}
}

// highWaterMiB returns zero for a process that has ended.
func highWaterMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(field, &kib)
	return kib / 1024
}
