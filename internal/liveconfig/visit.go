package liveconfig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const (
	// maxConnections keeps a large cluster within the usual limit of open files.
	maxConnections = 256
	// MaxProblemLength keeps a status small when every Pod has a problem.
	MaxProblemLength = 400
	// maxProcessIDLength is that of a Redis run_id, the longest known.
	maxProcessIDLength = 40
)

func sideBySide[In, Out any](inputs []In, work func(In) Out) []Out {
	outputs := make([]Out, len(inputs))
	var group errgroup.Group
	group.SetLimit(maxConnections)
	for i, input := range inputs {
		group.Go(func() error {
			outputs[i] = work(input)
			return nil
		})
	}
	_ = group.Wait() // no worker fails
	return outputs
}

// connect opens a connection to the target, and says which run of the server answered.
func (e Engine) connect(ctx context.Context, t txn.Target) (Conn, txn.Process, error) {
	address, err := e.Locator.Locate(ctx, t, false)
	if err != nil {
		return nil, txn.Process{}, err
	}
	conn, err := e.Driver.Connect(ctx, address)
	if err != nil {
		return nil, txn.Process{}, fmt.Errorf("cannot connect: %w", err)
	}
	process, err := conn.Identify(ctx)
	process.ID = Printable(process.ID, maxProcessIDLength)
	if err == nil && t.Process != (txn.Process{}) && !process.Continues(t.Process) {
		err = e.confirmAddress(ctx, t, address)
	}
	if err != nil {
		_ = conn.Close()
		return nil, txn.Process{}, err
	}
	return conn, process, nil
}

// confirmAddress tells a restarted server from a stranger that has taken over its address.
func (e Engine) confirmAddress(ctx context.Context, t txn.Target, address string) error {
	current, err := e.Locator.Locate(ctx, t, true)
	if err == nil && current != address {
		return errors.New("its address has changed")
	}
	return err
}

func (e Engine) visit(ctx context.Context, t txn.Target, v txn.Visit, size int) txn.Result {
	conn, process, err := e.connect(ctx, t)
	if errors.Is(err, ErrGone) {
		return txn.Result{Gone: true}
	}
	if err != nil {
		return txn.Result{Problem: describe(err)}
	}
	defer func() { _ = conn.Close() }()
	res := txn.Result{Process: process, Outcomes: map[string]txn.Outcome{}, Values: Settings{}}
	switch {
	case !v.AnyProcess && !process.Continues(t.Process):
	case len(v.Writes) > 0:
		err = e.write(ctx, conn, v, &res)
	default:
		err = read(ctx, conn, t.Keys(), &res)
		if err == nil && v.Health {
			var health Health
			health, err = conn.Health(ctx, size)
			res.View, res.Unhealthy = health.View, Printable(health.Problem, MaxProblemLength)
		}
	}
	if err != nil {
		res.Problem = describe(err)
	}
	return res
}

// write sends the visit's writes one by one, since each may depend on the one before.
func (e Engine) write(ctx context.Context, conn Conn, v txn.Visit, res *txn.Result) error {
	var refusal error
	for _, w := range v.Writes {
		switch err := conn.Write(ctx, w); {
		case err == nil:
			res.Outcomes[w.Key] = txn.Accepted
		case IsRefusal(err):
			res.Outcomes[w.Key] = txn.Declined
			refusal = fmt.Errorf("%s=%s: %w", w.Key, w.Value, err)
		default:
			res.Outcomes[w.Key] = txn.Unanswered
			return fmt.Errorf("%s=%s: %w", w.Key, w.Value, err)
		}
		if err := read(ctx, conn, []string{w.Key}, res); err != nil {
			return err
		}
		if !v.Persist && !e.Driver.Same(w.Key, w.Value, res.Values[w.Key]) {
			break
		}
	}
	return refusal
}

func read(ctx context.Context, conn Conn, keys []string, res *txn.Result) error {
	values, err := conn.Read(ctx, keys)
	if err != nil {
		return fmt.Errorf("cannot read back: %w", err)
	}
	for _, key := range keys {
		value, exists := values[key]
		if !exists {
			return fmt.Errorf("%s: the server no longer has this setting", key)
		}
		res.Values[key] = Printable(value, MaxValueLength)
	}
	return nil
}

// describe words an error so that the same fault reads the same each time: a
// socket's local port would make every retry look like news, and cost a status write.
func describe(err error) string {
	text := err.Error()
	if op, ok := errors.AsType[*net.OpError](err); ok {
		cause := op.Err
		if call, ok := errors.AsType[*os.SyscallError](cause); ok {
			cause = call.Err
		}
		text = strings.Replace(text, op.Error(), cause.Error(), 1)
	}
	return Printable(text, MaxProblemLength)
}
