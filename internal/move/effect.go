package move

import (
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Effect is one call to the API server. Every effect can be repeated safely, and each names the exact object that
// the step saw, so one made from a stale view fails.
type Effect interface{ isEffect() }

// Sequence is a list of effects that stops at the first one that fails. Sequences do not depend on each other.
type Sequence []Effect

// ProbeEviction is a dry run of an eviction.
type ProbeEviction struct{ Pod *snapshot.Pod }

// Evict evicts a Pod through the Eviction API.
type Evict struct{ Pod *snapshot.Pod }

// CreatePlaceholder creates a placeholder, unless it exists.
type CreatePlaceholder struct{ Pod *corev1.Pod }

// DeletePlaceholder deletes a placeholder at once, if it exists.
type DeletePlaceholder struct{ Pod *snapshot.Pod }

// ReleasePlaceholder deletes a placeholder at once. It fails if the placeholder is gone, since the room may be too.
type ReleasePlaceholder struct{ Pod *snapshot.Pod }

// ConfirmPlaceholder fails if the placeholder is gone.
type ConfirmPlaceholder struct{ Pod *snapshot.Pod }

// Edits maps the keys of labels or annotations to their new values. Nil removes a key.
type Edits map[string]*string

// MarkNode edits a Node, and fails if the Node has changed since the step saw it.
type MarkNode struct {
	Node                *snapshot.Node
	Cordon              *bool
	Labels, Annotations Edits
}

// MarkPod edits a Pod's labels and annotations in one write.
type MarkPod struct {
	Pod                 *snapshot.Pod
	Labels, Annotations Edits
}

// ScalePool sets a static pool's replicas and annotations in one write, and fails if the pool has changed.
type ScalePool struct {
	Pool        *karpv1.NodePool
	Replicas    *int64
	Annotations Edits
}

// ConfirmEmpty fails if the API server knows of a Pod that keeps the node from being empty.
type ConfirmEmpty struct{ Node *snapshot.Node }

// DeleteClaim deletes a NodeClaim, and with it the node.
type DeleteClaim struct{ Claim *karpv1.NodeClaim }

func (ProbeEviction) isEffect()      {}
func (Evict) isEffect()              {}
func (CreatePlaceholder) isEffect()  {}
func (DeletePlaceholder) isEffect()  {}
func (ReleasePlaceholder) isEffect() {}
func (ConfirmPlaceholder) isEffect() {}
func (MarkNode) isEffect()           {}
func (MarkPod) isEffect()            {}
func (ScalePool) isEffect()          {}
func (ConfirmEmpty) isEffect()       {}
func (DeleteClaim) isEffect()        {}

// Refusal is an effect to which the API server said no, as opposed to one that failed and may work next time.
type Refusal struct {
	Effect  Effect
	Message string
}

// Notice is something to tell the user in an Event.
type Notice struct {
	// Claim is the NodeClaim that it concerns. Nil means the Move.
	Claim   *karpv1.NodeClaim
	Warning bool
	Reason  NoticeReason
	Message string
}

// NoticeReason is the reason of an Event.
type NoticeReason string

// WriteRefused is the reason of an Event on a Move. The others there are its phases.
const WriteRefused NoticeReason = "WriteRefused"

// The reasons of the Events on a NodeClaim.
const (
	SurgeClamped           NoticeReason = "SurgeClamped"
	SurgeClampRefused      NoticeReason = "SurgeClampRefused"
	SurgeClampBandExceeded NoticeReason = "SurgeClampBandExceeded"
	SurgeUnschedulable     NoticeReason = "SurgeUnschedulable"
)
