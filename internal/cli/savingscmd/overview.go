package savingscmd

import (
	"cmp"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/savings"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// overview is what `belay status` shows.
type overview struct {
	At     time.Time `json:"at"`
	Brakes []brake   `json:"brakes"`
	Pools  []pool    `json:"pools"`
	// Open are the Moves that have not finished, oldest first. Recent are those that have, newest first.
	Open   []moveLine `json:"moves"`
	Recent []moveLine `json:"recent"`
}

type brake struct {
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"`
}

type pool struct {
	Name          string               `json:"name"`
	Nodes         int                  `json:"nodes"`
	Rotation      *rotationStatus      `json:"rotation,omitempty"`
	Consolidation *consolidationStatus `json:"consolidation,omitempty"`
	Notes         []string             `json:"notes,omitempty"`
}

type rotationStatus struct {
	Policy string `json:"policy"`
	Due    int    `json:"due"`
	// Window is the open one, or else the next. It is nil if none comes, or the policy cannot be used.
	Window *window.Interval `json:"window,omitempty"`
}

type consolidationStatus struct {
	Policy          string                      `json:"policy"`
	Mode            v1alpha1.ConsolidationMode  `json:"mode"`
	State           v1alpha1.ConsolidationState `json:"state,omitempty"`
	Window          *window.Interval            `json:"window,omitempty"`
	SavingAvailable string                      `json:"savingAvailable,omitempty"`
	SavingRealised  string                      `json:"savingRealised,omitempty"`
}

type moveLine struct {
	Name     string              `json:"name"`
	Reason   v1alpha1.MoveReason `json:"reason"`
	Pools    []string            `json:"pools"`
	Phase    v1alpha1.MovePhase  `json:"phase"`
	Cause    v1alpha1.MoveCause  `json:"cause,omitempty"`
	Progress string              `json:"progress,omitempty"`
	Message  string              `json:"message,omitempty"`
	// At is when the Move ended or, until then, when it was created.
	At time.Time `json:"at"`
}

func overviewOf(snap *snapshot.Snapshot, now time.Time, recent int) overview {
	view := overview{At: now, Brakes: []brake{}, Pools: []pool{}, Open: []moveLine{}, Recent: []moveLine{}}
	for _, b := range snap.Brakes {
		view.Brakes = append(view.Brakes, brake{b.Name, b.Spec.Reason})
	}
	for _, nodePool := range snap.Pools {
		p := pool{Name: nodePool.Name, Nodes: len(snap.PoolNodes(nodePool.Name))}
		p.note("", window.Freeze(nodePool.Annotations, now).Message)
		if message, halted := rotation.Halt(nodePool); halted {
			p.note("", message)
		}
		p.addRotation(rotation.PoolOf(snap, nodePool, now), now)
		p.addConsolidation(snap, nodePool, now)
		view.Pools = append(view.Pools, p)
	}
	for _, move := range snap.Moves {
		line := moveLine{
			Name: move.Name, Reason: cmp.Or(move.Spec.Reason, v1alpha1.ReasonManual), Pools: append([]string{}, savings.PoolsOf(snap, move)...),
			Phase: move.Status.Phase, Cause: move.Status.Cause, Progress: move.Status.Progress, Message: move.Status.Message, At: move.CreationTimestamp.UTC(),
		}
		if move.Status.FinishedAt != nil {
			line.At = move.Status.FinishedAt.UTC()
		}
		if line.Phase.Finished() {
			view.Recent = append(view.Recent, line)
		} else {
			view.Open = append(view.Open, line)
		}
	}
	slices.SortStableFunc(view.Open, func(a, b moveLine) int { return a.At.Compare(b.At) })
	slices.SortStableFunc(view.Recent, func(a, b moveLine) int { return b.At.Compare(a.At) })
	view.Recent = view.Recent[:min(recent, len(view.Recent))]
	return view
}

func (p *pool) note(prefix, text string) {
	if text != "" {
		p.Notes = append(p.Notes, prefix+strings.ReplaceAll(text, "\n", "; "))
	}
}

func nextWindow(schedule *window.Schedule, now time.Time) *window.Interval {
	if next, ok := schedule.Next(now); ok {
		return &window.Interval{Start: next.Start.In(schedule.Zone()), End: next.End.In(schedule.Zone())}
	}
	return nil
}

func (p *pool) addRotation(rotating *rotation.Pool, now time.Time) {
	if rotating == nil {
		return
	}
	p.Rotation = &rotationStatus{Policy: strings.Join(rotating.PolicyNames(), ",")}
	if rotating.Policy == nil {
		p.note("rotation: ", rotating.Problem)
		return
	}
	p.Rotation.Due, p.Rotation.Window = rotating.Candidates(now), nextWindow(rotating.Policy.Schedule, now)
	for _, status := range rotating.Policy.Source.Status.Pools {
		if status.Name == p.Name && p.Rotation.Due > 0 {
			for _, reason := range status.Waiting {
				p.note("rotation: ", reason.Message)
			}
		}
	}
}

func (p *pool) addConsolidation(snap *snapshot.Snapshot, nodePool *karpv1.NodePool, now time.Time) {
	const prefix = "consolidation: "
	governors := savings.Governors(snap, nodePool)
	if len(governors) == 0 {
		return
	}
	policy := governors[0]
	settings, err := savings.SettingsOf(policy)
	p.Consolidation = &consolidationStatus{Policy: policy.Name, Mode: settings.Mode}
	for _, other := range governors[1:] {
		p.Consolidation.Policy += "," + other.Name
	}
	if err == nil && len(governors) == 1 {
		p.Consolidation.Window = nextWindow(settings.Schedule, now)
	}
	i := slices.IndexFunc(policy.Status.Pools, func(status v1alpha1.ConsolidationPoolStatus) bool { return status.Name == p.Name })
	if i < 0 || policy.Status.ObservedGeneration != policy.Generation {
		p.note(prefix, "the operator has not reported on this policy as it is now")
		return
	}
	status := policy.Status.Pools[i]
	p.Consolidation.State, p.Consolidation.SavingAvailable, p.Consolidation.SavingRealised = status.State, status.SavingAvailable, status.SavingRealised
	if status.State == v1alpha1.PoolWaiting || status.State == v1alpha1.PoolStopped ||
		status.State == v1alpha1.PoolSettled && status.Message != savings.NothingFound {
		p.note(prefix, status.Message)
	}
	p.note("fallback nodes: ", status.Fallback)
	for _, condition := range policy.Status.Conditions {
		if condition.Type == v1alpha1.ConsolidationPricesCurrent && condition.Reason != string(savings.PricesCurrent) {
			p.note(prefix, condition.Message)
		}
	}
}
