package liveconfigs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// trimPod keeps what is needed to select a Pod, dial it, and notice that it may have restarted.
func trimPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if len(container.Ports) > 0 {
			trimmed.Spec.Containers = append(trimmed.Spec.Containers, corev1.Container{Ports: container.Ports})
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		trimmed.Status.ContainerStatuses = append(trimmed.Status.ContainerStatuses,
			corev1.ContainerStatus{RestartCount: status.RestartCount, Ready: status.Ready})
	}
	return trimmed, nil
}

// specSelector spells the spec's selector as the status stores it. It is empty if the selector is not valid.
func specSelector(c *v1alpha1.LiveConfig) string {
	selector, err := metav1.LabelSelectorAsSelector(&c.Spec.Selector)
	if err != nil {
		return ""
	}
	return selector.String()
}

// matches is false for an empty selector.
func matches(selector string, pod *corev1.Pod) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && !parsed.Empty() && parsed.Matches(labels.Set(pod.Labels))
}

// finished is true for a Pod whose containers have ended for good. Its IP may be another's by now.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// selectPods returns the Pods that match and are not on their way out, by name.
func (p *pass) selectPods(ctx context.Context, selector string) ([]corev1.Pod, error) {
	parsed, err := labels.Parse(selector)
	if err != nil || parsed.Empty() {
		return nil, err
	}
	var list corev1.PodList
	if err := p.pods.List(ctx, &list, client.InNamespace(p.config.Namespace), client.MatchingLabelsSelector{Selector: parsed}); err != nil {
		return nil, err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || finished(&pod) })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, nil
}

// targets pairs Pods with what was committed on them. A new Pod of an old name starts with nothing.
func (p *pass) targets(pods []corev1.Pod) []txn.Target {
	targets := make([]txn.Target, len(pods))
	for i, pod := range pods {
		targets[i] = entryFor(p.live, txn.Target{Name: pod.Name, UID: string(pod.UID)})
		targets[i].Port = portOf(&pod, p.port())
	}
	return targets
}

func (p *pass) port() intstr.IntOrString {
	if p.config.Spec.Port == nil {
		return intstr.FromInt(p.kind.DefaultPort)
	}
	return *p.config.Spec.Port
}

// portOf is 0 if the Pod has no port of that name.
func portOf(pod *corev1.Pod, port intstr.IntOrString) int {
	if number := port.IntValue(); number > 0 {
		return number
	}
	for _, container := range pod.Spec.Containers {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal {
				return int(declared.ContainerPort)
			}
		}
	}
	return 0
}

// allGone reports whether none of the targets exists any more.
func (p *pass) allGone(ctx context.Context, targets []txn.Target) bool {
	return !slices.ContainsFunc(targets, func(t txn.Target) bool {
		_, err := p.Locate(ctx, t, true)
		return !errors.Is(err, liveconfig.ErrGone)
	})
}

// Locate returns the address that the Pod has now. No address is ever taken from the spec or the journal.
func (p *pass) Locate(ctx context.Context, target txn.Target, fresh bool) (string, error) {
	reader := p.pods
	if fresh {
		reader = p.env.Client
	}
	var pod corev1.Pod
	err := reader.Get(ctx, client.ObjectKey{Namespace: p.config.Namespace, Name: target.Name}, &pod)
	gone := apierrors.IsNotFound(err) || err == nil && (string(pod.UID) != target.UID || finished(&pod))
	switch port := p.port(); {
	case gone && !fresh:
		return p.Locate(ctx, target, true) // a cache that lags must not excuse a Pod from a rollback
	case gone:
		return "", liveconfig.ErrGone
	case err != nil:
		return "", err
	case net.ParseIP(pod.Status.PodIP) == nil:
		return "", errors.New("it has no IP yet")
	case target.Port == 0:
		return "", fmt.Errorf("it has no container port named %q", port.String())
	}
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(target.Port)), nil
}
