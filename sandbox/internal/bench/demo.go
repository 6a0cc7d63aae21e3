package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/sandbox/kit"
)

const demoBoot = 15 * time.Second

// Demo replaces the nodes of two like fleets, one by plain expiry and one by Belay, and tells what happens as it goes.
func Demo(ctx context.Context, out *term.Printer) error {
	out.Linef("Starting a local cluster: etcd, Kubernetes, Karpenter on simulated nodes, and Belay.")
	env, err := kit.NewEnv(ctx, kit.Options{Operators: 1})
	if err != nil {
		return err
	}
	defer env.Stop()
	out.Linef("Two pools each get 3 full nodes, with 9 Pods and a PDB of 1. A new node takes %s to boot.", demoBoot)
	out.Linef("One pool is left to Karpenter's expireAfter, which comes after %s. The other has a RotationPolicy.", expiringLifetime)
	out.Linef("This takes about two minutes. To look around meanwhile: export KUBECONFIG=%s", env.Kubeconfig)
	out.Linef("")

	story := &narrator{out: out, began: time.Now(), told: map[string]string{}}
	var result comparison
	if err := sideBySide(ctx,
		func(t kit.T) { result.expiry = story.follow("plain expiry", packed.expire(t, env, demoBoot)) },
		func(t kit.T) { result.belay = story.follow("Belay", packed.rotate(t, env, demoBoot)) },
	); err != nil {
		return err
	}

	out.Linef("")
	out.Table([]string{"", "PLAIN EXPIRY", "BELAY"}, [][]term.Span{
		term.Strong.Row("Time that Pods waited for a node", seconds(result.expiry.Waiting), seconds(result.belay.Waiting)),
		term.Strong.Row("Ready-replica time lost", seconds(result.expiry.ReadyLost), seconds(result.belay.ReadyLost)),
		term.Strong.Row("Nodes launched", fmt.Sprint(result.expiry.Launches), fmt.Sprint(result.belay.Launches)),
	})
	out.Linef("")
	out.Linef("Each Pod takes %s to start wherever it goes, so %s of ready-replica time is the least that evicting them costs.",
		podStart, seconds(time.Duration(packed.replicas)*podStart))
	return out.Err()
}

// narrator prints a line whenever something that it has told of changes.
type narrator struct {
	mu    sync.Mutex
	out   *term.Printer
	began time.Time
	told  map[string]string
}

func (n *narrator) tell(side, subject string, tone term.Tone, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.told[side+subject] != text {
		n.told[side+subject] = text
		n.out.Linef("%s  %-12s  %s", term.Faint.Of(fmt.Sprintf("%3.0fs", time.Since(n.began).Seconds())), side, tone.Of(text))
	}
}

func (n *narrator) follow(side string, t trial) kit.Measure {
	t.Eventually("every node is replaced", func() bool {
		for _, move := range t.Moves() {
			n.tellMove(side, &move)
		}
		left := t.oldNodesLeft()
		n.tell(side, "nodes", term.Strong, fmt.Sprintf("%d of %d old nodes are left", left, len(t.old)))
		n.tellWaiting(side, t)
		return left == 0 && t.Settled() == nil
	})
	return t.finish()
}

func (n *narrator) tellMove(side string, move *v1alpha1.Move) {
	node, status := move.Spec.Retire[0], move.Status
	switch status.Phase {
	case v1alpha1.MoveReserving:
		n.tell(side, move.Name, term.Faint, node+" is due: getting a new node first, while its Pods keep running")
	case v1alpha1.MoveHandingOver:
		n.tell(side, move.Name, term.Good, fmt.Sprintf("%s: room is held, %s Pods handed over", node, status.Progress))
	case v1alpha1.MoveRetiring, v1alpha1.MoveSucceeded:
		n.tell(side, move.Name, term.Good, node+" is empty, and is retired")
	case v1alpha1.MoveRolledBack, v1alpha1.MoveExpired:
		n.tell(side, move.Name, term.Bad, fmt.Sprintf("%s: %s: %s", node, status.Phase, status.Message))
	default:
	}
}

func (n *narrator) tellWaiting(side string, t trial) {
	for _, pod := range t.Pods() {
		if kit.Unschedulable(&pod) {
			n.tell(side, pod.Name, term.Bad, "a Pod was evicted before there was room: "+pod.Name+" waits for a node")
		}
	}
}
