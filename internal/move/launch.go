package move

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

func newLaunch(name, pool string, pods []*snapshot.Pod) v1alpha1.LaunchStatus {
	var sum snapshot.Resources
	for _, pod := range pods {
		sum = sum.Plus(pod.Spec.Requests)
	}
	return v1alpha1.LaunchStatus{Name: name, NodePool: pool, Requests: containerRequests(sum), Slots: int32(len(pods))}
}

// launchTags returns the fence labels that a NodeClaim was launched under. Karpenter copies a Pod's requirements
// into the claim, which is the only link between a placeholder and a claim that has no node yet.
func launchTags(claim *karpv1.NodeClaim) []string {
	if claim == nil {
		return nil
	}
	var tags []string
	for _, requirement := range claim.Spec.Requirements {
		if strings.HasPrefix(requirement.Key, v1alpha1.FenceLabelPrefix) {
			tags = append(tags, requirement.Key)
		}
	}
	return tags
}

// launchedBy reports whether Karpenter made the NodeClaim for this Move's placeholders, or for another Move's
// identical ones that were beaten to it.
func launchedBy(move *v1alpha1.Move, claim *karpv1.NodeClaim) bool {
	tags := launchTags(claim)
	return slices.Contains(tags, fenceLabel(move)) || len(tags) > 0 &&
		slices.ContainsFunc(move.Status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.NodeClaim == claim.Name })
}

// pursueLaunches asks for every node that some Pod still waits for, and records those that have come.
func (s *stepper) pursueLaunches() {
	for i := range s.status.Launches {
		launch := &s.status.Launches[i]
		if launch.Static && !s.failed() {
			s.keepReplica(launch)
		}
		if s.failed() {
			return
		}
		if !s.awaited(launch) {
			continue
		}
		node := s.answer(launch)
		if node == nil {
			continue
		}
		launch.Node, launch.NodeClaim = node.Name, node.Claim.Name
		for _, entry := range s.entries() {
			if entry.To == launch.Name {
				entry.To = node.Name
			}
		}
		for _, planned := range s.move.Spec.Launch {
			if planned.Name == launch.Name && planned.InstanceType != "" && planned.InstanceType != node.InstanceType() {
				s.fail(v1alpha1.CausePlanStale, fmt.Sprintf("Karpenter launched a %s, and the plan is priced for a %s", node.InstanceType(), planned.InstanceType))
			}
		}
	}
}

func (s *stepper) awaited(launch *v1alpha1.LaunchStatus) bool {
	return launch.Node == "" && slices.ContainsFunc(s.entries(), func(e *v1alpha1.HandOver) bool { return e.To == launch.Name && s.needsRoom(e) })
}

// answer returns the launch's node once it is in service. Until then it keeps the launch's placeholders standing.
func (s *stepper) answer(launch *v1alpha1.LaunchStatus) *snapshot.Node {
	if launch.Static {
		return s.extraNode(launch)
	}
	anchor := s.placeholders[s.anchorName(launch)]
	if anchor == nil || anchor.Node == "" {
		s.askFor(launch, anchor)
		return nil
	}
	node := s.Snap.Node(anchor.Node)
	switch {
	case node != nil && (!s.isNew(node, anchor) || node.Deleting() || node.Move() != "" && node.Move() != s.move.Name):
		// The anchor goes, and comes again once this node is fenced.
		s.reject(node.Name)
		return nil
	case !anchor.Active():
		return nil
	}
	s.wanted[anchor.Name] = true
	if node == nil || node.Claim == nil || !node.InService() {
		return nil
	}
	return node
}

func (s *stepper) isNew(node *snapshot.Node, anchor *snapshot.Pod) bool {
	return !slices.Contains(s.status.Rejected, node.Name) && !s.answered(node.Name) &&
		(!node.Created.Before(anchor.Created) || launchedBy(s.move, node.Claim))
}

func (s *stepper) answered(node string) bool {
	return node != "" && slices.ContainsFunc(s.status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.Node == node })
}

func (s *stepper) reject(node string) {
	if !slices.Contains(s.status.Rejected, node) {
		s.status.Rejected = append(s.status.Rejected, node)
	}
}

// askFor makes Karpenter launch a node. One anchor requests the sum of the Pods. As no Pod can request Pod slots,
// an empty placeholder with affinity to the anchor stands for each further Pod. Karpenter has to see them all in one
// batch, so the anchor comes last; without it the others launch nothing.
func (s *stepper) askFor(launch *v1alpha1.LaunchStatus, anchor *snapshot.Pod) {
	ready := s.fence(launch, anchor)
	for slot := 1; slot < int(launch.Slots); slot++ {
		name := fmt.Sprintf("%s-%d", s.anchorName(launch), slot)
		pod := s.want(name, func() *corev1.Pod { return s.slotPod(name, launch) })
		ready = ready && pod != nil && (pod.Unschedulable != "" || s.Now.Sub(pod.Created) > bindPatience)
	}
	if ready || anchor != nil {
		s.want(s.anchorName(launch), func() *corev1.Pod { return s.anchorPod(launch) })
	}
}

// fence keeps the anchor off the pool's existing nodes, and reports whether that is done. They were found unusable,
// for reasons that the anchor does not carry, and Karpenter refuses a Pod that rules out nodes by name.
func (s *stepper) fence(launch *v1alpha1.LaunchStatus, anchor *snapshot.Pod) bool {
	done := true
	for _, node := range s.Snap.PoolNodes(launch.NodePool) {
		fenced := node.Labels.Has(fenceLabel(s.move))
		spoken := slices.Contains(s.status.Rejected, node.Name) || s.answered(node.Name) || node.Move() != ""
		existing := anchor == nil && !launchedBy(s.move, node.Claim)
		if fenced || spoken && !slices.Contains(s.move.Spec.Retire, node.Name) || existing && !node.Cordoned && couldHold(node, launch) {
			s.mark(node.Name, nodeMarks{fenced: true})
			done = done && fenced
		}
	}
	return done
}

func couldHold(node *snapshot.Node, launch *v1alpha1.LaunchStatus) bool {
	free := node.Allocatable
	for _, pod := range node.Pods {
		if pod.Active() {
			free = free.Minus(pod.Spec.Requests)
		}
	}
	return snapshot.ResourcesOf(launch.Requests).Within(free)
}

// shortage returns the cloud's latest word that it has no capacity for a launch's pool, or "". That word may be
// about another claim, or be overtaken by one that has launched, so it counts only while no node is on its way.
func (s *stepper) shortage(launch *v1alpha1.LaunchStatus) string {
	if slices.ContainsFunc(s.Snap.Claims, func(claim *karpv1.NodeClaim) bool {
		coming := claim.Status.ProviderID != "" && claim.DeletionTimestamp == nil && !s.answered(claim.Status.NodeName)
		return coming && claim.Labels[karpv1.NodePoolLabelKey] == launch.NodePool && launchedBy(s.move, claim)
	}) {
		return ""
	}
	return s.latestWarning(func(event *snapshot.Event) bool {
		suffix, own := strings.CutPrefix(event.Name, launch.NodePool+"-")
		return event.Reason == "InsufficientCapacityError" && own && !strings.Contains(suffix, "-")
	})
}

func (s *stepper) latestWarning(relevant func(*snapshot.Event) bool) string {
	var latest *snapshot.Event
	for _, event := range s.Snap.Events {
		if event.Warning && !event.Time.Before(s.status.StartedAt.Time) && relevant(event) && (latest == nil || event.Time.After(latest.Time)) {
			latest = event
		}
	}
	if latest == nil {
		return ""
	}
	return latest.Message
}

// launchTrouble says why a launch has no node yet, as far as Karpenter or the scheduler have told.
func (s *stepper) launchTrouble(launch *v1alpha1.LaunchStatus) (v1alpha1.MoveCause, string) {
	waiting := "waiting for a new node in the pool " + launch.NodePool
	if shortage := s.shortage(launch); shortage != "" {
		return v1alpha1.CauseNoCapacity, waiting + ", which has no capacity: " + shortage
	}
	if refusal := s.latestWarning(func(e *snapshot.Event) bool { return e.Name == s.anchorName(launch) }); refusal != "" {
		return v1alpha1.CauseReadyTimeout, waiting + "; Karpenter says: " + refusal
	}
	return v1alpha1.CauseReadyTimeout, waiting
}

// dropEmptyLaunches deletes the nodes that the Move launched and that hold no workload, and reports whether none
// is left. Each is cordoned first, so that no Pod arrives between the last look and the delete.
func (s *stepper) dropEmptyLaunches() bool {
	done := true
	busy := busyNodes(s.Snap, s.move.Name)
	for _, claim := range s.Snap.Claims {
		if !launchedBy(s.move, claim) {
			continue
		}
		node := s.Snap.NodeOfClaim(claim.Name)
		switch {
		case claim.DeletionTimestamp != nil:
		case node == nil:
			if claim.Status.NodeName == "" && len(launchTags(claim)) == 1 {
				s.do(DeleteClaim{claim})
				done = false
			}
		case busy[node.Name] != "" || karpenter.OptedOut(node) || slices.ContainsFunc(node.Pods, s.foreign):
		default:
			done = false
			if s.mark(node.Name, nodeMarks{locked: true, cordoned: true}) {
				s.do(ConfirmEmpty{node}, DeleteClaim{claim})
			}
		}
	}
	return done
}

func (s *stepper) foreign(pod *snapshot.Pod) bool {
	return pod.Occupant() || pod.Placeholder() && s.placeholders[pod.Name] == nil
}
