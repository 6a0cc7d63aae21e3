package moves_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestLaunchesALikeNode(t *testing.T) {
	s := scenario(t, "launch")
	s.Pool()
	s.DaemonSet("agent", "200m")
	s.Deployment("web", 3, "1200m")
	s.PDB("web", 1)
	old := s.Node(s.Settle()[0])
	watcher := s.Watch()

	ends(s, rotate(s), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 3)
	for _, key := range (rotationv1.MatchNodeRequirements{}).RequiredKeys() {
		if got := s.Nodes()[0].Labels[key]; got != old.Labels[key] {
			t.Errorf("the new node has %s=%s, and the old one had %s", key, got, old.Labels[key])
		}
	}
	s.AwaitEvent("RotationCompleted", "")
}

func TestSpareRoomNeedsNoLaunch(t *testing.T) {
	s := scenario(t, "spare")
	s.Pool(kit.Zones(cluster.ZoneA))
	spare, free := spareNode(s)
	s.Deployment("web", 3, "1")
	s.Settle()
	free()
	watcher := s.Watch()

	ends(s, s.Move(s.Pods("web")[0].Spec.NodeName), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 0, 3)
	if got := s.NodeNames(); !slices.Equal(got, []string{spare}) {
		t.Errorf("the nodes are %v, want only %s", got, spare)
	}
}

func TestAnotherPoolsRoomIsNotUsed(t *testing.T) {
	s := scenario(t, "other")
	own := s.Pool(kit.Zones(cluster.ZoneA), kit.Weight(10))
	other := s.Pool(kit.Zones(cluster.ZoneA), kit.Suffix("pool"))
	spare, free := spareNode(s, kit.InPool(other))
	// The scheduler has the last word on a successor, so the Pods prefer their pool and could run in either.
	s.Deployment("web", 3, "1", func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{own.Name}}},
			}}},
		}}
	})
	s.Settle()
	free()
	watcher := s.Watch()

	ends(s, s.Move(s.Pods("web")[0].Spec.NodeName), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 3)
	if pods := s.PodsOn(spare); len(pods) != 1 {
		t.Errorf("the other pool's node runs %d Pods, want only its own", len(pods))
	}
	writes, err := s.Env.Writes()
	s.Must(err)
	for _, write := range writes {
		if name := write.Object.Name; name == spare || name == other.Name || name == s.ClaimOf(spare).Name {
			t.Errorf("the operator changed the other pool: %s %s", write.Verb, write.RequestURI)
		}
	}
}

func TestZonalVolumeKeepsItsZone(t *testing.T) {
	s := scenario(t, "zonal")
	s.Pool()
	s.ZonalStatefulSet("db", []string{cluster.ZoneB}, "3")
	s.Settle()
	claim := &corev1.PersistentVolumeClaim{}
	claim.Name = "data-db-0"
	s.Get(claim)
	volume := claim.Spec.VolumeName
	watcher := s.Watch()

	// Only the volume ties the new node to the zone.
	ends(s, rotate(s, func(p *rotationv1.RotationPolicySpec) {
		p.Surge.MatchNodeRequirements.Required = []string{corev1.LabelArchStable}
	}), v1alpha1.MoveSucceeded)

	if got := watcher.Measure(); got.Launches != 1 || got.Stopped != 1 {
		t.Errorf("measured %+v, want one launch and one Pod stopped", got)
	}
	if zone := s.Node(s.Pods()[0].Spec.NodeName).Labels[corev1.LabelTopologyZone]; zone != cluster.ZoneB {
		t.Errorf("the Pod is in %s, want %s", zone, cluster.ZoneB)
	}
	if !s.Get(claim) || claim.Spec.VolumeName != volume {
		t.Errorf("the claim has volume %s, want %s", claim.Spec.VolumeName, volume)
	}
}

func TestNodeLocalVolumeCannotMove(t *testing.T) {
	s := scenario(t, "local")
	s.Pool(kit.Static(1))
	node := s.Node(s.Settle()[0])
	s.Deployment("cache", 1, "1", kit.Mounts(s.Volume("disk", corev1.LabelHostname, node.Labels[corev1.LabelHostname])))
	s.Settle()
	watcher := s.Watch()

	move := s.Move(node.Name)
	ends(s, move, v1alpha1.MoveRolledBack)

	assertCause(s, move, v1alpha1.CauseBlocked)
	assertSmooth(s, watcher, 0, 0)
}

func TestGPUNodeIsReplacedByOne(t *testing.T) {
	s := scenario(t, "gpu")
	s.Pool(kit.Types("c-4x", "g-4x"))
	s.Deployment("model", 1, "1", kit.Needs(cluster.GPU, "1"))
	s.Settle()
	watcher := s.Watch()

	ends(s, rotate(s), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 1)
}

func TestAntiAffinityRulesOutSpareRoom(t *testing.T) {
	s := scenario(t, "apart")
	s.Pool(kit.Zones(cluster.ZoneA))
	s.Deployment("web", 3, "500m", kit.OnePerNode)
	nodes := s.Settle()
	watcher := s.Watch()

	ends(s, s.Move(nodes[0]), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 1)
}

func TestNewNodeHasEnoughPodSlots(t *testing.T) {
	s := scenario(t, "slots")
	pool := s.Pool(kit.Types("c-2x"), kit.Budgets(karpv1.Budget{Nodes: "0"}))
	s.Deployment("web", 16, "10m")
	s.Settle()
	// A c-1x has the CPU for them all, and 14 slots.
	pool.Change(kit.Types("c-1x", "c-2x"))
	watcher := s.Watch()

	ends(s, rotate(s), v1alpha1.MoveSucceeded)

	if got := assertSmooth(s, watcher, 1, 16); got.MostMissing > 4 {
		t.Errorf("%d of 16 replicas were on their way at once, want a quarter at most", got.MostMissing)
	}
}

func TestNodeFullerThanKarpenterBelieves(t *testing.T) {
	s := scenario(t, "clamp")
	s.Pool(kit.ExtraCPU("60m"))
	s.Deployment("web", 3, "1300m")
	s.Settle()
	s.Deployment("extra", 1, "50m")
	if nodes := s.Settle(); len(nodes) != 1 {
		t.Fatalf("the Pods run on %v, want one node", nodes)
	}
	watcher := s.Watch()

	ends(s, rotate(s), v1alpha1.MoveSucceeded)

	assertSmooth(s, watcher, 1, 4)
	s.AwaitEvent("SurgeClamped", "")
}

func TestPlaceholdersAreHarmless(t *testing.T) {
	s := scenario(t, "harmless")
	pool, _ := fullNode(s)
	namespace := &corev1.Namespace{}
	namespace.Name = kit.Namespace
	if s.Get(namespace); namespace.Labels["pod-security.kubernetes.io/enforce"] != "restricted" {
		t.Fatalf("the placeholders' namespace does not enforce restricted Pod Security: %v", namespace.Labels)
	}

	held := holdWithRoom(s, pool)
	for _, pod := range s.Placeholders() {
		if *pod.Spec.Priority >= 0 || *pod.Spec.PreemptionPolicy != corev1.PreemptNever {
			t.Errorf("%s has priority %d and preemption %s", pod.Name, *pod.Spec.Priority, *pod.Spec.PreemptionPolicy)
		}
		if pod.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
			t.Errorf("%s would block a drain for ever", pod.Name)
		}
	}
	held.resume()
	ends(s, held.Move, v1alpha1.MoveSucceeded)
}

// intrude has a Pod of ordinary priority take a whole node's room from the placeholders.
func intrude(s *kit.Scenario, name, node string) {
	s.T.Helper()
	pod := s.Pod(name, "3800m", func(p *corev1.PodTemplateSpec) {
		p.Spec.NodeSelector[corev1.LabelHostname] = s.Node(node).Labels[corev1.LabelHostname]
	})
	s.Eventually(name+" has taken the room", func() bool { return s.Get(pod) && kit.Ready(pod) })
}

func TestPreemptedPlaceholdersAreMadeAgain(t *testing.T) {
	s := scenario(t, "preempt")
	pool, _ := fullNode(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	intrude(s, "intruder", held.room)
	held.resume()
	ends(s, held.Move, v1alpha1.MoveSucceeded)

	if got := watcher.Measure(); got.Launches != 2 || got.Stopped != 3 || got.Unschedulable != 1 {
		t.Errorf("measured %+v, want 2 launches, 3 Pods stopped and only the intruder unschedulable", got)
	}
}

func TestRoomThatKeepsBeingTakenRollsBack(t *testing.T) {
	s := scenario(t, "taken")
	pool, _ := fullNode(s)
	watcher := s.Watch()
	held := holdWithRoom(s, pool)

	for room, intruders := held.room, 1; room != ""; intruders++ {
		if intruders > 10 {
			t.Fatal("the Move keeps launching nodes")
		}
		intrude(s, fmt.Sprintf("intruder-%d", intruders), room)
		s.Eventually("the Move has other room, or gives up", func() bool {
			room = roomHeld(s, 3)
			return room != "" || s.Get(held.Move) && held.Status.Phase.Finished()
		})
	}
	ends(s, held.Move, v1alpha1.MoveRolledBack)

	assertCause(s, held.Move, v1alpha1.CauseRoomLost)
	if got := watcher.Measure(); got.Stopped != 0 {
		t.Errorf("%d Pods were evicted or preempted, want none", got.Stopped)
	}
}
