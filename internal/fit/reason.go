package fit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Kind says which constraint a Reason is about.
type Kind string

// Why a Pod does not fit a node.
const (
	Cordoned        Kind = "Cordoned"
	Resources       Kind = "Resources"
	NodeSelector    Kind = "NodeSelector"
	NodeAffinity    Kind = "NodeAffinity"
	Taint           Kind = "Taint"
	HostPort        Kind = "HostPort"
	PodAffinity     Kind = "PodAffinity"
	PodAntiAffinity Kind = "PodAntiAffinity"
	TopologySpread  Kind = "TopologySpread"
	VolumeZone      Kind = "VolumeZone"
	VolumeLimit     Kind = "VolumeLimit"
)

// Why a Pod cannot be moved at all.
const (
	LocalVolume  Kind = "LocalVolume"
	SharedVolume Kind = "SharedVolume"
	Unknown      Kind = "UnknownConstraint"
)

// Reason is one thing that keeps a Pod off a node.
type Reason struct {
	Kind Kind `json:"kind"`
	// Subject is the resource, label, taint, port, topology key, volume or driver in question.
	Subject string `json:"subject,omitempty"`
	// Message is a phrase whose subject is the Pod, such as "needs 2 cpu, and 500m is free".
	Message string `json:"message"`
}

// String returns the message.
func (r Reason) String() string { return r.Message }

func reason(kind Kind, subject, format string, args ...any) Reason {
	return Reason{Kind: kind, Subject: subject, Message: fmt.Sprintf(format, args...)}
}

// Immovable returns the reasons why no other node can be promised to the Pod's successor.
func Immovable(snap *snapshot.Snapshot, pod *snapshot.Pod) []Reason {
	var reasons []Reason
	for _, phrase := range pod.Spec.Unmodelled {
		reasons = append(reasons, Reason{Kind: Unknown, Message: phrase})
	}
	if err := unreadable(pod.Spec); err != nil {
		reasons = append(reasons, reason(Unknown, "", "has a constraint that cannot be read: %v", err))
	}
	for _, claim := range pod.Claims {
		switch volume := snap.Volume(pod.Namespace, claim); {
		case volume == nil:
			reasons = append(reasons, reason(Unknown, claim, "uses the PersistentVolumeClaim %s, whose volume is not known", claim))
		case volume.Local || namesNode(volume, snap.Node(pod.Node)):
			reasons = append(reasons, reason(LocalVolume, volume.Name, "uses the node-local volume %s", volume.Name))
		case !volume.Shared && volume.Driver != "":
			if other := sharer(snap, pod, claim); other != nil {
				reasons = append(reasons, reason(SharedVolume, volume.Name,
					"shares the volume %s, which attaches to one node at a time, with %s", volume.Name, other.Key()))
			}
		}
	}
	return reasons
}

// namesNode finds the local volumes of drivers that name the node under a topology key of their own, as TopoLVM does.
func namesNode(volume *snapshot.Volume, node *snapshot.Node) bool {
	if node == nil || volume.NodeAffinity == nil {
		return false
	}
	pins := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && (r.Values[0] == node.Name || r.Values[0] == node.Labels[corev1.LabelHostname])
	}
	return !slices.ContainsFunc(volume.NodeAffinity.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, pins)
	})
}

func sharer(snap *snapshot.Snapshot, pod *snapshot.Pod, claim string) *snapshot.Pod {
	if node := snap.Node(pod.Node); node != nil {
		for _, other := range node.Pods {
			if other.Name != pod.Name && other.Namespace == pod.Namespace && other.Active() && slices.Contains(other.Claims, claim) {
				return other
			}
		}
	}
	return nil
}

// unreadable finds what the API server would have refused, or what a later Kubernetes has added.
func unreadable(spec *snapshot.PodSpec) error {
	if required := requiredNodeAffinity(spec); required != nil {
		if _, err := compileTerms(required); err != nil {
			return err
		}
	}
	for _, toleration := range spec.Tolerations {
		if !slices.Contains(tolerationOperators, toleration.Operator) {
			return fmt.Errorf("toleration operator %q", toleration.Operator)
		}
	}
	var selectors []*metav1.LabelSelector
	for _, term := range affinityTerms(spec) {
		selectors = append(selectors, term.LabelSelector, term.NamespaceSelector)
	}
	for _, spread := range spec.Spread {
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule && spread.WhenUnsatisfiable != corev1.ScheduleAnyway {
			return fmt.Errorf("whenUnsatisfiable %q", spread.WhenUnsatisfiable)
		}
		selectors = append(selectors, spread.LabelSelector)
	}
	for _, selector := range selectors {
		if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
			return err
		}
	}
	return nil
}
