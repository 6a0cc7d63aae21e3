package rotations

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/snapshot"
)

// PredecessorLease is the name of node-rotation-controller's Lease.
const PredecessorLease = "node-rotation-controller.noderotation.io"

// Predecessor describes the running node-rotation-controller that holds its
// Lease, in any namespace, or gives "". Nothing of Belay's may act meanwhile:
// each would take the other's marks for its own.
func Predecessor(ctx context.Context, reader client.Reader, now time.Time) (string, error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": PredecessorLease}); err != nil {
		return "", fmt.Errorf("looking for the Lease %s: %w", PredecessorLease, err)
	}
	for _, lease := range leases.Items {
		if control.LeaseHeld(&lease, now) {
			return fmt.Sprintf("node-rotation-controller (%s) holds the Lease %s/%s; Belay waits until it is uninstalled or scaled to zero",
				*lease.Spec.HolderIdentity, lease.Namespace, lease.Name), nil
		}
	}
	return "", nil
}

// sweep undoes what node-rotation-controller left half done. Its marks are those
// that name no Move.
func (c *controller) sweep(ctx context.Context, snap *snapshot.Snapshot) error {
	var errs []error
	for _, node := range snap.Nodes {
		if node.Move() == "" && !node.Deleting() {
			errs = append(errs, c.release(ctx, node))
		}
	}
	for _, pod := range snap.Pods {
		if pod.Labels.Has(nrv1.SurgeForKey) && !pod.Placeholder() && pod.Owner.Kind == "" && !pod.Terminating() &&
			pod.Name == "noderotation-surge-"+pod.Labels[nrv1.SurgeForKey] {
			errs = append(errs, c.evict(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

func (c *controller) release(ctx context.Context, node *snapshot.Node) error {
	old := &corev1.Node{
		// A patch from some annotations to none would delete those that the snapshot leaves out too.
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Annotations: map[string]string{"": ""}},
		Spec:       corev1.NodeSpec{Unschedulable: node.Annotations[nrv1.CordonedAnnotation] == "true"},
	}
	released := old.DeepCopy()
	released.Spec.Unschedulable = false
	for _, key := range []string{nrv1.SurgeForKey, nrv1.CordonedAnnotation, nrv1.DoNotDisruptOwnedAnnotation} {
		if value, set := node.Annotations[key]; set {
			old.Annotations[key] = value
		}
	}
	if len(old.Annotations) == len(released.Annotations) {
		return nil
	}
	if node.Annotations[nrv1.DoNotDisruptOwnedAnnotation] == "true" {
		old.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
	}
	_, err := patched(old, c.Client.Patch(ctx, released, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})))
	return err
}

// evict removes a placeholder. Belay may delete Pods only in its own namespace.
func (c *controller) evict(ctx context.Context, pod *snapshot.Pod) error {
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	eviction := &policyv1.Eviction{ObjectMeta: meta, DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}}
	if err := client.IgnoreNotFound(c.Client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: meta}, eviction)); err != nil {
		return fmt.Errorf("evicting the leftover placeholder %s: %w", pod.Key(), err)
	}
	return nil
}
