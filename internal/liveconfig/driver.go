// Package liveconfig changes a database's dynamic settings on all of its servers or
// on none. It validates a change, then runs the state machine of package txn
// against a Driver, saving each record before it acts.
package liveconfig

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Settings maps keys to values.
type Settings map[string]string

// Dialect is what a driver knows about keys and values without asking a server.
type Dialect interface {
	// Key returns the one spelling of a key, or why it may never be set.
	Key(key string) (string, error)
	// Value returns what to send for a value, or why no server would take it.
	Value(key, value string) (string, error)
	// Same reports whether the value read means the same as the value written.
	Same(key, written, read string) bool
	// Overlap reports whether two keys set the same thing.
	Overlap(a, b string) bool
}

// Driver speaks to one kind of database.
type Driver interface {
	Dialect
	// Connect opens one connection and logs in. It never reconnects or repeats a request.
	Connect(ctx context.Context, address string) (Conn, error)
}

// Conn is a connection to one server. Every request ends when its context does,
// or after Access.Timeout. A request that goes unanswered closes the connection.
type Conn interface {
	// Identify says which run of the server this is.
	Identify(ctx context.Context) (txn.Process, error)
	// Health asks whether the server is part of a stable cluster of the given size.
	Health(ctx context.Context, size int) (Health, error)
	// Expand replaces keys that stand for several by those that they stand for.
	Expand(ctx context.Context, settings Settings) (Settings, error)
	// Read returns the values of the keys, leaving out those that the server does not have.
	Read(ctx context.Context, keys []string) (Settings, error)
	// Plan checks changes without making them, and puts them in an order that the server accepts.
	Plan(ctx context.Context, proposal Proposal) (Plan, error)
	// Write sets one key. Any error but a *Refusal leaves the outcome unknown.
	Write(ctx context.Context, write txn.Write) error
	Close() error
}

// Health is one server's opinion of its cluster.
type Health struct {
	// View is equal on all members of one stable cluster.
	View string
	// Problem is empty if the server finds the cluster healthy.
	Problem string
}

// Proposal is what should change on one server.
type Proposal struct {
	// Changes are sorted by key.
	Changes []Change
	// Boot holds, for keys that were changed earlier, the values that a restart would bring back.
	Boot Settings
}

// Change is one key whose value differs from the wanted one.
type Change struct{ Key, Old, Wanted string }

// Plan is a server's answer to a Proposal.
type Plan struct {
	// Writes are in the order in which to send them. Their ranks never fall.
	Writes []PlannedWrite
	// Objections make the change impossible, or need the user's consent.
	Objections []Objection
}

// PlannedWrite places one key in the order of writes.
type PlannedWrite struct {
	Key string
	// Rank is compared across servers: each rank is finished everywhere before the next.
	Rank int
	Step txn.Step
}

// Objection is a reason not to change a key.
type Objection struct {
	Key, Reason string
	// Risk is true if the user may overrule the objection by allowing the key by name.
	Risk bool
}

// Refuse objects to a change that cannot be made.
func (p *Plan) Refuse(key, format string, args ...any) {
	p.Objections = append(p.Objections, Objection{Key: key, Reason: fmt.Sprintf(format, args...)})
}

// Warn objects to a change that is dangerous or cannot be undone.
func (p *Plan) Warn(key, format string, args ...any) {
	p.Objections = append(p.Objections, Objection{Key: key, Reason: fmt.Sprintf(format, args...), Risk: true})
}

// Refusal is a server's answer that it did not carry out a request.
type Refusal struct{ Reply string }

func (r *Refusal) Error() string { return "the server refused: " + r.Reply }

// IsRefusal reports whether err is a server's refusal.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused
}

// Access is what a driver needs to reach servers.
type Access struct {
	Username, Password string
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// Timeout bounds the dial, with the TLS handshake, and each request.
	Timeout time.Duration
}

// Dial opens a connection within the time-out.
func (a Access) Dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	if a.TLS != nil {
		conn, err := (&tls.Dialer{Config: a.TLS}).DialContext(ctx, "tcp", address)
		return conn, oneWording(err)
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", address)
}

// Exchange runs one request on conn. If the request outlasts the time-out or its context,
// conn is closed: a write that a server has not yet read is then less likely to land late.
func (a Access) Exchange(ctx context.Context, conn net.Conn, request func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("no answer within %s", a.Timeout))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := request()
	if !stop() && err != nil {
		return context.Cause(ctx)
	}
	return oneWording(err)
}

// ErrClosed is the error of a connection that the server has ended.
var ErrClosed = errors.New("the server closed the connection")

// oneWording hides how the end of a connection showed, which is a matter of timing and would make each retry look like news.
func oneWording(err error) error {
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, end) {
			return ErrClosed
		}
	}
	return err
}
