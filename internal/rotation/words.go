package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
)

// When writes a time as the policy's author reads it: in the zone of the first window.
func (p *Pool) When(t time.Time) string {
	layout := "Mon 2006-01-02 15:04 MST"
	if t.Second() != 0 {
		layout = "Mon 2006-01-02 15:04:05 MST"
	}
	return t.In(p.Policy.Schedule.Zone()).Format(layout)
}

// Span writes a duration as a policy would, without the units that are zero: 26h30m.
func Span(d time.Duration) string {
	text := d.Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Reasons turns obstacles into one reason for each kind.
func Reasons(obstacles []move.Obstacle) []nrv1.Reason {
	var reasons []nrv1.Reason
	for rest := obstacles; len(rest) > 0; {
		kind := rest[0].Kind
		same := slices.DeleteFunc(slices.Clone(rest), func(o move.Obstacle) bool { return o.Kind != kind })
		rest = slices.DeleteFunc(slices.Clone(rest), func(o move.Obstacle) bool { return o.Kind == kind })
		reasons = append(reasons, nrv1.Reason{Reason: string(kind), Message: move.Describe(same)})
	}
	return reasons
}

// Excuses says why a node is passed over, given the obstacles that a Survey found for it.
func (p *Pool) Excuses(node *Node, obstacles []move.Obstacle, now time.Time) []nrv1.Reason {
	var reasons []nrv1.Reason
	if node.OptedOut {
		reasons = append(reasons, reason(string(move.NodeOptedOut), "node %s has the annotation %s", node.Name, karpv1.DoNotDisruptAnnotationKey))
	}
	if now.Before(node.RetryAt) {
		reasons = append(reasons, reason(WaitRetryBackoff, "node %s is tried again from %s, after failure %d", node.Name, p.When(node.RetryAt), node.Failures))
	}
	return append(reasons, Reasons(obstacles)...)
}

// firstExcuse says what holds the most urgent candidate back.
func (p *Pool) firstExcuse(passedOver []Blocked, now time.Time) string {
	node := p.Nodes[slices.IndexFunc(p.Nodes, func(n *Node) bool { return n.Candidate(now) })]
	if len(passedOver) > 0 && passedOver[0].Node == node {
		return move.Describe(passedOver[0].Obstacles)
	}
	return p.Excuses(node, nil, now)[0].Message
}

func (p *Pool) noneDue(now time.Time) nrv1.Reason {
	var next time.Time
	for _, node := range p.Nodes {
		if !node.IsDue(now) && !node.OptedOut {
			next = earlier(next, node.Due)
		}
	}
	if next.IsZero() {
		return reason(WaitNoEligible, "no node is waiting to be rotated")
	}
	return reason(WaitNoEligible, "no node is waiting to be rotated; the next is due %s", p.When(next))
}

func nodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}
