package liveconfig_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/enginetest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const key = "service.ticker-interval"

type rig struct {
	*enginetest.Rig
	nodes []*standin.Node
}

func newRig(t *testing.T) rig {
	nodes := standin.Start(t, standin.Options{Nodes: 3}).Nodes
	driver := aerospike.New(liveconfig.Access{Timeout: enginetest.Patient})
	return rig{enginetest.New(t, driver, nodes[0].Addr, nodes[1].Addr, nodes[2].Addr), nodes}
}

func (r rig) values() string {
	var values []string
	for _, node := range r.nodes {
		values = append(values, node.Values()[key])
	}
	return strings.Join(values, " ")
}

func (r rig) expectValues(want string) {
	r.T.Helper()
	if got := r.values(); got != want {
		r.T.Errorf("the nodes have %s, want %s", got, want)
	}
}

// at runs act when a record of this stage is saved. The journal fails from then on if act does.
func (r rig) at(stage txn.Stage, act func(txn.Record) error) {
	var failure error
	r.Journal = enginetest.JournalFunc(func(record txn.Record) error {
		if record.Stage == stage && failure == nil {
			failure = act(record)
		}
		return failure
	})
}

func TestEachRecordIsSavedBeforeItsAction(t *testing.T) {
	r := newRig(t)
	var saves []string
	r.Journal = enginetest.JournalFunc(func(record txn.Record) error {
		saves = append(saves, fmt.Sprintf("%s %s: %s", record.Phase, record.Stage, r.values()))
		return nil
	})
	r.Expect(r.Run(key+"=11"), txn.Committed)
	want := []string{
		"Applying Canary: 10 10 10", "Applying CheckCanary: 11 10 10", "Applying Rest: 11 10 10",
		"Applying CheckAll: 11 11 11", "Committed : 11 11 11",
	}
	if !slices.Equal(saves, want) {
		t.Errorf("saved %q", saves)
	}
}

func TestAJournalThatFails(t *testing.T) {
	full := errors.New("disk full")
	for _, test := range []struct {
		stage   txn.Stage
		failure error
		phase   txn.Phase
		values  string
	}{
		{txn.Canary, full, txn.Validated, "10 10 10"},
		{txn.Rest, full, txn.RolledBack, "10 10 10"},
		{txn.CheckAll, full, txn.RolledBack, "10 10 10"},
		{"", full, txn.Committed, "11 11 11"},                          // the commit may have been stored, so it stands
		{txn.Rest, liveconfig.ErrSuperseded, txn.Applying, "11 10 10"}, // the new runner is not written against
	} {
		r := newRig(t)
		r.at(test.stage, func(txn.Record) error { return test.failure })
		record, err := r.Apply(t.Context(), r.Check(key+"=11"))
		if !errors.Is(err, test.failure) {
			t.Errorf("at %q the error is %v", test.stage, err)
		}
		r.Expect(record, test.phase)
		r.expectValues(test.values)
	}
}

func TestAResumeNoticesARollbackThatCouldNotBeRecorded(t *testing.T) {
	r := newRig(t)
	var stored txn.Record
	r.Journal = enginetest.JournalFunc(func(record txn.Record) error {
		if record.Stage == txn.CheckAll || record.Phase != txn.Applying {
			return errors.New("disk full")
		}
		stored = record
		return nil
	})
	_, _ = r.Apply(t.Context(), r.Check(key+"=11"))
	r.at("never", nil)
	record, _ := r.Resume(t.Context(), stored)
	r.Expect(record, txn.RolledBack, "reads back as")
	r.expectValues("10 10 10")
}

func TestACancelledApplyStillRollsBack(t *testing.T) {
	for _, stage := range []txn.Stage{txn.Canary, txn.CheckCanary, txn.Rest, txn.CheckAll} {
		r := newRig(t)
		ctx, cancel := context.WithCancel(t.Context())
		r.at(stage, func(txn.Record) error {
			cancel()
			return nil
		})
		record, err := r.Apply(ctx, r.Check(key+"=11"))
		cancel()
		r.Expect(record, txn.RolledBack, "cancelled")
		r.expectValues("10 10 10")
		if err != nil || !record.Interrupted {
			t.Errorf("at %s: %v, %+v", stage, err, record)
		}
	}
}

func TestAResumeAfterTheDeadlineRollsBack(t *testing.T) {
	r := newRig(t)
	r.at(txn.CheckAll, func(txn.Record) error { return liveconfig.ErrSuperseded })
	record, _ := r.Apply(t.Context(), r.Check(key+"=11"))
	record.Deadline = time.Now()
	r.at("never", nil)
	record, _ = r.Resume(t.Context(), record)
	r.Expect(record, txn.RolledBack, "ran out of time")
	r.expectValues("10 10 10")
}

func TestATargetThatWasNeverWrittenToDoesNotHoldUpARollback(t *testing.T) {
	r := newRig(t)
	r.at(txn.CheckCanary, func(txn.Record) error {
		r.nodes[1].Stop()
		r.nodes[2].Do("set-config:context=service;ticker-interval=99")
		return nil
	})
	r.Expect(r.Run(key+"=11"), txn.RolledBack, r.nodes[1].Addr)
	r.expectValues("10 10 99")
}

func TestATargetThatNeededNoWriteMustStillHaveTheValueAtTheEnd(t *testing.T) {
	r := newRig(t)
	r.nodes[2].Do("set-config:context=service;ticker-interval=11")
	r.at(txn.CheckAll, func(txn.Record) error {
		r.nodes[2].Do("set-config:context=service;ticker-interval=99")
		return nil
	})
	r.Expect(r.Run(key+"=11"), txn.RolledBack, r.nodes[2].Addr)
	r.expectValues("10 10 99")
}

func TestSoaksThatCannotFitAreRejectedBeforeAnyWrite(t *testing.T) {
	r := newRig(t)
	r.Limits.Transaction = 5 * time.Second
	r.Expect(r.Check("network.heartbeat.interval=250"), txn.Rejected, "takes 7.5s")
}

func TestARemovedKeyThatTheServerNoLongerHasIsForgotten(t *testing.T) {
	r := newRig(t)
	r.Targets[0].Cells = []txn.Cell{{Key: "service.scan-threads-limit", Old: "128", Wanted: "64"}}
	r.Expect(r.Run(key+"=11"), txn.Committed)
}

// staleCache locates a replaced target at an address that a stranger now has.
type staleCache struct{ replaced *string }

func (c staleCache) Locate(_ context.Context, target txn.Target, fresh bool) (string, error) {
	if fresh && target.Name == *c.replaced {
		return "", liveconfig.ErrGone
	}
	return target.Name, nil
}

func TestAStrangerAtATargetsAddressIsNotWrittenTo(t *testing.T) {
	r := newRig(t)
	r.Locator = staleCache{&r.nodes[0].Addr}
	r.at(txn.CheckCanary, func(txn.Record) error {
		r.nodes[0].Restart()
		r.nodes[0].Do("set-config:context=service;ticker-interval=99")
		return nil
	})
	r.Expect(r.Run(key+"=11"), txn.RolledBack, "deleted or replaced")
	r.expectValues("99 10 10")
}

func TestARunnerWhoseSaveHungDoesNotUndoItsSuccessor(t *testing.T) {
	r := newRig(t)
	r.Journal = enginetest.JournalFunc(func(record txn.Record) error {
		switch {
		case record.Stage == txn.CheckAll:
			return context.DeadlineExceeded // meanwhile, another runner commits
		case record.Phase != txn.Applying:
			return liveconfig.ErrSuperseded
		}
		return nil
	})
	if _, err := r.Apply(t.Context(), r.Check(key+"=11")); !errors.Is(err, liveconfig.ErrSuperseded) {
		t.Errorf("the error is %v", err)
	}
	r.expectValues("11 11 11")
}

func TestARepairDoesNotWaitForHealthThatItDoesNotCheck(t *testing.T) {
	r := newRig(t)
	r.Targets, r.Repair, r.Limits.Transaction = r.Targets[:1], true, time.Minute
	record := r.Check("network.heartbeat.interval=5000", "network.heartbeat.timeout=100")
	r.Expect(record, txn.Validated)
	if want := []txn.Step{{Lockstep: true}, {Lockstep: true}}; !slices.Equal(record.Steps, want) {
		t.Errorf("the steps are %+v", record.Steps)
	}
}

func TestAClosedConnectionReadsTheSameHoweverItShows(t *testing.T) {
	for _, end := range []error{
		io.EOF, io.ErrUnexpectedEOF,
		&net.OpError{Op: "read", Err: os.NewSyscallError("read", syscall.ECONNRESET)},
		&net.OpError{Op: "write", Err: os.NewSyscallError("write", syscall.EPIPE)},
	} {
		conn, _ := net.Pipe()
		err := liveconfig.Access{Timeout: enginetest.Patient}.Exchange(t.Context(), conn, func() error { return end })
		if !errors.Is(err, liveconfig.ErrClosed) {
			t.Errorf("%v reads as %v", end, err)
		}
	}
}
