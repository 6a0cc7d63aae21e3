package lint

import (
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/belay-sh/belay/internal/snapshot"
)

const blocksNodes = "Karpenter cannot consolidate the nodes of its Pods, and a drain waits for them for ever or until the grace period ends."

func (r *run) checkPDB(c *cluster, object *policyv1.PodDisruptionBudget) []remark {
	spec := object.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		return []remark{{
			rule: Schema, field: "spec.maxUnavailable", fix: "Keep one of them.",
			message: "The API server would refuse this PodDisruptionBudget: it sets both minAvailable and maxUnavailable.",
		}}
	}
	// Without a selector, a PDB covers no Pod.
	if spec.Selector == nil {
		return nil
	}
	peers := slices.DeleteFunc(slices.Clone(c.snap.PDBs), func(p *snapshot.PDB) bool { return p.Namespace != object.Namespace })
	own := slices.IndexFunc(peers, func(p *snapshot.PDB) bool { return p.Name == object.Name })
	var remarks []remark
	if field, why := neverAllows(&spec, r.expectedPods(c.snap, peers[own])); why != "" {
		remarks = append(remarks, remark{
			rule: PDBNeverAllows, field: field, message: fmt.Sprintf("This PDB can never allow an eviction, because %s. %s", why, blocksNodes),
			fix: "Use \"maxUnavailable: 1\", with a second replica if the workload must stay up.",
		})
	}
	if other, what := overlap(c.snap, peers[own], peers[:own]); other != nil {
		remarks = append(remarks, remark{
			rule: PDBOverlap, field: "spec.selector", fix: "Narrow one of the selectors, or remove one of the PDBs.",
			message: fmt.Sprintf("PDB %s also selects %s, and the Eviction API refuses a Pod that has two. %s", other.Key(), what, blocksNodes),
		})
	}
	return remarks
}

// neverAllows takes zero for a number of Pods that is not known.
func neverAllows(spec *policyv1.PodDisruptionBudgetSpec, pods int) (field, why string) {
	// The disruption controller rounds both fields up.
	scaled := func(value *intstr.IntOrString, pods int) int {
		count, err := intstr.GetScaledValueFromIntOrPercent(value, pods, true)
		if err != nil {
			return -1
		}
		return count
	}
	switch least, most := spec.MinAvailable, spec.MaxUnavailable; {
	case least == nil && most == nil:
		return "spec", "it sets neither minAvailable nor maxUnavailable"
	case most != nil && scaled(most, 100) == 0:
		return "spec.maxUnavailable", "maxUnavailable is " + most.String()
	case least != nil && least.Type == intstr.String && scaled(least, 100) >= 100:
		return "spec.minAvailable", "minAvailable is " + least.String()
	case least != nil && pods > 0 && scaled(least, pods) >= pods:
		return "spec.minAvailable", fmt.Sprintf("minAvailable is %s, which spares none of the replicas that it selects (%d)", least, pods)
	}
	return "", ""
}

// expectedPods returns how many Pods the PDB covers when all is well, or zero if that is not known.
func (r *run) expectedPods(snap *snapshot.Snapshot, pdb *snapshot.PDB) int {
	if pdb.Status.ObservedGeneration > 0 || pdb.Status.ExpectedPods > 0 {
		return int(pdb.Status.ExpectedPods)
	}
	pods := 0
	for _, workload := range selectedWorkloads(snap, pdb) {
		if r.in.Autoscaled[workload.WorkloadKey] {
			return 0
		}
		pods += workload.Replicas
	}
	return pods
}

// selectedWorkloads leaves out a ReplicaSet that its Deployment stands for.
func selectedWorkloads(snap *snapshot.Snapshot, pdb *snapshot.PDB) []*snapshot.Workload {
	var selected []*snapshot.Workload
	for _, w := range snap.Workloads {
		owned := snap.Workload(snapshot.WorkloadKey{Namespace: w.Namespace, Owner: w.Controller}) != nil
		if w.Namespace == pdb.Namespace && w.Replicas > 0 && !owned && pdb.Selector.Matches(w.PodLabels) {
			selected = append(selected, w)
		}
	}
	return selected
}

// overlap returns the first of the others that shares Pods with the PDB, and which Pods.
func overlap(snap *snapshot.Snapshot, pdb *snapshot.PDB, others []*snapshot.PDB) (other *snapshot.PDB, what string) {
	if len(others) == 0 {
		return nil, ""
	}
	workloads := selectedWorkloads(snap, pdb)
	pods := slices.DeleteFunc(slices.Clone(snap.PodsIn(pdb.Namespace)), func(p *snapshot.Pod) bool { return !p.Active() || !pdb.Selector.Matches(p.Labels) })
	for _, other := range others {
		if i := slices.IndexFunc(workloads, func(w *snapshot.Workload) bool { return other.Selector.Matches(w.PodLabels) }); i >= 0 {
			return other, fmt.Sprintf("the Pods of %s %s", workloads[i].Kind, workloads[i].Name)
		}
		if i := slices.IndexFunc(pods, func(p *snapshot.Pod) bool { return other.Selector.Matches(p.Labels) }); i >= 0 {
			return other, "Pod " + pods[i].Name
		}
		if other.Spec.Selector != nil && other.Selector.String() == pdb.Selector.String() {
			return other, "the same Pods"
		}
	}
	return nil, ""
}
