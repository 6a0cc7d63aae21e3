package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// eventRepeat is how long Karpenter waits before it says the same kind of thing about a node again.
const eventRepeat = 2 * time.Minute

// blockers returns what keeps the node from being a candidate at all.
func (e *Explainer) blockers(node *snapshot.Node, withPods bool) []Reason {
	var reasons []Reason
	for _, blocker := range karpenter.NodeBlockers(e.snap, node) {
		reasons = append(reasons, nodeBlocker(node, blocker))
	}
	if node.Claim == nil {
		return reasons
	}
	if withPods {
		reasons = append(reasons, e.podBlockers(node, Candidate)...)
	}
	return slices.Concat(reasons, e.nominated(node), e.halted)
}

func nodeBlocker(node *snapshot.Node, blocker karpenter.Blocker) Reason {
	r := Reason{Step: Candidate, Kind: Kind(blocker.Kind), Message: sentence(blocker.Message)}
	switch blocker.Kind {
	case karpenter.NotManaged:
		r.Remedy = "Remove it with whatever made it, such as its node group."
		if node.Pool() != "" {
			r.Remedy = "It has a NodePool's label. If the input is files, add the NodeClaims; otherwise drain and delete the node."
		}
	case karpenter.NotInitialized:
		r.Remedy = "Karpenter waits, without a limit, until the node is Ready, has lost its startup taints and offers its extended resources. Fix what is missing, or delete the NodeClaim."
		if c := karpenter.Condition(node.Claim.Status.Conditions, karpv1.ConditionTypeInitialized); c != nil && c.Message != "" {
			r.Details = []string{"The NodeClaim says: " + c.Message}
		}
	case karpenter.NodeDoNotDisrupt:
		r.Remedy, r.Command = "Remove the annotation.", shell("kubectl", "annotate", "node", node.Name, karpv1.DoNotDisruptAnnotationKey+"-")
		if move := node.Move(); move != "" && !karpenter.OptedOut(node) {
			r.Kind, r.Message = InMove, fmt.Sprintf("The Move %s protects the node while it hands Pods over to it.", move)
			r.Remedy, r.Command = "Wait: the Move removes its annotation when it ends.", ""
		}
	case karpenter.PoolMissing:
		r.Remedy = "Create the NodePool again, or delete the NodeClaim. If the input is files, add the NodePool."
	}
	return r
}

// podBlockers gives one reason for each PDB, and one for each protected Pod.
func (e *Explainer) podBlockers(node *snapshot.Node, step Step) []Reason {
	var reasons []Reason
	for _, blocker := range karpenter.Blockers(e.snap, node, e.now) {
		if blocker.Pod == nil {
			continue
		}
		var r Reason
		switch blocker.Kind {
		case karpenter.PodDoNotDisrupt:
			r = e.protectedPod(blocker)
		case karpenter.SeveralPDBs:
			r = severalPDBs(blocker.PDBs)
		default:
			r = exhaustedPDB(blocker.PDBs[0], blocker.Pod)
		}
		r.Step, r.Kind = step, Kind(blocker.Kind)
		i := slices.IndexFunc(reasons, func(other Reason) bool { return other.Message == r.Message })
		if i < 0 {
			i, reasons = len(reasons), append(reasons, r)
		}
		reasons[i].Pods = append(reasons[i].Pods, blocker.Pod.Key())
	}
	return reasons
}

func (e *Explainer) protectedPod(blocker karpenter.Blocker) Reason {
	pod := blocker.Pod
	r := Reason{
		Message: sentence(blocker.Message), Remedy: "Remove the annotation, or let the Pod finish.",
		Command: shell("kubectl", "annotate", "pod", "-n", pod.Namespace, pod.Name, karpv1.DoNotDisruptAnnotationKey+"-"),
	}
	if length, err := time.ParseDuration(pod.Annotations[karpv1.DoNotDisruptAnnotationKey]); err == nil && !pod.Started.IsZero() {
		r.Until = pod.Started.Add(length)
		r.Remedy = fmt.Sprintf("Wait until it runs out at %s, or remove the annotation.", e.when(r.Until))
	} else if pod.Replaceable() || pod.Owner.Kind == snapshot.KindDaemonSet {
		owner := e.snap.WorkloadOf(pod)
		r.Remedy = fmt.Sprintf("Remove the annotation. Its successor gets it again if the Pod template of %s %s has it.", owner.Kind, owner.Name)
	}
	return r
}

func severalPDBs(pdbs []*snapshot.PDB) Reason {
	names := make([]string, len(pdbs))
	for i, pdb := range pdbs {
		names[i] = pdb.Key()
	}
	return Reason{
		Message: fmt.Sprintf("The PDBs %s select the same Pods, and Kubernetes never evicts a Pod that has two.", list(names)),
		Remedy:  "Delete all but one of them, or narrow their selectors.",
	}
}

func exhaustedPDB(pdb *snapshot.PDB, pod *snapshot.Pod) Reason {
	status := pdb.Status
	r := Reason{Message: fmt.Sprintf("PDB %s allows no eviction: it wants %d of %s healthy, and has %d.",
		pdb.Key(), status.DesiredHealthy, count(int(status.ExpectedPods), "Pod"), status.CurrentHealthy)}
	switch {
	case status.ExpectedPods == 0 && pdb.UID == "":
		r.Message = fmt.Sprintf("PDB %s comes from a manifest, without the status that says how many evictions it allows, so it is taken to allow none.", pdb.Key())
		r.Remedy = "Give the PDB as the cluster has it, as `belay snapshot` saves it."
	case status.ExpectedPods == 0:
		r.Message = fmt.Sprintf("PDB %s allows no eviction: its status counts no Pods.", pdb.Key())
		r.Remedy = "See its conditions and Events. maxUnavailable and percentages work only for Pods whose owner can be scaled; give others a whole number in minAvailable."
	case status.DesiredHealthy >= status.ExpectedPods:
		r.Remedy = "It never will at this size. Give it maxUnavailable: 1, or add a replica if it has a whole number in minAvailable."
	case !pod.Ready():
		r.Remedy = "Get the unhealthy Pods Ready, or give the PDB unhealthyPodEvictionPolicy: AlwaysAllow so that they can be evicted."
	default:
		r.Remedy = "Get the unhealthy Pods Ready, or wait for the rollout or eviction under way."
	}
	return r
}

// nominated is the one reason that only an Event shows: Karpenter keeps nominations in memory.
func (e *Explainer) nominated(node *snapshot.Node) []Reason {
	for _, event := range e.eventsOf(node) {
		if strings.Contains(event.Message, "nominated for a pending pod") && e.now.Sub(event.Time) < eventRepeat && hasPending(e.snap) {
			return []Reason{{
				Step: Candidate, Kind: Nominated, Message: "Karpenter expects a pending Pod to land on the node, as it said at " + e.when(event.Time) + ".",
				Remedy: "Wait 20 s after the Pod is bound. If it stays pending, kube-scheduler sees an obstacle that Karpenter does not: read the Pod's Events.",
			}}
		}
	}
	return nil
}

func launchesPending(snap *snapshot.Snapshot) []Reason {
	var names []string
	for _, claim := range snap.Claims {
		if claim.Status.ProviderID == "" && snap.NodeOfClaim(claim.Name) == nil {
			names = append(names, claim.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Reason{{
		Step: Candidate, Kind: LaunchPending,
		Message: fmt.Sprintf("Karpenter pauses all disruption while a NodeClaim has not launched, and %s has not.", names[0]),
		Remedy:  "Wait: a launch takes seconds, and one that keeps failing is given up after 5 minutes. The NodeClaim's Launched condition has the cause.",
	}}
}
