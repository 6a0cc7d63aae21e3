package plancmd

import (
	"time"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// Catalog returns what Prepare has loaded, or nil without --catalog.
func (s *Search) Catalog() *catalog.Catalog { return s.catalog }

// Notes returns the limits of a plan, in the words of belay plan.
func (s *Search) Notes(snap *snapshot.Snapshot, market *catalog.Market, plan consolidation.Plan, now time.Time) []string {
	return newReport(snap, market, plan, s.options.MinSaving, now).Notes
}
