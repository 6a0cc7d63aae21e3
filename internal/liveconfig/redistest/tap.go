//go:build unix

package redistest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
)

// Command is a request on its way to a server.
type Command []string

// IsWrite reports whether the command sets a key for real. A dry run has a second key.
func (c Command) IsWrite() bool {
	return len(c) == 4 && strings.EqualFold(c[0], "config") && strings.EqualFold(c[1], "set")
}

// Fate is what the tap does with a command.
type Fate int

// The fates.
const (
	// Deliver passes the command on.
	Deliver Fate = iota
	// Swallow loses the command.
	Swallow
	// Mute passes the command on, and loses the connection's answers from then on.
	Mute
)

// Hook decides a command's fate. It may take its time: the command is delivered even if its client has given up.
type Hook func(Command) Fate

// Tap calls hook before each command that comes through Addr. Nil removes it.
func (s *Server) Tap(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

func (s *Server) fateOf(command Command) Fate {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return Deliver
	}
	return hook(command)
}

func (s *Server) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go s.relay(client)
	}
}

func (s *Server) relay(client net.Conn) {
	server, err := net.Dial("tcp", s.Direct)
	if err != nil {
		_ = client.Close()
		return
	}
	answers := &mutable{Writer: client}
	go func() {
		_, _ = io.Copy(answers, server)
		_, _ = client.Close(), server.Close()
	}()
	// Half a close lets the server read what was sent before.
	defer func() { _ = server.(*net.TCPConn).CloseWrite() }()
	for requests := bufio.NewReader(client); ; {
		command, raw, err := readCommand(requests)
		if err != nil {
			return
		}
		fate := s.fateOf(command)
		if fate == Mute {
			answers.muted.Store(true)
		}
		if fate != Swallow {
			_, _ = server.Write(raw)
		}
	}
}

type mutable struct {
	io.Writer
	muted atomic.Bool
}

func (m *mutable) Write(data []byte) (int, error) {
	if m.muted.Load() {
		return len(data), nil
	}
	return m.Writer.Write(data)
}

func readCommand(from *bufio.Reader) (Command, []byte, error) {
	var raw bytes.Buffer
	length := func(format string) (n int, err error) {
		line, err := from.ReadString('\n')
		if err == nil {
			raw.WriteString(line)
			_, err = fmt.Sscanf(line, format, &n)
		}
		return n, err
	}
	count, err := length("*%d")
	command := make(Command, count)
	for i := 0; i < count && err == nil; i++ {
		var size int
		if size, err = length("$%d"); err == nil {
			word := make([]byte, size+len("\r\n"))
			_, err = io.ReadFull(from, word)
			raw.Write(word)
			command[i] = string(word[:size])
		}
	}
	return command, raw.Bytes(), err
}
