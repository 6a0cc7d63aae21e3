package move_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

var (
	errStale   = errors.New("conflict")
	errRefused = errors.New("refused")
)

// fault is what happens to one write.
type fault int

const (
	noFault fault = iota
	writeFails
	// replyLost makes the write, and reports a failure.
	replyLost
	crashBefore
	crashAfter
)

// shell runs the state machine against the world, as the operator does, and holds each write to the invariants by
// what is true in the world, not by what the step saw.
type shell struct {
	*world
	// nextFault is asked before every write.
	nextFault func() fault
	refusals  map[string][]move.Refusal
	// violations collects broken invariants, and log what was done.
	violations, log []string
	// calm says that nothing but the Moves disturbs the workloads.
	calm bool
	// denies, if set, is an admission rule.
	denies func(move.Effect) bool
	// stalls, if set, says whether the leader stalls with a step's effects in hand while another takes over.
	stalls func() bool
	// stalled holds what such leaders have yet to do.
	stalled []func()
}

func (s *shell) violate(format string, args ...any) {
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

func (s *shell) notef(format string, args ...any) {
	s.log = append(s.log, fmt.Sprintf("%4.0fs ", s.now.Sub(epoch).Seconds())+fmt.Sprintf(format, args...))
}

// write makes one write under the next fault. It reports whether the process lives on, and what it was told.
func (s *shell) write(do func() error) (alive bool, err error) {
	fault := s.nextFault()
	if fault == noFault || fault == replyLost || fault == crashAfter {
		err = do()
	}
	if fault == crashBefore || fault == crashAfter {
		clear(s.refusals)
		return false, err
	}
	if fault != noFault {
		err = errStale
	}
	return true, err
}

// step takes one step of a Move on a view of the cluster that may be old.
func (s *shell) step(name string, view *snapshot.Snapshot) {
	stored := s.moves[name]
	seen := move.Observation{
		Snap: view, Now: s.now, Refusals: s.refusals[name], Limits: move.DefaultLimits, Placeholders: move.PlaceholderOptions{Namespace: homeSpace},
	}
	out := move.Step(stored, seen)
	if err := move.Check(stored, seen, out); err != nil {
		s.violate("%v", err)
	}
	if !equality.Semantic.DeepEqual(stored.Status, out.Status) {
		alive, err := s.write(func() error {
			if out.Status.Phase != stored.Status.Phase || out.Status.Message != stored.Status.Message {
				s.notef("%s: %s %s", name, out.Status.Phase, out.Status.Message)
			}
			s.put(&v1alpha1.Move{ObjectMeta: *stored.ObjectMeta.DeepCopy(), Spec: stored.Spec, Status: out.Status})
			return nil
		})
		if !alive || err != nil {
			return
		}
	}
	delete(s.refusals, name)
	saved := s.moves[name]
	if len(out.Effects) > 0 && s.stalls != nil && s.stalls() {
		s.notef("%s: the leader stalls", name)
		s.stalled = append(s.stalled, func() { s.run(saved, out.Effects) })
		return
	}
	s.run(saved, out.Effects)
}

// wake lets the deposed leaders make their late writes.
func (s *shell) wake() {
	for _, late := range s.stalled {
		s.notef("a deposed leader wakes")
		late()
	}
	s.stalled = nil
}

func (s *shell) run(m *v1alpha1.Move, sequences []move.Sequence) {
	for _, sequence := range sequences {
		held := false
		for _, effect := range sequence {
			alive, err := s.write(func() error { return s.apply(m, effect, &held) })
			if !alive {
				return
			}
			if errors.Is(err, errRefused) {
				s.refusals[m.Name] = append(s.refusals[m.Name], move.Refusal{Effect: effect, Message: "no"})
			}
			if err != nil {
				break
			}
		}
	}
}

func (s *shell) live(pod *snapshot.Pod) *corev1.Pod {
	if live := s.pods[pod.Name]; live != nil && live.UID == pod.UID {
		return live
	}
	return nil
}

func applyEdits(to *map[string]string, edits move.Edits) {
	for key, value := range edits {
		if *to == nil {
			*to = map[string]string{}
		}
		if delete(*to, key); value != nil {
			(*to)[key] = *value
		}
	}
}

func (s *shell) apply(m *v1alpha1.Move, effect move.Effect, held *bool) error {
	if s.denies != nil && s.denies(effect) {
		return errRefused
	}
	switch e := effect.(type) {
	case move.ProbeEviction:
		return s.evict(m, e.Pod, true, *held)
	case move.Evict:
		return s.evict(m, e.Pod, false, *held)
	case move.CreatePlaceholder:
		s.createPlaceholder(e.Pod.DeepCopy())
	case move.DeletePlaceholder:
		if pod := s.live(e.Pod); pod != nil {
			s.remove(pod)
		}
	case move.ReleasePlaceholder:
		if *held = s.live(e.Pod) != nil; !*held {
			return errStale
		}
		s.remove(s.live(e.Pod))
	case move.ConfirmPlaceholder:
		if *held = s.live(e.Pod) != nil; !*held {
			return errStale
		}
	case move.MarkNode:
		return s.markNode(m, e)
	case move.MarkPod:
		if s.live(e.Pod) == nil {
			return errStale
		}
		s.notef("%s: edit Pod %s", m.Name, e.Pod.Name)
		edit(s.world, s.live(e.Pod), func(p *corev1.Pod) { applyEdits(&p.Labels, e.Labels); applyEdits(&p.Annotations, e.Annotations) })
	case move.ScalePool:
		if e.Pool.ResourceVersion != s.pool.ResourceVersion {
			return errStale
		}
		edit(s.world, s.pool, func(p *karpv1.NodePool) {
			applyEdits(&p.Annotations, e.Annotations)
			if e.Replicas != nil {
				s.notef("%s: scale to %d", m.Name, *e.Replicas)
				p.Spec.Replicas = e.Replicas
			}
		})
	case move.ConfirmEmpty:
		if len(s.occupants(e.Node.Name)) > 0 {
			return errStale
		}
	case move.DeleteClaim:
		s.deleteNode(m, e.Claim.Name)
	}
	return nil
}

func (s *shell) createPlaceholder(pod *corev1.Pod) {
	if _, err := time.ParseDuration(pod.Annotations[karpv1.DoNotDisruptAnnotationKey]); err != nil {
		s.violate("placeholder %s could block a drain for ever", pod.Name)
	}
	if s.pods[pod.Name] == nil {
		pod.Spec.Priority, pod.Status.Phase = new(int32(-10)), corev1.PodPending
		s.put(pod)
	}
}

func (s *shell) evict(m *v1alpha1.Move, seen *snapshot.Pod, dryRun, held bool) error {
	pod := s.live(seen)
	switch {
	case pod == nil:
		return errStale
	case !s.mayEvict(pod):
		return errRefused
	case dryRun || pod.DeletionTimestamp != nil:
		return nil
	}
	s.notef("%s: evict %s", m.Name, pod.Name)
	a := s.appOf(pod)
	detached := pod.Annotations[v1alpha1.DetachedAnnotation] != ""
	switch {
	case !held && !detached:
		s.violate("%s was evicted without its room being held", pod.Name)
	case pod.Annotations[karpv1.DoNotDisruptAnnotationKey] != "":
		s.violate("%s was evicted in spite of do-not-disrupt", pod.Name)
	case !slices.Contains(m.Spec.Retire, pod.Spec.NodeName):
		s.violate("%s was evicted from a node that is not the Move's", pod.Name)
	case s.calm && detached && s.readyCount(a) < 2:
		s.violate("%s was evicted before its successor was Ready", pod.Name)
	case s.calm && len(s.moves) == 1 && a.maxUnavailable < 0 && !detached && a.replicas-s.readyCount(a) >= max(1, a.replicas/4):
		s.violate("more than a quarter of %s was on its way", a.name)
	}
	s.terminate(pod)
	return nil
}

func (s *shell) markNode(m *v1alpha1.Move, e move.MarkNode) error {
	node := s.nodes[e.Node.Name]
	if node == nil || node.ResourceVersion != e.Node.ResourceVersion {
		return errStale
	}
	owner := node.Annotations[v1alpha1.MoveAnnotation]
	if _, relocks := e.Annotations[v1alpha1.MoveAnnotation]; relocks && owner != "" && owner != m.Name && s.moves[owner].Status.Phase.InFlight() {
		s.violate("%s took node %s from %s", m.Name, node.Name, owner)
	}
	edit(s.world, node, func(n *corev1.Node) {
		applyEdits(&n.Labels, e.Labels)
		applyEdits(&n.Annotations, e.Annotations)
		if e.Cordon != nil {
			n.Spec.Unschedulable = *e.Cordon
		}
	})
	return nil
}

func (s *shell) deleteNode(m *v1alpha1.Move, name string) {
	claim := s.claims[name]
	if claim == nil || claim.DeletionTimestamp != nil {
		return
	}
	s.notef("%s: delete %s", m.Name, name)
	asked := slices.Contains(m.Spec.Retire, name)
	forced := asked && m.Spec.Mode == v1alpha1.ModeForceful
	if !asked && !slices.ContainsFunc(claim.Spec.Requirements, isTag) {
		s.violate("node %s was deleted, and Belay neither launched it nor was asked to", name)
	}
	if !forced && len(s.occupants(name)) > 0 && (asked || s.calm) {
		s.violate("node %s was deleted with a workload on it", name)
	}
	for _, a := range s.apps {
		if asked && !forced && s.calm && len(s.moves) == 1 && s.readyCount(a) < a.replicas {
			s.violate("node %s was retired before the successors of %s were Ready", name, a.name)
		}
	}
	s.deleteClaim(claim)
}

func isTag(r karpv1.NodeSelectorRequirementWithMinValues) bool {
	return strings.HasPrefix(r.Key, v1alpha1.FenceLabelPrefix)
}
