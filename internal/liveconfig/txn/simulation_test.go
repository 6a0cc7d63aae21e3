package txn

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// The simulation runs the machine against model servers, in virtual time. It assumes one thing of
// the world, as the machine does: a write that lands late does so within the settling delay,
// counted from when its server next answers a write.

var simLimits = Limits{Transaction: time.Minute, Rollback: 30 * time.Second, Settle: 2 * time.Second}

const simTimeout = 5 * time.Second

type lateWrite struct {
	Write
	lands time.Time // zero while it is stuck
}

type server struct {
	values, boot map[string]string
	run          int
	downUntil    time.Time
	gone         bool
	written      bool // by this transaction, since the last restart
	late         []lateWrite
}

type simulation struct {
	random  *rand.Rand
	machine Machine
	now     time.Time
	servers []*server
	// faultRate is the chance of each kind of fault at each opportunity.
	faultRate float64
	seen      map[string]int
}

func newSimulation(seed uint64, seen map[string]int) (*simulation, Record) {
	random := rand.New(rand.NewPCG(seed, 7))
	s := &simulation{
		random: random, now: time.Unix(1e9, 0), seen: seen, faultRate: []float64{0.001, 0.004, 0.015, 0.05}[random.IntN(4)],
		machine: Machine{Limits: simLimits, Same: func(_, a, b string) bool { return a == b }},
	}
	record := Record{Phase: Validated}
	for i := range 1 + random.IntN(3) {
		record.Steps = append(record.Steps, Step{Lockstep: i > 0, Together: i > 0 && random.IntN(4) == 0, Soak: time.Duration(i) * time.Second})
	}
	keys := len(record.Steps) + random.IntN(3)
	for i := range 1 + random.IntN(6) {
		srv := &server{values: map[string]string{}, boot: map[string]string{}}
		target := Target{Name: fmt.Sprint("t", i), Process: Process{ID: "0"}}
		for k := range keys {
			cell := Cell{Key: fmt.Sprint("k", k), Old: s.pick("old", "old", "old", "odd", "new"), Wanted: "new", State: Pending, Step: max(0, k-keys+len(record.Steps))}
			if cell.Observed = cell.Old; cell.Old == cell.Wanted {
				cell.State, cell.Step = Unchanged, 0
			}
			srv.values[cell.Key], srv.boot[cell.Key] = cell.Old, s.pick(cell.Old, cell.Old, "boot")
			target.Cells = append(target.Cells, cell)
		}
		s.servers, record.Targets = append(s.servers, srv), append(record.Targets, target)
	}
	return s, record
}

func (s *simulation) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *simulation) happens(fault string) bool {
	if s.random.Float64() >= s.faultRate {
		return false
	}
	s.seen[fault]++
	return true
}

func (s *simulation) pass(duration time.Duration) {
	s.now = s.now.Add(duration)
	for _, srv := range s.servers {
		srv.late = slices.DeleteFunc(srv.late, func(w lateWrite) bool {
			lands := !w.lands.IsZero() && !w.lands.After(s.now)
			if lands {
				srv.values[w.Key] = w.Value
			}
			return lands
		})
	}
}

func (s *simulation) strike(srv *server) {
	switch {
	case s.happens("pause"):
		srv.downUntil = s.now.Add(time.Duration(s.random.IntN(90)) * time.Second)
	case s.happens("restart"):
		srv.run, srv.late, srv.written = srv.run+1, nil, false
		for key, value := range srv.boot {
			srv.values[key] = value
		}
	case s.random.IntN(3) == 0 && s.happens("replacement"):
		srv.gone = true
	}
}

func (s *simulation) visit(t Target, v Visit) Result {
	srv := s.servers[v.Target]
	s.strike(srv)
	if srv.gone {
		return Result{Gone: true}
	}
	if s.now.Before(srv.downUntil) {
		return Result{Problem: "unreachable"}
	}
	res := Result{Process: Process{ID: fmt.Sprint(srv.run)}, Outcomes: map[string]Outcome{}, Values: map[string]string{}}
	if !v.AnyProcess && !res.Process.Continues(t.Process) {
		return res
	}
	for _, w := range v.Writes {
		res.Outcomes[w.Key] = s.write(srv, w)
		if res.Outcomes[w.Key] == Unanswered || s.happens("lost read") {
			res.Problem = "time-out"
			return res
		}
		if res.Outcomes[w.Key] == Declined {
			res.Problem = "refused"
		}
		if res.Values[w.Key] = srv.values[w.Key]; res.Values[w.Key] != w.Value && !v.Persist {
			break
		}
	}
	if len(v.Writes) == 0 {
		for _, key := range t.Keys() {
			res.Values[key] = srv.values[key]
		}
	}
	if v.Health && s.happens("ill health") {
		res.Unhealthy = "unstable"
	}
	return res
}

func (s *simulation) write(srv *server, w Write) Outcome {
	switch {
	case s.happens("lost write"):
		return Unanswered
	case s.happens("lost answer"):
		srv.values[w.Key], srv.written = w.Value, true
		return Unanswered
	case s.happens("late write"):
		srv.late, srv.written = append(srv.late, lateWrite{Write: w}), true
		return Unanswered
	}
	for i := range srv.late {
		if srv.late[i].lands.IsZero() {
			srv.late[i].lands = s.now.Add(time.Duration(s.random.Int64N(int64(simLimits.Settle))))
		}
	}
	switch {
	case s.happens("refusal"):
		return Declined
	case s.happens("ok, but another value"):
		srv.values[w.Key], srv.written = "garbage", true
	case !s.happens("ok, but no change"):
		srv.values[w.Key], srv.written = w.Value, true
	}
	return Accepted
}

// perform makes the visits. If the runner crashes, it has made any part of any of them.
func (s *simulation) perform(r Record, act Action, crashes bool) []Result {
	s.pass(act.Wait)
	results := make([]Result, len(act.Visits))
	took := 10 * time.Millisecond
	for i, v := range act.Visits {
		if crashes {
			v.Writes = v.Writes[:s.random.IntN(len(v.Writes)+1)]
		}
		if results[i] = s.visit(r.Targets[v.Target], v); results[i].Problem != "" {
			took = simTimeout
		}
	}
	s.pass(took)
	return results
}

// reload returns a record as the next runner finds it in the journal.
func reload(saved Record) (Record, error) {
	var r Record
	stored, _ := json.Marshal(saved)
	if err := json.Unmarshal(stored, &r); err != nil {
		return r, err
	}
	return r, r.Check()
}

// run is the shell, with crashes and cancellations. It returns when the machine has nothing more to do.
func (s *simulation) run(r Record, act Action) (Record, error) {
	for range 10_000 {
		if !r.Phase.Open() || r.Phase == Degraded && len(act.Visits) == 0 && act.Wait == 0 {
			return r, nil
		}
		crashes := s.happens("crash")
		results := s.perform(r, act, crashes)
		if err := s.checkJournal(r); err != nil {
			return r, err
		}
		if crashes {
			s.pass(time.Duration(s.random.IntN(80)) * time.Second)
			stored, err := reload(r)
			if err != nil {
				return r, err
			}
			r, act = s.machine.Resume(stored, s.now)
		} else if r, act = s.machine.Advance(r, act, results, s.now); r.Phase == Applying && s.happens("cancellation") {
			r, act = s.machine.Interrupt(r, "cancelled", s.now)
		}
	}
	return r, fmt.Errorf("no end in sight")
}

// checkJournal holds the saved record to its promise that it marks every value that may have been written.
func (s *simulation) checkJournal(r Record) error {
	for i, t := range r.Targets {
		for _, c := range t.Cells {
			if srv := s.servers[i]; srv.run == 0 && srv.values[c.Key] != c.Old && !c.State.touched() {
				return fmt.Errorf("%s has %s=%s, which the journal calls %s", t.Name, c.Key, srv.values[c.Key], c.State)
			}
		}
	}
	return nil
}

// checkEnd lets every late write land, and then holds the servers to the phase.
func (s *simulation) checkEnd(r Record) error {
	for i, t := range r.Targets {
		srv := s.servers[i]
		for _, w := range srv.late {
			srv.values[w.Key] = w.Value
		}
		// A server that restarted out of sight has its config file's values, through no write of the transaction.
		unseenRestart := fmt.Sprint(srv.run) != t.Process.ID && !srv.written
		for _, c := range t.Cells {
			switch got := srv.values[c.Key]; {
			case r.Phase == Committed && (srv.gone || got != c.Wanted):
				return fmt.Errorf("committed, but %s has %s=%s (gone: %t)", t.Name, c.Key, got, srv.gone)
			case r.Phase == RolledBack && !srv.gone && !unseenRestart && got != c.Old:
				return fmt.Errorf("rolled back, but %s has %s=%s", t.Name, c.Key, got)
			}
		}
	}
	return nil
}

func simulate(seed uint64, seen map[string]int) error {
	s, validated := newSimulation(seed, seen)
	r, err := s.run(s.machine.Begin(validated, s.now))
	seen[string(r.Phase)]++
	// Once the faults stop, a degraded transaction must recover.
	s.faultRate = 0
	for round := 0; err == nil && r.Phase == Degraded; round++ {
		if s.pass(90 * time.Second); round == 5 {
			return fmt.Errorf("still degraded without faults: %s", r.Problems())
		}
		r, err = s.run(s.machine.Resume(r, s.now))
	}
	if err != nil {
		return err
	}
	if r.Phase != Committed && r.Phase != RolledBack {
		return fmt.Errorf("it ended %s", r.Phase)
	}
	return s.checkEnd(r)
}

func TestTenThousandFaultSchedulesEndAllNewAllOldOrDegraded(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(10_000) {
		if err := simulate(seed, seen); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	t.Log(seen)
	const faultsAndEndings = 13 + 3
	for what, count := range seen {
		if count < 100 || len(seen) != faultsAndEndings {
			t.Fatalf("the schedules are too tame: %s came up %d times, among %d kinds", what, count, len(seen))
		}
	}
}
