package kit

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// Run calls the function as a test would be called, for programs that use the kit. It returns what made the function
// fail, followed by what it logged.
func Run(ctx context.Context, function func(T)) error {
	r := &runner{ctx: ctx}
	r.call(func() { function(r) })
	if ctx.Err() != nil {
		r.problems = nil
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.call(cleanup)
	}
	if !r.Failed() {
		return ctx.Err()
	}
	return errors.New(strings.Join(append(r.problems, r.log...), "\n"))
}

type runner struct {
	ctx           context.Context
	cleanups      []func()
	problems, log []string
}

// call gives the function a goroutine of its own, which Fatalf can end.
func (r *runner) call(function func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		function()
	}()
	<-done
}

func (r *runner) Helper()                  {}
func (r *runner) Context() context.Context { return r.ctx }
func (r *runner) Cleanup(cleanup func())   { r.cleanups = append(r.cleanups, cleanup) }
func (r *runner) Failed() bool             { return len(r.problems) > 0 }

func (r *runner) Logf(format string, args ...any) {
	r.log = append(r.log, fmt.Sprintf(format, args...))
}

func (r *runner) Errorf(format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf(format, args...))
}

func (r *runner) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}
