package aerospike

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/belay-sh/belay/internal/liveconfig"
)

const (
	protocolVersion = 2
	infoFrame       = 1
	adminFrame      = 2
	// maxReply is far above any real answer, and keeps a wrong port from exhausting memory.
	maxReply = 4 << 20
)

// roundTrip sends one frame and returns the body of the answer.
func (c *conn) roundTrip(ctx context.Context, kind uint64, body []byte) ([]byte, error) {
	var reply []byte
	err := c.access.Exchange(ctx, c.socket, func() error {
		prefix := protocolVersion<<8 | kind
		if _, err := c.socket.Write(append(binary.BigEndian.AppendUint64(nil, prefix<<48|uint64(len(body))), body...)); err != nil {
			return err
		}
		var header uint64
		if err := binary.Read(c.socket, binary.BigEndian, &header); err != nil {
			return err
		}
		length := header & (1<<48 - 1)
		if header>>48 != prefix || length > maxReply {
			return errors.New("the answer is not Aerospike's: check the port, and whether it needs TLS")
		}
		reply = make([]byte, length)
		_, err := io.ReadFull(c.socket, reply)
		return err
	})
	return reply, err
}

// info sends commands in one frame, and returns their answers in order. A refusal of one command is an answer like any other.
func (c *conn) info(ctx context.Context, commands ...string) ([]string, error) {
	if len(commands) == 0 {
		return nil, nil // an empty frame would ask for a default list
	}
	for _, command := range commands {
		if strings.ContainsFunc(command, unicode.IsControl) {
			return nil, &liveconfig.Refusal{Reply: "a control character cannot be sent"}
		}
	}
	body, err := c.roundTrip(ctx, infoFrame, []byte(strings.Join(commands, "\n")+"\n"))
	if err != nil {
		return nil, err
	}
	byCommand := map[string]string{}
	for line := range strings.SplitSeq(string(body), "\n") {
		command, answer, _ := strings.Cut(line, "\t")
		byCommand[command] = answer
	}
	answers := make([]string, len(commands))
	for i, command := range commands {
		answer, echoed := byCommand[command]
		if !echoed {
			// A missing login or a full queue gets one line for the whole frame.
			return nil, fmt.Errorf("the server ran no command: %s", strings.TrimSpace(string(body)))
		}
		answers[i] = answer
	}
	return answers, nil
}

// ask sends one command whose refusal is an error.
func (c *conn) ask(ctx context.Context, command string) (string, error) {
	answers, err := c.info(ctx, command)
	if err != nil {
		return "", err
	}
	if isError(answers[0]) {
		return "", fmt.Errorf("%s: %s", command, answers[0])
	}
	return answers[0], nil
}

// isError knows both ERROR:4:text and the bare error of older servers.
func isError(answer string) bool {
	return strings.HasPrefix(answer, "ERROR") || strings.HasPrefix(answer, "error")
}

// pairs splits a list such as a=1;b=2.
func pairs(list, between, within string) map[string]string {
	values := map[string]string{}
	for pair := range strings.SplitSeq(strings.TrimSuffix(list, ";"), between) {
		if name, value, ok := strings.Cut(pair, within); ok {
			values[name] = value
		}
	}
	return values
}
