package apply

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/snapshot"
)

// endings says how a Move ends, by the node that it retires.
var endings = map[string]v1alpha1.MoveStatus{
	"good":  {Phase: v1alpha1.MoveSucceeded, StartedAt: new(metav1.Now()), Message: "retired"},
	"stale": {Phase: v1alpha1.MoveRolledBack, Cause: v1alpha1.CausePlanStale, Message: "a Pod arrived"},
	"short": {Phase: v1alpha1.MoveRolledBack, Cause: v1alpha1.CauseNoCapacity, StartedAt: new(metav1.Now()), Message: "no capacity"},
}

func TestRun(t *testing.T) {
	for _, test := range []struct {
		answer, nodes, err string
		yes                bool
		created            int
	}{
		{answer: "y\n", nodes: "good good", created: 2},
		{answer: " YES\r\n", nodes: "good", created: 1},
		{yes: true, nodes: "good", created: 1},
		{answer: "\n", nodes: "good", err: "not confirmed"},
		{answer: "", nodes: "good", err: "not confirmed"},
		{yes: true, nodes: "good short good", created: 2, err: "stopped after 1 of 3 Moves"},
		{yes: true, nodes: "stale good", created: 1, err: "out of date: a Pod arrived"},
	} {
		cluster := fake.NewClientBuilder().WithScheme(snapshot.Scheme()).WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
				if move, ok := object.(*v1alpha1.Move); ok {
					move.Status = endings[move.Spec.Retire[0]]
				}
				return c.Create(ctx, object, options...)
			},
		}).Build()
		var specs []v1alpha1.MoveSpec
		for node := range strings.FieldsSeq(test.nodes) {
			specs = append(specs, v1alpha1.MoveSpec{Reason: v1alpha1.ReasonConsolidation, Retire: []string{node}})
		}
		var progress bytes.Buffer
		app := &command.App{In: strings.NewReader(test.answer), Err: &progress}
		err := run(t.Context(), app, target{cluster, "https://cluster.test"}, specs, Options{Yes: test.yes})

		var moves v1alpha1.MoveList
		if err := cluster.List(t.Context(), &moves); err != nil {
			t.Fatal(err)
		}
		asked := strings.Contains(progress.String(), "Apply it to https://cluster.test? [y/N]")
		if len(moves.Items) != test.created || asked == test.yes || (err != nil) != (test.err != "") ||
			!strings.Contains(fmt.Sprint(err), test.err) {
			t.Errorf("%+v created %d Moves, failed with %v and printed:\n%s", test, len(moves.Items), err, &progress)
		}
	}
}
