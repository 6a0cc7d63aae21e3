package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MovePhase is where a Move stands.
type MovePhase string

// The phases of a Move. A Move that the operator has not seen yet has none.
const (
	// MoveProposed waits for approval.
	MoveProposed MovePhase = "Proposed"
	// MovePending has changed nothing, and waits for its turn.
	MovePending MovePhase = "Pending"
	// MoveReserving cordons the old nodes and holds room for their Pods.
	MoveReserving MovePhase = "Reserving"
	// MoveHandingOver evicts the Pods and waits for their successors.
	MoveHandingOver MovePhase = "HandingOver"
	// MoveRetiring deletes the old nodes. It cannot be undone.
	MoveRetiring MovePhase = "Retiring"
	// MoveRollingBack removes what the Move has made.
	MoveRollingBack MovePhase = "RollingBack"
	// MoveSucceeded has retired its nodes.
	MoveSucceeded MovePhase = "Succeeded"
	// MoveRolledBack has left its nodes in service.
	MoveRolledBack MovePhase = "RolledBack"
	// MoveExpired lost a node to expiry or to a delete from outside.
	MoveExpired MovePhase = "Expired"
)

// Finished reports whether the Move has ended and left no mark behind.
func (p MovePhase) Finished() bool {
	return p == MoveSucceeded || p == MoveRolledBack || p == MoveExpired
}

// InFlight reports whether the Move has started and not finished.
func (p MovePhase) InFlight() bool {
	return p == MoveReserving || p == MoveHandingOver || p == MoveRetiring || p == MoveRollingBack
}

// MoveCause says why a Move did not succeed.
type MoveCause string

// The causes for which a Move rolls back.
const (
	// CauseCancelled: the Move was deleted or cancelled.
	CauseCancelled MoveCause = "Cancelled"
	// CauseBlocked: a node or one of its Pods may not be moved.
	CauseBlocked MoveCause = "Blocked"
	// CauseNoRoom: there is no spare room, and the pool may not launch a node that would do.
	CauseNoRoom MoveCause = "NoRoom"
	// CauseReadyTimeout: room was not ready in time.
	CauseReadyTimeout MoveCause = "ReadyTimeout"
	// CauseNoCapacity: the cloud had no capacity for the new node.
	CauseNoCapacity MoveCause = "NoCapacity"
	// CausePlaceholderRefused: the API server refused a placeholder.
	CausePlaceholderRefused MoveCause = "PlaceholderRefused"
	// CauseRoomLost: other Pods kept taking the room, or the new nodes kept failing.
	CauseRoomLost MoveCause = "RoomLost"
	// CausePlanStale: the cluster is no longer the one that the plan was made for.
	CausePlanStale MoveCause = "PlanStale"
	// CauseBudget: a pool's Underutilized budget does not allow the Move.
	CauseBudget MoveCause = "Budget"
	// CauseKarpenterDisrupting: Karpenter began to disrupt an old node first.
	CauseKarpenterDisrupting MoveCause = "KarpenterDisrupting"
	// CauseDrainTimeout: the hand-over made no progress in time.
	CauseDrainTimeout MoveCause = "DrainTimeout"
	// CauseSuccessorsNotReady: Pods were bound to their new node, but did not become Ready there.
	CauseSuccessorsNotReady MoveCause = "SuccessorsNotReady"
	// CauseReplicasReverted: something took back the extra replica of a static pool.
	CauseReplicasReverted MoveCause = "ReplicasReverted"
	// CausePodsRemain: a Partial Move has handed over all that it could.
	CausePodsRemain MoveCause = "PodsRemain"
	// CauseNodeGone: an old node expired or was deleted. The Move ends as Expired.
	CauseNodeGone MoveCause = "NodeGone"
)

// The conditions of a Move.
const (
	// MoveConditionFinished is true once the Move has ended, in whichever way.
	MoveConditionFinished = "Finished"
	// MoveConditionSucceeded is true once the nodes are retired.
	MoveConditionSucceeded = "Succeeded"
)

// MoveStatus is the Move's journal. Each step is written here before it is taken.
type MoveStatus struct {
	// Phase is Proposed, Pending, Reserving, HandingOver, Retiring or RollingBack, then Succeeded, RolledBack or Expired.
	// +optional
	Phase MovePhase `json:"phase,omitempty"`
	// Cause says why the Move did not succeed.
	// +optional
	Cause MoveCause `json:"cause,omitempty"`
	// Message says what the Move waits for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Progress is Pods handed over / Pods in all, for display.
	// +optional
	Progress string `json:"progress,omitempty"`
	// Conditions are Finished and Succeeded, for kubectl wait.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// StartedAt is when the Move began to reserve.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// RoomReadyAt is when all the room was first held.
	// +optional
	RoomReadyAt *metav1.Time `json:"roomReadyAt,omitempty"`
	// FinishedAt is when the Move ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// ProgressAt is when the Move last got further. The drain time-out counts from here.
	// +optional
	ProgressAt *metav1.Time `json:"progressAt,omitempty"`
	// RoomWantedAt is set while room is missing. The ready time-out counts from here.
	// +optional
	RoomWantedAt *metav1.Time `json:"roomWantedAt,omitempty"`
	// Held is true while a brake or a freeze holds the Move. The drain time-out does not run meanwhile.
	// +optional
	Held bool `json:"held,omitempty"`
	// HandedOver is the most Pods that have been done at one time.
	// +optional
	HandedOver int32 `json:"handedOver,omitempty"`
	// Arrivals counts the Pods that were bound to an old node during the hand-over, in spite of its cordon.
	// +optional
	Arrivals int32 `json:"arrivals,omitempty"`

	// Nodes are the nodes to retire, as the Move found them.
	// +listType=atomic
	// +optional
	Nodes []RetiredNode `json:"nodes,omitempty"`
	// Launches are the nodes that the Move has asked Karpenter for.
	// +listType=atomic
	// +optional
	Launches []LaunchStatus `json:"launches,omitempty"`
	// Pods is the hand-over, in order.
	// +listType=atomic
	// +optional
	Pods []HandOver `json:"pods,omitempty"`
	// Rejected names nodes whose room turned out to be unusable.
	// +listType=atomic
	// +optional
	Rejected []string `json:"rejected,omitempty"`
	// PreferredPoolFailed is true once the preferred pool has been given up.
	// +optional
	PreferredPoolFailed bool `json:"preferredPoolFailed,omitempty"`
}

// RetiredNode identifies an old node even after it is gone.
type RetiredNode struct {
	// Name is the Node's name.
	Name string `json:"name"`
	// NodeClaim is the name of its NodeClaim.
	NodeClaim string `json:"nodeClaim"`
	// NodePool is the name of its pool.
	NodePool string `json:"nodePool"`
}

// LaunchStatus is a node that the Move has asked for.
type LaunchStatus struct {
	// Name stands for the node in pods[].to until it exists.
	Name string `json:"name"`
	// NodePool launches the node.
	NodePool string `json:"nodePool"`
	// Static is true if the node comes from raising the pool's replicas.
	// +optional
	Static bool `json:"static,omitempty"`
	// Raised is true once the raised replicas have been seen.
	// +optional
	Raised bool `json:"raised,omitempty"`
	// Existing names the NodeClaims that a static pool had before its replicas were raised.
	// +listType=atomic
	// +optional
	Existing []string `json:"existing,omitempty"`
	// Requests is what the node must hold, DaemonSets aside.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Slots is how many Pods the node must hold, DaemonSets aside.
	// +optional
	Slots int32 `json:"slots,omitempty"`
	// Required is what the node's labels must satisfy.
	// +listType=atomic
	// +optional
	Required []corev1.NodeSelectorRequirement `json:"required,omitempty"`
	// Preferred is what the node's labels should satisfy.
	// +listType=atomic
	// +optional
	Preferred []corev1.NodeSelectorRequirement `json:"preferred,omitempty"`
	// Node is the Node that answered.
	// +optional
	Node string `json:"node,omitempty"`
	// NodeClaim is that Node's NodeClaim.
	// +optional
	NodeClaim string `json:"nodeClaim,omitempty"`
}

// HandOverState is where one Pod stands.
type HandOverState string

// The states of a Pod in a Move.
const (
	// PodWaiting still runs on the old node. A placeholder holds its room, or is about to.
	PodWaiting HandOverState = "Waiting"
	// PodReleased is being evicted, or detached from its ReplicaSet.
	PodReleased HandOverState = "Released"
	// PodLeaving is on its way out, and its successor is not bound yet.
	PodLeaving HandOverState = "Leaving"
	// PodStarting has a successor that is bound, but not Ready.
	PodStarting HandOverState = "Starting"
	// PodDone needs nothing more.
	PodDone HandOverState = "Done"
	// PodFinishing has no successor to reserve for, and is left to finish.
	PodFinishing HandOverState = "Finishing"
	// PodStaying cannot move, and a Partial Move leaves it.
	PodStaying HandOverState = "Staying"
)

// HandOver is the journal of one Pod.
type HandOver struct {
	// Pod is namespace/name.
	Pod string `json:"pod"`
	// UID tells the Pod from a later one of the same name.
	UID types.UID `json:"uid"`
	// Workload is Kind/name of what makes the successor.
	// +optional
	Workload string `json:"workload,omitempty"`
	// To is the Node, or the launch, where its room is held.
	// +optional
	To string `json:"to,omitempty"`
	// State is Waiting, Released, Leaving, Starting or Done; or Finishing or Staying for a Pod that is not evicted.
	State HandOverState `json:"state"`
	// WasReady is true if the successor has to become Ready.
	// +optional
	WasReady bool `json:"wasReady,omitempty"`
	// Detach is true if the successor starts before this Pod is evicted.
	// +optional
	Detach bool `json:"detach,omitempty"`
	// ReleasedAt is when the eviction was last tried.
	// +optional
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
	// Since is the earliest creation time that a successor can have.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Successor is the name of the Pod that takes over.
	// +optional
	Successor string `json:"successor,omitempty"`
}
