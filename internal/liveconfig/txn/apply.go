package txn

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// regroupPoll is the pause between health checks while a cluster forms again.
const regroupPoll = 500 * time.Millisecond

func (m Machine) startStep(r *Record) Action {
	if r.Steps[r.Step].Together || len(r.Targets) == 1 {
		return m.writeRest(r)
	}
	r.Stage = Canary
	canary := slices.IndexFunc(r.Targets, func(t Target) bool {
		return t.has(func(c Cell) bool { return c.Step == r.Step && c.changes() })
	})
	if canary >= 0 {
		if visit, ok := r.apply(canary); ok {
			return Action{Visits: []Visit{visit}}
		}
	}
	return m.check(r, CheckCanary)
}

func (m Machine) writeRest(r *Record) Action {
	r.Stage = Rest
	var act Action
	for i := range r.Targets {
		if visit, ok := r.apply(i); ok {
			act.Visits = append(act.Visits, visit)
		}
	}
	if len(act.Visits) == 0 {
		return m.check(r, CheckAll)
	}
	return act
}

// apply marks the target's outstanding writes of the current step, and returns the visit that sends them.
func (r *Record) apply(target int) (Visit, bool) {
	visit := Visit{Target: target}
	cells := r.Targets[target].Cells
	for i := range cells {
		c := &cells[i]
		if c.Step != r.Step || (c.State != Pending && c.State != Unknown) {
			continue
		}
		if c.State == Pending {
			c.State = Writing
		}
		visit.Writes = append(visit.Writes, Write{Key: c.Key, Value: c.Wanted, Restore: c.Release})
	}
	return visit, len(visit.Writes) > 0
}

func (m Machine) check(r *Record, stage Stage) Action {
	r.Stage = stage
	wait := r.Steps[r.Step].Soak
	if r.Resumes > 0 && stage == CheckAll {
		// The runner before may have begun a rollback that it could not record, and those writes may yet land.
		wait = max(wait, m.Limits.Settle)
	}
	return r.readAll(wait)
}

func (m Machine) advanceApply(r *Record, done Action, results []Result, now time.Time) Action {
	for i, visit := range done.Visits {
		t := &r.Targets[visit.Target]
		t.Problem = m.noteApply(t, visit, results[i])
	}
	cause := r.Problems()
	if cause == "" {
		cause = r.noteHealth(done, results)
		if cause != "" && r.Steps[r.Step].Together && now.Add(regroupPoll).Before(r.Deadline) {
			return r.readAll(regroupPoll)
		}
	}
	if cause == "" && r.Stage == CheckAll && r.Step == len(r.Steps)-1 {
		r.close(Committed)
		return Action{}
	}
	if !now.Before(r.Deadline) {
		cause = "the transaction ran out of time" + prefixed(": ", cause)
		r.Interrupted = r.Resumes > 0 // the time went by while nobody ran it
	}
	if cause != "" {
		return m.startRollback(r, cause, now)
	}
	return m.nextStage(r)
}

func (m Machine) nextStage(r *Record) Action {
	switch r.Stage {
	case Canary:
		return m.check(r, CheckCanary)
	case CheckCanary:
		return m.writeRest(r)
	case Rest:
		return m.check(r, CheckAll)
	case CheckAll:
		r.Step++
	}
	return m.startStep(r)
}

// noteApply records what a visit found, and returns what went wrong with it.
func (m Machine) noteApply(t *Target, visit Visit, res Result) string {
	for _, w := range visit.Writes {
		c := t.Cell(w.Key)
		c.State = afterApply(c.State, res.Outcomes[w.Key])
	}
	switch {
	case res.Gone:
		t.Gone = true
		return "it was deleted or replaced during the transaction"
	case res.reached() && !res.Process.Continues(t.Process):
		return "it restarted during the transaction"
	}
	problem := res.Problem
	for i := range t.Cells {
		c := &t.Cells[i]
		if value, read := res.Values[c.Key]; read {
			wrong := m.verify(c, value, res.Outcomes[c.Key])
			problem = cmp.Or(problem, wrong)
		}
	}
	return problem
}

// afterApply is the state of a cell before its value is read back. A cell that was
// Unknown stays so, since an earlier write may have landed whatever became of this one.
func afterApply(before State, outcome Outcome) State {
	switch {
	case before == Writing && outcome == NotSent:
		return Pending
	case before == Writing && outcome == Declined:
		return Refused
	}
	return Unknown
}

// verify records a value that was read, and says if it is not the one that should be there.
func (m Machine) verify(c *Cell, value string, outcome Outcome) string {
	c.Observed = value
	written := outcome == Accepted || c.State == Applied
	if !written && c.State != Unchanged {
		return ""
	}
	if m.Same(c.Key, c.Wanted, value) {
		if written {
			c.State = Applied
		}
		return ""
	}
	if written {
		c.State = Mismatch
	}
	return fmt.Sprintf("%s reads back as %q, not %q", c.Key, value, c.Wanted)
}

// noteHealth says what is wrong with the cluster, if the action asked.
func (r *Record) noteHealth(done Action, results []Result) string {
	if len(done.Visits) == 0 || !done.Visits[0].Health {
		return ""
	}
	views := make([]string, len(results))
	for i, res := range results {
		views[i] = res.View
		if res.Unhealthy != "" {
			r.Targets[done.Visits[i].Target].Problem = "the cluster is not healthy: " + res.Unhealthy
		}
	}
	return cmp.Or(r.Problems(), Disagreement(r.Targets, views))
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
