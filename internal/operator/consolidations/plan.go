package consolidations

import (
	"context"
	"time"

	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// planLimit ends a search, which then gives the best that it has.
	planLimit = 2 * time.Minute
	// Between two rounds the planner rests for a multiple of the time that the last one took: the smaller after a
	// change, the larger otherwise. So a large cluster cannot keep every core busy.
	restAfterChange = 2
	restWhenQuiet   = 20
)

// planRound is one survey of every policy.
type planRound struct {
	basis uint64
	ended time.Time
	took  time.Duration
}

func (r planRound) next(basis uint64, interval time.Duration) time.Time {
	if basis != r.basis {
		return r.ended.Add(restAfterChange * r.took)
	}
	return r.ended.Add(max(interval, restWhenQuiet*r.took))
}

func (c *Controller) plan(ctx context.Context, snap *snapshot.Snapshot, now time.Time) (time.Duration, error) {
	if len(snap.ConsolidationPolicies) == 0 {
		c.setSurveys(nil)
		return 0, nil
	}
	world := c.world(snap, now)
	basis := savings.Basis(snap, world.Prices)
	if !c.feed.hasTried() || now.Before(c.last.next(basis, c.planInterval)) {
		return recheck, nil
	}
	began := time.Now()
	surveys := map[string]*savings.Survey{}
	for _, policy := range snap.ConsolidationPolicies {
		limited, cancel := context.WithTimeout(ctx, planLimit)
		surveys[policy.Name] = savings.TakeSurvey(limited, world, policy)
		cancel()
	}
	c.setSurveys(surveys)
	took := time.Since(began)
	c.last = planRound{basis: basis, ended: now.Add(took), took: took}
	c.metrics.planning.Observe(took.Seconds())
	return recheck, nil
}

func (c *Controller) setSurveys(surveys map[string]*savings.Survey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.surveys = surveys
}

func (c *Controller) survey(policy string) *savings.Survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.surveys[policy]
}
