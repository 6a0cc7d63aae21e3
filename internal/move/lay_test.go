package move_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// threePods returns a world in which the node "old" runs web-0 to web-2, of one CPU each.
func threePods() *world {
	w := newWorld()
	w.addNode(w.addClaim("old"))
	w.saveApp(&app{name: "web", kind: snapshot.KindStatefulSet, replicas: 3, cpu: 1000, maxUnavailable: -1})
	w.runWorkloads()
	w.runScheduler()
	w.runKubelets()
	return w
}

func (w *world) editPod(name string, change func(*corev1.Pod)) { edit(w, w.pods[name], change) }

func (w *world) mount(pod string, spec corev1.PersistentVolumeSpec) {
	w.put(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pod}, Spec: spec})
	w.put(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: appSpace, Name: pod}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: pod}})
	w.editPod(pod, func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod}}}}
	})
}

func (w *world) limitVolumes(node, instanceType string, count int32) {
	edit(w, w.nodes[node], func(n *corev1.Node) { n.Labels[corev1.LabelInstanceTypeStable] = instanceType })
	w.put(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: "disk", Allocatable: &storagev1.VolumeNodeResources{Count: &count}}},
	}})
}

func summarize(layout move.Layout, obstacles []move.Obstacle) []string {
	var lines []string
	for _, o := range obstacles {
		lines = append(lines, fmt.Sprintf("%s passing=%t", o.Kind, o.Passing))
	}
	if len(lines) > 0 {
		return slices.Compact(lines)
	}
	for _, entry := range layout.Pods {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s", entry.Pod, entry.State, entry.To)))
	}
	for _, launch := range layout.Launches {
		line := fmt.Sprintf("%s cpu=%s slots=%d", launch.NodePool, launch.Requests.Cpu(), launch.Slots)
		for _, r := range launch.Required {
			line += fmt.Sprintf(" %s %s %v", r.Key[strings.Index(r.Key, "/")+1:], r.Operator, r.Values)
		}
		lines = append(lines, line)
	}
	for _, notice := range layout.Notices {
		lines = append(lines, string(notice.Reason))
	}
	return lines
}

func TestLay(t *testing.T) {
	allTo := func(node string, more ...string) []string {
		return append([]string{"apps/web-0 Waiting " + node, "apps/web-1 Waiting " + node, "apps/web-2 Waiting " + node}, more...)
	}
	likeForLike := allTo("launch:1", "pool cpu=3 slots=3 zone In [a]")
	protect := func(p *corev1.Pod) { p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"} }
	disk := corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk"}}}

	for name, test := range map[string]struct {
		arrange func(*world, *v1alpha1.MoveSpec)
		want    []string
	}{
		"a full pool launches like for like": {func(*world, *v1alpha1.MoveSpec) {}, likeForLike},
		"spare room comes first":             {func(w *world, _ *v1alpha1.MoveSpec) { w.addNode(w.addClaim("spare")) }, allTo("spare")},
		"a due node's room is not used": {func(w *world, spec *v1alpha1.MoveSpec) {
			w.addNode(w.addClaim("due"))
			spec.Avoid = []string{"due"}
		}, likeForLike},
		"room in another zone is not used": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.addNode(w.addClaim("far"))
			edit(w, w.nodes["far"], func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = "b" })
		}, likeForLike},
		"a full node is clamped to Karpenter's estimate": {func(w *world, _ *v1alpha1.MoveSpec) {
			edit(w, w.claims["old"], func(c *karpv1.NodeClaim) { c.Status.Allocatable = cpu(2900) })
		}, allTo("launch:1", "pool cpu=2900m slots=3 zone In [a]", "SurgeClamped")},
		"a Pod's own selector reaches the launch": {func(w *world, _ *v1alpha1.MoveSpec) {
			edit(w, w.nodes["old"], func(n *corev1.Node) { n.Labels["example.com/disk"] = "ssd" })
			w.editPod("web-1", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"example.com/disk": "ssd"} })
		}, allTo("launch:1", "pool cpu=3 slots=3 zone In [a] disk In [ssd]")},
		"a type that attaches too few volumes is ruled out": {func(w *world, spec *v1alpha1.MoveSpec) {
			w.addNode(w.addClaim("small"))
			spec.Avoid = []string{"small"}
			w.limitVolumes("old", "big", 5)
			w.limitVolumes("small", "small", 1)
			w.mount("web-0", disk)
			w.mount("web-1", disk)
		}, allTo("launch:1", "pool cpu=3 slots=3 zone In [a] instance-type NotIn [small]")},
		"Job and ownerless Pods are left to finish": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.editPod("web-0", func(p *corev1.Pod) { p.OwnerReferences = nil })
			w.editPod("web-1", func(p *corev1.Pod) { p.OwnerReferences = ownedBy(snapshot.KindJob, "batch") })
		}, []string{"apps/web-2 Waiting launch:1", "apps/web-0 Finishing", "apps/web-1 Finishing", "pool cpu=1 slots=1 zone In [a]"}},
		"do-not-disrupt on an ownerless Pod blocks": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.editPod("web-0", func(p *corev1.Pod) { protect(p); p.OwnerReferences = nil })
		}, []string{"PodBlocked passing=false"}},
		"do-not-disrupt on a Job's Pod blocks": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.editPod("web-1", func(p *corev1.Pod) { protect(p); p.OwnerReferences = ownedBy(snapshot.KindJob, "batch") })
		}, []string{"PodBlocked passing=false"}},
		"a Partial Move waits for a protected Job": {func(w *world, spec *v1alpha1.MoveSpec) {
			w.editPod("web-1", func(p *corev1.Pod) { protect(p); p.OwnerReferences = ownedBy(snapshot.KindJob, "batch") })
			spec.Mode = v1alpha1.ModePartial
		}, []string{"apps/web-0 Waiting launch:1", "apps/web-2 Waiting launch:1", "apps/web-1 Finishing", "pool cpu=2 slots=2 zone In [a]"}},
		"a local volume cannot move": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.mount("web-0", corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}})
		}, []string{"PodImmovable passing=false"}},
		"do-not-disrupt blocks": {func(w *world, _ *v1alpha1.MoveSpec) { w.editPod("web-0", protect) }, []string{"PodBlocked passing=false"}},
		"a Partial Move takes the rest": {func(w *world, spec *v1alpha1.MoveSpec) {
			w.editPod("web-0", protect)
			spec.Mode = v1alpha1.ModePartial
		}, []string{"apps/web-1 Waiting launch:1", "apps/web-2 Waiting launch:1", "apps/web-0 Staying", "pool cpu=2 slots=2 zone In [a]"}},
		"a PDB that allows nothing lasts": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.apps[0].maxUnavailable = 0
			w.runPDBs()
		}, []string{"PodBlocked passing=false"}},
		"a PDB that is used up will pass": {func(w *world, _ *v1alpha1.MoveSpec) {
			w.apps[0].maxUnavailable = 1
			w.editPod("web-0", func(p *corev1.Pod) { p.Status.Conditions = nil })
			w.runPDBs()
		}, []string{"PodBlocked passing=true"}},
		"limits without headroom": {func(w *world, _ *v1alpha1.MoveSpec) {
			edit(w, w.pool, func(p *karpv1.NodePool) { p.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("7")} })
		}, []string{"NoHeadroom passing=false"}},
		"limits with just enough": {func(w *world, _ *v1alpha1.MoveSpec) {
			edit(w, w.pool, func(p *karpv1.NodePool) { p.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("8")} })
		}, likeForLike},
		"a pool that has dropped the node's zone": {func(w *world, _ *v1alpha1.MoveSpec) {
			edit(w, w.pool, func(p *karpv1.NodePool) { p.Spec.Template.Labels = map[string]string{corev1.LabelTopologyZone: "b"} })
		}, []string{"CannotLaunch passing=false"}},
		"a planned launch keeps the Pods' selectors, and allows for Karpenter's estimate": {func(w *world, spec *v1alpha1.MoveSpec) {
			w.limitVolumes("old", "big", 5)
			edit(w, w.claims["old"], func(c *karpv1.NodeClaim) { c.Status.Allocatable = cpu(nodeCPU - 100) })
			w.editPod("web-1", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"example.com/disk": "ssd"} })
			spec.Reason = v1alpha1.ReasonConsolidation
			spec.Launch = []v1alpha1.Launch{{Name: "new", NodePool: poolName, InstanceType: "big", Alternatives: []string{"bigger"}}}
			spec.Pods = []v1alpha1.Placement{{Pod: "apps/web-0", To: "new"}, {Pod: "apps/web-1", To: "new"}, {Pod: "apps/web-2", To: "new"}}
		}, allTo("new", "pool cpu=2900m slots=3 instance-type In [big bigger] disk In [ssd]")},
		"a plan that misses a Pod is stale": {func(_ *world, spec *v1alpha1.MoveSpec) {
			spec.Reason, spec.Launch = v1alpha1.ReasonConsolidation, []v1alpha1.Launch{{Name: "new", NodePool: poolName}}
			spec.Pods = []v1alpha1.Placement{{Pod: "apps/web-0", To: "new"}}
		}, []string{"PlanStale passing=false"}},
	} {
		t.Run(name, func(t *testing.T) {
			w, spec := threePods(), v1alpha1.MoveSpec{Retire: []string{"old"}}
			test.arrange(w, &spec)
			if diff := cmp.Diff(test.want, summarize(move.Lay(w.store.Snapshot(), spec, w.now))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestRotationIsNeverHeldUpByPlannedMoves(t *testing.T) {
	limits := move.Limits{MaxMoves: 2, MaxNotReady: intstr.FromInt32(0)}
	for _, test := range []struct {
		inFlight []v1alpha1.MoveReason
		next     v1alpha1.MoveReason
		starts   bool
	}{
		{nil, v1alpha1.ReasonConsolidation, true},
		{[]v1alpha1.MoveReason{v1alpha1.ReasonReturn}, v1alpha1.ReasonConsolidation, false},
		{[]v1alpha1.MoveReason{v1alpha1.ReasonReturn, v1alpha1.ReasonExpiry}, v1alpha1.ReasonExpiry, true},
		{[]v1alpha1.MoveReason{v1alpha1.ReasonReturn, v1alpha1.ReasonExpiry}, v1alpha1.ReasonManual, false},
		{[]v1alpha1.MoveReason{v1alpha1.ReasonManual, v1alpha1.ReasonExpiry}, v1alpha1.ReasonExpiry, false},
	} {
		w := newWorld()
		for i, reason := range test.inFlight {
			w.put(&v1alpha1.Move{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Spec: v1alpha1.MoveSpec{Reason: reason}, Status: v1alpha1.MoveStatus{Phase: v1alpha1.MoveReserving},
			})
		}
		if obstacles := limits.Gate(w.store.Snapshot(), test.next); (len(obstacles) == 0) != test.starts {
			t.Errorf("%s beside %v: got %v, want it to start: %t", test.next, test.inFlight, obstacles, test.starts)
		}
	}
}

func TestHistoryKeepsADayWhateverItsLength(t *testing.T) {
	finished := func(count int, age time.Duration) []*v1alpha1.Move {
		return slices.Repeat([]*v1alpha1.Move{{Status: v1alpha1.MoveStatus{FinishedAt: new(metav1.NewTime(epoch.Add(-age)))}}}, count)
	}
	for _, test := range []struct {
		moves []*v1alpha1.Move
		want  int
	}{
		{finished(900, time.Hour), 0},
		{slices.Concat(finished(200, 48*time.Hour), finished(400, time.Hour)), 100},
		{slices.Concat(finished(2, 9*24*time.Hour), finished(1, 7*24*time.Hour), []*v1alpha1.Move{{}}), 2},
	} {
		if got := len(move.Outdated(test.moves, epoch)); got != test.want {
			t.Errorf("%d of %d Moves are outdated, want %d", got, len(test.moves), test.want)
		}
	}
}
