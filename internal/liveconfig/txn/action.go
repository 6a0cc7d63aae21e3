package txn

import "time"

// Action is what to do next: wait, then make all visits side by side.
type Action struct {
	Wait   time.Duration
	Visits []Visit
}

// Visit is one connection to one target. The runner identifies the process, then
// sends each write and reads it back; a visit without writes reads every key.
type Visit struct {
	// Target is an index into Record.Targets.
	Target int
	// Writes are sent in order, up to the first that does not read back as written.
	Writes []Write
	// AnyProcess lets the visit go on although the server has restarted.
	AnyProcess bool
	// Persist goes on past a write that was answered but did not take.
	Persist bool
	// Health also asks for the target's view of the cluster.
	Health bool
}

// Write sets one key.
type Write struct {
	Key, Value string
	// Restore is true if Value was read from this target earlier.
	Restore bool
}

// Outcome is what became of a write.
type Outcome int

// The outcomes of a write.
const (
	NotSent Outcome = iota
	Accepted
	Declined
	Unanswered
)

// Result is what a visit found.
type Result struct {
	// Gone is true if the target no longer exists. Nothing else is set then.
	Gone bool
	// Process is zero if the target could not be reached.
	Process Process
	// Outcomes has an entry for each key whose write was sent.
	Outcomes map[string]Outcome
	// Values has an entry for each key that was read.
	Values map[string]string
	// Problem is the error that ended the visit, or the server's refusal.
	Problem string
	// View is equal on all members of one stable cluster.
	View string
	// Unhealthy says what is wrong with the cluster, as this target sees it.
	Unhealthy string
}

func (r Result) reached() bool { return r.Process != Process{} }
