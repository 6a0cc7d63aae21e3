package kit

import (
	"errors"
	"time"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// rest pauses between two checks, and for longer after a slow one: the checks of many scenarios would otherwise take
// the CPU from the cluster that they wait for.
func rest(checkBegan time.Time) {
	time.Sleep(min(4*time.Second, 400*time.Millisecond+20*time.Since(checkBegan)))
}

// Await waits until the check returns no error. It fails the test with the last one if that takes too long, and at
// once if a server or an operator has crashed.
func (e *Env) Await(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(cluster.Patience)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		must(t, errors.Join(e.crashes(), t.Context().Err()))
		if time.Now().After(deadline) {
			t.Fatalf("waited %s until %s: %v", cluster.Patience, what, err)
		}
		rest(began)
	}
}

// Eventually waits until the condition holds.
func (e *Env) Eventually(t T, what string, condition func() bool) {
	t.Helper()
	e.Await(t, what, func() error {
		if !condition() {
			return errors.New("it never happened")
		}
		return nil
	})
}

// Await waits until the check returns no error.
func (s *Scenario) Await(what string, check func() error) {
	s.T.Helper()
	s.Env.Await(s.T, what, check)
}

// Eventually waits until the condition holds.
func (s *Scenario) Eventually(what string, condition func() bool) {
	s.T.Helper()
	s.Env.Eventually(s.T, what, condition)
}

// Consistently fails the test if the condition stops holding within the period.
func (s *Scenario) Consistently(what string, period time.Duration, condition func() bool) {
	s.T.Helper()
	for end := time.Now().Add(period); ; {
		began := time.Now()
		if !condition() {
			s.T.Fatalf("it is no longer true that %s", what)
		}
		if time.Now().After(end) {
			return
		}
		rest(began)
	}
}
