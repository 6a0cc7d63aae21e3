package liveconfigs

import (
	"slices"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// The live table is the memory between transactions. For each Pod it holds the process that was
// given the committed values and, as each cell's Old, the value from before Belay first set the key.

// entryFor returns the Pod's entry, or a blank one.
func entryFor(live []txn.Target, pod txn.Target) txn.Target {
	if i := slices.IndexFunc(live, func(t txn.Target) bool { return t.UID == pod.UID }); i >= 0 {
		return live[i]
	}
	return txn.Target{Name: pod.Name, UID: pod.UID, Port: pod.Port}
}

// withEntry returns the table with this entry, in place of any other of its name.
func withEntry(live []txn.Target, entry txn.Target) []txn.Target {
	live = slices.DeleteFunc(slices.Clone(live), func(t txn.Target) bool { return t.Name == entry.Name })
	live = append(live, entry)
	slices.SortFunc(live, func(a, b txn.Target) int { return strings.Compare(a.Name, b.Name) })
	return live
}

// afterCommit returns the table once a record is committed.
func afterCommit(live []txn.Target, record txn.Record, dialect liveconfig.Dialect) []txn.Target {
	if record.Repair {
		t := record.Targets[0]
		return withEntry(live, committedEntry(entryFor(live, t), t, dialect))
	}
	next := make([]txn.Target, len(record.Targets))
	for i, t := range record.Targets {
		next[i] = committedEntry(entryFor(live, t), t, dialect)
	}
	return next
}

func committedEntry(before, t txn.Target, dialect liveconfig.Dialect) txn.Target {
	entry := txn.Target{Name: t.Name, UID: t.UID, Port: t.Port, Process: t.Process}
	// An entry without a process has cells only from an abandoned transaction.
	restarted := before.Restarted || before.Process != txn.Process{} && !t.Process.Continues(before.Process)
	for _, c := range t.Cells {
		if c.Release {
			continue
		}
		// After a restart the config file has spoken again, unless it now holds Belay's own value.
		if earlier := before.Cell(c.Key); earlier != nil && (!restarted || dialect.Same(c.Key, earlier.Wanted, c.Old)) {
			c.Old = earlier.Old
		}
		if c.State != txn.Drifted {
			c.State = txn.Applied
		}
		c.Step = 0
		entry.Cells = append(entry.Cells, c)
	}
	slices.SortFunc(entry.Cells, func(a, b txn.Cell) int { return strings.Compare(a.Key, b.Key) })
	return entry
}

// afterAbandon keeps the old values of keys that an abandoned transaction set for the first
// time. The next edit would otherwise take half-applied values for the original ones.
func afterAbandon(live []txn.Target, record txn.Record) []txn.Target {
	for _, t := range record.Targets {
		if t.Gone {
			continue
		}
		entry := entryFor(live, t)
		entry.Cells = slices.Clone(entry.Cells)
		for _, c := range t.Cells {
			if entry.Cell(c.Key) == nil {
				entry.Cells = append(entry.Cells, txn.Cell{Key: c.Key, Old: c.Old, Wanted: c.Old, Observed: c.Observed, State: txn.Unknown})
			}
		}
		live = withEntry(live, entry)
	}
	return live
}

// behind reports whether a Pod has yet to be given the committed values.
func behind(t txn.Target) bool { return t.Restarted || t.Process == txn.Process{} }

// handEdit returns a cell that someone changed, or nil.
func handEdit(t txn.Target) *txn.Cell {
	if i := slices.IndexFunc(t.Cells, func(c txn.Cell) bool { return c.State == txn.Drifted }); i >= 0 && !behind(t) {
		return &t.Cells[i]
	}
	return nil
}
