package move

import (
	"slices"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
)

const (
	// historyAge covers a weekly window.
	historyAge = 8 * 24 * time.Hour
	// historyLength bounds the history of a busy cluster, but never below leastHistory, which policies read for
	// their cooldowns and back-offs.
	historyLength = 500
	leastHistory  = 25 * time.Hour
)

// Outdated returns the finished Moves that have been kept long enough.
func Outdated(moves []*v1alpha1.Move, now time.Time) []*v1alpha1.Move {
	finished := slices.DeleteFunc(slices.Clone(moves), func(m *v1alpha1.Move) bool { return m.Status.FinishedAt == nil })
	slices.SortStableFunc(finished, func(a, b *v1alpha1.Move) int { return b.Status.FinishedAt.Compare(a.Status.FinishedAt.Time) })
	for i, move := range finished {
		if age := now.Sub(move.Status.FinishedAt.Time); age > historyAge || i >= historyLength && age > leastHistory {
			return finished[i:]
		}
	}
	return nil
}
