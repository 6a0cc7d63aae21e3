package explain

import (
	"fmt"
	"slices"

	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/snapshot"
)

// action returns nil unless consolidation would take the node, alone or with others.
func (e *Explainer) action(node *snapshot.Node, alone simulate.Outcome) *Action {
	outcome, what := alone, "it"
	if search := e.sim.MultiNode(); slices.Contains(search.Order[:search.Found.Size], node) {
		outcome, what = search.Found.Outcome, "it and "+count(search.Found.Size-1, "other node")
	}
	switch outcome.Verdict {
	case simulate.Delete:
		return &Action{Method: Consolidation, Message: fmt.Sprintf("deletes %s, because the Pods fit elsewhere", what)}
	case simulate.Replace:
		option := outcome.Launches[0].Option
		return &Action{Method: Consolidation, Replace: true, Message: fmt.Sprintf("replaces %s, at %s, with one %s of NodePool %s at %s",
			what, money(outcome.Cost), option.InstanceType, option.Pool, money(option.Price))}
	}
	return nil
}

// simulated says why the node is not deleted, and then why it is not replaced. To lift either is enough.
func (e *Explainer) simulated(node *snapshot.Node, outcome simulate.Outcome) []Reason {
	var reasons []Reason
	for _, refusal := range outcome.Refusals {
		reasons = append(reasons, noRoom(refusal))
	}
	switch outcome.Verdict {
	case simulate.PodsDoNotFit:
		return append(reasons, e.stranded(outcome)...)
	case simulate.SeveralLaunches:
		return append(reasons, severalLaunches(outcome))
	}
	return append(reasons, e.price(node, outcome))
}

func noRoom(refusal simulate.Refusal) Reason {
	pod := refusal.Pod.Key()
	r := Reason{
		Step: Simulation, Kind: NoRoom, Pods: []string{pod},
		Message: fmt.Sprintf("Pod %s fits on no other node, so the node cannot just be deleted.", pod),
		Remedy:  "Lower the Pod's requests if it uses less, or free room on another node.",
	}
	if len(refusal.Obstacles) == 0 {
		r.Details, r.Remedy = []string{"There is no other node."}, "The Pod needs a node for as long as it runs."
		return r
	}
	for _, obstacle := range refusal.Obstacles {
		where := obstacle.Node
		if obstacle.Nodes > 1 {
			where += fmt.Sprintf(" (%d more like it)", obstacle.Nodes-1)
		}
		r.Details = append(r.Details, fmt.Sprintf("On %s it %s.", where, obstacle.Message))
	}
	switch nearest := refusal.Obstacles[0]; {
	case nearest.Preferred:
		r.Kind, r.Message = Preference, fmt.Sprintf("Pod %s would fit on another node but for a preference, which Karpenter enforces while a new node can meet it.", pod)
		r.Remedy = "Drop the preference, or run Karpenter with PREFERENCE_POLICY=Ignore."
	case nearest.Kind != fit.Resources:
		r.Kind, r.Remedy = lifting(nearest.Kind)
	}
	return r
}

// lifting returns how to let a Pod onto a node that it is kept off.
func lifting(obstacle fit.Kind) (Kind, string) {
	switch obstacle {
	case simulate.Unsettled:
		return RoomUnavailable, "Wait for that node's consolidateAfter to pass, or shorten it."
	case simulate.OutOfService, fit.Cordoned:
		return RoomUnavailable, "Bring that node back into service."
	case fit.TopologySpread:
		return Topology, "Raise the Pod's maxSkew, or drop the constraint. ScheduleAnyway does not help: Karpenter enforces it too."
	case fit.PodAntiAffinity:
		return Topology, "Run fewer replicas, or replace the anti-affinity with a topology spread whose maxSkew is above 1."
	case fit.PodAffinity:
		return Topology, "Widen the topologyKey of the Pod's affinity, or drop it."
	case fit.HostPort:
		return Topology, "Reach the Pod through a Service instead of a host port."
	case fit.VolumeLimit:
		return NoRoom, "Use instance types that can attach more volumes."
	case fit.VolumeZone:
		return Topology, "The Pod must stay within reach of its volume. Move the data, or let the pool launch nodes there."
	case fit.Taint:
		return NoRoom, "Give the Pod a toleration for the other nodes' taint."
	}
	return NoRoom, "Loosen the Pod's node selector or node affinity."
}

// stranded words the Pods for which no node can be launched either.
func (e *Explainer) stranded(outcome simulate.Outcome) []Reason {
	r := Reason{
		Step: Simulation, Kind: Kind(simulate.PodsDoNotFit), Pods: keys(outcome.Stranded),
		Message: fmt.Sprintf("No pool can launch a node for %s.", list(keys(outcome.Stranded))),
		Remedy:  "Make the Pod's constraints and one pool's requirements and taints agree.",
	}
	first := outcome.Stranded[0]
	for _, pool := range outcome.PoolRefusals {
		own := pool.Pool == e.snap.Node(first.Node).Pool()
		// Other pools that merely do not select the Pod would drown the one that matters.
		if own || pool.Kind != fit.NodeSelector && pool.Kind != fit.Taint && pool.Kind != simulate.NotLaunching {
			r.Details = append(r.Details, fmt.Sprintf("In NodePool %s, %s %s.", pool.Pool, first.Key(), pool.Message))
		}
		if remedy := poolRemedy(pool.Kind); own && remedy != "" {
			r.Remedy = fmt.Sprintf(remedy, pool.Pool)
		}
	}
	return []Reason{r}
}

func poolRemedy(obstacle fit.Kind) string {
	switch obstacle {
	case simulate.Limits:
		return "Raise the limits of NodePool %s."
	case fit.Resources:
		return "Let NodePool %s use larger instance types, or lower the Pod's requests."
	case simulate.NoOptions:
		return "Widen the requirements of NodePool %s, or use a catalog that has its instance types and labels."
	case simulate.NotLaunching:
		return "Get NodePool %s Ready: see its conditions and those of its NodeClass."
	}
	return ""
}

func severalLaunches(outcome simulate.Outcome) Reason {
	r := Reason{
		Step: Simulation, Kind: Kind(simulate.SeveralLaunches),
		Message: fmt.Sprintf("The Pods need %d new nodes, and consolidation launches one at most.", len(outcome.Launches)),
		Remedy:  "Let the pool use a type that holds them all, or run `belay plan`, which can replace one node with several.",
	}
	for _, launch := range outcome.Launches {
		r.Details = append(r.Details, fmt.Sprintf("One %s of NodePool %s for %s.", launch.Option.InstanceType, launch.Pool, list(keys(launch.Pods))))
	}
	return r
}
