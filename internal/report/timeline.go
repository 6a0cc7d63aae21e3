package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// One node with a lifetime of years must not squeeze the others' deadlines into a corner.
const longestTimeline = 92 * day

type timeline struct {
	Axis  axis
	Pools []poolTimeline
	// expiring counts today's nodes that will reach their deadline.
	expiring int
}

type poolTimeline struct {
	Name, Summary string
	Open          bool
	Windows       []span
	// Marks holds the marks of all nodes, each once.
	Marks  []mark
	Nodes  []nodeTimeline
	Advice []string
}

type nodeTimeline struct {
	Name, Hint string
	Life       percent
	Marks      []mark
}

type mark struct {
	Left  percent
	Class string
}

func timelineOf(in Input) timeline {
	t := timeline{Axis: axis{window.Interval{Start: in.Now, End: horizon(in)}}}
	request := forecast.Request{From: in.Now, Limits: move.DefaultLimits}
	forecasts := map[string]forecast.Pool{}
	for _, pool := range forecast.Run(in.Snapshot, request) {
		forecasts[pool.Today.Name()] = pool
	}
	for _, pool := range in.Snapshot.Pools {
		ahead := forecasts[pool.Name]
		lives := livesOf(in.Snapshot, pool, ahead)
		if len(lives) == 0 {
			continue
		}
		drawn := t.draw(lives)
		drawn.Name, drawn.Open = pool.Name, len(in.Snapshot.Nodes) <= few
		switch {
		case ahead.Today == nil:
			drawn.Summary = joined("no RotationPolicy", drawn.Summary)
		case ahead.Today.Policy == nil:
			drawn.Summary = joined(ahead.Today.Problem, drawn.Summary)
		default:
			drawn.Summary = joined("policy "+ahead.Today.Policy.Source.Name, drawn.Summary)
			for _, open := range ahead.Today.Policy.Schedule.Between(t.Axis.Start, t.Axis.End) {
				drawn.Windows = append(drawn.Windows, t.Axis.span(open))
			}
			drawn.Advice = adviceOn(in.Snapshot, ahead, request)
			if ahead.Cut {
				drawn.Summary = joined(drawn.Summary, "forecast only until "+t.Axis.format(ahead.Until))
			}
		}
		t.Pools = append(t.Pools, drawn)
	}
	return t
}

// adviceOn says why the pool's first node to expire does, and what would save nodes.
func adviceOn(snap *snapshot.Snapshot, ahead forecast.Pool, request forecast.Request) []string {
	i := slices.IndexFunc(ahead.Lives, func(l forecast.Life) bool { return l.Fate == forecast.Expires && l.Replaces == "" })
	if i < 0 {
		return nil
	}
	advice := []string{sprintf("The first to expire is %s: %s.", ahead.Lives[i].Node, ahead.Lives[i].Why)}
	var changes []string
	for _, fix := range forecast.Fixes(snap, ahead, request) {
		changes = append(changes, fix.Change)
	}
	if len(changes) > 0 {
		advice = append(advice, sprintf("Fewer nodes expire with any one of these changes: %s.", strings.Join(changes, "; ")))
	}
	return advice
}

// horizon lies a little after the last deadline.
func horizon(in Input) time.Time {
	length := day
	for _, claim := range in.Snapshot.Claims {
		if expiry, ok := karpenter.Expiry(claim); ok {
			length = max(length, min(expiry.Sub(in.Now), longestTimeline))
		}
	}
	return in.Now.Add(length + length/25)
}

// livesOf returns how each of the pool's nodes ends, the earliest deadline first. Without a forecast, a node expires.
func livesOf(snap *snapshot.Snapshot, pool *karpv1.NodePool, ahead forecast.Pool) []forecast.Life {
	var lives []forecast.Life
	for _, node := range snap.PoolNodes(pool.Name) {
		if node.Claim == nil || node.Deleting() {
			continue
		}
		life := forecast.Life{Node: node.Name, Fate: forecast.Stays}
		if foreseen := ahead.Life(node.Name); foreseen != nil {
			life = *foreseen
		} else if expiry, ok := karpenter.Expiry(node.Claim); ok {
			life.Fate, life.Expires = forecast.Expires, expiry
		}
		lives = append(lives, life)
	}
	slices.SortStableFunc(lives, func(a, b forecast.Life) int { return rotation.CompareDeadlines(a.Expires, b.Expires) })
	return lives
}

func (t *timeline) draw(lives []forecast.Life) poolTimeline {
	var drawn poolTimeline
	fates := map[forecast.Fate]int{}
	for _, life := range lives {
		node := t.drawNode(life)
		drawn.Nodes, drawn.Marks = append(drawn.Nodes, node), append(drawn.Marks, node.Marks...)
		fates[life.Fate]++
	}
	slices.SortFunc(drawn.Marks, func(a, b mark) int { return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Left, b.Left)) })
	drawn.Marks = slices.Compact(drawn.Marks)
	for _, fate := range []forecast.Fate{forecast.Rotated, forecast.Forced, forecast.Expires, forecast.Stays} {
		if fates[fate] > 0 {
			drawn.Summary = joined(drawn.Summary, sprintf("%d %s", fates[fate], fateWords[fate]))
		}
	}
	t.expiring += fates[forecast.Expires]
	return drawn
}

var fateWords = map[forecast.Fate]string{
	forecast.Rotated: "rotated in a window",
	forecast.Forced:  "taken by the forceful fallback",
	forecast.Expires: "will expire",
	forecast.Stays:   "with no end in sight",
}

func (t *timeline) drawNode(life forecast.Life) nodeTimeline {
	node := nodeTimeline{Name: life.Node, Life: 100, Hint: life.Why}
	add := func(at time.Time, class, event string) {
		node.Hint, node.Life = joined(event+" "+t.Axis.format(at), node.Hint), min(node.Life, t.Axis.at(at))
		if at.Before(t.Axis.End) {
			node.Marks = append(node.Marks, mark{t.Axis.at(at), class})
		}
	}
	switch life.Fate {
	case forecast.Expires:
		add(life.Expires, "expires", "expires")
	case forecast.Rotated, forecast.Forced:
		if !life.Expires.IsZero() {
			add(life.Expires, "forestalled", "deadline")
		}
		add(life.Start, "rotates", fateWords[life.Fate])
	}
	return node
}

func (t timeline) tile() tile {
	expiring := tile{Section: "deadlines", Label: "Nodes that will expire", Value: sprintf("%d", t.expiring), Detail: "at any hour", Tone: warn}
	if t.expiring == 0 {
		expiring.Detail, expiring.Tone = "of today’s nodes", good
	}
	return expiring
}
