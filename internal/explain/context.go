package explain

import (
	"fmt"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// maxEvents is how many of an object's latest Events are shown.
const maxEvents = 5

func (e *Explainer) rotation(node *snapshot.Node) Rotation {
	pools := e.forecasts()
	i := slices.IndexFunc(pools, func(p forecast.Pool) bool { return p.Today.Name() == node.Pool() })
	if i < 0 || node.Claim == nil {
		return Rotation{Message: "No RotationPolicy covers it."}
	}
	pool := pools[i]
	switch life := pool.Life(node.Name); {
	case pool.Today.Policy == nil:
		return Rotation{Message: "Belay does not rotate it. " + sentence(pool.Today.Problem)}
	case life == nil:
		return Rotation{Message: "Belay does not rotate it."}
	case life.Fate == forecast.Rotated:
		return Rotation{life.Start, "Belay rotates it at about " + e.when(life.Start) + "."}
	case life.Fate == forecast.Forced:
		return Rotation{life.Start, "Belay's forceful fallback takes it at about " + e.when(life.Start) + ". " + sentence(life.Why)}
	case life.Fate == forecast.Expires:
		return Rotation{Message: "It expires before Belay can rotate it. " + sentence(life.Why)}
	default:
		return Rotation{Message: "Belay does not rotate it before " + e.when(pool.Until) + ". " + sentence(life.Why)}
	}
}

// notes are things that are not reasons, though they may look like one or make the answer less sure.
func (e *Explainer) notes(node *snapshot.Node) []string {
	if node.Claim == nil {
		return nil
	}
	var notes []string
	if node.Cordoned && node.Move() == "" {
		notes = append(notes, "A cordon neither keeps a node nor makes Karpenter remove it.")
	}
	if node.Claim.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" && !karpenter.Protected(node) {
		notes = append(notes, "The NodeClaim has do-not-disrupt, which does nothing there. Karpenter reads it from the Node.")
	}
	var unjudged, ownerless []*snapshot.Pod
	for _, pod := range simulate.Reschedulable(node) {
		if slices.ContainsFunc(fit.Immovable(e.snap, pod), func(r fit.Reason) bool { return r.Kind == fit.Unknown }) {
			unjudged = append(unjudged, pod)
		}
		if pod.Owner.Kind == "" {
			ownerless = append(ownerless, pod)
		}
	}
	if len(unjudged) > 0 {
		notes = append(notes, fmt.Sprintf("The simulation cannot judge every constraint of %s: the first %s.", list(keys(unjudged)), fit.Immovable(e.snap, unjudged[0])[0]))
	}
	if len(ownerless) > 0 {
		notes = append(notes, fmt.Sprintf("Karpenter evicts Pods without an owner like any other, and nothing brings them back: %s.", list(keys(ownerless))))
	}
	return append(notes, e.caveats...)
}

func hasPending(snap *snapshot.Snapshot) bool {
	return slices.ContainsFunc(snap.Pods, func(pod *snapshot.Pod) bool { return pod.Unschedulable != "" && pod.Active() && !pod.Daemon() })
}

func caveats(snap *snapshot.Snapshot) []string {
	var notes []string
	if hasPending(snap) || slices.ContainsFunc(snap.Nodes, func(node *snapshot.Node) bool { return node.Deleting() && !simulate.Empty(node) }) {
		notes = append(notes, "Some Pods are pending or being drained. Karpenter adds them to its simulations, and may find less room than is shown here.")
	}
	var backlog int
	for _, node := range snap.Nodes {
		if drifted(node) && !node.Deleting() {
			backlog++
		}
	}
	if backlog > 1 {
		notes = append(notes, fmt.Sprintf("%d nodes have drifted. Karpenter consolidates only when it cannot replace one of them.", backlog))
	}
	return notes
}

type subject struct {
	kind snapshot.Kind
	name string
}

const (
	kindNodeClaim snapshot.Kind = "NodeClaim"
	kindNodePool  snapshot.Kind = "NodePool"
)

func eventsBySubject(snap *snapshot.Snapshot) map[subject][]Event {
	events := map[subject][]Event{}
	for _, event := range snap.Events {
		about := subject{event.Kind, event.Name}
		events[about] = append(events[about], Event{event.Time, event.Reason, event.Message})
	}
	return events
}

func (e *Explainer) eventsOf(node *snapshot.Node) []Event {
	events := e.events[subject{snapshot.KindNode, node.Name}]
	if node.Claim != nil {
		events = slices.Concat(events, e.events[subject{kindNodeClaim, node.Claim.Name}])
	}
	return latest(events)
}

// latest returns the newest Events, newest first. Karpenter says most things twice, of a Node and of its NodeClaim.
func latest(all []Event) []Event {
	var kept []Event
	for _, event := range slices.SortedStableFunc(slices.Values(all), func(a, b Event) int { return b.Time.Compare(a.Time) }) {
		if len(kept) < maxEvents && !slices.ContainsFunc(kept, func(k Event) bool { return k.Message == event.Message }) {
			kept = append(kept, event)
		}
	}
	return kept
}
