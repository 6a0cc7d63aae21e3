package rotation

import (
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
)

// checkFallback finds nodes that stand in for a preferred pool. Expiry would
// send their Pods back there, but a like-for-like rotation does not.
func (p *Pool) checkFallback(w *warnings, snap *snapshot.Snapshot) {
	if savings.ReturnsOn(snap, p.NodePool) {
		return
	}
	fallbacks := savings.NewFallbacks(snap, catalog.Resolve(nil, snap))
	for _, node := range snap.PoolNodes(p.Name()) {
		if preferred := fallbacks.Preferred(node); preferred != "" {
			*w = append(*w, warn(RotationKeepsFallback, "turn returnToPreferred on in a ConsolidationPolicy for this pool",
				"rotation keeps this fallback pool alive: it replaces each node like for like, where expiry would have sent the Pods back to %s", preferred))
			return
		}
	}
}
