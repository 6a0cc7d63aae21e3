package txn

import (
	"testing"
	"time"
)

var (
	exact = Machine{Limits: simLimits, Same: func(_, a, b string) bool { return a == b }}
	noon  = time.Unix(1e9, 0)
)

// slowed is a transaction that has widened a window, and then slowed the heartbeats within it.
func slowed() Record {
	return Record{
		Phase: Applying, Step: 1, Stage: CheckAll, Deadline: noon.Add(time.Second),
		Steps: []Step{{Lockstep: true}, {Lockstep: true, Soak: 20 * time.Second}},
		Targets: []Target{{Name: "a", Process: Process{ID: "1"}, Cells: []Cell{
			{Key: "timeout", Old: "10", Wanted: "20", State: Applied},
			{Key: "interval", Old: "150", Wanted: "500", State: Applied, Step: 1},
		}}},
	}
}

func TestAStepThatIsUndoneSoaksBeforeTheOneBeforeIt(t *testing.T) {
	r, act := exact.Interrupt(slowed(), "cancelled", noon)
	r, act = exact.Advance(r, act, []Result{{
		Process: Process{ID: "1"}, Outcomes: map[string]Outcome{"interval": Accepted}, Values: map[string]string{"interval": "150"},
	}}, noon)
	if r.Stage != Confirm || act.Wait != 20*time.Second {
		t.Errorf("it goes on to %s after %s", r.Stage, act.Wait)
	}
}

func TestOnlyAResumedApplyThatRunsOutOfTimeCountsAsInterrupted(t *testing.T) {
	late := []Result{{Problem: "no answer"}}
	r := slowed()
	if r, _ = exact.Advance(r, r.readAll(0), late, r.Deadline); r.Phase != RollingBack || r.Interrupted {
		t.Errorf("without a resume: %+v", r)
	}
	r, act := exact.Resume(slowed(), noon)
	if r, _ = exact.Advance(r, act, late, r.Deadline); r.Phase != RollingBack || !r.Interrupted {
		t.Errorf("after a resume: %+v", r)
	}
}
