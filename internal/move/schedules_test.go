package move_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	tick = 2 * time.Second
	// Faults and disturbances stop after stormTicks, and the Moves then have until lastTick to end.
	stormTicks = 25
	lastTick   = 400
)

// schedule is one seeded run: a cluster, some Moves, and all that goes wrong.
type schedule struct {
	shell
	rng   *rand.Rand
	views []*snapshot.Snapshot
	// stale is the chance that a step sees an old snapshot, and slow that an actor misses its turn.
	stale, slow float64
	// cordoned and protected name the nodes that a person has marked. replicas is what a static pool's owner wants.
	cordoned, protected string
	replicas            int64
	// hopeless says that some Pod can never be handed over.
	hopeless bool
}

func newSchedule(seed uint64) *schedule {
	s := &schedule{rng: rand.New(rand.NewPCG(seed, 1))}
	s.shell = shell{world: newWorld(), refusals: map[string][]move.Refusal{}, nextFault: func() fault { return noFault }, calm: true}
	nodes := 1 + s.rng.IntN(3)
	for i := range nodes {
		s.addNode(s.addClaim(fmt.Sprintf("old-%d", i)))
	}
	if s.chance(0.2) {
		s.setReplicas(int64(nodes))
	}
	for i, room := 0, int64(nodes)*nodeCPU; i < 3; i++ {
		a := &app{name: fmt.Sprintf("app%d", i), kind: snapshot.KindDeployment, replicas: 1 + s.rng.IntN(3), cpu: 1000, maxUnavailable: -1}
		if s.chance(0.3) {
			a.kind = snapshot.KindStatefulSet
		}
		if s.chance(0.4) {
			a.maxUnavailable = 1
		}
		if s.chance(0.03) {
			a.annotations, s.hopeless = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}, true
		}
		if room -= int64(a.replicas) * a.cpu; room >= 0 {
			s.saveApp(a)
		}
	}
	s.runWorkloads()
	s.runScheduler()
	s.runKubelets()
	s.runPDBs()
	if s.chance(0.15) {
		s.cordoned = "old-0"
		edit(s.world, s.nodes["old-0"], func(n *corev1.Node) { n.Spec.Unschedulable = true })
	}
	if nodes > 1 && s.chance(0.15) {
		s.protected = "old-1"
		edit(s.world, s.nodes["old-1"], func(n *corev1.Node) { n.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true" })
	}
	s.now = s.now.Add(time.Minute)
	s.addMove("first", "old-0")
	return s
}

func (s *schedule) chance(p float64) bool { return s.rng.Float64() < p }

func (s *schedule) setReplicas(n int64) {
	s.replicas = n
	edit(s.world, s.pool, func(p *karpv1.NodePool) { p.Spec.Replicas = &n })
}

func (s *schedule) addMove(name, node string) {
	spec := v1alpha1.MoveSpec{Reason: v1alpha1.ReasonExpiry, Retire: []string{node}, Surge: v1alpha1.MoveSurge{
		Pods: s.chance(0.3), ReadyTimeout: &metav1.Duration{Duration: 90 * time.Second}, DrainTimeout: &metav1.Duration{Duration: 90 * time.Second},
	}}
	if s.chance(0.1) {
		spec.Mode = v1alpha1.ModePartial
	}
	s.put(&v1alpha1.Move{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

// disturb does one of the things that real clusters do to a Move.
func (s *schedule) disturb() {
	s.calm = false
	nodes := inOrder(s.nodes)
	if len(nodes) == 0 || len(s.apps) == 0 {
		return
	}
	node, a := nodes[s.rng.IntN(len(nodes))], s.apps[s.rng.IntN(len(s.apps))]
	what := s.rng.IntN(11)
	s.notef("disturbance %d (%s, %s)", what, node.Name, a.name)
	switch what {
	case 0:
		s.saveApp(&app{name: fmt.Sprintf("late%d", s.version), kind: snapshot.KindDeployment, replicas: 1, cpu: 2000, maxUnavailable: -1})
	case 1:
		if claim := s.claims[node.Name]; claim != nil {
			s.deleteClaim(claim)
		}
	case 2:
		s.remove(node)
		if claim := s.claims[node.Name]; claim != nil {
			s.remove(claim)
		}
	case 3:
		s.taint(node)
	case 4:
		if a.kind == snapshot.KindDeployment {
			a.replicas = s.rng.IntN(4)
			s.saveApp(a)
		}
	case 5:
		if pods := s.podsWhere(func(p *corev1.Pod) bool { return p.Spec.NodeName == node.Name }); len(pods) > 0 {
			s.terminate(pods[s.rng.IntN(len(pods))])
		}
	case 6:
		edit(s.world, s.moves["first"], func(m *v1alpha1.Move) { m.Spec.Cancel = "changed my mind" })
	case 7:
		s.put(&v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: "pause"}})
	case 8:
		s.noCapacity = true
	case 9:
		s.badImage = true
	case 10:
		// Asking for just the raised number changes nothing that anyone could see.
		if wanted := 1 + s.rng.Int64N(4); s.replicas > 0 && wanted != *s.pool.Spec.Replicas {
			s.setReplicas(wanted)
		}
	}
}

func (s *schedule) round() {
	s.now = s.now.Add(tick)
	for _, act := range s.actors() {
		if !s.chance(s.slow) {
			act()
		}
	}
	for _, m := range inOrder(s.moves) {
		if m.Status.Phase.Finished() {
			continue
		}
		// A watch may lag, but it never goes back.
		if s.views = append(s.views, s.store.Snapshot()); !s.chance(s.stale) {
			s.views = s.views[len(s.views)-1:]
		} else if len(s.views) > 3 {
			s.views = s.views[1:]
		}
		s.step(m.Name, s.views[0])
	}
}

func (s *schedule) open() bool {
	return slices.ContainsFunc(inOrder(s.moves), func(m *v1alpha1.Move) bool { return !m.Status.Phase.Finished() })
}

// finish lets the Moves end in peace, and checks that nothing of theirs is left.
func (s *schedule) finish() {
	s.stale, s.slow, s.stalls = 0, 0, nil
	s.store.Delete(&v1alpha1.Brake{ObjectMeta: metav1.ObjectMeta{Name: "pause"}})
	for i := 0; s.open(); i++ {
		if i == lastTick {
			s.violate("a Move never ended")
			return
		}
		before := s.version
		if s.round(); s.version == before {
			s.now = s.now.Add(4 * tick)
		}
	}
	s.nextFault = func() fault { return noFault }
	s.run(&v1alpha1.Move{}, move.Sweep(s.store.Snapshot(), homeSpace, inOrder(s.moves), s.now))
	s.checkClean()
}

func (s *schedule) checkClean() {
	for _, node := range s.nodes {
		marks := len(node.Annotations) - 1 + len(node.Labels) - 4
		if node.Name == s.protected {
			marks--
		}
		if marks != 0 || node.Spec.Unschedulable != (node.Name == s.cordoned) {
			s.violate("node %s is not as it was: cordoned %t, %v, %v", node.Name, node.Spec.Unschedulable, node.Labels, node.Annotations)
		}
	}
	for _, pod := range s.pods {
		leaving := s.claims[pod.Spec.NodeName] == nil || s.claims[pod.Spec.NodeName].DeletionTimestamp != nil || pod.DeletionTimestamp != nil
		if isPlaceholder(pod) || pod.Annotations[v1alpha1.DetachedAnnotation] != "" && !leaving {
			s.violate("Pod %s was left behind", pod.Name)
		}
	}
	for _, claim := range s.claims {
		if s.calm && len(s.moves) == 1 && claim.DeletionTimestamp == nil && slices.ContainsFunc(claim.Spec.Requirements, isTag) && len(s.occupants(claim.Name)) == 0 {
			s.violate("the empty node %s was left behind", claim.Name)
		}
	}
	if s.replicas > 0 && (*s.pool.Spec.Replicas != s.replicas || len(s.pool.Annotations) > 0) {
		s.violate("the pool has %d replicas and %v; its owner wants %d", *s.pool.Spec.Replicas, s.pool.Annotations, s.replicas)
	}
}

func (s *schedule) report(t *testing.T, name string) {
	t.Helper()
	if len(s.violations) > 0 {
		t.Fatalf("%s:\n%s\n\n%s", name, strings.Join(s.violations, "\n"), strings.Join(s.log, "\n"))
	}
}

func TestRandomSchedulesKeepTheInvariants(t *testing.T) {
	schedules := uint64(10_000)
	if testing.Short() {
		schedules = 500
	}
	ends := map[string]int{}
	for seed := range schedules {
		s := newSchedule(seed)
		s.stale, s.slow = s.rng.Float64()/2, s.rng.Float64()/2
		faults, disturbances := s.rng.Float64()/5, max(0, s.rng.Float64()-0.3)/3
		s.nextFault = func() fault {
			if s.now.Sub(epoch) < time.Minute+stormTicks*tick && s.chance(faults) {
				return writeFails + fault(s.rng.IntN(4))
			}
			return noFault
		}
		if s.chance(0.3) {
			s.stalls = func() bool { return s.chance(0.1) }
		}
		if s.chance(0.3) {
			s.addMove("second", fmt.Sprintf("old-%d", s.rng.IntN(len(s.nodes))))
		}
		for i := 0; i < stormTicks && s.open(); i++ {
			if s.chance(disturbances) {
				s.disturb()
			}
			if s.round(); s.chance(0.3) {
				s.wake()
			}
		}
		s.wake()
		s.finish()
		status := s.moves["first"].Status
		if s.calm && !s.hopeless && len(s.moves) == 1 && status.Phase != v1alpha1.MoveSucceeded {
			s.violate("only writes failed, and yet the Move ended %s: %s", status.Phase, status.Message)
		}
		s.report(t, fmt.Sprintf("seed %d", seed))
		ends[string(status.Phase)+" "+string(status.Cause)]++
	}
	t.Logf("%d schedules: %v", schedules, ends)
	for _, end := range []string{"Succeeded ", "Expired NodeGone", "RolledBack Cancelled", "RolledBack KarpenterDisrupting", "RolledBack SuccessorsNotReady", "RolledBack ReadyTimeout"} {
		if ends[end] == 0 {
			t.Errorf("no schedule ended %q, so that way is not tested", end)
		}
	}
}

func TestACrashBeforeOrAfterAnyWriteChangesNothing(t *testing.T) {
	for seed := range uint64(15) {
		for _, crash := range []fault{crashBefore, crashAfter} {
			for at, reached := 0, true; reached; at++ {
				s := newSchedule(seed)
				writes := 0
				s.nextFault = func() fault {
					if writes++; writes == at+1 {
						return crash
					}
					return noFault
				}
				s.finish()
				launched := len(slices.DeleteFunc(inOrder(s.claims), func(c *karpv1.NodeClaim) bool { return strings.HasPrefix(c.Name, "old-") }))
				if phase := s.moves["first"].Status.Phase; !s.hopeless && phase != v1alpha1.MoveSucceeded || launched > 1 {
					s.violate("the Move ended %s with %d new nodes", phase, launched)
				}
				s.report(t, fmt.Sprintf("seed %d, fault %d at write %d", seed, crash, at))
				reached = writes > at
			}
		}
	}
}
