package moves

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	callTimeout   = 15 * time.Second
	parallelCalls = 8
)

// errOvertaken means that the cluster was no longer as the step saw it. The next step will see how it is.
var errOvertaken = errors.New("the cluster has changed")

// applier runs effects against the API server.
type applier struct {
	client client.Client
	// core sends evictions. The other client would sleep through a PDB's Retry-After, with a gap open.
	core rest.Interface
	// braked tells of a Brake that has come since the step.
	braked func() bool
}

// run returns the effects that were refused, and the errors of those that failed for no such plain reason.
func (a applier) run(ctx context.Context, snap *snapshot.Snapshot, sequences []move.Sequence) ([]move.Refusal, error) {
	var (
		mu       sync.Mutex
		refusals []move.Refusal
		failures []error
		group    errgroup.Group
	)
	runOne := func(sequence move.Sequence) {
		if slices.ContainsFunc(sequence, releases) && a.braked() {
			return
		}
		for _, effect := range sequence {
			err := a.apply(ctx, effect)
			if err == nil {
				continue
			}
			mu.Lock()
			if refused(effect, err) {
				refusals = append(refusals, move.Refusal{Effect: effect, Message: reasonOf(err)})
			} else if !errors.Is(err, errOvertaken) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				failures = append(failures, fmt.Errorf("%T: %w", effect, err))
			}
			mu.Unlock()
			return
		}
	}
	group.SetLimit(parallelCalls)
	for _, lane := range lanes(snap, sequences) {
		group.Go(func() error {
			for _, sequence := range lane {
				runOne(sequence)
			}
			return nil
		})
	}
	err := group.Wait()
	return refusals, errors.Join(append(failures, err)...)
}

// lanes splits the sequences into lists that can run side by side. Those under one PDB share a list: each dry run
// has to see what the eviction before it took.
func lanes(snap *snapshot.Snapshot, sequences []move.Sequence) [][]move.Sequence {
	var all [][]move.Sequence
	shared := map[*snapshot.PDB]int{}
	for _, sequence := range sequences {
		pdb := budgetOf(snap, sequence)
		if i, known := shared[pdb]; known && pdb != nil {
			all[i] = append(all[i], sequence)
			continue
		}
		shared[pdb], all = len(all), append(all, []move.Sequence{sequence})
	}
	return all
}

// budgetOf returns the PDB that the sequence's eviction draws on, or nil.
func budgetOf(snap *snapshot.Snapshot, sequence move.Sequence) *snapshot.PDB {
	for _, effect := range sequence {
		if evict, ok := effect.(move.Evict); ok {
			if pdbs := snap.PDBsOf(evict.Pod); len(pdbs) > 0 {
				return pdbs[0]
			}
		}
	}
	return nil
}

// releases reports whether the effect is part of making a Pod leave its node.
func releases(effect move.Effect) bool {
	switch effect.(type) {
	case move.Evict, move.ReleasePlaceholder:
		return true
	default:
		return false
	}
}

func refused(effect move.Effect, err error) bool {
	denied := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	switch effect.(type) {
	case move.CreatePlaceholder:
		// A missing namespace is the only thing that a create can fail to find.
		return denied || apierrors.IsNotFound(err)
	case move.MarkPod, move.MarkNode, move.ScalePool, move.DeleteClaim, move.DeletePlaceholder:
		return denied
	case move.ProbeEviction, move.Evict:
		// The Eviction API answers a Pod under several PDBs with a bare 500.
		status, ok := errors.AsType[*apierrors.StatusError](err)
		return denied || apierrors.IsTooManyRequests(err) || ok && status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == ""
	default:
		return false
	}
}

func reasonOf(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}

func (a applier) apply(ctx context.Context, effect move.Effect) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch e := effect.(type) {
	case move.ProbeEviction:
		return a.evict(ctx, e.Pod, []string{metav1.DryRunAll})
	case move.Evict:
		return a.evict(ctx, e.Pod, nil)
	case move.CreatePlaceholder:
		return client.IgnoreAlreadyExists(a.client.Create(ctx, e.Pod.DeepCopy()))
	case move.DeletePlaceholder:
		return client.IgnoreNotFound(a.deletePod(ctx, e.Pod))
	case move.ReleasePlaceholder:
		return a.deletePod(ctx, e.Pod)
	case move.ConfirmPlaceholder:
		return a.confirmPlaceholder(ctx, e.Pod)
	case move.MarkNode:
		return a.patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: e.Node.Name}}, patch{
			Metadata: metadataPatch{ResourceVersion: e.Node.ResourceVersion, Labels: e.Labels, Annotations: e.Annotations},
			Spec:     specPatch{Unschedulable: e.Cordon},
		})
	case move.MarkPod:
		return a.patch(ctx, podOf(e.Pod), patch{Metadata: metadataPatch{UID: e.Pod.UID, Labels: e.Labels, Annotations: e.Annotations}})
	case move.ScalePool:
		return a.patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: e.Pool.Name}}, patch{
			Metadata: metadataPatch{ResourceVersion: e.Pool.ResourceVersion, Annotations: e.Annotations},
			Spec:     specPatch{Replicas: e.Replicas},
		})
	case move.ConfirmEmpty:
		return a.confirmEmpty(ctx, e.Node)
	case move.DeleteClaim:
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: e.Claim.Name}}
		return a.client.Delete(ctx, claim, client.Preconditions{UID: new(e.Claim.UID)})
	default:
		return errors.New("unknown effect")
	}
}

func podOf(pod *snapshot.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
}

func (a applier) evict(ctx context.Context, pod *snapshot.Pod, dryRun []string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    podOf(pod).ObjectMeta,
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(pod.UID)}, DryRun: dryRun},
	}
	return a.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}

func (a applier) deletePod(ctx context.Context, pod *snapshot.Pod) error {
	return a.client.Delete(ctx, podOf(pod), client.GracePeriodSeconds(0), client.Preconditions{UID: new(pod.UID)})
}

func (a applier) confirmPlaceholder(ctx context.Context, pod *snapshot.Pod) error {
	live := podOf(pod)
	if err := a.client.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
		return err
	}
	if live.UID != pod.UID || live.DeletionTimestamp != nil {
		return errOvertaken
	}
	return nil
}

func (a applier) confirmEmpty(ctx context.Context, node *snapshot.Node) error {
	var pods corev1.PodList
	if err := a.client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return err
	}
	for i := range pods.Items {
		if snapshot.Of(&pods.Items[i]).Pods[0].Occupant() {
			return errOvertaken
		}
	}
	return nil
}

// patch is a JSON merge patch. It names only what changes, so a NodePool's hash and fields unknown to Belay stay.
type patch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     specPatch     `json:"spec,omitzero"`
}

type metadataPatch struct {
	ResourceVersion string     `json:"resourceVersion,omitempty"`
	UID             types.UID  `json:"uid,omitempty"`
	Labels          move.Edits `json:"labels,omitempty"`
	Annotations     move.Edits `json:"annotations,omitempty"`
}

type specPatch struct {
	Unschedulable *bool  `json:"unschedulable,omitempty"`
	Replicas      *int64 `json:"replicas,omitempty"`
}

func (a applier) patch(ctx context.Context, object client.Object, p patch) error {
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return a.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, body))
}
