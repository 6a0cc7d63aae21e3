package savingscmd

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/snapshot"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"belay": func() {
		app := command.NewApp()
		app.Now = func() time.Time { return time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC) }
		os.Exit(int(command.Run(command.NewRoot(app, Commands))))
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", UpdateScripts: os.Getenv("UPDATE") != ""})
}

func TestApprove(t *testing.T) {
	const listed = "Proposed a: retires 1 node, hands over 1 Pod, saves $0.1000/h\n  retire n\n  hand over shop/web to m\n"
	for name, test := range map[string]struct {
		approval
		names             []string
		out, err, outcome string
	}{
		"list":        {out: listed + strings.Replace(listed, " a:", " b:", 1), outcome: "Required Required"},
		"one":         {names: []string{"a"}, out: "Approved a: ", outcome: "Granted Required"},
		"twice":       {names: []string{"a", "a"}, out: "Approved a: ", outcome: "Granted Required"},
		"all":         {approval: approval{all: true}, out: "Approved b: ", outcome: "Granted Granted"},
		"reject":      {approval: approval{reject: true}, names: []string{"b"}, out: "Rejected b: ", outcome: "Required cancelled"},
		"one missing": {names: []string{"gone", "b"}, out: "Approved b: ", err: "gone: there is no such Move", outcome: "Required Granted"},
		"ended":       {names: []string{"ended"}, err: "already ended as RolledBack", outcome: "Required Required"},
		"automatic":   {names: []string{"automatic"}, err: "does not wait for approval", outcome: "Required Required"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newMove("a", v1alpha1.ApprovalRequired, v1alpha1.MoveProposed), newMove("b", v1alpha1.ApprovalRequired, "")
			cluster := fake.NewClientBuilder().WithScheme(snapshot.Scheme()).WithObjects(
				a, b, newMove("ended", v1alpha1.ApprovalRequired, v1alpha1.MoveRolledBack), newMove("automatic", "", v1alpha1.MoveReserving)).Build()
			var out bytes.Buffer
			test.format = new(command.Text)
			err := test.run(t.Context(), &command.App{Out: &out}, cluster, test.names)
			if !strings.Contains(out.String(), test.out) || (err != nil) != (test.err != "") || !strings.Contains(fmt.Sprint(err), test.err) {
				t.Errorf("printed %q and failed with %v", &out, err)
			}
			var outcome []string
			for _, move := range []*v1alpha1.Move{a, b} {
				if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(move), move); err != nil {
					t.Fatal(err)
				}
				if move.Spec.Cancel != "" {
					move.Spec.Approval = "cancelled"
				}
				outcome = append(outcome, string(move.Spec.Approval))
			}
			if got := strings.Join(outcome, " "); got != test.outcome {
				t.Errorf("the Moves are %s, want %s", got, test.outcome)
			}
		})
	}
}

func newMove(name string, approval v1alpha1.Approval, phase v1alpha1.MovePhase) *v1alpha1.Move {
	return &v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.MoveStatus{Phase: phase}, Spec: v1alpha1.MoveSpec{
		Approval: approval, Retire: []string{"n"}, Pods: []v1alpha1.Placement{{Pod: "shop/web", To: "m"}}, Cost: &v1alpha1.MoveCost{Retired: "0.1", Launched: "0"},
	}}
}
