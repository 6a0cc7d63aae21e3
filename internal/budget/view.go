package budget

import (
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// View is one pool's budgets at one moment, and in the week around it.
type View struct {
	Pool    *karpv1.NodePool
	Budgets Set
	// Week runs from Monday to Monday in the zone of the moment.
	Week window.Interval
	// Reasons follows the order of the package's Reasons.
	Reasons []ReasonView
}

// ReasonView is the part of a View for one reason.
type ReasonView struct {
	Reason karpv1.DisruptionReason
	// Applies is false if the pool's settings rule the reason out anyway.
	Applies bool
	// Allowance is the arithmetic at the moment, and Binding the budget behind it, or nil.
	karpenter.Allowance
	Binding *Budget
	// Until is when another budget takes over. It is zero if none does.
	Until time.Time
	// Week covers the whole of the View's week.
	Week []Stretch
}

// Look returns the view of a pool with the nodes that the snapshot gives it.
func Look(snap *snapshot.Snapshot, pool *karpv1.NodePool, at time.Time) View {
	return look(pool, at, func(reason karpv1.DisruptionReason) karpenter.Allowance {
		return karpenter.Budget(snap, pool, reason, at)
	})
}

// Suppose returns the view of a pool as if it had so many nodes, all of them Ready.
func Suppose(nodes int, pool *karpv1.NodePool, at time.Time) View {
	return look(pool, at, func(reason karpv1.DisruptionReason) karpenter.Allowance {
		return karpenter.Allowance{Nodes: nodes, Allowed: pool.MustGetAllowedDisruptions(karpenter.ClockAt(at), nodes, reason)}
	})
}

func look(pool *karpv1.NodePool, at time.Time, allowance func(karpv1.DisruptionReason) karpenter.Allowance) View {
	view := View{Pool: pool, Budgets: Of(pool), Week: WeekOf(at)}
	for _, reason := range Reasons {
		r := ReasonView{Reason: reason, Applies: Applies(pool, reason), Allowance: allowance(reason)}
		ahead := view.Budgets.Ahead(reason, r.Nodes, at)
		r.Binding, r.Week = ahead[0].Binding, view.Budgets.Timeline(reason, r.Nodes, view.Week)
		if len(ahead) > 1 {
			r.Until = ahead[0].End.In(at.Location())
		}
		view.Reasons = append(view.Reasons, r)
	}
	return view
}
