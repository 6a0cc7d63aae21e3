package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

const (
	benchmarkBoot = 20 * time.Second

	waitingTarget  = 3 * time.Second
	handOverTarget = 30 * time.Second
)

type row struct {
	title string
	fleet fleet
}

var packed = fleet{name: "packed", replicas: 9, cpu: "1200m", maxUnavailable: new(int32(1))}

var rows = []row{
	{"3 full nodes, 9 Pods, PDB of 1", packed},
	{"the same, no PDB", fleet{name: "no-pdb", replicas: 9, cpu: "1200m"}},
	{"3 nodes, one anti-affine Pod each", fleet{name: "apart", replicas: 3, cpu: "500m", pods: []kit.PodOption{kit.OnePerNode}}},
	{"2 GPU nodes", fleet{name: "gpu", pool: []kit.PoolOption{kit.Types("g-4x")}, replicas: 2, cpu: "1", pods: []kit.PodOption{kit.Needs(cluster.GPU, "1")}}},
	{"one replica behind a Service", fleet{name: "single", replicas: 1, cpu: "3", surge: true}},
	{"static pool of 2 nodes, 4 Pods", fleet{name: "static", pool: []kit.PoolOption{kit.Static(2)}, replicas: 4, cpu: "1800m"}},
}

// Rotation measures what replacing each fleet's nodes costs its Pods, under plain expiry and under Belay. It fails if
// Belay misses a target.
func Rotation(ctx context.Context, out *term.Printer) error {
	out.Linef("Rotation: nodes boot in %s, Pods start in %s and stop in %s. This takes about four minutes.", benchmarkBoot, podStart, podStop)
	env, err := kit.NewEnv(ctx, kit.Options{Operators: 1})
	if err != nil {
		return err
	}
	defer env.Stop()

	results := make([]comparison, len(rows))
	var blocked, crowded string
	trials := []func(kit.T){func(t kit.T) { blocked = blockedByPDB(t, env) }}
	for i, row := range rows {
		trials = append(trials,
			func(t kit.T) { results[i].expiry = row.fleet.expire(t, env, benchmarkBoot).finish() },
			func(t kit.T) { results[i].belay = meetTargets(row.fleet.rotate(t, env, benchmarkBoot)) })
	}
	err = sideBySide(ctx, trials...)
	// A hundred Pods would slow the other rows' scheduling down.
	err = errors.Join(err, kit.Run(ctx, func(t kit.T) { crowded = hundredPods(t, env) }))

	var table [][]term.Span
	for i, row := range rows {
		table = append(table, results[i].rows(row.title, row.fleet.surge)...)
	}
	out.Table(comparisonHeader, table)
	out.Linef("PDB with maxUnavailable: 0: %s", blocked)
	out.Linef("One node with 100 Pods, no PDB: %s", crowded)
	return errors.Join(err, out.Err())
}

func sideBySide(ctx context.Context, trials ...func(kit.T)) error {
	errs := make([]error, len(trials))
	var running sync.WaitGroup
	for i, trial := range trials {
		running.Go(func() { errs[i] = kit.Run(ctx, trial) })
	}
	running.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(errs...)
}

func meetTargets(t trial) kit.Measure {
	got := t.finish()
	t.AssertClean()
	if got.Waiting > waitingTarget || got.Launches != len(t.old) || got.Outage > 0 || len(got.Breaches) > 0 {
		t.T.Errorf("%s measured %+v; the target is %s of waiting, %d launches, no outage and no breach", t.Name, got, waitingTarget, len(t.old))
	}
	return got
}

func blockedByPDB(t kit.T, env *kit.Env) string {
	trial := fleet{name: "blocked", replicas: 3, cpu: "1200m", maxUnavailable: new(int32(0))}.rotate(t, env, benchmarkBoot)
	var event corev1.Event
	trial.Eventually("an Event names the PDB", func() bool {
		events := trial.Events("RotationBlocked")
		i := slices.IndexFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, "blocked/web") })
		if i >= 0 {
			event = events[i]
		}
		return i >= 0
	})
	trial.Consistently("the node is untouched", time.Minute, func() bool { return len(trial.Leaks()) == 0 })
	got := trial.Measure()
	if got.Launches > 0 || got.Stopped > 0 {
		t.Errorf("behind a PDB that allows nothing, measured %+v", got)
	}
	return fmt.Sprintf("node untouched, %d launches, %d Pods stopped. %s: %s", got.Launches, got.Stopped, event.Reason, event.Message)
}

func hundredPods(t kit.T, env *kit.Env) string {
	trial := fleet{name: "hundred", pool: []kit.PoolOption{kit.Types("s-4x")}, replicas: 100, cpu: "35m"}.rotate(t, env, benchmarkBoot)
	got := trial.finish()
	trial.AssertClean()
	roomReady := trial.Claims()[0].StatusConditions().Get(karpv1.ConditionTypeInitialized).LastTransitionTime.Time
	var took time.Duration
	for _, pod := range trial.Pods() {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady {
				took = max(took, condition.LastTransitionTime.Sub(roomReady))
			}
		}
	}
	if took > handOverTarget || got.Launches != 1 {
		t.Errorf("100 Pods took %s and %d launches; the target is %s and one", took, got.Launches, handOverTarget)
	}
	return fmt.Sprintf("all Ready %s after the new node was; %d launch, %s waiting, at most %d Pods on their way",
		took, got.Launches, seconds(got.Waiting), got.MostMissing)
}

// comparison is one fleet under both ways of replacing its nodes.
type comparison struct{ expiry, belay kit.Measure }

var comparisonHeader = []string{"FLEET", "REPLACED BY", "WAITING", "READY LOST", "LAUNCHES", "NO ENDPOINT"}

func (c comparison) rows(title string, service bool) [][]term.Span {
	cells := func(title, by string, m kit.Measure) []string {
		outage := "-"
		if service {
			outage = seconds(m.Outage)
		}
		return []string{title, by, seconds(m.Waiting), seconds(m.ReadyLost), strconv.Itoa(m.Launches), outage}
	}
	return [][]term.Span{term.Faint.Row(cells(title, "plain expiry", c.expiry)...), term.Strong.Row(cells("", "Belay", c.belay)...)}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }
