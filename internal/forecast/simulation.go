package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
)

const (
	// defaultSpan is how far to look in a pool whose nodes never expire, and MaxSpan how far at most.
	defaultSpan = 30 * 24 * time.Hour
	MaxSpan     = 3 * 365 * 24 * time.Hour
	// mostWork bounds one pool's simulation. A launch costs stepWork, and a decision one more for each node.
	mostWork = 40_000_000
	stepWork = 200
)

// simulation is one pool in virtual time.
type simulation struct {
	*cluster
	result *Pool
	pool   *rotation.Pool

	flights []flight
	// replaces links each launched node to the one before it.
	replaces map[*rotation.Node]string
	launched int
	work     int

	// wake is when the pool next has something to do; until then, wanted is its decision.
	wake    time.Time
	decided bool
	wanted  *rotation.Start
	// opened is when the current window opened, and lastOpen when a rotation could last have started.
	opened, lastOpen time.Time
	// closedBy is the last cause, other than the hour, for which nothing could start.
	closedBy string
	closedAt time.Time
}

// flight is a rotation under way.
type flight struct {
	node *rotation.Node
	move *v1alpha1.Move
	life Life
}

func (c *cluster) simulate(result *Pool) *simulation {
	pool := *result.Today
	pool.Nodes, pool.Moves = nil, nil
	s := &simulation{cluster: c, result: result, pool: &pool, replaces: map[*rotation.Node]string{}, wake: c.From}
	for i := range c.Nodes {
		s.add(pool.NewNode(fmt.Sprintf("node-%0*d", len(fmt.Sprint(c.Nodes)), i+1), c.From, pool.Lead.Lifetime))
	}
	if c.Nodes == 0 {
		for _, node := range result.Today.Nodes {
			s.add(new(*node))
		}
	}
	result.Until = c.From.Add(cmp.Or(c.For, s.lifetime()))
	for _, node := range slices.Clone(pool.Nodes) {
		if node.Rotating != "" {
			s.opened = c.From
			s.start(node, node.Rotating, c.From)
		}
	}
	s.opened = time.Time{}
	return s
}

// lifetime is long enough for each of today's nodes to end.
func (s *simulation) lifetime() time.Duration {
	span := s.pool.Lead.ExpireAfter
	if !s.pool.Lead.Expires {
		span = s.pool.Lead.Age + defaultSpan
	}
	for _, node := range s.pool.Nodes {
		span = max(span, node.Expires.Sub(s.From))
	}
	return min(span, MaxSpan)
}

func (s *simulation) add(node *rotation.Node) {
	at, _ := slices.BinarySearchFunc(s.pool.Nodes, node, s.pool.Policy.Compare)
	s.pool.Nodes = slices.Insert(s.pool.Nodes, at, node)
}

func (s *simulation) remove(node *rotation.Node) {
	s.pool.Nodes = slices.DeleteFunc(s.pool.Nodes, func(n *rotation.Node) bool { return n == node })
}

func (s *simulation) replace(old *rotation.Node, now time.Time) {
	s.launched++
	s.work += stepWork
	node := s.pool.NewNode(fmt.Sprintf("(new %d)", s.launched), now, s.pool.Lead.Lifetime)
	s.replaces[node] = old.Name
	s.add(node)
}

func (s *simulation) life(node *rotation.Node, fate Fate) Life {
	life := Life{Node: node.Name, Replaces: s.replaces[node], Fate: fate, Born: node.Born, Due: node.Due, Expires: node.Expires}
	if node.Drifted && rotation.CompareDeadlines(s.From, life.Due) < 0 {
		life.Due = s.From
	}
	return life
}

// settle ends the rotations and the nodes whose time has come.
func (s *simulation) settle(now time.Time) {
	if now.Before(s.wake) {
		return
	}
	s.decided = false
	s.flights = slices.DeleteFunc(s.flights, func(f flight) bool {
		if now.Before(f.life.End) {
			return false
		}
		s.remove(f.node)
		s.pool.Moves = slices.DeleteFunc(s.pool.Moves, func(m *v1alpha1.Move) bool { return m == f.move })
		if f.life.Fate != Expires {
			s.pool.LastRotation = now
		}
		s.result.Lives = append(s.result.Lives, f.life)
		return true
	})
	expired := slices.DeleteFunc(slices.Clone(s.pool.Nodes), func(n *rotation.Node) bool {
		return n.Rotating != "" || n.Expires.IsZero() || now.Before(n.Expires)
	})
	for _, node := range expired {
		s.result.Lives = append(s.result.Lives, s.unrotated(node, Expires, now))
		s.remove(node)
		s.replace(node, now)
	}
}

func (s *simulation) decide(now time.Time) *rotation.Start {
	if s.decided {
		return s.wanted
	}
	decision := s.pool.Decide(s.world, now)
	s.decided, s.wanted = true, decision.Start
	s.work += stepWork + len(s.pool.Nodes)
	switch open := s.pool.Window(now).Contains(now); {
	case !open:
		s.opened = time.Time{}
	case s.opened.IsZero():
		s.opened = now
	}
	switch {
	case len(decision.Closed) == 0:
		s.lastOpen = now
	case decision.Closed[0].Reason != rotation.WaitOutOfWindow:
		s.closedBy, s.closedAt = decision.Closed[0].Message, now
	}
	return s.wanted
}

func (s *simulation) start(node *rotation.Node, mode v1alpha1.MoveMode, now time.Time) {
	life := s.life(node, Rotated)
	life.Window, life.Start, life.End = s.opened, now, now.Add(node.Lead.Estimate())
	switch {
	case mode == v1alpha1.ModeForceful:
		life.Fate, life.End = Forced, now.Add(node.Lead.Drain)
		s.remove(node)
	case !node.Expires.IsZero() && life.End.After(node.Expires):
		life.Fate, life.End, life.Why = Expires, node.Expires, "its rotation starts too late to finish"
	}
	underWay := &v1alpha1.Move{Spec: v1alpha1.MoveSpec{Mode: mode}, Status: v1alpha1.MoveStatus{Phase: v1alpha1.MoveHandingOver}}
	s.pool.Begin(node, underWay)
	s.decided = false
	s.flights = append(s.flights, flight{node, underWay, life})
	s.replace(node, now)
	s.wake = now
}

// sleep says when the pool next has something to do. If that is past the end, it completes the result.
func (s *simulation) sleep(now time.Time) (wake time.Time, goesOn bool) {
	if now.Before(s.wake) {
		return s.wake, true
	}
	times := []time.Time{s.pool.Wake(now)}
	for _, flight := range s.flights {
		times = append(times, flight.life.End)
	}
	for _, node := range s.pool.Nodes {
		times = append(times, node.Expires)
	}
	s.wake = slices.MinFunc(times, rotation.CompareDeadlines)
	switch {
	case s.work > mostWork:
		s.result.Until, s.result.Cut = now, true
	case now.Before(s.result.Until) || s.wake.Equal(now):
		// A pool that only waits for the cap must stay until the end, although nothing of its own wakes it.
		s.wake = slices.MinFunc([]time.Time{s.wake, s.result.Until}, rotation.CompareDeadlines)
		return s.wake, true
	}
	s.finish()
	return time.Time{}, false
}

func (s *simulation) finish() {
	for _, flight := range s.flights {
		s.result.Lives = append(s.result.Lives, flight.life)
	}
	for _, node := range s.pool.Nodes {
		if node.Rotating == "" && s.replaces[node] == "" {
			s.result.Lives = append(s.result.Lives, s.unrotated(node, Stays, s.result.Until))
		}
	}
}

// unrotated says why the node has not been rotated by now.
func (s *simulation) unrotated(node *rotation.Node, fate Fate, now time.Time) Life {
	life := s.life(node, fate)
	switch obstacles := s.obstacles[node.Name]; {
	case node.OptedOut:
		life.Why, life.stuck = "it has the annotation "+karpv1.DoNotDisruptAnnotationKey, true
	case len(obstacles) > 0:
		life.Why, life.stuck = move.Describe(obstacles), true
	case fate == Expires && !node.Expires.After(s.From):
		life.Why, life.stuck = "its time is up already", true
	case life.Due.IsZero():
		life.Why = "it never expires, so it is never due"
	case !node.IsDue(now):
		life.Why = "it is not due by then"
	case !s.lastOpen.Before(life.Due):
		life.Why = "its windows are full"
	case !s.closedAt.Before(life.Due):
		life.Why = s.closedBy
	default:
		life.Why = "no window opens while it is due"
	}
	return life
}
