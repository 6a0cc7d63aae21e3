// Package forecast runs the real rotation decisions in virtual time. It takes
// each rotation to last as long as the policy estimates, and none to fail.
package forecast

import (
	"slices"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Request says what to forecast.
type Request struct {
	From time.Time
	// For is how far to look. Zero is one lifetime of each pool's nodes.
	For time.Duration
	// Nodes, if not zero, replaces each pool's nodes by this many, all born at From.
	Nodes  int
	Limits move.Limits
}

// Fate is how a node ends.
type Fate string

// The fates.
const (
	// Rotated: replaced make-before-break, in a window.
	Rotated Fate = "rotated"
	// Forced: taken by the forceful fallback, in a window.
	Forced Fate = "forced"
	// Expires: taken by Karpenter, at whatever hour.
	Expires Fate = "expires"
	// Stays: still there when the forecast ends.
	Stays Fate = "stays"
)

// Life is the forecast for one node. A zero time means never.
type Life struct {
	Node string `json:"node"`
	// Replaces names the node in whose place this one will be launched. It is empty for today's nodes.
	Replaces string    `json:"replaces,omitempty"`
	Fate     Fate      `json:"fate"`
	Born     time.Time `json:"born"`
	Due      time.Time `json:"due,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
	// Window is when the window of its rotation opens, or From if that one is open already.
	Window time.Time `json:"window,omitzero"`
	// Start and End are those of its rotation.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Why says why it is not rotated.
	Why string `json:"why,omitempty"`

	// stuck says that the cause lies in the node, so that no schedule would help.
	stuck bool
}

// Margin is the time from the end of the node's rotation to its expiry, if it has both.
func (l Life) Margin() (time.Duration, bool) {
	return l.Expires.Sub(l.End), l.Fate == Rotated && !l.Expires.IsZero()
}

// Pool is the forecast for one NodePool.
type Pool struct {
	// Today is the pool at the start. If its Policy is nil, nothing rotates and there are no Lives.
	Today *rotation.Pool
	// Until is where the forecast ends. Cut says that this is sooner than was asked, to bound the work.
	Until time.Time
	Cut   bool
	// Lives holds today's nodes, and those of their replacements that end before Until, in the order in which they end.
	Lives []Life
}

// Count is how many nodes have this fate.
func (p Pool) Count(fate Fate) int {
	return len(slices.DeleteFunc(slices.Clone(p.Lives), func(l Life) bool { return l.Fate != fate }))
}

// Tightest is the rotated node with the smallest margin, or nil.
func (p Pool) Tightest() *Life {
	var (
		tightest *Life
		smallest time.Duration
	)
	for i, life := range p.Lives {
		if margin, has := life.Margin(); has && (tightest == nil || margin < smallest) {
			tightest, smallest = &p.Lives[i], margin
		}
	}
	return tightest
}

// Life finds the forecast for a node, or gives nil.
func (p Pool) Life(node string) *Life {
	if i := slices.IndexFunc(p.Lives, func(l Life) bool { return l.Node == node }); i >= 0 {
		return &p.Lives[i]
	}
	return nil
}

// Run forecasts every pool that a RotationPolicy selects, under one cap on Moves.
func Run(snap *snapshot.Snapshot, request Request) []Pool {
	pools := rotation.Pools(snap, request.From)
	return newCluster(snap, request).run(pools)
}

// RunPool forecasts one pool as if it were alone. It is false if no RotationPolicy selects the pool.
func RunPool(snap *snapshot.Snapshot, nodePool *karpv1.NodePool, request Request) (Pool, bool) {
	pool := rotation.PoolOf(snap, nodePool, request.From)
	if pool == nil {
		return Pool{}, false
	}
	return newCluster(snap, request).run([]*rotation.Pool{pool})[0], true
}
