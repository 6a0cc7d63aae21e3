package moves_test

import (
	"strings"
	"testing"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMoveCommand(t *testing.T) {
	s := scenario(t, "cli")
	_, old := fullNode(s)
	before := s.Node(old)
	watcher := s.Watch()

	plan := s.Env.MustCLI(t, "move", "--dry-run", old)
	for _, pod := range s.Pods() {
		if !strings.Contains(plan, pod.Name) {
			t.Errorf("the dry run does not name %s:\n%s", pod.Name, plan)
		}
	}
	if moves := s.Moves(); len(moves) != 0 {
		t.Fatalf("the dry run created Move %s", moves[0].Name)
	}
	assertUntouched(s, before)

	progress := s.Env.MustCLI(t, "move", old)
	move := s.AwaitMove()
	if move.Status.Phase != v1alpha1.MoveSucceeded || !strings.Contains(progress, string(v1alpha1.MoveSucceeded)) {
		t.Errorf("the command returned while the Move was %s, and printed:\n%s", move.Status.Phase, progress)
	}
	ends(s, move, v1alpha1.MoveSucceeded)
	assertSmooth(s, watcher, 1, 3)
}

func TestMoveCommandNamesWhatBlocks(t *testing.T) {
	s := scenario(t, "cli-no")
	_, old := fullNode(s, kit.DoNotDisrupt)
	watcher := s.Watch()

	for node, want := range map[string]string{old: "do-not-disrupt", "no-such-node": "no-such-node"} {
		if got := s.Env.CLI(t, "move", node); got.ExitCode == 0 || !strings.Contains(got.String(), want) {
			t.Errorf("belay move %s should fail and name %s: %s", node, want, got)
		}
	}
	s.AssertClean()
	assertSmooth(s, watcher, 0, 0)
}
