package liveconfigs

import (
	"encoding/json"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// maxTableBytes leaves room in etcd's 1.5 MiB for both tables, the spec and its copies.
const maxTableBytes = 640 << 10

const tooLarge = "the journal would not fit in one object: there are too many Pods, or too many keys whose old values differ from Pod to Pod; split them over several LiveConfigs"

// fits reports whether the targets' table stays within maxTableBytes whatever befalls them, once
// bounded has dropped the observed values. A journal that cannot be saved half-way must not be begun.
func fits(targets []txn.Target) bool {
	const (
		podFields = 220 // a Pod's JSON, without its name and problem
		rowFields = 120 // a row's JSON, without its texts
		perIndex  = 4
	)
	size, longestName := 0, 0
	for _, t := range targets {
		size += podFields + len(t.Name) + liveconfig.MaxProblemLength
		longestName = max(longestName, len(t.Name)+3)
	}
	keys, members := group(targets, func(c txn.Cell, order int) rowKey {
		c.Observed, c.State = "", ""
		return rowKey{c, order}
	})
	for _, key := range keys {
		pods := len(members[key])
		rows, named := min(pods, len(txn.States)), pods
		if len(targets) > smallTable {
			named = min(pods, rows*smallRow)
		}
		size += rows*(rowFields+encodedSize([]string{key.Key, key.Old, key.Wanted})) + named*longestName + pods*perIndex
	}
	return size <= maxTableBytes
}

// bounded returns the targets' table. If it is too large, the observed values go, which no
// decision needs.
func bounded(targets []txn.Target) v1alpha1.ConfigTable {
	table := tableOf(targets)
	if encodedSize(table) <= maxTableBytes {
		return table
	}
	targets = txn.Record{Targets: targets}.Clone().Targets
	for _, t := range targets {
		for i := range t.Cells {
			t.Cells[i].Observed = ""
		}
	}
	return tableOf(targets)
}

func encodedSize[T any](value T) int {
	encoded, _ := json.Marshal(value) // strings and numbers always encode
	return len(encoded)
}
