package liveconfig

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// The default time-outs.
const (
	DefaultTargetTimeout      = 5 * time.Second
	DefaultTransactionTimeout = 2 * time.Minute
	DefaultRollbackTimeout    = time.Minute
	DefaultSettle             = 2 * time.Second
)

var (
	// ErrGone is a Locator's answer for a target that will never come back.
	ErrGone = errors.New("it no longer exists")
	// ErrSuperseded is a Journal's answer when another runner has taken the transaction over.
	ErrSuperseded = errors.New("another runner has taken over the transaction")
)

// Journal stores records durably.
type Journal interface {
	Save(ctx context.Context, record txn.Record) error
}

// Locator finds a target's address before each connection.
type Locator interface {
	// Locate may answer from a cache, unless fresh is true.
	Locate(ctx context.Context, target txn.Target, fresh bool) (string, error)
}

// ByName locates targets whose names are their addresses.
type ByName struct{}

// Locate returns the target's name.
func (ByName) Locate(_ context.Context, target txn.Target, _ bool) (string, error) {
	return target.Name, nil
}

// Engine runs transactions.
type Engine struct {
	Driver  Driver
	Locator Locator
	Journal Journal
	Limits  txn.Limits
}

// Apply runs a validated record until it is Committed, RolledBack or Degraded. If ctx
// ends first, the change is rolled back in the rollback's own time. An error means
// that the journal does not hold the record returned.
func (e Engine) Apply(ctx context.Context, validated txn.Record) (txn.Record, error) {
	record, act := e.machine().Begin(validated, time.Now())
	if err := e.Journal.Save(ctx, record); err != nil {
		return validated, fmt.Errorf("nothing was changed, because the journal could not be written: %w", err)
	}
	return e.run(ctx, record, act)
}

// Resume takes up an open record from a journal, and ends as Apply does. A Degraded record gets one more round of restoring.
func (e Engine) Resume(ctx context.Context, open txn.Record) (txn.Record, error) {
	record, act := e.machine().Resume(open, time.Now())
	if record.Phase != txn.Degraded {
		if err := e.Journal.Save(ctx, record); err != nil {
			return open, fmt.Errorf("the journal could not be written: %w", err)
		}
	}
	return e.run(ctx, record, act)
}

func (e Engine) machine() txn.Machine {
	return txn.Machine{Limits: e.Limits, Same: e.Driver.Same}
}

// run performs actions until there is none. The record has been saved.
func (e Engine) run(ctx context.Context, record txn.Record, act txn.Action) (txn.Record, error) {
	machine := e.machine()
	var unsaved error
	for record.Phase.Open() {
		results := e.perform(ctx, record, act)
		wasApplying := record.Phase == txn.Applying
		record, act = machine.Advance(record, act, results, time.Now())
		if wasApplying && ctx.Err() != nil && record.Phase != txn.Committed {
			record, act = machine.Interrupt(record, "the transaction was cancelled", time.Now())
		}
		stopped := record.Phase == txn.Degraded && len(act.Visits) == 0 && act.Wait == 0
		if record.Phase == txn.Degraded && !stopped {
			continue // retries write only old values, which the journal has, so they need not wear it out
		}
		unsaved = e.Journal.Save(context.WithoutCancel(ctx), record)
		if unsaved != nil && !errors.Is(unsaved, ErrSuperseded) && record.Phase == txn.Applying {
			// Going on needs the journal. Going back does not: it already holds every old value.
			record, act = machine.Interrupt(record, "the journal could not be written: "+describe(unsaved), time.Now())
			// But the save may have hung for so long that another runner has taken over, whose work must not be undone.
			unsaved = e.Journal.Save(context.WithoutCancel(ctx), record)
		}
		if stopped || errors.Is(unsaved, ErrSuperseded) {
			break
		}
	}
	if unsaved != nil {
		return record, fmt.Errorf("the journal could not be written: %w", unsaved)
	}
	return record, nil
}

// perform makes an action's visits. Only an apply is cut short by ctx or by the record's deadline.
func (e Engine) perform(ctx context.Context, record txn.Record, act txn.Action) []txn.Result {
	if record.Phase == txn.Applying {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, record.Deadline, errors.New("no answer by then"))
		defer cancel()
	} else {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-time.After(act.Wait):
	case <-ctx.Done():
	}
	return sideBySide(act.Visits, func(v txn.Visit) txn.Result {
		return e.visit(ctx, record.Targets[v.Target], v, len(record.Targets))
	})
}
