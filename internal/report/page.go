// Package report puts what the reading commands know of a cluster on one HTML page. It decides nothing itself.
package report

import (
	"time"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/version"
)

// few is how many nodes the page lists one by one before it folds them away or draws them small.
const few = 16

// Input is what a page is made of.
type Input struct {
	Title string
	// Now is the moment of the snapshot. The page gives all times in its zone.
	Now      time.Time
	Snapshot *snapshot.Snapshot
	// Notes say what the page leaves out.
	Notes    []string
	Findings []lint.Finding
	// Plan was made for Snapshot with Market.
	Plan      consolidation.Plan
	Market    *catalog.Market
	Explainer *explain.Explainer
}

// Page is a report, ready to be written.
type Page struct {
	Title, Version string
	Now            time.Time
	Notes          []string
	Tiles          []tile
	Findings       []findings
	Week           week
	Timeline       timeline
	Fleet          fleet
	Stays          []stays
}

// tone colours a figure or a badge.
type tone string

const (
	good tone = "good"
	calm tone = "calm"
	warn tone = "warn"
	bad  tone = "bad"
)

// tile is a headline figure, which links to its section.
type tile struct {
	Section, Label, Value, Detail string
	Tone                          tone
}

// New lays a page out.
func New(in Input) *Page {
	p := &Page{
		Title: in.Title, Version: version.Get().Version, Now: in.Now, Notes: in.Notes,
		Findings: findingsOf(in.Findings), Week: weekOf(in), Timeline: timelineOf(in), Fleet: fleetOf(in), Stays: staysOf(in),
	}
	p.Tiles = append(p.Fleet.tiles(in), findingsTile(in.Findings), p.Timeline.tile())
	return p
}
