package redis

import (
	"errors"
	"net"
	"strconv"
	"strings"
)

const (
	// maxReplyBytes is far above all that one connection is ever told.
	maxReplyBytes = 16 << 20
	// elementBytes is about what go-redis sets aside for each element of an array.
	elementBytes = 64
	// maxHeader is room for any length.
	maxHeader = 24
)

var errNotRedis = errors.New("the answer is not Redis's: check the port, and whether it needs TLS")

// boundedConn holds replies to RESP2 and to a size. go-redis allocates whatever length
// a reply announces, so that one answer from one Pod could otherwise end the operator.
type boundedConn struct {
	net.Conn
	// header is the start of the line being read, and payload the bytes that a bulk string has yet to bring.
	header  []byte
	payload int
	used    int
}

func (c *boundedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	for _, b := range data[:n] {
		if !c.accept(b) {
			_ = c.Close()
			return 0, errNotRedis
		}
	}
	return n, err
}

func (c *boundedConn) accept(b byte) bool {
	if c.payload > 0 {
		c.payload--
		return true
	}
	if len(c.header) < maxHeader {
		c.header = append(c.header, b)
	}
	if c.used++; c.used > maxReplyBytes || !strings.ContainsRune("+-:$*", rune(c.header[0])) {
		return false
	}
	if b != '\n' {
		return true
	}
	header := string(c.header)
	c.header = c.header[:0]
	return header[0] != '$' && header[0] != '*' || c.announce(header)
}

// announce takes note of a bulk string's or an array's length, which is -1 for none.
func (c *boundedConn) announce(header string) bool {
	digits, whole := strings.CutSuffix(header[1:], "\r\n")
	length, err := strconv.Atoi(digits)
	switch {
	case !whole || err != nil || length > maxReplyBytes:
		return false
	case length < 0:
	case header[0] == '*':
		c.used += length * elementBytes
	default:
		c.payload = length + len("\r\n")
		c.used += c.payload
	}
	return c.used <= maxReplyBytes
}
