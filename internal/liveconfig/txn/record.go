// Package txn is the config transaction as a pure state machine: a record and
// what the targets answered go in, the next record and what to ask come out.
//
// The caller saves each record before it performs the action that came with it.
// Three things then hold at every moment, whenever the caller dies:
//
//   - Every value that may have been written is marked so in the saved record.
//   - Committed means that every target was read after the last write, and had the wanted values.
//   - RolledBack means that every target that may have been written to was read
//     a settling delay after the last write, and had the old values, or is gone.
package txn

import (
	"slices"
	"time"
)

// Phase is how far a transaction has come.
type Phase string

// The phases. Validated and Rejected come before the first write.
const (
	Validated   Phase = "Validated"
	Rejected    Phase = "Rejected"
	Applying    Phase = "Applying"
	Committed   Phase = "Committed"
	RollingBack Phase = "RollingBack"
	RolledBack  Phase = "RolledBack"
	Degraded    Phase = "ConfigDegraded"
	Abandoned   Phase = "Abandoned"
)

// Open reports whether the targets may be part-way between the old values and the new.
func (p Phase) Open() bool { return p == Applying || p == RollingBack || p == Degraded }

// Stage is the position within a step. It names the action that is under way.
type Stage string

// The stages of applying a step, then those of rolling back.
const (
	Recheck     Stage = "Recheck"     // after a crash: is what was applied still there?
	Canary      Stage = "Canary"      // write to one target
	CheckCanary Stage = "CheckCanary" // read all, and check the cluster's health
	Rest        Stage = "Rest"        // write to the others
	CheckAll    Stage = "CheckAll"    // read all, and check the cluster's health
	Restore     Stage = "Restore"     // write the old values of one step
	Confirm     Stage = "Confirm"     // wait, and read all before undoing an earlier step
	Settle      Stage = "Settle"      // wait, and read all
)

// State is what is known of one key on one target.
type State string

// The states of a cell.
const (
	Unchanged State = "Unchanged" // it already has the wanted value
	Drifted   State = "Drifted"   // it was edited by hand, and is left alone
	Pending   State = "Pending"   // no write has been sent
	Writing   State = "Writing"   // a write is about to be sent, or is under way
	Applied   State = "Applied"   // the wanted value was read back
	Refused   State = "Refused"   // the server said no, and stored nothing
	Unknown   State = "Unknown"   // a write went unanswered, and may yet land
	Mismatch  State = "Mismatch"  // it holds another value than was written
	Restored  State = "Restored"  // the old value was read back
)

// dirty reports whether the old value has to be written.
func (s State) dirty() bool { return s == Writing || s == Applied || s == Unknown || s == Mismatch }

// touched reports whether a write may have changed the value at some time.
func (s State) touched() bool { return s.dirty() || s == Restored }

// Record is the journal of one transaction. Its JSON form is a stored format.
type Record struct {
	Phase Phase `json:"phase"`
	// Cause says why the transaction was rejected or rolled back.
	Cause string `json:"cause,omitempty"`
	// Interrupted is true if it was rolled back because its runner stopped.
	Interrupted bool `json:"interrupted,omitempty"`
	// Repair skips the health checks: a target that lost its settings may be unable to rejoin without them.
	Repair bool   `json:"repair,omitempty"`
	Steps  []Step `json:"steps,omitempty"`
	Step   int    `json:"step,omitempty"`
	Stage  Stage  `json:"stage,omitempty"`
	// Resumes counts the takeovers, so that the first save of each fences off the runner before.
	Resumes int `json:"resumes,omitempty"`
	// Deadline ends the apply or, once it has begun, the rollback.
	Deadline time.Time `json:"deadline,omitzero"`
	Targets  []Target  `json:"targets"`
}

// Step is a group of writes that is finished on every target before the next begins.
type Step struct {
	// Lockstep keeps targets at most this one step apart on the way back too.
	Lockstep bool `json:"lockstep,omitempty"`
	// Together has no canary, and waits for health: the cluster splits until all targets agree.
	Together bool `json:"together,omitempty"`
	// Soak is how long harm needs to show in the cluster's health.
	Soak time.Duration `json:"soakNanoseconds,omitempty"`
}

// Target is one server.
type Target struct {
	// Name is what people call it: a Pod's name, or HOST:PORT.
	Name string `json:"name"`
	// UID and Port find a Pod again. They are empty outside Kubernetes.
	UID     string  `json:"uid,omitempty"`
	Port    int     `json:"port,omitempty"`
	Process Process `json:"process,omitzero"`
	// Restarted is true if Process is not the one that was validated.
	Restarted bool `json:"restarted,omitempty"`
	// Gone is true if the target will never come back.
	Gone    bool   `json:"gone,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Cells are in the order in which they are written.
	Cells []Cell `json:"settings,omitempty"`
}

// Cell is one key on one target.
type Cell struct {
	Key      string `json:"key"`
	Old      string `json:"old"`
	Wanted   string `json:"wanted"`
	Observed string `json:"observed"`
	State    State  `json:"state"`
	// Release is true if Wanted is a value that was once read from this target.
	Release bool `json:"release,omitempty"`
	Step    int  `json:"step,omitempty"`
}

// Process identifies one run of a server.
type Process struct {
	ID string `json:"id"`
	// Started is in Unix seconds. It is set where the ID survives a restart.
	Started int64 `json:"started,omitempty"`
	// Lag is how many seconds too late Started may be, because the answer was slow to come.
	Lag int64 `json:"-"`
}

// startJitter covers the error of a start time worked out from an uptime in whole seconds.
const startJitter = 3

// Continues reports whether p is the same run as the one seen earlier.
func (p Process) Continues(earlier Process) bool {
	return p.ID == earlier.ID && p.Started-p.Lag <= earlier.Started+startJitter
}

// Clone returns a copy that shares nothing with r.
func (r Record) Clone() Record {
	r.Steps = slices.Clone(r.Steps)
	r.Targets = slices.Clone(r.Targets)
	for i := range r.Targets {
		r.Targets[i].Cells = slices.Clone(r.Targets[i].Cells)
	}
	return r
}

// Writes counts the cells that the transaction set out to change.
func (r Record) Writes() int {
	n := 0
	for _, t := range r.Targets {
		for _, c := range t.Cells {
			if c.changes() {
				n++
			}
		}
	}
	return n
}

// ChangedKeys returns the keys that the transaction set out to change on some target, in order.
func (r Record) ChangedKeys() []string {
	var keys []string
	for _, t := range r.Targets {
		for _, c := range t.Cells {
			if c.changes() {
				keys = append(keys, c.Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Cell returns the target's cell for key, or nil.
func (t Target) Cell(key string) *Cell {
	for i := range t.Cells {
		if t.Cells[i].Key == key {
			return &t.Cells[i]
		}
	}
	return nil
}

// Keys returns the keys of the target's cells.
func (t Target) Keys() []string {
	keys := make([]string, len(t.Cells))
	for i, c := range t.Cells {
		keys[i] = c.Key
	}
	return keys
}

// Dirty reports whether the target may hold a value that the transaction wrote.
func (t Target) Dirty() bool { return t.has(func(c Cell) bool { return c.State.dirty() }) }

func (t Target) has(test func(Cell) bool) bool { return slices.ContainsFunc(t.Cells, test) }

func (c Cell) changes() bool { return c.State != Unchanged && c.State != Drifted }
