package move

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/fit"
	"github.com/belay-sh/belay/internal/snapshot"
)

// retryPause spaces the tries to evict one Pod.
const retryPause = 2 * time.Second

// handOver releases the Pods that may go now, and ends the phase when none is left.
func (s *stepper) handOver(roomReady bool) {
	batch := s.newBatch()
	var blocked string
	for _, entry := range s.entries() {
		switch pod := s.old(entry); {
		case pod == nil || !pod.Active():
		case entry.State == v1alpha1.PodWaiting:
			blocked = cmp.Or(blocked, batch.offer(entry, pod))
		case entry.State == v1alpha1.PodDone && detached(pod):
			blocked = cmp.Or(blocked, s.evictDetached(entry, pod))
		}
	}
	cause, waiting := s.awaiting()
	switch staying := s.count(v1alpha1.PodStaying); {
	case waiting == "" && staying > 0:
		s.fail(v1alpha1.CausePodsRemain, fmt.Sprintf("handed over every Pod that can move; %d cannot, and the node stays for them", staying))
		return
	case waiting == "":
		s.enter(v1alpha1.MoveRetiring)
		return
	case blocked != "" && !slices.ContainsFunc(s.entries(), onItsWay):
		s.status.Message = blocked
	case roomReady:
		s.status.Message = waiting
	}
	if limit := s.move.Spec.Surge.DrainLimit(); s.outlasted(s.status.ProgressAt, limit) {
		if cause == v1alpha1.CauseSuccessorsNotReady {
			s.status.Message = waiting
		}
		s.fail(cause, fmt.Sprintf("no progress for %s: %s", limit, s.status.Message))
	}
}

// awaiting returns what the hand-over waits for, most telling first, and the cause if it waits too long.
func (s *stepper) awaiting() (v1alpha1.MoveCause, string) {
	first := func(state v1alpha1.HandOverState) *v1alpha1.HandOver {
		if i := slices.IndexFunc(s.status.Pods, func(e v1alpha1.HandOver) bool { return e.State == state }); i >= 0 {
			return &s.status.Pods[i]
		}
		return nil
	}
	if entry := first(v1alpha1.PodStarting); entry != nil {
		if successor := s.successor(entry); successor != nil {
			return v1alpha1.CauseSuccessorsNotReady, fmt.Sprintf("waiting for Pod %s to become Ready on node %s", successor.Key(), successor.Node)
		}
		return v1alpha1.CauseDrainTimeout, "waiting for the Pods of " + entry.Workload + " to become Ready"
	}
	if entry := cmp.Or(first(v1alpha1.PodLeaving), first(v1alpha1.PodReleased)); entry != nil {
		return v1alpha1.CauseDrainTimeout, "waiting for the successor of Pod " + entry.Pod
	}
	if entry := first(v1alpha1.PodWaiting); entry != nil {
		return v1alpha1.CauseDrainTimeout, "waiting to evict Pod " + entry.Pod
	}
	if entry := first(v1alpha1.PodFinishing); entry != nil {
		return v1alpha1.CauseDrainTimeout, "waiting for Pod " + entry.Pod + " to finish"
	}
	for _, entry := range s.entries() {
		if entry.State == v1alpha1.PodDone && s.old(entry) != nil {
			return v1alpha1.CauseDrainTimeout, "waiting for Pod " + entry.Pod + " to terminate"
		}
	}
	return "", ""
}

// batch is the set of Pods that are on their way together.
type batch struct {
	*stepper
	state func() *fit.State
	// away counts each workload's Pods that are on their way, in all Moves.
	away map[snapshot.WorkloadKey]int
	// spent counts this step's evictions, which the PDBs' status cannot show yet.
	spent map[*snapshot.PDB]int32
	// gaps are this Move's, and foreignGaps those of the others.
	gaps, foreignGaps []gap
}

// gap is room that stands free for one successor.
type gap struct {
	node string
	pod  *snapshot.Pod
}

func (s *stepper) newBatch() *batch {
	b := &batch{stepper: s, state: sync.OnceValue(s.stage), away: map[snapshot.WorkloadKey]int{}, spent: map[*snapshot.PDB]int32{}}
	journals := [][]v1alpha1.HandOver{s.status.Pods}
	for _, other := range s.Snap.Moves {
		if other.Name != s.move.Name && other.Status.Phase == v1alpha1.MoveHandingOver {
			journals = append(journals, other.Status.Pods)
			b.foreignGaps = append(b.foreignGaps, s.gapsOf(other.Status.Pods)...)
		}
	}
	for _, entry := range slices.Concat(journals...) {
		if onItsWay(&entry) {
			b.away[workloadOf(&entry)]++
		}
	}
	b.gaps = s.gapsOf(s.status.Pods)
	return b
}

func (s *stepper) gapsOf(journal []v1alpha1.HandOver) []gap {
	var gaps []gap
	for i := range journal {
		entry := &journal[i]
		// A gap that has stood open this long is not about to be taken, and need not hold up the other Pods.
		if pod := cmp.Or(s.old(entry), s.successor(entry)); pod != nil && s.gapOpen(entry) && !s.outlasted(entry.ReleasedAt, bindPatience) {
			gaps = append(gaps, gap{entry.To, pod})
		}
	}
	return gaps
}

// offer releases the Pod if it may go now. Otherwise it returns the cause, if that is more than waiting its turn.
func (b *batch) offer(entry *v1alpha1.HandOver, pod *snapshot.Pod) string {
	placeholder := b.bound(entry)
	if placeholder == nil || placeholder.Phase != corev1.PodRunning || !b.wanted[placeholder.Name] {
		return ""
	}
	if entry.ReleasedAt != nil && !b.outlasted(entry.ReleasedAt, retryPause) {
		return cmp.Or(b.refusalOf(entry), b.move.Status.Message)
	}
	if !b.hasTurn(entry, pod) {
		return ""
	}
	detach := mayDetach(b.Snap, b.move.Spec, pod) && b.state().Fits(successorOf(pod), b.state().Node(entry.To))
	if obstacles := podObstacles(b.Snap, pod, detach, b.Now); len(obstacles) > 0 {
		if b.move.Spec.Mode == v1alpha1.ModePartial && !obstacles[0].Passing {
			leaveBehind(entry)
		}
		return Describe(obstacles)
	}
	since := b.afterPeers(entry)
	if since != nil && since.After(b.Now) && since.Sub(b.Now) <= time.Second {
		// A successor made in this second could not be told from a Pod that has just been made.
		return ""
	}
	if reasons := b.rehearse(entry, pod, detach); len(reasons) > 0 {
		return fmt.Sprintf("Pod %s cannot go to node %s yet: %s", entry.Pod, entry.To, reasons[0])
	}
	entry.State, entry.ReleasedAt, entry.Since = v1alpha1.PodReleased, b.stamp(), since
	entry.WasReady, entry.Detach = pod.Ready(), detach
	b.release(entry, pod, placeholder)
	return ""
}

func (b *batch) hasTurn(entry *v1alpha1.HandOver, pod *snapshot.Pod) bool {
	key := workloadOf(entry)
	switch pdbs := b.Snap.PDBsOf(pod); {
	case b.Snap.Setting(pod, v1alpha1.ReadyConditionAnnotation) != "":
		if b.away[key] > 0 {
			return false
		}
	case len(pdbs) == 0 && b.away[key] >= max(1, b.replicas(key)/4):
		return false
	case len(pdbs) > 0 && b.spent[pdbs[0]] >= max(1, pdbs[0].Status.DisruptionsAllowed):
		return false
	}
	// The scheduler may put a successor into any open gap. That is harmless only among gaps on one node, or among
	// Pods that are alike.
	unlike := func(g gap) bool { return g.node != entry.To && g.pod.Spec != pod.Spec }
	// Moves whose Pods cannot reach each other's nodes do not wait for each other.
	rival := func(g gap) bool { return unlike(g) && (b.admits(g.node, pod) || b.admits(entry.To, g.pod)) }
	return !replacedAtOnce(pod) || !slices.ContainsFunc(b.gaps, unlike) && !slices.ContainsFunc(b.foreignGaps, rival)
}

func (b *batch) admits(name string, pod *snapshot.Pod) bool {
	node := b.state().Node(name)
	return node != nil && b.state().Placement(pod).Admits(node)
}

func (b *batch) replicas(key snapshot.WorkloadKey) int {
	if workload := b.Snap.Workload(key); workload != nil {
		return workload.Replicas
	}
	return len(slices.DeleteFunc(slices.Clone(b.Snap.Members(key)), func(p *snapshot.Pod) bool { return !p.Active() }))
}

// rehearse moves the Pod in the staged state, unless its spread or affinity forbids that as things stand now.
func (b *batch) rehearse(entry *v1alpha1.HandOver, pod *snapshot.Pod, detach bool) []fit.Reason {
	state := b.state()
	target := state.Node(entry.To)
	if !detach {
		state.Remove(pod)
		if reasons := state.Why(pod, target); len(reasons) > 0 {
			state.Place(pod, state.Node(pod.Node))
			return reasons
		}
	}
	state.Place(successorOf(pod), target)
	return nil
}

func (b *batch) release(entry *v1alpha1.HandOver, pod, placeholder *snapshot.Pod) {
	b.away[workloadOf(entry)]++
	for _, pdb := range b.Snap.PDBsOf(pod) {
		b.spent[pdb]++
	}
	switch {
	case !replacedAtOnce(pod):
		b.do(ConfirmPlaceholder{placeholder}, Evict{pod})
		return
	case !entry.Detach:
		b.do(ProbeEviction{pod}, ReleasePlaceholder{placeholder}, Evict{pod})
	case surgesPastPDB(b.Snap, pod):
		b.do(ReleasePlaceholder{placeholder}, detachment(pod, b.move.Name))
	default:
		b.do(ProbeEviction{pod}, ReleasePlaceholder{placeholder}, detachment(pod, b.move.Name))
	}
	b.gaps = append(b.gaps, gap{entry.To, pod})
}
