package txn

import (
	"fmt"
	"strings"
	"time"
)

// Limits bounds a transaction in time.
type Limits struct {
	// Transaction is the time for the apply, and Rollback the time for undoing it.
	Transaction, Rollback time.Duration
	// Settle is the time that a late write is given to show.
	Settle time.Duration
}

// Machine holds the rules of a transaction. Its methods do not change the records that they are given.
type Machine struct {
	Limits Limits
	// Same reports whether the value read means the same as the value written.
	Same func(key, written, read string) bool
}

// Begin starts to apply a validated record.
func (m Machine) Begin(r Record, now time.Time) (Record, Action) {
	r = r.Clone()
	r.Phase, r.Step, r.Deadline = Applying, 0, now.Add(m.Limits.Transaction)
	if len(r.Steps) == 0 {
		r.close(Committed)
		return r, Action{}
	}
	act := m.startStep(&r)
	return r, act
}

// Resume takes up an open record whose runner stopped, at any point between two saves.
func (m Machine) Resume(r Record, now time.Time) (Record, Action) {
	r = r.Clone()
	r.forgetWritesUnderWay()
	if r.Phase != Degraded {
		r.Resumes++
	}
	var act Action
	switch {
	case r.Phase != Applying:
		act = m.restoreFrom(&r, len(r.Steps)-1)
	case now.Before(r.Deadline):
		r.Stage = Recheck
		act = r.readAll(0)
	default:
		r.Interrupted = true
		act = m.startRollback(&r, "the transaction was interrupted, and ran out of time before it was resumed", now)
	}
	return r, act
}

// Interrupt rolls back an applying record whose last action may have been performed in part, or not at all.
func (m Machine) Interrupt(r Record, cause string, now time.Time) (Record, Action) {
	r = r.Clone()
	r.forgetWritesUnderWay()
	r.Interrupted = true
	act := m.startRollback(&r, cause, now)
	return r, act
}

// Advance takes in the results of an action, one for each visit. The action that it
// returns is empty if the record is closed, or if a round of restoring ended Degraded.
func (m Machine) Advance(r Record, done Action, results []Result, now time.Time) (Record, Action) {
	r = r.Clone()
	var act Action
	if r.Phase == Applying {
		act = m.advanceApply(&r, done, results, now)
	} else {
		act = m.advanceRollback(&r, done, results, now)
	}
	return r, act
}

// Abandon closes a record and leaves the targets as they are, for a person to take over.
func Abandon(r Record) Record {
	r = r.Clone()
	r.forgetWritesUnderWay()
	r.close(Abandoned)
	return r
}

func (r *Record) close(phase Phase) {
	r.Phase, r.Stage, r.Step, r.Deadline = phase, "", 0, time.Time{}
}

func (r *Record) forgetWritesUnderWay() {
	for _, t := range r.Targets {
		for i := range t.Cells {
			if t.Cells[i].State == Writing {
				t.Cells[i].State = Unknown
			}
		}
	}
}

// readAll visits every target that still exists, without writing.
func (r *Record) readAll(wait time.Duration) Action {
	act := Action{Wait: wait}
	applying := r.Phase == Applying
	for i, t := range r.Targets {
		if !t.Gone {
			act.Visits = append(act.Visits, Visit{
				Target: i, AnyProcess: !applying, Health: applying && !r.Repair && r.Stage != Recheck,
			})
		}
	}
	return act
}

// Problems names the first few targets that have a problem, with what it is.
func (r Record) Problems() string {
	const shown = 3
	var problems []string
	for _, t := range r.Targets {
		if t.Problem != "" {
			problems = append(problems, t.Name+": "+t.Problem)
		}
	}
	if more := len(problems) - shown; more > 0 {
		problems = append(problems[:shown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(problems, "; ")
}

// Disagreement says which two targets see different clusters, or is empty if all see the same.
// The views are in the order of the targets.
func Disagreement(targets []Target, views []string) string {
	for i, view := range views {
		if view != views[0] {
			return fmt.Sprintf("the targets are not one cluster: %s is in %s, but %s is in %s",
				targets[0].Name, views[0], targets[i].Name, view)
		}
	}
	return ""
}
