package rotation

import (
	"fmt"
	"slices"
	"time"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/window"
)

// The reasons for which a pool or a node waits, beside the kinds of
// move.Obstacle and the codes of the warnings that block.
const (
	WaitOutOfWindow    = "OutOfWindow"
	WaitExcluded       = "Excluded"
	WaitHalted         = "Halted"
	WaitCooldown       = "CooldownAfterSuccess"
	WaitFailurePause   = "FailurePause"
	WaitMaxUnavailable = "MaxUnavailable"
	WaitMoveStarting   = "MoveStarting"
	WaitNoEligible     = "NoEligibleClaim"
	WaitRetryBackoff   = "RetryBackoff"
)

// Start is a rotation that should begin now.
type Start struct {
	Node *Node
	Spec v1alpha1.MoveSpec
}

// Decision is what a pool does at one moment.
type Decision struct {
	// Start is nil when nothing starts. There is never more than one, because
	// each Move changes the room that the next can count on.
	Start *Start
	// Waiting gives every reason why nothing starts.
	Waiting []nrv1.Reason
	// Closed holds those of the reasons that stop every start, the forceful fallback included.
	Closed []nrv1.Reason
	// PassedOver holds the nodes whose turn it was, but that cannot be moved.
	PassedOver []Blocked
}

// Blocked is a node that cannot be moved now.
type Blocked struct {
	Node      *Node
	Obstacles []move.Obstacle
}

// Lasting reports whether some obstacle is unlikely to go away by itself.
func (b Blocked) Lasting() bool {
	return slices.ContainsFunc(b.Obstacles, func(o move.Obstacle) bool { return !o.Passing })
}

// Decide says which rotation, if any, the pool starts now.
func (p *Pool) Decide(world World, now time.Time) Decision {
	if p.Policy == nil {
		return Decision{Waiting: []nrv1.Reason{p.problem().Reason()}}
	}
	closed, pauses := p.closed(world, now), p.pauses(now)
	decision := Decision{Waiting: slices.Concat(closed, pauses), Closed: closed}
	if len(closed) == 0 && p.Policy.forceful() {
		decision.Start = p.startForceful(world, now, len(pauses) == 0)
	}
	if len(decision.Waiting) == 0 && decision.Start == nil {
		decision.Start, decision.PassedOver = p.startSurge(world, now)
	}
	switch candidates := p.Candidates(now); {
	case decision.Start != nil:
		decision.Waiting = nil
	case candidates == 0:
		decision.Waiting = append(decision.Waiting, p.noneDue(now))
	case len(decision.Waiting) == 0:
		decision.Waiting = []nrv1.Reason{reason(WaitNoEligible, "every due node is passed over: %s", p.firstExcuse(decision.PassedOver, now))}
	}
	return decision
}

// Candidates counts the nodes that are due and wait for their turn.
func (p *Pool) Candidates(now time.Time) int {
	return count(p.Nodes, func(n *Node) bool { return n.Candidate(now) })
}

func (p *Pool) closed(world World, now time.Time) []nrv1.Reason {
	var reasons []nrv1.Reason
	if warning, blocks := p.unworkable(); blocks {
		reasons = append(reasons, warning.Reason())
	}
	if p.halt != "" {
		reasons = append(reasons, reason(WaitHalted, "%s", p.halt))
	}
	if freeze := window.Freeze(p.NodePool.Annotations, now); freeze.Active {
		reasons = append(reasons, reason(string(move.Frozen), "%s", freeze.Message))
	}
	if next := p.Window(now); !next.Contains(now) {
		if name, excluded := p.Policy.Schedule.Excluded(now); excluded {
			reasons = append(reasons, reason(WaitExcluded, "today is excluded: %s", name))
		}
		if next.Start.IsZero() {
			reasons = append(reasons, reason(WaitOutOfWindow, "no window opens in the next three years"))
		} else {
			reasons = append(reasons, reason(WaitOutOfWindow, "the next window opens %s", p.When(next.Start)))
		}
	}
	return append(reasons, Reasons(world.Gate)...)
}

// pauses gives the reasons that pace rotations with a surge.
func (p *Pool) pauses(now time.Time) []nrv1.Reason {
	var reasons []nrv1.Reason
	if until := p.LastRotation.Add(p.Policy.Cooldown); now.Before(until) {
		reasons = append(reasons, reason(WaitCooldown, "the pool rests after a rotation until %s", p.When(until)))
	}
	if until := p.LastFailure.Add(p.Policy.FailurePause); now.Before(until) {
		reasons = append(reasons, reason(WaitFailurePause, "the pool rests after a failure until %s", p.When(until)))
	}
	if surging := p.underWay(false); surging >= p.Policy.Slots(len(p.Nodes)-surging) {
		reasons = append(reasons, reason(WaitMaxUnavailable, "surge.maxUnavailable is %s, and %d under way", p.Policy.MaxUnavailable.String(), surging))
	} else if i := slices.IndexFunc(p.Moves, Unstarted); i >= 0 {
		reasons = append(reasons, reason(WaitMoveStarting, "the Move %s has not started yet", p.Moves[i].Name))
	}
	return reasons
}

// underWay counts the pool's forceful rotations, or its others.
func (p *Pool) underWay(forceful bool) int {
	return count(p.Moves, func(m *v1alpha1.Move) bool { return (m.Spec.Mode == v1alpha1.ModeForceful) == forceful })
}

// startForceful picks a node that is out of time. Such nodes have
// maxUnavailable to themselves and skip the pauses; in the second half of their
// time they all go, since expiry would soon take them all at a worse hour.
func (p *Pool) startForceful(world World, now time.Time, maySurge bool) *Start {
	paced := p.underWay(true) >= p.Policy.Slots(len(p.Nodes))
	for _, node := range p.Nodes {
		if !node.Candidate(now) || !node.Fallback.Contains(now) || paced && now.Before(midpoint(node.Fallback)) {
			continue
		}
		if maySurge && !now.Before(node.RetryAt) && node.Expires.Sub(now) > node.Lead.Bound {
			if start, _ := p.try(world, node, v1alpha1.ModeComplete, p.avoid(now), now); start != nil {
				return start
			}
		}
		if start, _ := p.try(world, node, v1alpha1.ModeForceful, nil, now); start != nil {
			return start
		}
	}
	return nil
}

func (p *Pool) startSurge(world World, now time.Time) (*Start, []Blocked) {
	var passedOver []Blocked
	avoid := p.avoid(now)
	for _, node := range p.Nodes {
		if !node.Candidate(now) || now.Before(node.RetryAt) {
			continue
		}
		start, obstacles := p.try(world, node, v1alpha1.ModeComplete, avoid, now)
		if start != nil {
			return start, passedOver
		}
		blocked := Blocked{node, obstacles}
		passedOver = append(passedOver, blocked)
		if blocked.lastResort(now) {
			if start, _ := p.try(world, node, v1alpha1.ModePartial, avoid, now); start != nil {
				return start, passedOver
			}
		}
	}
	return nil, passedOver
}

// lastResort reports whether it is time to move the Pods that can move.
// Obstacles that tend to pass get the first half of the last window to do so.
func (b Blocked) lastResort(now time.Time) bool {
	if b.Node.Emptied || b.Node.Expires.IsZero() {
		return false
	}
	return reached(midpoint(b.Node.LastWindow), now) || b.Lasting() && reached(b.Node.LastWindow.Start, now)
}

func (p *Pool) try(world World, node *Node, mode v1alpha1.MoveMode, avoid []string, now time.Time) (*Start, []move.Obstacle) {
	spec := v1alpha1.MoveSpec{
		Reason: v1alpha1.ReasonExpiry, Policy: p.Policy.Source.Name, Retire: []string{node.Name}, Mode: mode,
		Avoid: avoid, Surge: p.Policy.moveSurge(),
	}
	if node.Drifted && !reached(node.Due, now) {
		spec.Reason = v1alpha1.ReasonDrift
	}
	pods, obstacles := world.Lay(spec)
	someLeave := slices.ContainsFunc(pods, func(pod v1alpha1.HandOver) bool { return pod.State != v1alpha1.PodStaying })
	if len(obstacles) > 0 || mode == v1alpha1.ModePartial && !someLeave {
		return nil, obstacles
	}
	return &Start{node, spec}, nil
}

// avoid names the nodes whose spare room is not worth moving into.
func (p *Pool) avoid(now time.Time) []string {
	var names []string
	for _, node := range p.Nodes {
		if node.dueSoon(now) {
			names = append(names, node.Name)
		}
	}
	return names
}

// Survey tries every node that is due or near its expiry, in or out of a
// window, and gives those that could not be moved now.
func (p *Pool) Survey(world World, now time.Time) []Blocked {
	var blocked []Blocked
	avoid := p.avoid(now)
	for _, node := range p.Nodes {
		if node.Rotating != "" || node.OptedOut || !node.IsDue(now) && !p.NearExpiry(node, now) {
			continue
		}
		if _, obstacles := p.try(world, node, v1alpha1.ModeComplete, avoid, now); len(obstacles) > 0 {
			blocked = append(blocked, Blocked{node, obstacles})
		}
	}
	return blocked
}

// Wake gives the next time at which Decide may answer differently although nothing has changed, or zero.
func (p *Pool) Wake(now time.Time) time.Time {
	if p.Policy == nil {
		return time.Time{}
	}
	var wake time.Time
	consider := func(times ...time.Time) {
		for _, t := range times {
			if t.After(now) {
				wake = earlier(wake, t)
			}
		}
	}
	next := p.Window(now)
	consider(next.Start, next.End, window.Freeze(p.NodePool.Annotations, now).Until,
		p.LastRotation.Add(p.Policy.Cooldown), p.LastFailure.Add(p.Policy.FailurePause))
	for _, node := range p.Nodes {
		consider(node.Due)
		if next.Contains(now) && node.Candidate(now) {
			consider(node.RetryAt, node.LastWindow.Start, midpoint(node.LastWindow), node.Fallback.Start, midpoint(node.Fallback))
		}
	}
	return wake
}

func count[T any](items []T, matches func(T) bool) int {
	n := 0
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

func reason(name, format string, args ...any) nrv1.Reason {
	return nrv1.Reason{Reason: name, Message: fmt.Sprintf(format, args...)}
}
