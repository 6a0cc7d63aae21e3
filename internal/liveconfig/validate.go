package liveconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Request is a change to validate.
type Request struct {
	// Targets may carry cells: the settings committed earlier, with Old the value from
	// before the first commit, and Process the run of the server that received them.
	Targets []txn.Target
	// Settings and Allow are as Parse and ParseAllowed return them.
	Settings Settings
	Allow    []string
	// Repair brings targets back to settings that were committed before. Their
	// risks were accepted then, and the cluster need not be healthy without them.
	Repair bool
	// Revert overwrites hand edits of keys whose wanted value has not changed.
	Revert bool
	// Overwrite does the same for these keys alone.
	Overwrite []string
}

// assessment is what validation found on one target.
type assessment struct {
	target txn.Target
	writes []PlannedWrite
	view   string
}

// Validate checks a change on every target, changing nothing. The record is Validated or Rejected.
func (e Engine) Validate(ctx context.Context, req Request) txn.Record {
	record := txn.Record{Phase: txn.Rejected, Repair: req.Repair}
	if n := len(req.Targets); n == 0 || n > MaxTargets {
		record.Cause = fmt.Sprintf("there are %d targets: a transaction takes 1 to %d", n, MaxTargets)
		return record
	}
	found := sideBySide(req.Targets, func(t txn.Target) assessment { return e.assess(ctx, req, t) })
	views := make([]string, len(found))
	for i, a := range found {
		record.Targets, views[i] = append(record.Targets, a.target), a.view
	}
	record.Cause = cmp.Or(record.Problems(), txn.Disagreement(record.Targets, views), listedTwice(record.Targets))
	if record.Cause == "" {
		record.Phase = txn.Validated
		record.Steps = arrange(found)
		record.Cause = e.tooSlow(record.Steps)
	}
	if record.Cause != "" {
		record.Phase = txn.Rejected
	}
	return record
}

func (e Engine) assess(ctx context.Context, req Request, prior txn.Target) assessment {
	a := assessment{target: txn.Target{Name: prior.Name, UID: prior.UID, Port: prior.Port}}
	conn, process, err := e.connect(ctx, prior)
	if err == nil {
		defer func() { _ = conn.Close() }()
		a.target.Process = process
		err = e.examine(ctx, conn, req, prior, &a)
	}
	if err != nil {
		a.target.Problem = describe(err)
	}
	return a
}

func (e Engine) examine(ctx context.Context, conn Conn, req Request, prior txn.Target, a *assessment) error {
	wanted, err := conn.Expand(ctx, req.Settings)
	if err != nil {
		return err
	}
	cells := intend(wanted, prior)
	values, err := conn.Read(ctx, txn.Target{Cells: cells}.Keys())
	if err != nil {
		return err
	}
	sameRun := !prior.Restarted && a.target.Process.Continues(prior.Process)
	keepsEdit := func(key string) bool { return sameRun && !req.Revert && !slices.Contains(req.Overwrite, key) }
	proposal, objections := e.propose(&a.target, cells, values, prior, keepsEdit)
	plan, err := conn.Plan(ctx, proposal)
	if err != nil {
		return err
	}
	a.writes = plan.Writes
	if req.Repair {
		for i := range a.writes {
			a.writes[i].Step.Soak = 0 // no health check follows that would need it
		}
	}
	if err := req.judge(append(objections, plan.Objections...)); err != nil || req.Repair {
		return err
	}
	health, err := conn.Health(ctx, len(req.Targets))
	if err == nil && health.Problem != "" {
		err = errors.New("the cluster is not stable: " + health.Problem)
	}
	a.view = health.View
	return err
}

// intend lists the wanted values, and the original values of keys that are no longer wanted.
func intend(wanted Settings, prior txn.Target) []txn.Cell {
	var cells []txn.Cell
	for key, value := range wanted {
		cells = append(cells, txn.Cell{Key: key, Wanted: value})
	}
	for _, c := range prior.Cells {
		if _, kept := wanted[c.Key]; !kept {
			cells = append(cells, txn.Cell{Key: c.Key, Wanted: c.Old, Release: true})
		}
	}
	slices.SortFunc(cells, func(a, b txn.Cell) int { return strings.Compare(a.Key, b.Key) })
	return cells
}

// propose gives the target its cells, and returns those that need a write.
func (e Engine) propose(t *txn.Target, cells []txn.Cell, values Settings, prior txn.Target, keepsEdit func(key string) bool) (Proposal, []Objection) {
	proposal := Proposal{Boot: Settings{}}
	var objections Plan
	for _, c := range cells {
		old, exists := values[c.Key]
		if !exists {
			if !c.Release { // a key that an upgrade has removed needs no restoring
				objections.Refuse(c.Key, "the server has no such setting")
			}
			continue
		}
		if err := checkText("old value", old, MaxValueLength); err != nil {
			objections.Refuse(c.Key, "%v, so it cannot be journaled", err)
			continue
		}
		before := prior.Cell(c.Key)
		if before != nil {
			proposal.Boot[c.Key] = before.Old
		}
		c.Old, c.Observed, c.State = old, old, txn.Pending
		switch {
		case e.Driver.Same(c.Key, c.Wanted, old):
			c.State = txn.Unchanged
		case keepsEdit(c.Key) && before != nil && !c.Release && e.Driver.Same(c.Key, c.Wanted, before.Wanted):
			c.State = txn.Drifted
		default:
			proposal.Changes = append(proposal.Changes, Change{Key: c.Key, Old: old, Wanted: c.Wanted})
		}
		t.Cells = append(t.Cells, c)
	}
	return proposal, objections.Objections
}

// judge returns the objections that stand.
func (req Request) judge(objections []Objection) error {
	var standing []string
	for _, o := range objections {
		switch {
		case !o.Risk:
			standing = append(standing, o.Key+": "+o.Reason)
		case !req.Repair && !slices.Contains(req.Allow, o.Key):
			standing = append(standing, o.Key+": "+o.Reason+" (allow the key by name to go ahead)")
		}
	}
	if len(standing) == 0 {
		return nil
	}
	return errors.New(strings.Join(standing, "; "))
}

// listedTwice finds one server under two names, which would pass for a canary and a witness.
func listedTwice(targets []txn.Target) string {
	seen := map[string]string{}
	for _, t := range targets {
		if other, twice := seen[t.Process.ID]; twice {
			return fmt.Sprintf("%s and %s are the same server", other, t.Name)
		}
		seen[t.Process.ID] = t.Name
	}
	return ""
}

// arrange turns the ranks of all targets into steps, and sorts each target's cells into the order of its writes.
func arrange(found []assessment) []txn.Step {
	byRank := map[int]txn.Step{}
	for _, a := range found {
		for _, w := range a.writes {
			w.Step.Soak = max(w.Step.Soak, byRank[w.Rank].Soak)
			byRank[w.Rank] = w.Step
		}
	}
	ranks := slices.Sorted(maps.Keys(byRank))
	for _, a := range found {
		place := map[string]int{}
		for i, w := range a.writes {
			place[w.Key] = i + 1
			a.target.Cell(w.Key).Step = slices.Index(ranks, w.Rank)
		}
		slices.SortStableFunc(a.target.Cells, func(x, y txn.Cell) int { return place[x.Key] - place[y.Key] })
	}
	var steps []txn.Step
	for _, rank := range ranks {
		steps = append(steps, byRank[rank])
	}
	return steps
}

// tooSlow finds a transaction that would be certain to run out of time.
func (e Engine) tooSlow(steps []txn.Step) string {
	left := e.Limits.Transaction
	for _, step := range steps {
		left -= 2 * step.Soak // after the canary, and after the rest
	}
	if left > 0 {
		return ""
	}
	return fmt.Sprintf("watching the cluster's health takes %s: raise the transaction's time-out above that", e.Limits.Transaction-left)
}
