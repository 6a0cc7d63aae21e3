package rotations

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/snapshot"
)

var now = time.Date(2030, 1, 16, 2, 0, 0, 0, time.UTC)

// cluster has one pool with one due, empty node, inside a window.
type cluster struct {
	*testing.T
	client.Client
	// writes counts the controllers' writes. The one numbered failAt fails.
	writes, failAt int
}

func newCluster(t *testing.T) *cluster {
	lifetime := karpv1.MustParseNillableDuration("336h")
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "api"}}
	pool.Spec.Template.Spec.ExpireAfter = lifetime
	object := metav1.ObjectMeta{
		Name: "a", CreationTimestamp: metav1.NewTime(now.AddDate(0, 0, -8)),
		Labels: map[string]string{karpv1.NodePoolLabelKey: "api", karpv1.NodeInitializedLabelKey: "true"},
	}
	claim := &karpv1.NodeClaim{ObjectMeta: object, Spec: karpv1.NodeClaimSpec{ExpireAfter: lifetime}, Status: karpv1.NodeClaimStatus{NodeName: "a"}}
	node := &corev1.Node{ObjectMeta: object, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	policy := &nrv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "nights"}, Spec: nrv1.RotationPolicySpec{
		NodePoolSelector:   &metav1.LabelSelector{},
		MaintenanceWindows: []nrv1.MaintenanceWindow{{Timezone: "UTC", Days: []nrv1.Weekday{"Wed", "Sat"}, Start: "02:00", End: "06:00"}},
	}}
	return &cluster{T: t, Client: fake.NewClientBuilder().WithScheme(snapshot.Scheme()).WithObjects(pool, claim, node, policy).WithStatusSubresource(policy).Build()}
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) write(do func() error) error {
	if c.writes++; c.writes == c.failAt {
		return errors.New("the API server is away")
	}
	return do()
}

func (c *cluster) leader() *controller {
	counting := interceptor.NewClient(c.Client.(client.WithWatch), interceptor.Funcs{
		Create: func(ctx context.Context, to client.WithWatch, object client.Object, options ...client.CreateOption) error {
			return c.write(func() error { return to.Create(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, to client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return c.write(func() error { return to.Patch(ctx, object, patch, options...) })
		},
		SubResourceUpdate: func(ctx context.Context, to client.Client, _ string, object client.Object, options ...client.SubResourceUpdateOption) error {
			return c.write(func() error { return to.Status().Update(ctx, object, options...) })
		},
	})
	env := control.Env{Client: counting, Events: control.NewEvents(&events.FakeRecorder{}), Limits: move.DefaultLimits}
	return &controller{Env: env, metrics: NewMetrics()}
}

func (c *cluster) snapshot() *snapshot.Snapshot {
	store := snapshot.NewStore()
	for _, list := range []client.ObjectList{&karpv1.NodePoolList{}, &karpv1.NodeClaimList{}, &corev1.NodeList{}, &nrv1.RotationPolicyList{}, &v1alpha1.MoveList{}} {
		c.must(c.List(c.Context(), list))
		c.must(meta.EachListItem(list, func(object runtime.Object) error { store.Put(object.(snapshot.Object)); return nil }))
	}
	return store.Snapshot()
}

func (c *cluster) settle(leader *controller) {
	for range 4 {
		_, _ = leader.tick(c.Context(), c.snapshot(), now)
	}
}

// advance plays the engine's part.
func (c *cluster) advance(status v1alpha1.MoveStatus) {
	made := c.snapshot().Moves[0].DeepCopy()
	made.Status = status
	c.must(c.Update(c.Context(), made))
}

func ended(phase v1alpha1.MovePhase, cause v1alpha1.MoveCause) v1alpha1.MoveStatus {
	at := &metav1.Time{Time: now}
	return v1alpha1.MoveStatus{Phase: phase, Cause: cause, StartedAt: at, RoomReadyAt: at, FinishedAt: at, Nodes: []v1alpha1.RetiredNode{{Name: "a", NodePool: "api"}}}
}

func failures(leaders ...*controller) (total float64) {
	for _, leader := range leaders {
		total += testutil.ToFloat64(leader.metrics.completed.WithLabelValues("api", "failure"))
	}
	return total
}

func TestTwoLeadersWithOneSnapshotActOnce(t *testing.T) {
	c := newCluster(t)
	leaders := []*controller{c.leader(), c.leader()}
	both := func() {
		stale := c.snapshot()
		for _, leader := range slices.Concat(leaders, leaders) {
			_, err := leader.tick(t.Context(), stale, now)
			c.must(err)
		}
	}
	both()
	both()
	c.advance(ended(v1alpha1.MoveRolledBack, v1alpha1.CauseReadyTimeout))
	both()
	both()
	snap := c.snapshot()
	if retries := snap.Claim("a").Annotations[nrv1.RetryCountAnnotation]; len(snap.Moves) != 1 || failures(leaders...) != 1 || retries != "1" {
		t.Errorf("%d Moves, %v failures counted and %s on the claim; want one of each", len(snap.Moves), failures(leaders...), retries)
	}
}

func TestAFailedWriteLosesAndDoublesNothing(t *testing.T) {
	for failAt := 1; failAt <= 8; failAt++ {
		c := newCluster(t)
		first, second := c.leader(), c.leader()
		c.settle(first)
		c.advance(ended(v1alpha1.MoveRolledBack, v1alpha1.CauseSuccessorsNotReady))
		c.writes, c.failAt = 0, failAt
		_, _ = first.tick(t.Context(), c.snapshot(), now)
		c.settle(second)

		snap := c.snapshot()
		pool, claim := snap.Pool("api").Annotations, snap.Claim("a").Annotations
		if failures(first, second) != 1 || claim[nrv1.RetryCountAnnotation] != "1" || claim[nrv1.StateAnnotation] != nrv1.StateFailed ||
			pool[nrv1.HaltedAnnotation] != "rotate-a-1" || pool[nrv1.LastFailureAtAnnotation] == "" || pool[nrv1.ActiveRotationAnnotation] != "" {
			t.Errorf("write %d failed: %v failures counted, the pool has %v and the claim %v", failAt, failures(first, second), pool, claim)
		}
	}
}

func TestADeletedMoveIsOneFailure(t *testing.T) {
	c := newCluster(t)
	leader := c.leader()
	c.settle(leader)
	made := c.snapshot().Moves[0].DeepCopy()
	made.Finalizers, made.Status = []string{v1alpha1.MoveFinalizer}, ended(v1alpha1.MoveRolledBack, v1alpha1.CauseCancelled)
	c.must(c.Update(t.Context(), made))
	c.must(c.Delete(t.Context(), made))

	// The engine lets the Move go between the snapshot and the pass.
	stale := c.snapshot()
	made = stale.Moves[0].DeepCopy()
	made.Finalizers = nil
	c.must(c.Update(t.Context(), made))
	_, err := leader.tick(t.Context(), stale, now)
	c.must(err)
	c.settle(leader)
	if moves := len(c.snapshot().Moves); failures(leader) != 1 || moves != 0 {
		t.Errorf("%v failures counted and %d Moves made; want one and none", failures(leader), moves)
	}
}

func TestASettledControllerWritesNothing(t *testing.T) {
	c := newCluster(t)
	leader := c.leader()
	c.settle(leader)
	for _, status := range []v1alpha1.MoveStatus{{Phase: v1alpha1.MoveReserving}, ended(v1alpha1.MoveRolledBack, v1alpha1.CauseNoCapacity)} {
		c.advance(status)
		c.settle(leader)
		c.writes = 0
		_, err := leader.tick(t.Context(), c.snapshot(), now.Add(5*time.Minute+time.Millisecond))
		if c.must(err); c.writes > 0 {
			t.Errorf("%d writes while the Move is %s", c.writes, status.Phase)
		}
	}
}

func TestMarksAndMetricsOfADrain(t *testing.T) {
	c := newCluster(t)
	leader := c.leader()
	leader.options.PreferredPool = func(*snapshot.Snapshot, *snapshot.Node, time.Time) string { return "spot" }
	c.settle(leader)
	c.advance(v1alpha1.MoveStatus{
		Phase: v1alpha1.MoveHandingOver, Launches: []v1alpha1.LaunchStatus{{NodeClaim: "b"}},
		StartedAt: &metav1.Time{Time: now.Add(-63 * time.Minute)}, RoomReadyAt: &metav1.Time{Time: now.Add(-61 * time.Minute)},
	})
	c.settle(leader)

	snap := c.snapshot()
	pool, claim := snap.Pool("api").Annotations, snap.Claim("a").Annotations
	got := []string{
		pool[nrv1.ActiveRotationAnnotation], pool[nrv1.ActiveRotationStateAnnotation], pool[nrv1.DrainingAtAnnotation], pool[nrv1.SurgeWaitAnnotation],
		claim[nrv1.StateAnnotation], claim[nrv1.SurgeClaimAnnotation], snap.Moves[0].Spec.PreferredPool,
	}
	if want := []string{"a", "draining", "2030-01-16T00:59:00Z", "2m0s", "draining", "b", "spot"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	text, err := testutil.CollectAndFormat(leader.metrics, expfmt.TypeTextPlain, metricNames()...)
	c.must(err)
	for name, value := range wantedGauges {
		if line := "noderotation_" + name + `{nodepool="api"} ` + value + "\n"; !strings.Contains(string(text), line) {
			t.Errorf("the metrics lack %q", line)
		}
	}

	c.must(Unmark(t.Context(), c, snap))
	if snap = c.snapshot(); len(snap.Pool("api").Annotations)+len(snap.Claim("a").Annotations) > 0 {
		t.Errorf("Unmark left %v and %v", snap.Pool("api").Annotations, snap.Claim("a").Annotations)
	}
}

func TestADrainThatOutlastsItsMoveIsStuck(t *testing.T) {
	c := newCluster(t)
	leader := c.leader()
	c.settle(leader)
	c.advance(ended(v1alpha1.MoveSucceeded, ""))
	c.settle(leader)
	snap := c.snapshot()
	snap.Claim("a").DeletionTimestamp = &metav1.Time{Time: now}
	for after, want := range map[time.Duration]float64{59 * time.Minute: 0, 61 * time.Minute: 1} {
		if got := drainStuck(view{Pool: rotation.Pools(snap, now)[0]}, now.Add(after)); got != want {
			t.Errorf("after %s drain_stuck is %v, want %v", after, got, want)
		}
	}
}

func TestThePoolHaltsWhileTheFailedMoveIsStillBeingUndone(t *testing.T) {
	c := newCluster(t)
	c.settle(c.leader())
	c.advance(v1alpha1.MoveStatus{Phase: v1alpha1.MoveRollingBack, Cause: v1alpha1.CauseSuccessorsNotReady})
	snap := c.snapshot()
	closed := rotation.Pools(snap, now)[0].Decide(rotation.WorldOf(snap, move.DefaultLimits, now), now).Closed
	if len(closed) != 1 || closed[0].Reason != rotation.WaitHalted {
		t.Errorf("the pool is closed for %v, want %s", closed, rotation.WaitHalted)
	}
}

var wantedGauges = map[string]string{
	"candidates": "0", "in_progress": "1", "window_active": "1", "window_period_seconds": "345600", "freeze_until_timestamp": "0",
	"age_threshold_seconds": "513780", "rotation_chances": "2", "throughput_capacity": "10", "t_rot_bound_seconds": "4620",
	"t_rot_estimate_seconds": "900", "short_lead_nodes": "0", "retry_count": "0", "drain_stuck": "1", "policy_conflict": "0",
	"forceful_fallback_total": "0", "halted": "0", "blocked_nodes": "0", "blocked_near_expiry": "0",
}

func metricNames() []string {
	var names []string
	for name := range wantedGauges {
		names = append(names, "noderotation_"+name)
	}
	return names
}
