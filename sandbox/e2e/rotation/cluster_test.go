package rotation

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/kit"
)

// These steps disturb the whole cluster, so they take turns in one of their own.
func TestWholeCluster(t *testing.T) {
	t.Parallel()
	env := kit.Start(t, kit.Options{Values: []string{"moves.max=1", "moves.maxNotReady=0"}})
	_ = t.Run("the older CRD is noticed", func(t *testing.T) { olderCRD(t, env) }) &&
		t.Run("switching over", func(t *testing.T) { switchOver(t, env) }) &&
		t.Run("the cap and the not-Ready gate", func(t *testing.T) { gates(t, env) })
}

func olderCRD(t *testing.T, env *kit.Env) {
	s := env.Scenario(t, "crd")
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "rotationpolicies.noderotation.io"}}
	s.Get(crd)
	current := crd.Spec.DeepCopy()
	s.Update(crd, func() {
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		delete(schema.Properties["spec"].Properties, "exclusions")
		delete(schema.Properties["status"].Properties, "pools")
	})
	operator := env.SpawnOperator(t)
	s.Eventually("the operator gives up", func() bool { return operator.Exited() != nil })
	if log := operator.Tail(40, ""); operator.Exited().Success() || !strings.Contains(log, "Helm does not upgrade CRDs") || !strings.Contains(log, "kubectl apply") {
		t.Errorf("the operator ended with %s and said:\n%s", operator.Exited(), log)
	}
	s.Update(crd, func() { crd.Spec = *current.DeepCopy() })
}

// switchOver stages what node-rotation-controller shows in the middle of a rotation.
func switchOver(t *testing.T, env *kit.Env) {
	s := env.Scenario(t, "switch")
	pool := s.Pool()
	s.Deployment("web", 2, "3")
	nodes := s.Settle()
	old, surge := s.Node(nodes[0]), s.Node(nodes[1])
	claim := s.ClaimOf(old.Name)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "node-rotation-controller.noderotation.io"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("old-0"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}
	s.Create(lease)
	s.Annotate(pool.NodePool, nrv1.ActiveRotationAnnotation, claim.Name)
	s.Annotate(claim, nrv1.StateAnnotation, nrv1.StatePending)
	s.Update(old, func() {
		old.Spec.Unschedulable = true
		for _, key := range []string{nrv1.CordonedAnnotation, nrv1.DoNotDisruptOwnedAnnotation, karpv1.DoNotDisruptAnnotationKey} {
			old.Annotations[key] = "true"
		}
		old.Annotations[nrv1.SurgeForKey] = claim.Name
	})
	// This node's protection is a person's.
	s.Annotate(surge, karpv1.DoNotDisruptAnnotationKey, "true")
	s.Annotate(surge, nrv1.SurgeForKey, claim.Name)
	placeholder := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "noderotation-surge-" + claim.Name, Labels: map[string]string{nrv1.SurgeForKey: claim.Name}},
		Spec:       s.Template("pause", "100m").Spec,
	}
	s.Create(placeholder)
	s.Annotate(pool.NodePool, nrv1.LastRotationAtAnnotation, time.Now().Format(time.RFC3339))
	policy := s.Policy(kit.RotateOnce)
	manual := s.Move("no-such-node")

	operator := env.StartOperator(t)
	s.Eventually("the operator says why it waits", func() bool { return strings.Contains(operator.Tail(200, ""), "holds the Lease") })
	s.Consistently("nothing acts", 2*quiet, func() bool {
		return s.Get(manual) && manual.Status.Phase == "" && s.Get(placeholder) && s.Node(old.Name).Spec.Unschedulable && poolStatus(s, policy).Name == ""
	})

	// A controller that is killed does not release its Lease; it runs out.
	s.Update(lease, func() { lease.Spec.LeaseDurationSeconds = new(int32(1)) })
	s.AssertClean(surge.Name)
	s.Eventually("the placeholder is gone", func() bool { return !s.Get(placeholder) })
	if marks := s.Node(surge.Name).Annotations; marks[karpv1.DoNotDisruptAnnotationKey] != "true" || marks["kwok.x-k8s.io/node"] == "" {
		t.Errorf("annotations that are not the controller's were removed: %v", marks)
	}
	awaitReason(s, policy, "CooldownAfterSuccess", "")
	s.AssertOutcomes(kit.Outcomes{})

	s.Annotate(pool.NodePool, nrv1.LastRotationAtAnnotation, "")
	s.AssertOutcomes(kit.Outcomes{Success: 1})
	s.AssertClean(surge.Name)
}

func gates(t *testing.T, env *kit.Env) {
	first, second, sick := env.Scenario(t, "first"), env.Scenario(t, "second"), env.Scenario(t, "sick")
	pool := first.Pool(kit.ExpireAfter(100 * time.Hour))
	second.Pool()
	sick.Pool()
	for _, s := range []*kit.Scenario{first, second, sick} {
		s.Deployment("web", 1, "3")
	}
	first.Settle()
	second.Settle()
	dead := sick.Settle()[0]
	sick.KillNode(dead)
	pool.HoldBoot(true)

	// The pool that expires later asks first.
	later := second.Policy(kit.RotateOnce)
	awaitReason(second, later, "TooManyNotReady", "--max-not-ready is 0")
	awaitReason(first, first.Policy(kit.RotateOnce), "TooManyNotReady", "")
	staysAt(first, 0)
	staysAt(second, 0)

	sick.Delete(sick.ClaimOf(dead))
	urgent := first.AwaitMove()
	awaitReason(second, later, "TooManyMoves", "--max-moves is 1")
	pool.HoldBoot(false)
	first.AwaitPhase(urgent, v1alpha1.MoveSucceeded)
	if next := second.AwaitMove(); next.CreationTimestamp.Before(urgent.Status.FinishedAt) {
		t.Errorf("%s was created at %v, while %s ran until %v", next.Name, next.CreationTimestamp, urgent.Name, urgent.Status.FinishedAt)
	}
	for _, s := range []*kit.Scenario{first, second} {
		s.AssertOutcomes(kit.Outcomes{Success: 1})
		s.AssertClean()
	}
}
