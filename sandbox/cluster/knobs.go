package cluster

// Annotations on a Pod. Times are Go durations, and start again whenever the Pod is changed.
const (
	// StartAnnotation is the time from binding to Ready.
	StartAnnotation = "sandbox.belay.sh/start"
	// StopAnnotation is the time from deletion until the Pod is gone.
	StopAnnotation = "sandbox.belay.sh/stop"
	// RunAnnotation is the time from Ready until the Pod has succeeded. Without it, a Pod runs for ever.
	RunAnnotation = "sandbox.belay.sh/run"
	// NeverReadyAnnotation makes a Pod run without becoming Ready.
	NeverReadyAnnotation = "sandbox.belay.sh/never-ready"
)

// Annotations on a KWOKNodeClass. They affect the nodes that are launched from then on.
const (
	// NoCapacityAnnotation lists, with commas, the zones, instance types and capacity types that cannot be launched.
	NoCapacityAnnotation = "sandbox.belay.sh/no-capacity"
	// ExtraCPUAnnotation is how much more CPU a Node can allocate than Karpenter and its NodeClaim believe.
	ExtraCPUAnnotation = "sandbox.belay.sh/extra-cpu"
	// HoldBootAnnotation keeps launched nodes from registering for as long as it is there.
	HoldBootAnnotation = "sandbox.belay.sh/hold-boot"
	// BadImageAnnotation makes nodes on which Pods with a readiness probe never become Ready.
	BadImageAnnotation = "sandbox.belay.sh/bad-image"
)

// Everything, in NoCapacityAnnotation, stands for every offering.
const Everything = "*"

// DeadLabel on a Node stops its kubelet: Pods there neither start nor stop.
const DeadLabel = "sandbox.belay.sh/dead"

// PodCIDR holds the Pods' addresses. They are loopback addresses, so that a test can listen on one.
const PodCIDR = "127.64.0.1/16"
