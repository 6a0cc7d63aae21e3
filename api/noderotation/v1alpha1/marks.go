package v1alpha1

// Annotations on a NodePool. Times are RFC 3339.
const (
	// FreezeAnnotation is set by people: until this time nothing starts, and a
	// Move that has evicted nothing yet is held.
	FreezeAnnotation = "noderotation.io/freeze"
	// ActiveRotationAnnotation names the NodeClaim being rotated: the one that
	// started first, when there are several.
	ActiveRotationAnnotation = "noderotation.io/active-rotation"
	// ActiveRotationStateAnnotation is "draining" once its Pods are leaving.
	ActiveRotationStateAnnotation = "noderotation.io/active-rotation-state"
	// DrainingAtAnnotation is when its Pods began to leave.
	DrainingAtAnnotation = "noderotation.io/draining-at"
	// SurgeWaitAnnotation is how long it waited for room.
	SurgeWaitAnnotation = "noderotation.io/surge-wait"
	// RotationModeAnnotation is ModeForcefulFallback when no room was held.
	RotationModeAnnotation = "noderotation.io/rotation-mode"
	// LastRotationAtAnnotation is when the pool's cooldown began.
	LastRotationAtAnnotation = "noderotation.io/last-rotation-at"
	// LastFailureAtAnnotation is when the pool's failure pause began.
	LastFailureAtAnnotation = "noderotation.io/last-failure-at"
	// HaltedAnnotation names the Move whose Pods did not become Ready on their
	// new node. Nothing starts in the pool until a person removes it, or the
	// pool's template changes.
	HaltedAnnotation = "belay.sh/halted"
	// HaltedTemplateAnnotation identifies the template that the pool had when it halted.
	HaltedTemplateAnnotation = "belay.sh/halted-template"
)

// ModeForcefulFallback is the only value of RotationModeAnnotation.
const ModeForcefulFallback = "forceful-fallback"

// Annotations on a NodeClaim. Times are RFC 3339.
const (
	// StateAnnotation is StatePending, StateDraining, StateFailed or StateExpired.
	StateAnnotation = "noderotation.io/state"
	// StartedAtAnnotation is when the claim's rotation started.
	StartedAtAnnotation = "noderotation.io/started-at"
	// FailedAtAnnotation is when it last failed.
	FailedAtAnnotation = "noderotation.io/failed-at"
	// RetryCountAnnotation is how many times it has failed.
	RetryCountAnnotation = "noderotation.io/retry-count"
	// SurgeClaimAnnotation names the NodeClaim launched in its place.
	SurgeClaimAnnotation = "noderotation.io/surge-claim"
	// RotationAnnotation names the Move that is rotating the claim.
	RotationAnnotation = "belay.sh/rotation"
)

// RecordedAnnotation is "true" on a Move whose outcome has been written to its pool and counted.
const RecordedAnnotation = "belay.sh/recorded"

// The values of StateAnnotation.
const (
	StatePending  = "pending"
	StateDraining = "draining"
	StateFailed   = "failed"
	StateExpired  = "expired"
)

// Marks on Nodes and placeholders.
const (
	// SurgeForKey holds the old NodeClaim's name. It is an annotation on the
	// old and new Nodes, and a label on placeholders.
	SurgeForKey = "noderotation.io/surge-for"
	// CordonedAnnotation is "true" when Belay cordoned the Node, and so may uncordon it.
	CordonedAnnotation = "noderotation.io/cordoned"
	// DoNotDisruptOwnedAnnotation is "true" when Belay set the Node's
	// karpenter.sh/do-not-disrupt, and so may remove it.
	DoNotDisruptOwnedAnnotation = "noderotation.io/do-not-disrupt-owned"
)
