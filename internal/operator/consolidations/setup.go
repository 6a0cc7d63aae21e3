// Package consolidations runs ConsolidationPolicies. One loop plans, which may take long, and another acts on the
// latest plan. Neither touches a node: they create Moves, and call them off.
package consolidations

import (
	"errors"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

const pace = 500 * time.Millisecond

// Options are the operator's flags for consolidation.
type Options struct {
	Catalog                                     string
	CatalogRefresh, CatalogMaxAge, PlanInterval time.Duration
}

// AddFlags binds the options, and sets their defaults.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Catalog, "catalog", "", "prices, as a `file or URL`: CSV, KWOK's instance types or Karpenter's /metrics; without it, policies plan deletes only")
	flags.DurationVar(&o.CatalogRefresh, "catalog-refresh", 5*time.Minute, "how often the catalog is read again")
	flags.DurationVar(&o.CatalogMaxAge, "catalog-max-age", time.Hour, "how long prices are trusted while the catalog cannot be read")
	flags.DurationVar(&o.PlanInterval, "plan-interval", time.Minute, "how often policies plan while no node, pool, policy or Move changes; slow plans stretch it")
}

// Validate names a flag whose value cannot be used.
func (o *Options) Validate() error {
	if o.CatalogRefresh <= 0 || o.CatalogMaxAge <= 0 || o.PlanInterval <= 0 {
		return errors.New("--catalog-refresh, --catalog-max-age and --plan-interval must be above zero")
	}
	return nil
}

// Controller is the running controller.
type Controller struct {
	env          control.Env
	feed         *feed
	metrics      *metrics
	planInterval time.Duration

	mu      sync.Mutex
	surveys map[string]*savings.Survey

	// last belongs to the planning loop.
	last planRound
}

// Setup adds the controller to the manager. A catalog that cannot be read is no error here, because rotation must
// go on without it: the policies show it as a condition.
func Setup(mgr manager.Manager, env control.Env, options Options) (*Controller, error) {
	c := newController(env, options)
	return c, errors.Join(
		env.Metrics.Register(c.metrics),
		mgr.Add(manager.RunnableFunc(c.feed.run)),
		mgr.Add(env.Loop("planner", pace, c.plan)),
		mgr.Add(env.Loop("consolidations", pace, c.act)),
	)
}

func newController(env control.Env, options Options) *Controller {
	feed := newFeed(options, env.Log.WithName("catalog"))
	return &Controller{env: env, feed: feed, metrics: newMetrics(feed), planInterval: options.PlanInterval}
}

// PreferredPool returns the pool that the rotation of a node should try first, or "" for like for like.
func (c *Controller) PreferredPool(snap *snapshot.Snapshot, node *snapshot.Node, now time.Time) string {
	return savings.RotateInto(snap, c.feed.prices(now).Catalog, node)
}

func (c *Controller) world(snap *snapshot.Snapshot, now time.Time) savings.World {
	return savings.World{
		Snap: snap, Now: now, Prices: c.feed.prices(now), Limits: c.env.Limits,
		Due: rotation.DueNodes(snap, now), Halted: rotation.Halt,
	}
}
