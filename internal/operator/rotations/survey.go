package rotations

import (
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
)

// surveyRest is how many times longer the controller rests between surveys than one takes.
const surveyRest = 20

// survey remembers which nodes cannot be moved. Trying every due node takes
// long in a large cluster, so there it is done less often than every pass.
type survey struct {
	obstacles map[string][]move.Obstacle
	next      time.Time
}

// refresh surveys the pools if the rest is over, and says how soon it wants to be called again.
func (s *survey) refresh(pools []*rotation.Pool, world rotation.World, now time.Time) time.Duration {
	if now.Before(s.next) {
		return s.next.Sub(now)
	}
	began := time.Now()
	s.obstacles = map[string][]move.Obstacle{}
	for _, pool := range pools {
		for _, blocked := range pool.Survey(world, now) {
			s.obstacles[blocked.Node.Name] = blocked.Obstacles
		}
	}
	s.next = now.Add(surveyRest * time.Since(began))
	return time.Minute
}

// remembering gives a world in which lasting obstacles stay until the next
// survey. A node is never started on an old answer, only passed over.
func (s *survey) remembering(world rotation.World) rotation.World {
	lay := world.Lay
	world.Lay = func(spec v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle) {
		if known := (rotation.Blocked{Obstacles: s.obstacles[spec.Retire[0]]}); spec.Mode == v1alpha1.ModeComplete && known.Lasting() {
			return nil, known.Obstacles
		}
		return lay(spec)
	}
	return world
}

func (s *survey) blocked(pool *rotation.Pool) []rotation.Blocked {
	var blocked []rotation.Blocked
	for _, node := range pool.Nodes {
		if obstacles := s.obstacles[node.Name]; obstacles != nil && node.Rotating == "" {
			blocked = append(blocked, rotation.Blocked{Node: node, Obstacles: obstacles})
		}
	}
	return blocked
}
