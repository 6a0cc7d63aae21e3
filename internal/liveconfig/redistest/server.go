//go:build unix

// Package redistest runs real Redis servers for tests, each behind a tap that can break its connections.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// programVariable names another server program, such as valkey-server.
const programVariable = "BELAY_TEST_REDIS"

// Options describe a server.
type Options struct {
	// Host is a loopback address; the default is 127.0.0.1. Port is the tap's, or 0 for any.
	Host string
	Port int
	// Args are added to the server's command line.
	Args     []string
	Password string
	// OpenFiles limits the server's open files, and with them maxclients. The default is 900.
	OpenFiles int
}

// Server is one redis-server process.
type Server struct {
	// Addr is the tap's address, and Direct the server's own.
	Addr, Direct string
	t            testing.TB
	options      Options
	dir          string
	admin        *goredis.Client

	mu      sync.Mutex
	process *exec.Cmd
	hook    Hook
	ended   bool
}

// Start starts a server that lasts as long as the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	options.Host = cmp.Or(options.Host, "127.0.0.1")
	if !net.ParseIP(options.Host).IsLoopback() {
		t.Fatalf("%q is not a loopback address", options.Host)
	}
	tap, err := net.Listen("tcp", net.JoinHostPort(options.Host, strconv.Itoa(options.Port)))
	if err != nil {
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "redis") // t.TempDir is too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: tap.Addr().String(), t: t, options: options, dir: dir}
	s.Direct = net.JoinHostPort(options.Host, strconv.Itoa(FreePort(t)))
	s.admin = goredis.NewClient(&goredis.Options{Network: "unix", Addr: s.socket(), Password: options.Password, Protocol: 2, ReadTimeout: time.Minute})
	t.Cleanup(func() {
		s.mu.Lock()
		s.ended = true
		s.mu.Unlock()
		s.Kill()
		_, _, _ = tap.Close(), s.admin.Close(), os.RemoveAll(dir)
	})
	if err := s.boot(); err != nil {
		t.Fatal(err)
	}
	go s.accept(tap)
	return s
}

// StartMany starts n servers alike.
func StartMany(t testing.TB, n int, options Options) []*Server {
	t.Helper()
	servers := make([]*Server, n)
	for i := range servers {
		servers[i] = Start(t, options)
	}
	return servers
}

func (s *Server) socket() string { return s.dir + "/s" }

func (s *Server) boot() error {
	program, err := exec.LookPath(cmp.Or(os.Getenv(programVariable), "redis-server"))
	if err != nil {
		return fmt.Errorf("these tests need a real Redis; run them with make test, which installs one: %w", err)
	}
	_, port, _ := net.SplitHostPort(s.Direct)
	args := []string{
		"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, cmp.Or(s.options.OpenFiles, 900)), "sh", program,
		"--bind", s.options.Host, "--port", port, "--unixsocket", s.socket(), "--dir", s.dir, "--logfile", "log",
		"--save", "", "--maxclients", "100", "--protected-mode", "no", "--requirepass", s.options.Password,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil
	}
	s.process = exec.Command("sh", append(args, s.options.Args...)...)
	if err := s.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("unix", s.socket()); err == nil {
			_ = conn.Close()
			return s.admin.Ping(context.Background()).Err()
		}
	}
	log, _ := os.ReadFile(s.dir + "/log")
	return fmt.Errorf("%s did not start:\n%s", program, log)
}

// Kill ends the process with SIGKILL.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	s.process = nil
}

// Restart starts a new process, with the settings of the command line.
func (s *Server) Restart() {
	s.Kill()
	if err := s.boot(); err != nil {
		s.t.Error(err)
	}
}

// Pause stops the process with SIGSTOP.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume ends a pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		_ = s.process.Process.Signal(signal)
	}
}

// Config returns the settings that match a pattern, as the server itself has them.
func (s *Server) Config(pattern string) map[string]string {
	values, err := s.admin.ConfigGet(context.Background(), pattern).Result()
	if err != nil {
		s.t.Errorf("reading %s from %s: %v", pattern, s.Addr, err)
	}
	return values
}

// Get returns one setting.
func (s *Server) Get(key string) string { return s.Config(key)[key] }

// Do runs a command as a person at the console would.
func (s *Server) Do(args ...any) {
	if err := s.admin.Do(context.Background(), args...).Err(); err != nil {
		s.t.Errorf("%v on %s: %v", args, s.Addr, err)
	}
}

var handedOut sync.Map

// FreePort returns a port that nothing listens on. It lies below the ports that the
// system gives to outgoing connections, so that it is still free after a restart.
func FreePort(t testing.TB) int {
	t.Helper()
	const first, count = 10000, 20000
	for i := range count {
		port := first + (os.Getpid()*397+i)%count
		if _, used := handedOut.LoadOrStore(port, true); used {
			continue
		}
		if listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}
