package move

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// scaleDownPatience bounds the wait for Karpenter to remove a static pool's surplus node.
const scaleDownPatience = 2 * time.Minute

// extraReplica is the value of ExtraReplicaAnnotation. It is written together with the replicas, so it always
// tells whether one of them is the Move's.
type extraReplica struct {
	Move string `json:"move"`
	// Replicas is the raised number.
	Replicas int64 `json:"replicas"`
	// Applied is what kubectl apply had last asked for at that time.
	Applied int64 `json:"applied,omitempty"`
}

func extraReplicaOf(pool *karpv1.NodePool) extraReplica {
	var record extraReplica
	if json.Unmarshal([]byte(pool.Annotations[v1alpha1.ExtraReplicaAnnotation]), &record) != nil {
		return extraReplica{}
	}
	return record
}

func appliedReplicas(pool *karpv1.NodePool) int64 {
	var applied struct{ Spec struct{ Replicas int64 } }
	if json.Unmarshal([]byte(pool.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return 0
	}
	return applied.Spec.Replicas
}

// adopted reports whether the pool's owner has since asked for the raised number. That changes no value, and shows
// only in what an apply leaves behind.
func (r extraReplica) adopted(pool *karpv1.NodePool) bool {
	if applied := appliedReplicas(pool); applied == r.Replicas && applied != r.Applied {
		return true
	}
	return slices.ContainsFunc(pool.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Spec struct {
				Replicas *struct{} `json:"f:replicas"`
			} `json:"f:spec"`
		}
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil &&
			json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.Replicas != nil
	})
}

// lowering takes the extra replica back, unless the owner has set the replicas meanwhile.
func lowering(pool *karpv1.NodePool) ScalePool {
	effect := ScalePool{Pool: pool, Annotations: Edits{v1alpha1.ExtraReplicaAnnotation: nil}}
	if record := extraReplicaOf(pool); ptr.Deref(pool.Spec.Replicas, 0) == record.Replicas && record.Replicas > 0 && !record.adopted(pool) {
		effect.Replicas = ptr.To(record.Replicas - 1)
	}
	return effect
}

func claimNames(snap *snapshot.Snapshot, pool string) []string {
	var names []string
	for _, claim := range snap.Claims {
		if claim.Labels[karpv1.NodePoolLabelKey] == pool && claim.DeletionTimestamp == nil {
			names = append(names, claim.Name)
		}
	}
	return names
}

func mayRaise(snap *snapshot.Snapshot, pool *karpv1.NodePool) bool {
	return len(karpenter.OverLimits(pool, karpenter.OneNode(karpenter.Usage(snap, pool.Name)))) == 0
}

// staticObstacles keeps a static pool to one node at a time, since Karpenter chooses which node a scale-down takes.
func staticObstacles(snap *snapshot.Snapshot, spec v1alpha1.MoveSpec) []Obstacle {
	for _, pool := range poolsOf(snap, spec) {
		if !karpenter.Static(pool) || spec.Mode == v1alpha1.ModeForceful {
			continue
		}
		if len(spec.Retire) > 1 {
			return []Obstacle{{Kind: CannotLaunch, Message: "the pool " + pool.Name + " is static; move its nodes one at a time"}}
		}
		for _, other := range snap.Moves {
			if other.Status.Phase.InFlight() && slices.ContainsFunc(other.Status.Nodes, func(n v1alpha1.RetiredNode) bool { return n.NodePool == pool.Name }) {
				return []Obstacle{{Kind: NodeBusy, Passing: true, Message: fmt.Sprintf("the static pool %s is busy with the Move %s", pool.Name, other.Name)}}
			}
		}
	}
	return nil
}

// keepReplica keeps a static pool one replica above what its owner wants.
func (s *stepper) keepReplica(launch *v1alpha1.LaunchStatus) {
	pool := s.Snap.Pool(launch.NodePool)
	record, replicas := extraReplicaOf(pool), ptr.Deref(pool.Spec.Replicas, 0)
	own := record.Move == s.move.Name
	switch {
	case own && replicas == record.Replicas:
		launch.Raised = true
	case own && replicas == record.Replicas-1, !own && launch.Raised:
		s.fail(v1alpha1.CauseReplicasReverted, fmt.Sprintf("something set the replicas of the pool %s back to %d; if it is a GitOps tool, "+
			"have it ignore spec.replicas (Argo CD: ignoreDifferences with RespectIgnoreDifferences; Flux: leave the field out)", pool.Name, replicas))
	case !own && record.Move != "":
		s.fail(v1alpha1.CauseBlocked, fmt.Sprintf("the static pool %s is busy with the Move %s", pool.Name, record.Move))
	case launch == &s.status.Launches[0]:
		value := fmt.Sprintf(`{"move":%q,"replicas":%d,"applied":%d}`, s.move.Name, replicas+1, appliedReplicas(pool))
		s.do(ScalePool{Pool: pool, Replicas: ptr.To(replicas + 1), Annotations: Edits{v1alpha1.ExtraReplicaAnnotation: &value}})
	}
}

func (s *stepper) extraNode(launch *v1alpha1.LaunchStatus) *snapshot.Node {
	for _, node := range s.Snap.PoolNodes(launch.NodePool) {
		if node.Claim != nil && s.usable(node) && !slices.Contains(launch.Existing, node.Claim.Name) && !s.answered(node.Name) {
			return node
		}
	}
	return nil
}

// giveReplicaBack lowers the replicas again, and reports whether the pool is back at its size. Karpenter then removes
// a node of its own choice: an empty one, or else one without a do-not-disrupt Pod. So each node that is to stay,
// and that it might choose before the spare one, gets a guard first.
func (s *stepper) giveReplicaBack(spare func(*snapshot.Node) bool) bool {
	if len(s.status.Launches) == 0 || !s.status.Launches[0].Static {
		return true
	}
	pool := s.Snap.Pool(s.status.Launches[0].NodePool)
	if pool == nil {
		return true
	}
	own := extraReplicaOf(pool).Move == s.move.Name
	surplus := int64(len(claimNames(s.Snap, pool.Name))) > ptr.Deref(pool.Spec.Replicas, 0)
	if !own && (!surplus || s.outlasted(s.status.ProgressAt, scaleDownPatience)) {
		return true
	}
	nodes, ready := s.Snap.PoolNodes(pool.Name), true
	contested := slices.ContainsFunc(nodes, func(node *snapshot.Node) bool { return spare(node) && !s.emptyToKarpenter(node) })
	for _, node := range nodes {
		switch {
		case spare(node):
			ready = ready && !slices.ContainsFunc(node.Pods, (*snapshot.Pod).Placeholder)
		case !contested && slices.ContainsFunc(node.Occupants(), (*snapshot.Pod).Active):
		case node.Move() == s.move.Name && node.Cordoned && !node.Deleting():
			// It is on its way back into service, and can take a guard only then.
			ready = false
		case node.InService():
			name := s.placeholderName(RoleGuard, node.Name)
			guard := s.want(name, func() *corev1.Pod { return s.pinnedPod(name, RoleGuard, node, nil) })
			ready = ready && guard != nil && guard.Node != ""
		}
	}
	if own && (ready || s.outlasted(s.status.ProgressAt, bindPatience)) {
		s.do(lowering(pool))
	}
	return false
}

// emptyToKarpenter reports whether a scale-down will take the node for empty once the placeholders are gone. Pods
// that have finished, and mirror Pods, count against that.
func (s *stepper) emptyToKarpenter(node *snapshot.Node) bool {
	return !slices.ContainsFunc(s.Snap.Pods, func(pod *snapshot.Pod) bool {
		return pod.Node == node.Name && !pod.Placeholder() && pod.Owner.Kind != snapshot.KindDaemonSet
	})
}
