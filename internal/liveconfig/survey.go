package liveconfig

import (
	"context"
	"slices"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Survey reads the targets' cells, side by side, and returns the targets as they are now.
// A cell is Applied if it has its wanted value. Otherwise it is Pending if the server
// has restarted, and Drifted if not. The cells of a target that cannot be read are Unknown.
func (e Engine) Survey(ctx context.Context, targets []txn.Target) []txn.Target {
	return sideBySide(targets, func(t txn.Target) txn.Target {
		res := e.visit(ctx, t, txn.Visit{AnyProcess: true}, len(targets))
		t.Cells, t.Problem = slices.Clone(t.Cells), res.Problem
		if res.Gone {
			t.Problem = ErrGone.Error()
		}
		if t.Problem == "" && t.Process != (txn.Process{}) && !res.Process.Continues(t.Process) {
			t.Process, t.Restarted = res.Process, true
		}
		for i := range t.Cells {
			c := &t.Cells[i]
			if t.Problem != "" {
				c.State = txn.Unknown
				continue
			}
			switch c.Observed = res.Values[c.Key]; {
			case e.Driver.Same(c.Key, c.Wanted, c.Observed):
				c.State = txn.Applied
			case t.Restarted:
				c.State = txn.Pending
			default:
				c.State = txn.Drifted
			}
		}
		return t
	})
}
