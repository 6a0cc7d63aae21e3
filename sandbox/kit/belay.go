package kit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
)

// Move creates a manual Move that retires the Node.
func (s *Scenario) Move(node string, changes ...func(*v1alpha1.MoveSpec)) *v1alpha1.Move {
	s.T.Helper()
	move := &v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{GenerateName: s.Name + "-"}, Spec: v1alpha1.MoveSpec{Retire: []string{node}}}
	for _, change := range changes {
		change(&move.Spec)
	}
	s.Create(move)
	return move
}

// AwaitMove waits for the scenario's first Move, and returns it.
func (s *Scenario) AwaitMove() *v1alpha1.Move {
	s.T.Helper()
	var moves []v1alpha1.Move
	s.Eventually("there is a Move", func() bool {
		moves = s.Moves()
		return len(moves) > 0
	})
	return &moves[0]
}

// AwaitPhase reads the Move again until it is in the phase. It fails the test at once if the Move ends otherwise.
func (s *Scenario) AwaitPhase(move *v1alpha1.Move, phase v1alpha1.MovePhase) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("Move %s is %s", move.Name, phase), func() bool {
		if !s.Get(move) {
			s.T.Fatalf("Move %s is gone", move.Name)
		}
		if status := move.Status; status.Phase != phase && status.Phase.Finished() {
			s.T.Fatalf("Move %s is %s, not %s: %s %s", move.Name, status.Phase, phase, status.Cause, status.Message)
		}
		return move.Status.Phase == phase
	})
}

// Policy creates a RotationPolicy for the scenario's pools. Unless changed, its window is always open and it has no
// cooldown.
func (s *Scenario) Policy(changes ...func(*rotationv1.RotationPolicySpec)) *rotationv1.RotationPolicy {
	s.T.Helper()
	policy := &rotationv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: rotationv1.RotationPolicySpec{
		NodePoolSelector: &metav1.LabelSelector{MatchLabels: s.Selector()},
		MaintenanceWindows: []rotationv1.MaintenanceWindow{{
			Timezone: "UTC", Days: []rotationv1.Weekday{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}, Start: "00:00", End: "24:00",
		}},
		Surge: rotationv1.Surge{CooldownAfter: "0s"},
	}}
	for _, change := range changes {
		change(&policy.Spec)
	}
	s.Create(policy)
	return policy
}

// RotateOnce is a change for Policy: the oldest node is rotated at once, and no other for an hour.
func RotateOnce(spec *rotationv1.RotationPolicySpec) {
	spec.AgeThreshold, spec.Surge.CooldownAfter = "1s", rotationv1.Duration(time.Hour.String())
}

// AssertClean waits until no Move is in flight and nothing of Belay's is left: no placeholder, cordon, protection,
// annotation, detached Pod or empty node. The Nodes named may be empty, cordoned or protected, as the test left them.
func (s *Scenario) AssertClean(except ...string) {
	s.T.Helper()
	s.Await("nothing is left behind", func() error {
		if leaks := s.Leaks(except...); len(leaks) > 0 {
			return fmt.Errorf("found %s", strings.Join(leaks, "; "))
		}
		return nil
	})
}

// Leaks lists what AssertClean waits to see gone.
func (s *Scenario) Leaks(except ...string) []string {
	s.T.Helper()
	var leaks []string
	for _, move := range s.Moves() {
		if move.Status.Phase.InFlight() {
			leaks = append(leaks, "Move "+move.Name+" in flight")
		}
	}
	for _, pod := range s.Placeholders() {
		leaks = append(leaks, "placeholder "+pod.Name)
	}
	pods := s.Pods()
	for i := range pods {
		leaks = append(leaks, marksOn(&pods[i])...)
	}
	for _, node := range s.Nodes() {
		leaks = append(leaks, marksOn(&node)...)
		if !slices.Contains(except, node.Name) {
			leaks = append(leaks, nodeLeaks(&node, pods)...)
		}
	}
	for _, claim := range s.Claims() {
		leaks = append(leaks, marksOn(&claim)...)
		if state := claim.Annotations[rotationv1.StateAnnotation]; state == rotationv1.StatePending || state == rotationv1.StateDraining {
			leaks = append(leaks, "NodeClaim "+claim.Name+" marked "+state)
		}
		if claim.Status.NodeName == "" {
			leaks = append(leaks, "NodeClaim "+claim.Name+" without a Node")
		}
	}
	var pools karpv1.NodePoolList
	s.list(&pools, client.MatchingLabels(s.Selector()))
	for i := range pools.Items {
		leaks = append(leaks, marksOn(&pools.Items[i])...)
	}
	return leaks
}

func nodeLeaks(node *corev1.Node, pods []corev1.Pod) []string {
	var leaks []string
	if node.Spec.Unschedulable {
		leaks = append(leaks, node.Name+" cordoned")
	}
	if _, protected := node.Annotations[karpv1.DoNotDisruptAnnotationKey]; protected {
		leaks = append(leaks, node.Name+" protected")
	}
	if !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName == node.Name && !isDaemon(&p) }) {
		leaks = append(leaks, node.Name+" empty")
	}
	return leaks
}

// transientMarks start the labels and annotations that must not outlive a Move.
var transientMarks = []string{
	v1alpha1.MoveAnnotation, v1alpha1.FenceLabelPrefix, v1alpha1.DetachedAnnotation, v1alpha1.ExtraReplicaAnnotation,
	rotationv1.SurgeForKey, rotationv1.CordonedAnnotation, rotationv1.DoNotDisruptOwnedAnnotation,
	rotationv1.ActiveRotationAnnotation, rotationv1.DrainingAtAnnotation, rotationv1.SurgeWaitAnnotation, rotationv1.RotationModeAnnotation,
}

func marksOn(object client.Object) []string {
	var marks []string
	for _, entries := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key := range entries {
			if slices.ContainsFunc(transientMarks, func(mark string) bool { return strings.HasPrefix(key, mark) }) {
				marks = append(marks, key+" on "+object.GetName())
			}
		}
	}
	return marks
}

// Outcomes counts finished rotations, as noderotation_completed_total does.
type Outcomes struct{ Success, Failure, Expired int }

// AssertOutcomes waits until the operators' metrics give these outcomes for the scenario's pools, and no rotation in progress.
func (s *Scenario) AssertOutcomes(want Outcomes) {
	s.T.Helper()
	s.Await("the metrics tell the outcome", func() error {
		metrics := s.Env.Metrics(s.T)
		var got Outcomes
		var inProgress float64
		for _, pool := range s.poolNames() {
			count := func(outcome string) int {
				return int(metrics.Sum("noderotation_completed_total", "nodepool", pool, "outcome", outcome))
			}
			got = Outcomes{got.Success + count("success"), got.Failure + count("failure"), got.Expired + count("expired")}
			inProgress += metrics.Sum("noderotation_in_progress", "nodepool", pool)
		}
		if got.Success > want.Success || got.Failure > want.Failure || got.Expired > want.Expired {
			s.T.Fatalf("the metrics count %+v, want %+v", got, want)
		}
		if got != want || inProgress != 0 {
			return fmt.Errorf("they count %+v and %v in progress, want %+v", got, inProgress, want)
		}
		return nil
	})
}
