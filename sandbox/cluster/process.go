package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Process is a child that ends with its parent and logs to a file.
type Process struct {
	// Log is the file that takes its output.
	Log string

	cmd  *exec.Cmd
	done chan struct{}
}

// StartProcess starts a program with the given environment and no other.
func StartProcess(log string, env []string, program string, args ...string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, output, output, childAttributes()
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err := errors.Join(err, output.Close()); err != nil {
		return nil, err
	}
	p := &Process{Log: log, cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the process without warning, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Exited returns how the process ended, or nil while it runs.
func (p *Process) Exited() *os.ProcessState {
	select {
	case <-p.done:
		return p.cmd.ProcessState
	default:
		return nil
	}
}

// Output returns everything that the process has printed.
func (p *Process) Output() string {
	data, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Tail returns the last lines of the output that contain the text.
func (p *Process) Tail(count int, text string) string {
	var lines []string
	for line := range strings.Lines(p.Output()) {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-count):], "")
}

// Await retries the check until it passes, and gives up at once if the process ends.
func (p *Process) Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Retry(ctx, check); err != nil {
		return fmt.Errorf("%w; %s ends with:\n%s", err, filepath.Base(p.Log), p.Tail(20, ""))
	}
	return nil
}

// Patience is how long anything is waited for. It is generous, because the machine may be starved.
const Patience = 5 * time.Minute

// Retry calls try until it succeeds, and returns its last error once Patience or the context has run out.
func Retry(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(200 * time.Millisecond):
		}
	}
}

var givenAddresses sync.Map

// FreeAddress returns a loopback host:port that nothing listens on. The port lies below the range that the system
// gives to outgoing connections, so that it stays free while its server starts or restarts.
func FreeAddress() (string, error) {
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		if _, given := givenAddresses.LoadOrStore(address, true); given {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("no free port: %w", err)
}

// Root returns the repository that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "charts", "belay")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the sandbox needs the chart: run it from inside Belay's repository")
}

// Binary returns the path of belay or belay-sandbox: in $BELAY_BIN, or else in the repository's bin.
func Binary(name string) (string, error) {
	dir := os.Getenv("BELAY_BIN")
	if dir == "" {
		root, err := Root()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, "bin")
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not built (make test builds it): %w", name, err)
	}
	return path, nil
}
