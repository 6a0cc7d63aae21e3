// Package move is the state machine that carries out a Move. It is pure: Step takes the Move's journal and a view of
// the cluster, and returns the next journal and the effects to run once that journal is saved. A step looks only at
// how things stand, never at how they came about, so recovery after a crash is just the next step.
package move

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Observation is what a step knows of the world.
type Observation struct {
	Snap *snapshot.Snapshot
	Now  time.Time
	// Refusals are those that met the effects of the Move's previous step. Losing them only costs a retry.
	Refusals     []Refusal
	Limits       Limits
	Placeholders PlaceholderOptions
}

// Outcome is what a step decides. The effects may run only after Status has been saved.
type Outcome struct {
	Status  v1alpha1.MoveStatus
	Effects []Sequence
	Notices []Notice
}

// stepper is one step in the making. Each phase says which marks and placeholders it wants, and whatever else
// of the Move's is found in the cluster is removed.
type stepper struct {
	Observation
	move   *v1alpha1.Move
	status *v1alpha1.MoveStatus
	out    Outcome

	placeholders map[string]*snapshot.Pod
	wanted       map[string]bool
	marks        map[string]nodeMarks
}

// Step decides what a Move does next.
func Step(move *v1alpha1.Move, seen Observation) Outcome {
	s := &stepper{
		Observation: seen, move: move, out: Outcome{Status: *move.Status.DeepCopy()},
		placeholders: placeholdersOf(seen.Snap, seen.Placeholders.Namespace, move.Name),
		wanted:       map[string]bool{}, marks: map[string]nodeMarks{},
	}
	s.status = &s.out.Status
	if s.status.Phase.Finished() {
		return s.out
	}
	if !s.status.Phase.InFlight() {
		s.start()
	}
	if s.status.Phase == v1alpha1.MoveReserving || s.status.Phase == v1alpha1.MoveHandingOver {
		s.advance()
	}
	if s.status.Phase == v1alpha1.MoveRetiring {
		s.retire()
	}
	if s.status.Phase == v1alpha1.MoveRollingBack {
		s.rollBack()
	}
	if s.status.Phase.InFlight() {
		s.out.Effects = append(s.tidyPlaceholders(), append(s.tidyMarks(), s.out.Effects...)...)
	}
	if refusal := s.refusedWrite(); refusal != "" {
		s.out.Notices = append(s.out.Notices, Notice{Warning: true, Reason: WriteRefused, Message: refusal})
	}
	s.summarize()
	return s.out
}

func (s *stepper) do(effects ...Effect) { s.out.Effects = append(s.out.Effects, effects) }

func (s *stepper) stamp() *metav1.Time {
	// The journal keeps whole seconds.
	return &metav1.Time{Time: s.Now.Truncate(time.Second)}
}

func (s *stepper) outlasted(since *metav1.Time, limit time.Duration) bool {
	return since != nil && s.Now.Sub(since.Time) > limit
}

// enter changes the phase, and forgets what the old one wanted in this step.
func (s *stepper) enter(phase v1alpha1.MovePhase) {
	s.status.Phase, s.status.ProgressAt, s.status.Held = phase, s.stamp(), false
	s.out.Effects = nil
	clear(s.wanted)
	clear(s.marks)
}

func (s *stepper) fail(cause v1alpha1.MoveCause, message string) {
	s.status.Cause, s.status.Message, s.status.RoomWantedAt = cause, message, nil
	if s.status.Phase.InFlight() {
		s.enter(v1alpha1.MoveRollingBack)
	} else {
		s.finish()
	}
}

func (s *stepper) failed() bool { return s.status.Cause != "" }

func (s *stepper) finish() {
	switch s.status.Cause {
	case "":
		s.enter(v1alpha1.MoveSucceeded)
	case v1alpha1.CauseNodeGone:
		s.enter(v1alpha1.MoveExpired)
	default:
		s.enter(v1alpha1.MoveRolledBack)
	}
	s.status.FinishedAt = s.stamp()
}

func (s *stepper) calledOff() bool {
	return s.move.Spec.Cancel != "" || s.move.DeletionTimestamp != nil
}

// cancelled fails the Move if someone has asked for that.
func (s *stepper) cancelled() bool {
	switch {
	case s.move.Spec.Cancel != "":
		s.fail(v1alpha1.CauseCancelled, s.move.Spec.Cancel)
	case s.move.DeletionTimestamp != nil:
		s.fail(v1alpha1.CauseCancelled, "the Move was deleted")
	}
	return s.failed()
}

func (s *stepper) summarize() {
	status := s.status
	if status.StartedAt != nil {
		status.Progress = fmt.Sprintf("%d/%d", s.count(v1alpha1.PodDone), len(status.Pods))
	}
	for _, condition := range []struct {
		kind string
		met  bool
	}{
		{v1alpha1.MoveConditionFinished, status.Phase.Finished()},
		{v1alpha1.MoveConditionSucceeded, status.Phase == v1alpha1.MoveSucceeded},
	} {
		value := metav1.ConditionFalse
		if condition.met {
			value = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: condition.kind, Status: value, Reason: string(status.Phase), LastTransitionTime: *s.stamp(),
		})
	}
	if status.Phase != s.move.Status.Phase {
		s.out.Notices = append(s.out.Notices, Notice{Warning: s.failed(), Reason: NoticeReason(status.Phase), Message: status.Message})
	}
}
