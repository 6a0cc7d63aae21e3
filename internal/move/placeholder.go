package move

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

// PlaceholderOptions says how placeholders are made.
type PlaceholderOptions struct {
	Namespace, Image, PriorityClass string
}

// Role is the value of a placeholder's PlaceholderLabel.
type Role string

// The roles of placeholders.
const (
	// RoleAnchor makes Karpenter launch a node.
	RoleAnchor Role = "anchor"
	// RoleSlot asks for one more Pod slot on the anchor's node.
	RoleSlot Role = "slot"
	// RoleRoom holds one Pod's room.
	RoleRoom Role = "room"
	// RoleGuard keeps Karpenter from choosing an empty node when a static pool is scaled down.
	RoleGuard Role = "guard"
)

// protection only has to last until the placeholder's node is locked. As a duration it ends by itself, so a
// placeholder cannot block a drain for long if the operator stops for good.
const protection = "10m"

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:6])
}

func fenceLabel(move *v1alpha1.Move) string {
	return v1alpha1.FenceLabelPrefix + digest(move.Name, string(move.UID))
}

func (s *stepper) placeholderName(role Role, subject ...string) string {
	return "belay-" + string(role) + "-" + digest(append(subject, s.move.Name, string(s.move.UID))...)
}

func (s *stepper) anchorName(launch *v1alpha1.LaunchStatus) string {
	return s.placeholderName(RoleAnchor, launch.Name)
}

func (s *stepper) roomName(entry *v1alpha1.HandOver) string {
	return s.placeholderName(RoleRoom, string(entry.UID), entry.Pod, entry.To)
}

func placeholdersOf(snap *snapshot.Snapshot, namespace, move string) map[string]*snapshot.Pod {
	own := map[string]*snapshot.Pod{}
	for _, pod := range snap.PodsIn(namespace) {
		if pod.Placeholder() && pod.Annotations[v1alpha1.MoveAnnotation] == move {
			own[pod.Name] = pod
		}
	}
	return own
}

// want keeps a placeholder standing, and returns it if it is. One that has failed is deleted, and made again by a
// later step.
func (s *stepper) want(name string, build func() *corev1.Pod) *snapshot.Pod {
	pod := s.placeholders[name]
	if pod == nil {
		s.do(CreatePlaceholder{build()})
		return nil
	}
	if !pod.Active() {
		return nil
	}
	s.wanted[name] = true
	return pod
}

func (s *stepper) tidyPlaceholders() []Sequence {
	var effects []Sequence
	for _, name := range slices.Sorted(maps.Keys(s.placeholders)) {
		if !s.wanted[name] {
			effects = append(effects, Sequence{DeletePlaceholder{s.placeholders[name]}})
		}
	}
	return effects
}

func containerRequests(amount snapshot.Resources) corev1.ResourceList {
	amount.Pods = 0
	return amount.List()
}

func (s *stepper) placeholder(name string, role Role, room string, requests corev1.ResourceList) *corev1.Pod {
	resources := corev1.ResourceRequirements{Requests: requests, Limits: corev1.ResourceList{}}
	for resource, amount := range requests {
		// Resources that cannot be overcommitted need a limit equal to the request.
		if resource != corev1.ResourceCPU && resource != corev1.ResourceMemory && resource != corev1.ResourceEphemeralStorage {
			resources.Limits[resource] = amount
		}
	}
	labels := map[string]string{v1alpha1.PlaceholderLabel: string(role), v1alpha1.RoomLabel: digest(string(s.move.UID), s.move.Name, room)}
	if first := s.status.Nodes[0]; len(validation.IsValidLabelValue(first.NodeClaim)) == 0 {
		labels[rotationv1.SurgeForKey], labels[karpv1.NodePoolLabelKey] = first.NodeClaim, first.NodePool
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Placeholders.Namespace, Name: name, Labels: labels,
			Annotations: map[string]string{v1alpha1.MoveAnnotation: s.move.Name, karpv1.DoNotDisruptAnnotationKey: protection},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Move", Name: s.move.Name, UID: s.move.UID},
			},
		},
		Spec: corev1.PodSpec{
			PriorityClassName:             s.Placeholders.PriorityClass,
			PreemptionPolicy:              ptr.To(corev1.PreemptNever),
			TerminationGracePeriodSeconds: ptr.To[int64](0),
			AutomountServiceAccountToken:  ptr.To(false),
			EnableServiceLinks:            ptr.To(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: ptr.To(true), RunAsUser: ptr.To[int64](65532),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "pause", Image: s.Placeholders.Image, Resources: resources,
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: ptr.To(false), ReadOnlyRootFilesystem: ptr.To(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func tolerating(taints []corev1.Taint) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, taint := range taints {
		tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
	}
	return tolerations
}

func requiring(term corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}}
}

func (s *stepper) launchPod(name string, role Role, launch *v1alpha1.LaunchStatus, requests corev1.ResourceList) *corev1.Pod {
	pod := s.placeholder(name, role, launch.Name, requests)
	pod.Spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: launch.NodePool}
	pod.Spec.Affinity = requiring(corev1.NodeSelectorTerm{MatchExpressions: append(slices.Clone(launch.Required),
		corev1.NodeSelectorRequirement{Key: fenceLabel(s.move), Operator: corev1.NodeSelectorOpDoesNotExist})})
	if pool := s.Snap.Pool(launch.NodePool); pool != nil {
		pod.Spec.Tolerations = tolerating(pool.Spec.Template.Spec.Taints)
	}
	return pod
}

func (s *stepper) anchorPod(launch *v1alpha1.LaunchStatus) *corev1.Pod {
	pod := s.launchPod(s.anchorName(launch), RoleAnchor, launch, launch.Requests)
	if len(launch.Preferred) > 0 {
		// Karpenter looks only at the heaviest term, so they all go into one.
		pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: launch.Preferred}},
		}
	}
	// Two launches, of this Move or of any other, must not share a node.
	pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: v1alpha1.PlaceholderLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{string(RoleAnchor)}},
			{Key: v1alpha1.RoomLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{pod.Labels[v1alpha1.RoomLabel]}},
		}},
	}}}
	return pod
}

func (s *stepper) slotPod(name string, launch *v1alpha1.LaunchStatus) *corev1.Pod {
	pod := s.launchPod(name, RoleSlot, launch, nil)
	pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{
			v1alpha1.PlaceholderLabel: string(RoleAnchor), v1alpha1.RoomLabel: pod.Labels[v1alpha1.RoomLabel],
		}},
	}}}
	return pod
}

// pinnedPod can run on one node only. The scheduler still checks the fit, and Karpenter launches nothing for it.
func (s *stepper) pinnedPod(name string, role Role, node *snapshot.Node, requests corev1.ResourceList) *corev1.Pod {
	pod := s.placeholder(name, role, node.Name, requests)
	pod.Spec.Affinity = requiring(corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
	}})
	pod.Spec.Tolerations = tolerating(slices.DeleteFunc(slices.Clone(node.Taints), func(taint corev1.Taint) bool {
		return taint.Key == karpv1.DisruptedTaintKey || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}))
	return pod
}

// roomPod holds one Pod's room. It carries the Pod's hostname anti-affinity, to keep out Pods that would shut the
// successor out. Zonal terms are left off, as the old Pod itself would violate them.
func (s *stepper) roomPod(entry *v1alpha1.HandOver, old *snapshot.Pod, node *snapshot.Node) *corev1.Pod {
	pod := s.pinnedPod(s.roomName(entry), RoleRoom, node, containerRequests(old.Spec.Requests))
	var terms []corev1.PodAffinityTerm
	for _, term := range antiAffinity(old.Spec) {
		if term.TopologyKey != corev1.LabelHostname || term.LabelSelector == nil {
			continue
		}
		term = *term.DeepCopy()
		// A term that matched placeholders too would keep this Move's own apart.
		term.LabelSelector.MatchExpressions = append(term.LabelSelector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: v1alpha1.PlaceholderLabel, Operator: metav1.LabelSelectorOpDoesNotExist})
		// The API server has already merged these into the selector, with the old Pod's values.
		term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			term.Namespaces = []string{old.Namespace}
		}
		terms = append(terms, term)
	}
	if len(terms) > 0 {
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	return pod
}
