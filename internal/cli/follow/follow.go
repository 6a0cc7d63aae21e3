// Package follow shows a Move's progress on a terminal.
package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/term"
)

const (
	pollPause = 500 * time.Millisecond
	// promptStart is how soon a running operator takes a Move up.
	promptStart = 3 * time.Second
	// operatorPatience is longer than a change of leader takes.
	operatorPatience = 20 * time.Second
)

// Move prints a line whenever the Move changes, and returns it once it has finished. It outlasts a restart of the
// API server. If the context ends first, the Move goes on, and the error says how to undo it.
func Move(ctx context.Context, c client.Reader, out *term.Printer, name string) (*v1alpha1.Move, error) {
	began := time.Now()
	var shown string
	for {
		var move v1alpha1.Move
		err := c.Get(ctx, client.ObjectKey{Name: name}, &move)
		if apierrors.IsNotFound(err) {
			return nil, errors.New("the Move " + name + " was deleted")
		}
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return nil, err
		}
		phase, note := describe(move.Status, err, time.Since(began))
		if line := phase.Text + note; line != shown && note != "" && ctx.Err() == nil {
			out.Linef("%s  %-12s %s", term.Faint.Of(fmt.Sprintf("%6s", time.Since(began).Round(time.Second))), phase, note)
			shown = line
		}
		if move.Status.Phase.Finished() {
			return &move, out.Err()
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("stopped watching, but the Move goes on; to undo it: kubectl delete move %s", name)
		case <-time.After(pollPause):
		}
	}
}

func describe(status v1alpha1.MoveStatus, err error, waited time.Duration) (term.Span, string) {
	phase := string(status.Phase)
	switch {
	case err != nil:
		return term.Warn.Of("?"), "cannot read the Move; trying again"
	case phase == "" && waited > operatorPatience:
		return term.Warn.Of("?"), "no operator has taken the Move up; check that it runs, and is not standing by for node-rotation-controller"
	case phase == "" && waited > promptStart:
		return term.Faint.Of("?"), "waiting for the operator"
	case status.Cause != "":
		return term.Bad.Of(phase), string(status.Cause) + ": " + status.Message
	case status.Phase == v1alpha1.MoveSucceeded:
		return term.Good.Of(phase), status.Message
	case status.Phase == v1alpha1.MoveHandingOver:
		return term.Strong.Of(phase), status.Progress + " Pods; " + status.Message
	default:
		return term.Strong.Of(phase), status.Message
	}
}
