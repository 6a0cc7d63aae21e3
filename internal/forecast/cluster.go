package forecast

import (
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// cluster is what the pools share: today's obstacles, and the cap on Moves.
type cluster struct {
	Request
	snap *snapshot.Snapshot
	// world keeps only the obstacles that last until a person acts.
	world rotation.World
	// obstacles remembers the lasting obstacles of today's nodes.
	obstacles map[string][]move.Obstacle
}

func newCluster(snap *snapshot.Snapshot, request Request) *cluster {
	c := &cluster{Request: request, snap: snap, obstacles: map[string][]move.Obstacle{}}
	today := rotation.WorldOf(snap, request.Limits, request.From)
	c.world.Gate = slices.DeleteFunc(today.Gate, func(o move.Obstacle) bool { return o.Kind != move.Braked })
	c.world.Lay = func(spec v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle) {
		name := spec.Retire[0]
		if node := snap.Node(name); node == nil || !node.Initialized() || spec.Mode == v1alpha1.ModeForceful {
			return nil, nil
		}
		if _, known := c.obstacles[name]; !known {
			_, obstacles := today.Lay(spec)
			c.obstacles[name] = slices.DeleteFunc(obstacles, func(o move.Obstacle) bool { return o.Passing })
		}
		return nil, c.obstacles[name]
	}
	return c
}

func (c *cluster) run(pools []*rotation.Pool) []Pool {
	results := make([]Pool, len(pools))
	var running []*simulation
	for i, pool := range pools {
		results[i].Today = pool
		if pool.Policy != nil {
			running = append(running, c.simulate(&results[i]))
		}
	}
	for now := c.From; len(running) > 0; {
		for _, s := range running {
			s.settle(now)
		}
		c.startAll(running, now)
		var next time.Time
		running = slices.DeleteFunc(running, func(s *simulation) bool {
			wake, goesOn := s.sleep(now)
			if goesOn && rotation.CompareDeadlines(wake, next) < 0 {
				next = wake
			}
			return !goesOn
		})
		now = next
	}
	return results
}

// startAll starts rotations, the earliest deadline first, until no pool wants another or the cap is reached.
func (c *cluster) startAll(running []*simulation, now time.Time) {
	for {
		var (
			first    *simulation
			start    *rotation.Start
			inFlight int
		)
		for _, s := range running {
			inFlight += len(s.flights)
			if wanted := s.decide(now); wanted != nil && (start == nil || rotation.CompareDeadlines(wanted.Node.Expires, start.Node.Expires) < 0) {
				first, start = s, wanted
			}
		}
		if start == nil || inFlight >= c.Limits.MaxMoves {
			return
		}
		first.start(start.Node, start.Spec.Mode, now)
	}
}
