package rotation

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

// wednesday is the opening of one of the fixture's windows.
var wednesday = time.Date(2030, 1, 16, 2, 0, 0, 0, time.UTC)

// fixture is one pool whose nodes live for 14 days, with windows on Wednesday
// and Saturday from 02:00 to 06:00 UTC. So P is 96h, T is 77m, and A is 142h43m.
type fixture struct {
	pool      *karpv1.NodePool
	policy    *nrv1.RotationPolicy
	spec      *nrv1.RotationPolicySpec
	others    []snapshot.Object
	gate      []move.Obstacle
	obstacles map[string][]move.Obstacle
}

func newFixture() *fixture {
	f := &fixture{
		pool:      &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "api", Annotations: map[string]string{}}},
		policy:    &nrv1.RotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "nights"}},
		obstacles: map[string][]move.Obstacle{},
	}
	f.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("336h")
	f.pool.Spec.Template.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
	f.spec = &f.policy.Spec
	f.spec.NodePoolSelector = &metav1.LabelSelector{}
	f.spec.MaintenanceWindows = []nrv1.MaintenanceWindow{{Timezone: "UTC", Days: []nrv1.Weekday{"Wed", "Sat"}, Start: "02:00", End: "06:00"}}
	return f
}

func (f *fixture) alwaysOpen() {
	f.spec.MaintenanceWindows = []nrv1.MaintenanceWindow{{
		Timezone: "UTC", Days: []nrv1.Weekday{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}, Start: "00:00", End: "24:00",
	}}
}

// node adds a node that has this age on wednesday. Its NodeClaim has the same name.
func (f *fixture) node(name string, age time.Duration) (*karpv1.NodeClaim, *corev1.Node) {
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.NewTime(wednesday.Add(-age)), Annotations: map[string]string{},
			Labels: map[string]string{karpv1.NodePoolLabelKey: f.pool.Name},
		}
	}
	template := f.pool.Spec.Template.Spec
	claim, node := &karpv1.NodeClaim{ObjectMeta: meta()}, &corev1.Node{ObjectMeta: meta()}
	claim.Spec.ExpireAfter, claim.Spec.TerminationGracePeriod, claim.Status.NodeName = template.ExpireAfter, template.TerminationGracePeriod, name
	f.others = append(f.others, claim, node)
	return claim, node
}

func (f *fixture) move(node string, mode v1alpha1.MoveMode, phase v1alpha1.MovePhase) *v1alpha1.Move {
	start := &Start{&Node{Claim: node}, v1alpha1.MoveSpec{Reason: v1alpha1.ReasonExpiry, Mode: mode, Retire: []string{node}}}
	made := NewMove(f.snapshot(), &Pool{NodePool: f.pool}, start)
	made.Status.Phase = phase
	f.others = append(f.others, made)
	return made
}

func (f *fixture) snapshot() *snapshot.Snapshot {
	return snapshot.Of(append(slices.Clone(f.others), f.pool, f.policy)...)
}

func (f *fixture) view(now time.Time) *Pool { return PoolOf(f.snapshot(), f.pool, now) }

// world lets a Partial Move take one Pod off any node, and a Forceful one take any node.
func (f *fixture) world() World {
	return World{Gate: f.gate, Lay: func(spec v1alpha1.MoveSpec) ([]v1alpha1.HandOver, []move.Obstacle) {
		if spec.Mode == v1alpha1.ModeComplete {
			return nil, f.obstacles[spec.Retire[0]]
		}
		return []v1alpha1.HandOver{{State: v1alpha1.PodWaiting}}, nil
	}}
}

func (f *fixture) decide(now time.Time) Decision { return f.view(now).Decide(f.world(), now) }

// expect checks a decision, written as "Mode node", or as the reasons for waiting.
func (f *fixture) expect(t *testing.T, now time.Time, want ...string) {
	t.Helper()
	decision := f.decide(now)
	var got []string
	if start := decision.Start; start != nil {
		got = append(got, string(start.Spec.Mode)+" "+start.Node.Name)
	}
	for _, reason := range decision.Waiting {
		got = append(got, reason.Reason)
	}
	if !slices.Equal(got, want) {
		t.Errorf("at %v: got %q, want %q (%v)", now.Sub(wednesday), got, want, decision.Waiting)
	}
}

func mark(t time.Time) string { return t.Format(time.RFC3339) }
