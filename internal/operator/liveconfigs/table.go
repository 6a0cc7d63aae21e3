package liveconfigs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// formatVersion rises when an older release would misread a status. Every release reads all earlier versions.
const formatVersion = 1

// Rows name their Pods where that is short enough: in a small table, and for the odd ones out in a large one.
const (
	smallTable = 20
	smallRow   = 3
)

// rowKey is what Pods must agree on to share a row.
type rowKey struct {
	txn.Cell
	order int
}

// group returns the indexes of the Pods in each row, and the rows in order of first appearance.
func group(targets []txn.Target, keyOf func(txn.Cell, int) rowKey) ([]rowKey, map[rowKey][]int) {
	var keys []rowKey
	members := map[rowKey][]int{}
	for i, t := range targets {
		for order, c := range t.Cells {
			key := keyOf(c, order)
			if members[key] == nil {
				keys = append(keys, key)
			}
			members[key] = append(members[key], i)
		}
	}
	return keys, members
}

func tableOf(targets []txn.Target) v1alpha1.ConfigTable {
	var table v1alpha1.ConfigTable
	for _, t := range targets {
		table.Pods = append(table.Pods, v1alpha1.ConfigPod{
			Name: t.Name, UID: types.UID(t.UID), Port: int32(t.Port), Process: t.Process.ID, Started: t.Process.Started,
			Restarted: t.Restarted, Gone: t.Gone, Problem: t.Problem,
		})
	}
	keys, members := group(targets, func(c txn.Cell, order int) rowKey { return rowKey{c, order} })
	slices.SortStableFunc(keys, func(a, b rowKey) int { return strings.Compare(a.Key, b.Key) })
	for _, key := range keys {
		row := v1alpha1.ConfigRow{
			Key: key.Key, Old: key.Old, Wanted: key.Wanted, Observed: key.Observed, State: string(key.State),
			Release: key.Release, Step: int32(key.Step), Order: int32(key.order),
		}
		if indexes := members[key]; len(targets) > smallTable && len(indexes) > smallRow {
			row.PodIndexes = formatRanges(indexes)
		} else {
			for _, i := range indexes {
				row.Pods = append(row.Pods, targets[i].Name)
			}
		}
		table.Settings = append(table.Settings, row)
	}
	return table
}

func targetsOf(table v1alpha1.ConfigTable) ([]txn.Target, error) {
	var targets []txn.Target
	for _, pod := range table.Pods {
		targets = append(targets, txn.Target{
			Name: pod.Name, UID: string(pod.UID), Port: int(pod.Port), Process: txn.Process{ID: pod.Process, Started: pod.Started},
			Restarted: pod.Restarted, Gone: pod.Gone, Problem: pod.Problem,
		})
	}
	rows := slices.Clone(table.Settings)
	slices.SortStableFunc(rows, func(a, b v1alpha1.ConfigRow) int { return cmp.Compare(a.Order, b.Order) })
	for _, row := range rows {
		indexes, err := membersOf(row, table.Pods)
		if err != nil {
			return nil, fmt.Errorf("the row of %s: %w", row.Key, err)
		}
		for _, i := range indexes {
			targets[i].Cells = append(targets[i].Cells, txn.Cell{
				Key: row.Key, Old: row.Old, Wanted: row.Wanted, Observed: row.Observed, State: txn.State(row.State),
				Release: row.Release, Step: int(row.Step),
			})
		}
	}
	return targets, nil
}

func membersOf(row v1alpha1.ConfigRow, pods []v1alpha1.ConfigPod) ([]int, error) {
	var indexes []int
	for _, name := range row.Pods {
		i := slices.IndexFunc(pods, func(pod v1alpha1.ConfigPod) bool { return pod.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no Pod %s in the table", name)
		}
		indexes = append(indexes, i)
	}
	for part := range strings.FieldsFuncSeq(row.PodIndexes, func(r rune) bool { return r == ',' }) {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr != nil || lastErr != nil || first > last || last >= len(pods) {
			return nil, fmt.Errorf("%q is not a range of the table's Pods", part)
		}
		for i := first; i <= last; i++ {
			indexes = append(indexes, i)
		}
	}
	return indexes, nil
}

// formatRanges writes rising numbers as 0-17,19.
func formatRanges(indexes []int) string {
	var parts []string
	for start, end := 0, 1; start < len(indexes); start, end = end, end+1 {
		for end < len(indexes) && indexes[end] == indexes[end-1]+1 {
			end++
		}
		part := strconv.Itoa(indexes[start])
		if end-start > 1 {
			part += "-" + strconv.Itoa(indexes[end-1])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// withRecord returns the transaction with a record's progress, keeping its id and intent.
func withRecord(t v1alpha1.ConfigTransaction, r txn.Record) *v1alpha1.ConfigTransaction {
	t.Repair, t.Phase, t.Cause, t.Interrupted = r.Repair, v1alpha1.LiveConfigPhase(r.Phase), r.Cause, r.Interrupted
	t.Step, t.Stage, t.Resumes, t.ConfigTable = int32(r.Step), string(r.Stage), int32(r.Resumes), bounded(r.Targets)
	t.Steps, t.Deadline = nil, nil
	for _, step := range r.Steps {
		t.Steps = append(t.Steps, v1alpha1.ConfigStep{Lockstep: step.Lockstep, Together: step.Together, Soak: metav1.Duration{Duration: step.Soak}})
	}
	if !r.Deadline.IsZero() {
		t.Deadline = new(metav1.NewMicroTime(r.Deadline.Truncate(time.Microsecond)))
	}
	return &t
}

func recordOf(t *v1alpha1.ConfigTransaction) (txn.Record, error) {
	r := txn.Record{
		Repair: t.Repair, Phase: txn.Phase(t.Phase), Cause: t.Cause, Interrupted: t.Interrupted,
		Step: int(t.Step), Stage: txn.Stage(t.Stage), Resumes: int(t.Resumes),
	}
	for _, step := range t.Steps {
		r.Steps = append(r.Steps, txn.Step{Lockstep: step.Lockstep, Together: step.Together, Soak: step.Soak.Duration})
	}
	if t.Deadline != nil {
		r.Deadline = t.Deadline.Time
	}
	var err error
	r.Targets, err = targetsOf(t.ConfigTable)
	return r, err
}
