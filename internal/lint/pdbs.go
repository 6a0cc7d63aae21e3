package lint

import (
	"fmt"
	"regexp"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/belay-sh/belay/internal/snapshot"
)

const blocksNodes = "Karpenter cannot consolidate the nodes of its Pods, and a drain waits for them for ever or until the grace period ends."

func (r *run) checkPDB(object *policyv1.PodDisruptionBudget, covers *coverage) []remark {
	spec := object.Spec
	if refusals := refusedAmounts(&spec); len(refusals) > 0 {
		return refusals
	}
	// Without a selector, a PDB covers no Pod.
	if spec.Selector == nil {
		return nil
	}
	var remarks []remark
	if field, why := neverAllows(&spec, r.expectedPods(object, covers.workloads)); why != "" {
		remarks = append(remarks, remark{
			rule: PDBNeverAllows, field: field, message: fmt.Sprintf("This PDB can never allow an eviction, because %s. %s", why, blocksNodes),
			fix: "Use \"maxUnavailable: 1\", with a second replica if the workload must stay up.",
		})
	}
	if covers.rival != nil {
		remarks = append(remarks, remark{
			rule: PDBOverlap, field: "spec.selector", fix: "Narrow one of the selectors, or remove one of the PDBs.",
			message: fmt.Sprintf("PDB %s also selects %s, and the Eviction API refuses a Pod that has two. %s", covers.rival.Key(), covers.shared, blocksNodes),
		})
	}
	return remarks
}

// refusedAmounts stands in for the API server, since a PDB has no CRD to check it with.
func refusedAmounts(spec *policyv1.PodDisruptionBudgetSpec) []remark {
	const refuse = "The API server would refuse this PodDisruptionBudget: "
	field, amount := "spec.maxUnavailable", spec.MaxUnavailable
	switch {
	case amount != nil && spec.MinAvailable != nil:
		return []remark{{rule: Schema, field: field, message: refuse + "it sets both minAvailable and maxUnavailable.", fix: "Keep one of them."}}
	case amount == nil:
		field, amount = "spec.minAvailable", spec.MinAvailable
	}
	if amount == nil || amount.Type == intstr.Int && amount.IntVal >= 0 || regexp.MustCompile(`^0*(100|[0-9]{1,2})%$`).MatchString(amount.StrVal) {
		return nil
	}
	return []remark{{
		rule: Schema, field: field, message: fmt.Sprintf("%s%s cannot be %q.", refuse, field, amount),
		fix: "Write a whole number without quotes, or a percentage up to 100%.",
	}}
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

// coverage is what one PDB selects.
type coverage struct {
	workloads []*snapshot.Workload
	// rival is an earlier PDB that selects some of the same Pods, and shared says which.
	rival  *snapshot.PDB
	shared string
}

// coverageOf goes through the workloads once, and then through the Pods that none of them stands for.
func coverageOf(snap *snapshot.Snapshot) map[*policyv1.PodDisruptionBudget]*coverage {
	all := map[*policyv1.PodDisruptionBudget]*coverage{}
	bySelector := map[string][]*snapshot.PDB{}
	for _, pdb := range snap.PDBs {
		all[pdb.PodDisruptionBudget] = &coverage{}
		if pdb.Spec.Selector != nil {
			key := pdb.Namespace + " " + pdb.Selector.String()
			bySelector[key] = append(bySelector[key], pdb)
		}
	}
	share := func(pdbs []*snapshot.PDB, what string) {
		for _, pdb := range pdbs[min(1, len(pdbs)):] {
			if c := all[pdb.PodDisruptionBudget]; c.rival == nil {
				c.rival, c.shared = pdbs[0], what
			}
		}
	}
	for _, w := range snap.Workloads {
		if w.Replicas > 0 && snap.Workload(snapshot.WorkloadKey{Namespace: w.Namespace, Owner: w.Controller}) == nil {
			pdbs := snap.PDBsOf(&snapshot.Pod{Namespace: w.Namespace, Labels: w.PodLabels})
			for _, pdb := range pdbs {
				all[pdb.PodDisruptionBudget].workloads = append(all[pdb.PodDisruptionBudget].workloads, w)
			}
			share(pdbs, fmt.Sprintf("the Pods of %s %s", w.Kind, w.Name))
		}
	}
	seen := map[string]bool{}
	for _, pod := range snap.Pods {
		if !pod.Active() || snap.Workload(snap.WorkloadOf(pod)) != nil {
			continue
		}
		if key := pod.Namespace + " " + pod.Labels.String(); !seen[key] {
			seen[key] = true
			share(snap.PDBsOf(pod), "Pod "+pod.Name)
		}
	}
	for _, pdbs := range bySelector {
		share(pdbs, "the same Pods")
	}
	return all
}

// expectedPods returns how many Pods the PDB covers when all is well, or zero if that is not known.
func (r *run) expectedPods(pdb *policyv1.PodDisruptionBudget, workloads []*snapshot.Workload) int {
	if pdb.Status.ObservedGeneration > 0 || pdb.Status.ExpectedPods > 0 {
		return int(pdb.Status.ExpectedPods)
	}
	pods := 0
	for _, workload := range workloads {
		if r.in.Autoscaled[workload.WorkloadKey] {
			return 0
		}
		pods += workload.Replicas
	}
	return pods
}
