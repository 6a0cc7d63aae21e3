package forecastcmd

import (
	"slices"
	"strings"
	"time"

	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// report is the command's result, and the shape of its JSON.
type report struct {
	From  time.Time    `json:"from"`
	Pools []poolReport `json:"pools"`
	// Ungoverned names the pools that no policy selects.
	Ungoverned []string `json:"ungoverned"`
}

type poolReport struct {
	Name string `json:"name"`
	// Policy names the pool's policy, or those that tie.
	Policy  string `json:"policy"`
	Problem string `json:"problem,omitempty"`
	// Until is where the forecast ends, and Cut says that this is sooner than was asked.
	Until time.Time `json:"until,omitzero"`
	Cut   bool      `json:"cut,omitempty"`

	Rotated  int `json:"rotated"`
	Forced   int `json:"forced"`
	Expiring int `json:"expiring"`
	// SmallestMargin is null if no node that expires is rotated.
	SmallestMargin *float64 `json:"smallestMarginSeconds"`

	Nodes    []nodeReport    `json:"nodes"`
	Fixes    []forecast.Fix  `json:"fixes"`
	Warnings []warningReport `json:"warnings"`

	forecast forecast.Pool
}

type nodeReport struct {
	forecast.Life
	MarginSeconds *float64 `json:"marginSeconds,omitempty"`
}

type warningReport struct {
	Code    rotation.Code `json:"code"`
	Message string        `json:"message"`
	Fix     string        `json:"fix"`
}

func newReport(snap *snapshot.Snapshot, pools []forecast.Pool, request forecast.Request, wholeCluster bool) report {
	result := report{From: request.From.UTC(), Ungoverned: []string{}}
	for _, pool := range pools {
		result.Pools = append(result.Pools, newPoolReport(snap, pool, request))
	}
	for _, pool := range snap.Pools {
		if wholeCluster && !slices.ContainsFunc(result.Pools, func(p poolReport) bool { return p.Name == pool.Name }) {
			result.Ungoverned = append(result.Ungoverned, pool.Name)
		}
	}
	return result
}

func newPoolReport(snap *snapshot.Snapshot, pool forecast.Pool, request forecast.Request) poolReport {
	today := pool.Today
	result := poolReport{
		Name: today.Name(), Policy: strings.Join(today.PolicyNames(), ", "), Problem: today.Problem, Until: pool.Until.UTC(), Cut: pool.Cut,
		Rotated: pool.Count(forecast.Rotated), Forced: pool.Count(forecast.Forced), Expiring: pool.Count(forecast.Expires),
		Nodes: []nodeReport{}, Fixes: append([]forecast.Fix{}, forecast.Fixes(snap, pool, request)...), Warnings: []warningReport{},
		forecast: pool,
	}
	if tightest := pool.Tightest(); tightest != nil {
		result.SmallestMargin = marginSeconds(*tightest)
	}
	for _, life := range pool.Lives {
		for _, t := range []*time.Time{&life.Born, &life.Due, &life.Expires, &life.Window, &life.Start, &life.End} {
			*t = t.UTC()
		}
		result.Nodes = append(result.Nodes, nodeReport{life, marginSeconds(life)})
	}
	for _, warning := range today.Warnings(snap, request.From) {
		if warning.Severity > rotation.Info {
			result.Warnings = append(result.Warnings, warningReport{warning.Code, warning.Message, warning.Fix})
		}
	}
	return result
}

func marginSeconds(life forecast.Life) *float64 {
	if margin, has := life.Margin(); has {
		return new(margin.Seconds())
	}
	return nil
}
