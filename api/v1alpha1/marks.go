package v1alpha1

// Annotations that users put on a Pod, or on its Deployment or StatefulSet. The Pod's wins.
const (
	// ReadyConditionAnnotation names a Pod condition that must be true on all the workload's Pods before one is evicted.
	ReadyConditionAnnotation = "belay.sh/ready-condition"
	// SurgeAnnotation set to "false" keeps a Pod out of surge.pods.
	SurgeAnnotation = "belay.sh/surge"
	// SurgePastPDBAnnotation set to "true" lets surge.pods replace a Pod whose PDB would refuse the eviction.
	SurgePastPDBAnnotation = "belay.sh/surge-past-pdb"
)

// Marks that a Move makes and removes.
const (
	// MoveAnnotation names the Move that a node, a placeholder or a detached Pod belongs to. On a node it is the lock.
	MoveAnnotation = "belay.sh/move"
	// FenceLabelPrefix starts the node label that keeps one Move's launch placeholders off an existing node.
	FenceLabelPrefix = "belay.sh/fence-"
	// PlaceholderLabel marks a placeholder Pod. Its value is the placeholder's role.
	PlaceholderLabel = "belay.sh/placeholder"
	// RoomLabel is shared by the placeholders that one Move wants on one node.
	RoomLabel = "belay.sh/room"
	// DetachedAnnotation keeps the pod-template-hash of a Pod that was taken out of its ReplicaSet.
	DetachedAnnotation = "belay.sh/detached-from"
	// ExtraReplicaAnnotation records, on a static NodePool, that a Move has raised its replicas.
	ExtraReplicaAnnotation = "belay.sh/extra-replica"
	// MoveFinalizer keeps a deleted Move until it has been undone.
	MoveFinalizer = "belay.sh/undo"
)
