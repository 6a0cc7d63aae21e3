package rotation

import (
	"cmp"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/window"
)

// Node is one node of a governed pool, as rotation sees it. A zero time means never.
type Node struct {
	// Name is the Node's name, or the NodeClaim's while there is no Node.
	Name  string
	Claim string
	Lead  Lead
	Born  time.Time
	// Expires is when Karpenter takes the node.
	Expires time.Time
	// Due is when its age makes it due.
	Due time.Time
	// Drifted says that it is due now, because Karpenter has marked it Drifted and the policy rotates such nodes.
	Drifted bool
	// OptedOut says that a person has put do-not-disrupt on it.
	OptedOut bool
	// Rotating is the mode of the rotation under way, or empty.
	Rotating v1alpha1.MoveMode
	// Failures counts its failed rotations, and RetryAt ends the back-off after the last one.
	Failures int
	RetryAt  time.Time
	// Emptied says that a Partial Move has already taken the Pods that can move.
	Emptied bool
	// LastWindow is the last one that leaves time for a whole rotation before the node expires.
	LastWindow window.Interval
	// Fallback is the time in which the forceful fallback may take the node.
	Fallback window.Interval
}

// NewNode lays out the life of a node that is born in the pool at this time.
func (p *Pool) NewNode(name string, born time.Time, lifetime Lifetime) *Node {
	node := &Node{Name: name, Claim: name, Born: born, Lead: p.Policy.lead(lifetime, p.Cadence.Period)}
	if node.Lead.ByAge {
		node.Due = born.Add(max(0, node.Lead.Age))
	}
	if !lifetime.Expires {
		return node
	}
	node.Expires = born.Add(lifetime.ExpireAfter)
	lastStart := node.Expires.Add(-node.Lead.Bound)

	// The age threshold assumes ordinary weeks. Where exclusions or a change of
	// clocks take windows away, the node is due at the first of its real chances.
	// A window that was open at its birth does not count, or each new node
	// would be due at once.
	for _, chance := range p.chances(min(p.Policy.Chances, node.Lead.Chances), born, lastStart) {
		if chance.Start.After(born) {
			node.Due = earlier(node.Due, chance.Start)
			break
		}
	}
	node.LastWindow = window.Interval{Start: born, End: born}
	if last := p.chances(1, born, lastStart); len(last) > 0 {
		node.LastWindow = last[0]
	}
	if p.Policy.forceful() {
		node.Fallback = p.fallback(node, lastStart)
	}
	return node
}

// chances gives the last n windows that open between from and to.
func (p *Pool) chances(n int, from, to time.Time) []window.Interval {
	schedule := p.Policy.Schedule
	if n < 1 {
		return nil
	}
	if !p.Cadence.AlwaysOpen {
		return schedule.Last(n, from, to)
	}
	// With no openings to count, a chance is one period; or, ahead of an exclusion, one day.
	if schedule.Open(to) {
		return []window.Interval{{Start: to.Add(-periods(n, p.Cadence.Period)), End: to}}
	}
	last := schedule.Last(1, from, to)
	if len(last) > 0 {
		last[0].Start = later(last[0].Start, last[0].End.AddDate(0, 0, -n))
	}
	return last
}

// fallback begins when too little time is left for a rotation: either before
// the node expires, or before the last window that it will see closes.
func (p *Pool) fallback(node *Node, lastStart time.Time) window.Interval {
	last := p.Policy.Schedule.Last(1, node.Born, node.Expires)
	if len(last) == 0 {
		return window.Interval{}
	}
	closing := last[0].End.Add(-min(node.Lead.Drain, last[0].Length()/4))
	return window.Interval{Start: earlier(later(lastStart, last[0].Start), closing), End: last[0].End}
}

// IsDue reports whether the node should be rotated.
func (n *Node) IsDue(now time.Time) bool { return n.Drifted || reached(n.Due, now) }

// Candidate reports whether the node is due and waits for its turn.
func (n *Node) Candidate(now time.Time) bool { return n.IsDue(now) && n.Rotating == "" && !n.OptedOut }

// NearExpiry reports whether the node's last window is the next one, is less
// than a day away, or has begun.
func (p *Pool) NearExpiry(node *Node, now time.Time) bool {
	return !node.Expires.IsZero() && reached(node.LastWindow.Start.Add(-max(p.Cadence.Period, day)), now)
}

// dueSoon reports whether Pods that moved to the node would have to leave it again almost at once.
func (n *Node) dueSoon(now time.Time) bool {
	return n.IsDue(now.Add(min(n.Lead.Estimate(), n.Due.Sub(n.Born).Abs()/10)))
}

// Compare puts the more urgent node first: the earlier expiry, unless the
// policy has an explicit age, then the older, then by name.
func (p *Policy) Compare(a, b *Node) int {
	byExpiry := 0
	if p.Age == 0 {
		byExpiry = CompareDeadlines(a.Expires, b.Expires)
	}
	return cmp.Or(byExpiry, a.Born.Compare(b.Born), cmp.Compare(a.Claim, b.Claim))
}

// CompareDeadlines orders times among which zero means never.
func CompareDeadlines(a, b time.Time) int {
	if a.IsZero() || b.IsZero() {
		return b.Compare(a)
	}
	return a.Compare(b)
}

func reached(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

func earlier(a, b time.Time) time.Time {
	if CompareDeadlines(b, a) < 0 {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func midpoint(i window.Interval) time.Time {
	if i.Start.IsZero() {
		return i.Start
	}
	return i.Start.Add(i.Length() / 2)
}
