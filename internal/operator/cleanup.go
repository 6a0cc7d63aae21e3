package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/operator/mirror"
	"github.com/belay-sh/belay/internal/operator/moves"
	"github.com/belay-sh/belay/internal/operator/rotations"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// leasePatience outlasts the Lease of an operator that has stopped without giving it up.
	leasePatience = 45 * time.Second
	cleanupPace   = 250 * time.Millisecond
)

// Cleanup undoes every Move that has not finished, with the operator's own code, and removes all of Belay's marks.
// It is for when the operator is gone, and says what it does through report.
func Cleanup(ctx context.Context, config *rest.Config, placeholders move.PlaceholderOptions, report func(string)) error {
	direct, err := client.NewWithWatch(config, client.Options{Scheme: snapshot.Scheme()})
	if err != nil {
		return err
	}
	kinds, _, err := servedKinds(direct)
	if err != nil {
		return err
	}
	if err := awaitLapse(ctx, direct, placeholders.Namespace); err != nil {
		return err
	}
	cluster := mirror.New(direct, kinds)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { _ = cluster.Start(ctx) }()
	select {
	case <-cluster.Synced():
	case <-ctx.Done():
		return fmt.Errorf("reading the cluster: %w", ctx.Err())
	}
	env := control.Env{
		Client: cluster.Client(), Store: cluster.Store, Events: control.NewEvents(&events.FakeRecorder{}), Log: logr.Discard(), Limits: move.DefaultLimits,
	}
	placeholders.Namespace = placeholderNamespace(cluster.Store.Snapshot(), placeholders.Namespace)
	mover, err := moves.New(env, config, placeholders, moves.NewMetrics())
	if err != nil {
		return err
	}
	var last error
	if err := wait.PollUntilContextCancel(ctx, cleanupPace, true, func(ctx context.Context) (done bool, _ error) {
		done, last = cleanupPass(ctx, env, mover, report)
		return done && last == nil, nil
	}); err != nil {
		return errors.Join(errors.New("the clean-up has not finished; see kubectl get moves -o wide, and run it again"), last)
	}
	return stranded(cluster.Store.Snapshot())
}

// stranded names the detached Pods that could be neither put back nor evicted, and that no drain will take.
func stranded(snap *snapshot.Snapshot) error {
	var errs []error
	for _, pod := range snap.Pods {
		if node := snap.Node(pod.Node); pod.Active() && pod.Annotations[v1alpha1.DetachedAnnotation] != "" && node != nil && !node.Deleting() {
			errs = append(errs, fmt.Errorf("the Pod %s has lost its ReplicaSet, and a Brake or do-not-disrupt forbids its eviction; delete it yourself", pod.Key()))
		}
	}
	return errors.Join(errs...)
}

// placeholderNamespace believes the placeholders over the flag.
func placeholderNamespace(snap *snapshot.Snapshot, given string) string {
	if i := slices.IndexFunc(snap.Pods, (*snapshot.Pod).Placeholder); i >= 0 && !slices.ContainsFunc(snap.PodsIn(given), (*snapshot.Pod).Placeholder) {
		return snap.Pods[i].Namespace
	}
	return given
}

func cleanupPass(ctx context.Context, env control.Env, mover *moves.Controller, report func(string)) (bool, error) {
	open := false
	for _, m := range env.Store.Snapshot().Moves {
		open = open || !m.Status.Phase.Finished() || slices.Contains(m.Finalizers, v1alpha1.MoveFinalizer)
		if m.Status.Phase.Finished() || m.Spec.Cancel != "" {
			continue
		}
		cancel := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":"cancelled by belay cleanup"}}`))
		if err := env.Client.Patch(ctx, m.DeepCopy(), cancel); err != nil {
			return false, err
		}
		report("ending the Move " + m.Name)
	}
	if open {
		_, err := mover.Tick(ctx, env.Store.Snapshot(), time.Now())
		return false, err
	}
	found, err := mover.Sweep(ctx)
	if err != nil || found > 0 {
		return false, err
	}
	// While node-rotation-controller runs, the marks that the two share are its own.
	if predecessor, err := rotations.Predecessor(ctx, env.Client, time.Now()); err != nil || predecessor != "" {
		return true, err
	}
	return true, rotations.Unmark(ctx, env.Client, env.Store.Snapshot())
}

func awaitLapse(ctx context.Context, c client.Reader, namespace string) error {
	var held *coordinationv1.Lease
	err := wait.PollUntilContextTimeout(ctx, time.Second, leasePatience, true, func(ctx context.Context) (bool, error) {
		lease, err := heldLease(ctx, c, namespace)
		if err == nil {
			held = lease
		}
		return lease == nil, err
	})
	if held != nil && wait.Interrupted(err) {
		return fmt.Errorf("the operator (%s) is still running in the namespace %s, and would start again what is undone; uninstall it first, or use belay pause",
			ptr.Deref(held.Spec.HolderIdentity, ""), held.Namespace)
	}
	return err
}

// heldLease returns the Lease of a running operator, or nil. It looks in every namespace where it may, since a wrong
// --namespace must not hide one.
func heldLease(ctx context.Context, c client.Reader, namespace string) (*coordinationv1.Lease, error) {
	var leases coordinationv1.LeaseList
	err := c.List(ctx, &leases, client.MatchingFields{"metadata.name": leaseName})
	if apierrors.IsForbidden(err) {
		leases.Items = make([]coordinationv1.Lease, 1)
		err = client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: leaseName}, &leases.Items[0]))
	}
	if err != nil {
		return nil, fmt.Errorf("looking for a running operator: %w", err)
	}
	for i := range leases.Items {
		if control.LeaseHeld(&leases.Items[i], time.Now()) {
			return &leases.Items[i], nil
		}
	}
	return nil, nil
}
