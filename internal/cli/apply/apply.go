// Package apply carries a plan out once, from a terminal. It only creates Moves; the operator does the work.
package apply

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/follow"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/savings"
)

// Options steer Run.
type Options struct {
	// Yes skips the confirmation.
	Yes bool
	// Question replaces the confirmation's first sentence, for a plan that has more Moves than those given.
	Question string
}

// Run asks for a confirmation, then makes the Moves one after another, with progress on the error stream. It stops
// at the first that does not succeed. Each Move is valid by itself, so that is safe.
func Run(ctx context.Context, app *command.App, specs []v1alpha1.MoveSpec, options Options) error {
	if len(specs) == 0 {
		return nil
	}
	config, err := app.RESTConfig()
	if err != nil {
		return err
	}
	cluster, err := app.Client()
	if err != nil {
		return err
	}
	return run(ctx, app, target{cluster, config.Host}, specs, options)
}

// target is a cluster, and the address by which the user can tell that it is the right one.
type target struct {
	client.Client
	address string
}

func run(ctx context.Context, app *command.App, cluster target, specs []v1alpha1.MoveSpec, options Options) error {
	// A dry run finds a missing CRD or permission before anybody is asked.
	if err := cluster.Create(ctx, newMove(specs[0]), client.DryRunAll); err != nil {
		return fmt.Errorf("cannot create Moves: %w", command.Installed(err))
	}
	if !options.Yes && !confirmed(ctx, app, question(specs, options), cluster.address) {
		return command.Exit(command.ExitFindings, errors.New("not confirmed, so nothing was changed; --yes confirms in advance"))
	}
	out := term.New(app.Err)
	for i, spec := range specs {
		if err := carryOut(ctx, cluster, out, spec, fmt.Sprintf("[%d/%d]", i+1, len(specs))); err != nil {
			return command.Exit(command.ExitFindings, fmt.Errorf("stopped after %d of %d Moves: %w", i, len(specs), err))
		}
	}
	return out.Err()
}

func newMove(spec v1alpha1.MoveSpec) *v1alpha1.Move {
	return &v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.ToLower(string(spec.Reason)) + "-"}, Spec: *spec.DeepCopy()}
}

func question(specs []v1alpha1.MoveSpec, options Options) string {
	if options.Question != "" {
		return options.Question
	}
	var total v1alpha1.MoveSpec
	for _, spec := range specs {
		total.Retire, total.Pods = append(total.Retire, spec.Retire...), append(total.Pods, spec.Pods...)
	}
	return "This " + savings.Describe(total) + "."
}

// confirmed gives up on the answer if the user interrupts.
func confirmed(ctx context.Context, app *command.App, question, address string) bool {
	term.New(app.Err).Linef("%s Apply it to %s? [y/N]", question, term.Strong.Of(address))
	answers := make(chan string, 1)
	go func() {
		// Input that ends without a line end is still an answer, and no input is a no.
		line, _ := bufio.NewReader(app.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	}
}

func carryOut(ctx context.Context, cluster client.Client, out *term.Printer, spec v1alpha1.MoveSpec, position string) error {
	move := newMove(spec)
	if err := cluster.Create(ctx, move); err != nil {
		return err
	}
	out.Linef("%s Move %s %s", position, term.Strong.Of(move.Name), savings.Describe(spec))
	move, err := follow.Move(ctx, cluster, out, move.Name)
	switch {
	case err != nil:
		return err
	case move.Status.Phase == v1alpha1.MoveSucceeded:
		return nil
	case move.Status.StartedAt == nil && move.Status.Cause != v1alpha1.CauseCancelled && move.Status.Cause != v1alpha1.CauseBudget:
		return fmt.Errorf("the plan is out of date: %s; run the command again", move.Status.Message)
	}
	return fmt.Errorf("%s ended as %s: %s", move.Name, move.Status.Phase, move.Status.Message)
}
