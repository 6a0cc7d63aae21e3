package txn

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A rollback runs in rounds. Each undoes the steps from last to first, waits for
// late writes, and reads everything. What is still wrong then is left to the next round.

func (m Machine) startRollback(r *Record, cause string, now time.Time) Action {
	r.Phase, r.Cause, r.Deadline = RollingBack, cause, now.Add(m.Limits.Rollback)
	return m.restoreFrom(r, len(r.Steps)-1)
}

// restoreFrom undoes the last step, at or before the given one, that has anything to undo.
func (m Machine) restoreFrom(r *Record, step int) Action {
	for ; step >= 0; step-- {
		if r.Steps[step].Lockstep && r.stuckAfter(step) {
			continue
		}
		if act := r.restore(step); len(act.Visits) > 0 {
			r.Step, r.Stage = step, Restore
			return act
		}
	}
	r.Step, r.Stage = 0, Settle
	return r.readAll(m.Limits.Settle)
}

// stuckAfter reports whether some target may still hold a value of a later lockstep step.
// A restarted target does not count: it is not retracing its steps, and may need the earlier ones first.
func (r *Record) stuckAfter(step int) bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool {
		return !t.Gone && !t.Restarted && t.has(func(c Cell) bool {
			return c.Step > step && r.Steps[c.Step].Lockstep && c.State.dirty()
		})
	})
}

func (r *Record) restore(step int) Action {
	var act Action
	for i, t := range r.Targets {
		visit := Visit{Target: i, AnyProcess: true, Persist: t.Restarted}
		for _, c := range slices.Backward(t.Cells) {
			if c.Step == step && c.State.dirty() {
				visit.Writes = append(visit.Writes, Write{Key: c.Key, Value: c.Old, Restore: true})
			}
		}
		if !t.Gone && len(visit.Writes) > 0 {
			act.Visits = append(act.Visits, visit)
		}
	}
	return act
}

func (m Machine) advanceRollback(r *Record, done Action, results []Result, now time.Time) Action {
	clean := true
	for i, visit := range done.Visits {
		t := &r.Targets[visit.Target]
		clean = m.noteRollback(t, visit, results[i]) && clean
	}
	switch {
	case r.Stage == Restore && r.Step > 0 && r.Steps[r.Step].Lockstep && r.Steps[r.Step-1].Lockstep:
		// Undoing a step takes as long to act as doing it: a node that was slowed first sleeps out its long interval.
		r.Stage = Confirm
		return r.readAll(max(m.Limits.Settle, r.Steps[r.Step].Soak))
	case r.Stage != Settle:
		return m.restoreFrom(r, r.Step-1)
	case clean:
		r.close(RolledBack)
		return Action{}
	case r.Phase == Degraded || !now.Before(r.Deadline):
		r.Phase = Degraded
		return Action{}
	}
	return m.restoreFrom(r, len(r.Steps)-1)
}

// noteRollback records what a visit found, and reports whether the target needs nothing more.
func (m Machine) noteRollback(t *Target, visit Visit, res Result) bool {
	if res.Gone {
		t.Gone, t.Problem = true, ""
		return true
	}
	if res.reached() && !res.Process.Continues(t.Process) {
		t.Process, t.Restarted = res.Process, true
	}
	wrong := ""
	for i := range t.Cells {
		c := &t.Cells[i]
		if value, read := res.Values[c.Key]; read {
			found := m.verifyOld(c, value, res.Outcomes[c.Key], t.Restarted)
			wrong = cmp.Or(wrong, found)
		}
	}
	dirty := t.Dirty()
	unread := res.Problem != "" && t.has(func(c Cell) bool { return c.State.touched() })
	switch {
	case !dirty && !unread:
		t.Problem = ""
	case len(visit.Writes) > 0:
		t.Problem = cmp.Or(res.Problem, wrong)
	default:
		// Why the write failed says more than the reading that follows it.
		t.Problem = cmp.Or(res.Problem, t.Problem, wrong)
	}
	return !dirty && !unread
}

// verifyOld records a value that was read, and says if it should have been the old one.
func (m Machine) verifyOld(c *Cell, value string, outcome Outcome, restarted bool) string {
	c.Observed = value
	switch {
	case m.Same(c.Key, c.Old, value):
		// An unanswered write may be queued behind reads. Only an answered one shows that the queue has moved.
		answered := outcome == Accepted || outcome == Declined
		if c.State.dirty() && (c.State != Unknown || answered) {
			c.State = Restored
		}
		return ""
	case !c.State.touched() && !restarted:
		return "" // someone else's edit
	case c.State != Unknown && c.State != Applied:
		c.State = Mismatch
	}
	return fmt.Sprintf("%s reads back as %q, not the old %q", c.Key, value, c.Old)
}
