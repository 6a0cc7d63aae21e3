package txn

import (
	"errors"
	"fmt"
	"slices"
)

var (
	// journaled lists the phases from the first write on.
	journaled = []Phase{Applying, Committed, RollingBack, RolledBack, Degraded, Abandoned}
	// States lists every state of a cell.
	States = []State{Unchanged, Drifted, Pending, Writing, Applied, Refused, Unknown, Mismatch, Restored}
)

// Check finds damage in a record that was read from storage. The machine takes only records that pass.
func (r Record) Check() error {
	switch {
	case !slices.Contains(journaled, r.Phase):
		return fmt.Errorf("%q is not a phase of a transaction that has begun", r.Phase)
	case len(r.Targets) == 0:
		return errors.New("it has no targets")
	case r.Phase.Open() && (r.Step < 0 || r.Step >= len(r.Steps)):
		return fmt.Errorf("it is at step %d of %d", r.Step, len(r.Steps))
	}
	for _, t := range r.Targets {
		if t.Name == "" {
			return errors.New("a target has no name")
		}
		for i, c := range t.Cells {
			switch {
			case !slices.Contains(States, c.State):
				return fmt.Errorf("%s: %s: state %q is unknown", t.Name, c.Key, c.State)
			case c.Step < 0 || c.Step >= max(len(r.Steps), 1):
				return fmt.Errorf("%s: %s: there is no step %d", t.Name, c.Key, c.Step)
			case t.Cell(c.Key) != &t.Cells[i]:
				return fmt.Errorf("%s: %s is listed twice", t.Name, c.Key)
			}
		}
	}
	return nil
}

// Degrade marks an open record that cannot be worked on, so that nobody takes it for progress.
// When it is resumed, it rolls back.
func Degrade(r Record, cause string) Record {
	r = r.Clone()
	r.forgetWritesUnderWay()
	r.Phase = Degraded
	if r.Cause == "" {
		r.Cause = cause
	}
	return r
}
