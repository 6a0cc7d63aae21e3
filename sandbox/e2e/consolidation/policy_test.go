package consolidation

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func (s scenario) awaitMetric(name string, units float64) {
	s.t.Helper()
	s.Await(name+" tells the saving", func() error {
		if got := s.Env.Metrics(s.t).Sum(name, "nodepool", s.Name); fmt.Sprintf("%.6f", got) != fmt.Sprintf("%.6f", units*unit) {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

func TestReportThenApprove(t *testing.T) {
	s := shared(t, "approve")
	s.oversized("c")
	nodes := s.NodeNames()
	policy := s.policy(mode(""))
	s.awaitState(policy, v1alpha1.PoolReporting)
	s.awaitMetric("belay_consolidation_saving_available_per_hour", 2)
	version := policy.ResourceVersion
	s.Consistently("Report creates no Move, and a policy at rest is not written to", 7*time.Second, func() bool {
		return s.Get(policy) && policy.ResourceVersion == version && len(s.Moves()) == 0
	})

	s.Update(policy, func() { policy.Spec.Mode = v1alpha1.ConsolidationApprove })
	outdated := s.AwaitMove()
	s.AwaitPhase(outdated, v1alpha1.MoveProposed)
	s.Deployment("late", 1, "100m")
	s.Settle()
	watcher := s.Watch()
	var move v1alpha1.Move
	s.Eventually("the proposal is replaced by one that has the new Pod", func() bool {
		moves := s.Moves()
		if len(moves) == 1 {
			move = moves[0]
		}
		return move.Status.Phase == v1alpha1.MoveProposed && len(move.Spec.Pods) == 4
	})
	s.assertUntouched(watcher, nodes)
	for _, command := range []string{"status", "approve"} {
		if out := s.Env.MustCLI(t, command); !strings.Contains(out, move.Name) {
			t.Errorf("belay %s does not show %s:\n%s", command, move.Name, out)
		}
	}

	s.Env.MustCLI(t, "approve", move.Name)
	s.AwaitPhase(&move, v1alpha1.MoveSucceeded)
	s.AssertClean()
	s.assertUnits(6)
	s.assertGentle(watcher)
	s.awaitMetric("belay_consolidation_saving_realised_per_hour", 2)
	s.awaitMetric("belay_consolidation_saving_available_per_hour", 0)
}

// reserving starts a Move whose nodes take long enough to boot for the test to step in.
func (s scenario) reserving(pool *kit.Pool) *v1alpha1.Move {
	s.t.Helper()
	pool.Change(kit.Boot(15 * time.Second))
	s.policy(once)
	move := s.AwaitMove()
	s.AwaitPhase(move, v1alpha1.MoveReserving)
	return move
}

func TestABudgetThatClosesRollsTheMoveBack(t *testing.T) {
	s := shared(t, "budget")
	pool := s.oversized("c")
	nodes, watcher := s.NodeNames(), s.Watch()
	move := s.reserving(pool)
	pool.Change(kit.Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonUnderutilized}}))
	s.AwaitPhase(move, v1alpha1.MoveRolledBack)
	if move.Status.Cause != v1alpha1.CauseBudget {
		t.Errorf("the cause is %s: %s", move.Status.Cause, move.Status.Message)
	}
	s.assertUntouched(watcher, nodes)
}

func TestAPriceThatRisesRollsTheMoveBack(t *testing.T) {
	s := shared(t, "price")
	// No other scenario uses the m family. Karpenter has read the file by now, and only the operator reads it again.
	pool := s.oversized("m")
	nodes, watcher := s.NodeNames(), s.Watch()
	move := s.reserving(pool)
	catalog := cluster.DefaultCatalog()
	for _, instanceType := range catalog {
		for i := range instanceType.Offerings {
			if instanceType.Name == "m-2x" || instanceType.Name == "m-4x" {
				instanceType.Offerings[i].Price *= 2
			}
		}
	}
	s.Must(os.WriteFile(s.Env.CatalogFile+".new", catalog.JSON(), 0o600))
	s.Must(os.Rename(s.Env.CatalogFile+".new", s.Env.CatalogFile))
	s.AwaitPhase(move, v1alpha1.MoveRolledBack)
	if !strings.Contains(move.Status.Message, "saves nothing") {
		t.Errorf("the Move ended with: %s", move.Status.Message)
	}
	s.assertUntouched(watcher, nodes)
}

func TestAPodThatArrivesMidMove(t *testing.T) {
	for name, phase := range map[string]v1alpha1.MovePhase{"early": v1alpha1.MoveReserving, "late": v1alpha1.MoveHandingOver} {
		t.Run(name, func(t *testing.T) {
			s := shared(t, "arrival-"+name)
			pool := s.oversized("c", kit.StartsIn(4*time.Second))
			watcher := s.Watch()
			move := s.reserving(pool)
			s.AwaitPhase(move, phase)
			pool.Change(kit.Boot(0))
			// It needs as much room as a placeholder holds, and outranks it.
			s.Deployment("stranger", 1, "1700m")
			s.awaitEnd(move)
			measure := watcher.Measure()
			t.Logf("the Move ended as %s %s: %+v", move.Status.Phase, move.Status.Cause, measure)
			if len(measure.Breaches) > 0 || measure.MostMissing > 1 || move.Status.Phase == v1alpha1.MoveExpired {
				t.Errorf("the Move ended as %s, and measured %+v", move.Status.Phase, measure)
			}
			s.Settle()
			s.AssertClean()
		})
	}
}

func TestPlanApply(t *testing.T) {
	s := shared(t, "apply")
	s.oversized("c")
	nodes, watcher := s.NodeNames(), s.Watch()
	args := []string{"plan", s.Name, "--catalog", s.Env.CatalogFile, "--apply"}
	if result := s.Env.CLI(t, args...); result.ExitCode != 1 || !strings.Contains(result.Stderr, "not confirmed") || len(s.Moves()) > 0 {
		t.Errorf("without a confirmation: %s", result)
	}
	s.assertUntouched(watcher, nodes)
	if result := s.Env.CLI(t, append(args, "--yes")...); result.ExitCode != 0 || !strings.Contains(result.Stderr, "Succeeded") {
		t.Errorf("with --yes: %s", result)
	}
	s.AssertClean()
	s.assertUnits(6)
	s.assertGentle(watcher)
}
