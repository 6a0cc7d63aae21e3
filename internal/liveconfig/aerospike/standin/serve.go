package standin

import (
	"encoding/binary"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

const (
	infoPrefix  = 0x0201
	adminPrefix = 0x0202
)

type frame struct {
	prefix uint64
	body   []byte
}

func (n *Node) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		n.locked(func() {
			if n.stopped {
				_ = conn.Close()
			}
			n.conns[conn] = true
		})
		go n.serve(conn)
	}
}

// receive passes frames on, and closes hungUp as soon as the client has gone.
func (n *Node) receive(conn net.Conn, frames chan<- frame, hungUp chan<- struct{}) {
	defer n.locked(func() { delete(n.conns, conn) })
	defer close(frames)
	defer close(hungUp)
	for {
		var header uint64
		if binary.Read(conn, binary.BigEndian, &header) != nil || header>>56 != 2 {
			return
		}
		body := make([]byte, header&(1<<24-1))
		if _, err := io.ReadFull(conn, body); err != nil {
			return
		}
		frames <- frame{header >> 48, body}
	}
}

func (n *Node) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	frames, hungUp := make(chan frame, 16), make(chan struct{})
	go n.receive(conn, frames, hungUp)
	loggedIn := len(n.cluster.options.Users) == 0
	for request := range frames {
		if n.dropsAfterPause(hungUp) {
			return
		}
		var body []byte
		switch {
		case request.prefix == adminPrefix:
			body = make([]byte, 16)
			body[1] = n.login(request.body)
			loggedIn = loggedIn || body[1] == 0
		case request.prefix != infoPrefix:
			return
		case !loggedIn:
			body = []byte("ERROR:80:not authenticated\n")
		default:
			body = []byte(n.run(string(request.body)))
		}
		_, _ = conn.Write(append(binary.BigEndian.AppendUint64(nil, request.prefix<<48|uint64(len(body))), body...))
	}
}

// dropsAfterPause waits out a pause. A request that sat unread is dropped if its client has closed the socket.
func (n *Node) dropsAfterPause(hungUp <-chan struct{}) bool {
	var resumed chan struct{}
	n.locked(func() { resumed = n.resumed })
	if resumed == nil {
		return false
	}
	<-resumed
	select {
	case <-hungUp:
		return true
	default:
		return false
	}
}

// run answers a frame's commands one by one. A last one without a newline is skipped.
func (n *Node) run(body string) string {
	var reply strings.Builder
	commands := strings.Split(body, "\n")
	for _, command := range commands[:len(commands)-1] {
		reply.WriteString(command + "\t" + n.runOne(command) + "\n")
	}
	return reply.String()
}

func (n *Node) runOne(command string) string {
	var hook func(string) (string, bool)
	n.locked(func() { n.commands, hook = append(n.commands, command), n.intercept })
	if hook != nil {
		if answer, handled := hook(command); handled {
			return answer
		}
	}
	if IsWrite(command) {
		n.writes.Lock()
		defer n.writes.Unlock()
	}
	return n.Do(command)
}

// IsWrite reports whether a command can change a setting.
func IsWrite(command string) bool {
	return strings.HasPrefix(command, "set-config:") || strings.HasPrefix(command, "log-set:")
}

// login returns the result code for a login frame.
func (n *Node) login(body []byte) byte {
	const notSupported, invalidCredential = 51, 65
	users := n.cluster.options.Users
	if len(users) == 0 {
		return notSupported
	}
	fields := map[byte][]byte{}
	for rest := body[16:]; len(rest) > 4; {
		end := 4 + binary.BigEndian.Uint32(rest)
		fields[rest[4]], rest = rest[5:end], rest[end:]
	}
	password, known := users[string(fields[0])]
	if !known || bcrypt.CompareHashAndPassword(fields[3], []byte(password)) != nil {
		return invalidCredential
	}
	return 0
}
