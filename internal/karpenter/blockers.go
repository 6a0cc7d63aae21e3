// Package karpenter states Karpenter's own rules over a snapshot: what blocks a disruption, what its budgets allow,
// and what drifts. It calls Karpenter's code wherever that is exported.
package karpenter

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// BlockerKind names one of the gates that every disruption method has to pass.
type BlockerKind string

// The gates, in Karpenter's order.
const (
	NotManaged       BlockerKind = "NotManaged"
	NotInitialized   BlockerKind = "NotInitialized"
	Leaving          BlockerKind = "Leaving"
	NodeDoNotDisrupt BlockerKind = "NodeDoNotDisrupt"
	PoolMissing      BlockerKind = "PoolMissing"
	PodDoNotDisrupt  BlockerKind = "PodDoNotDisrupt"
	SeveralPDBs      BlockerKind = "SeveralPDBs"
	PDBExhausted     BlockerKind = "PDBExhausted"
)

// Blocker is one reason why Karpenter will not disrupt a node.
type Blocker struct {
	Kind BlockerKind
	// Pod and PDBs are set where they are the cause.
	Pod  *snapshot.Pod
	PDBs []*snapshot.PDB
	// Message is a clause that names the cause.
	Message string
}

// Blockers returns every gate that the node or one of its Pods fails. Karpenter itself reports only the first.
func Blockers(snap *snapshot.Snapshot, node *snapshot.Node, now time.Time) []Blocker {
	blockers := NodeBlockers(snap, node)
	for _, pod := range node.Pods {
		for _, blocker := range PodBlockers(snap, pod, now) {
			if blocker.Kind == PodDoNotDisrupt || Drains(pod) {
				blockers = append(blockers, blocker)
			}
		}
	}
	return blockers
}

// NodeBlockers returns the gates that the node fails whatever its Pods.
func NodeBlockers(snap *snapshot.Snapshot, node *snapshot.Node) []Blocker {
	var blockers []Blocker
	add := func(kind BlockerKind, clause string) {
		blockers = append(blockers, Blocker{Kind: kind, Message: "node " + node.Name + " " + clause})
	}
	if node.Claim == nil {
		add(NotManaged, "has no NodeClaim, so Karpenter does not manage it")
		return blockers
	}
	if !node.Initialized() {
		add(NotInitialized, "is not initialized yet")
	}
	if node.Deleting() || node.Disrupted() {
		add(Leaving, "is already being disrupted or deleted")
	}
	if Protected(node) {
		add(NodeDoNotDisrupt, "has the annotation "+karpv1.DoNotDisruptAnnotationKey)
	}
	if snap.Pool(node.Pool()) == nil {
		add(PoolMissing, fmt.Sprintf("belongs to the NodePool %q, which does not exist", node.Pool()))
	}
	return blockers
}

// Protected reports whether the node carries do-not-disrupt, whoever put it there.
func Protected(node *snapshot.Node) bool {
	return node.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true"
}

// OptedOut reports whether a person, and not a Move, has protected the node.
func OptedOut(node *snapshot.Node) bool {
	return Protected(node) && node.Annotations[rotationv1.DoNotDisruptOwnedAnnotation] != "true"
}

// PodBlockers returns why the Pod may not be evicted now.
func PodBlockers(snap *snapshot.Snapshot, pod *snapshot.Pod, now time.Time) []Blocker {
	if !pod.Active() {
		return nil
	}
	var blockers []Blocker
	if DoNotDisrupt(pod, now) {
		blockers = append(blockers, Blocker{
			Kind: PodDoNotDisrupt, Pod: pod,
			Message: fmt.Sprintf("Pod %s has the annotation %s", pod.Key(), karpv1.DoNotDisruptAnnotationKey),
		})
	}
	switch pdbs := snap.PDBsOf(pod); {
	case len(pdbs) > 1:
		names := make([]string, len(pdbs))
		for i, pdb := range pdbs {
			names[i] = pdb.Key()
		}
		blockers = append(blockers, Blocker{
			Kind: SeveralPDBs, Pod: pod, PDBs: pdbs,
			Message: fmt.Sprintf("Pod %s is selected by several PDBs (%s), so it can never be evicted", pod.Key(), strings.Join(names, ", ")),
		})
	case len(pdbs) == 1 && pdbs[0].Status.DisruptionsAllowed == 0 && !exempt(pod, pdbs[0]):
		blockers = append(blockers, Blocker{
			Kind: PDBExhausted, Pod: pod, PDBs: pdbs,
			Message: fmt.Sprintf("PDB %s allows no eviction of Pod %s", pdbs[0].Key(), pod.Key()),
		})
	}
	return blockers
}

func exempt(pod *snapshot.Pod, pdb *snapshot.PDB) bool {
	return ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow && pod.ReadyStatus == corev1.ConditionFalse
}

// DoNotDisrupt reports whether the Pod's do-not-disrupt annotation, in either form, is in force.
func DoNotDisrupt(pod *snapshot.Pod, now time.Time) bool {
	if _, annotated := pod.Annotations[karpv1.DoNotDisruptAnnotationKey]; !annotated {
		return false
	}
	view := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}}
	if !pod.Started.IsZero() {
		view.Status.StartTime = &metav1.Time{Time: pod.Started}
	}
	return podutils.IsDoNotDisruptActive(view, ClockAt(now), nil)
}

// Drains reports whether Karpenter evicts the Pod when it drains a node. It leaves mirror Pods, and Pods that
// tolerate its taint, to go down with the node.
func Drains(pod *snapshot.Pod) bool {
	return pod.Owner.Kind != snapshot.KindNode &&
		!podutils.ToleratesDisruptedNoScheduleTaint(&corev1.Pod{Spec: corev1.PodSpec{Tolerations: pod.Spec.Tolerations}})
}
