// Package liveconfigs runs LiveConfigs. Each edit is one transaction of package liveconfig,
// with the object's status as its journal; between edits, restarted and new Pods are
// brought to the committed values.
package liveconfigs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/operator/control"
)

// workers is how many objects are worked on at once. A transaction keeps its worker until it ends.
const workers = 16

// Options are the controller's flags.
type Options struct {
	// Namespaces are the only ones in which Secrets are read and Pods are dialled.
	Namespaces []string
	// CheckInterval is how often the Pods are read when nothing is known to have changed.
	CheckInterval time.Duration
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Namespaces, "liveconfig-namespaces", nil, "namespaces in which LiveConfigs may read Secrets and dial Pods (default: none)")
	flags.DurationVar(&o.CheckInterval, "liveconfig-check-interval", 30*time.Second, "how often each LiveConfig's Pods are read, to find hand edits and restarts")
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, env control.Env, options Options) error {
	if options.CheckInterval <= 0 {
		return errors.New("--liveconfig-check-interval must be above zero")
	}
	options.Namespaces = slices.DeleteFunc(slices.Clone(options.Namespaces), func(name string) bool { return name == "" })
	r := &reconciler{
		env: env, options: options, configs: mgr.GetCache(), metrics: newMetrics(env.Metrics),
		failedRepairs: expiring.NewExpiring(),
	}
	b := builder.ControllerManagedBy(mgr).Named("liveconfigs").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)}).
		// Deleting an object that has a finalizer raises its generation too.
		For(&v1alpha1.LiveConfig{}, builder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&v1alpha1.LiveConfig{}, handler.EnqueueRequestsFromMapFunc(r.waitingBehind))
	if len(options.Namespaces) > 0 {
		pods, err := podCache(mgr, options.Namespaces)
		if err != nil {
			return fmt.Errorf("watching the Pods of LiveConfigs: %w", err)
		}
		r.pods = pods
		b = b.WatchesRawSource(source.Kind(pods, &corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(r.selecting),
			predicate.TypedFuncs[*corev1.Pod]{UpdateFunc: podChanged}))
	}
	return b.Complete(r)
}

func podCache(mgr manager.Manager, namespaces []string) (cache.Cache, error) {
	watched := map[string]cache.Config{}
	for _, namespace := range namespaces {
		watched[namespace] = cache.Config{}
	}
	pods, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: watched, DefaultTransform: trimPod,
	})
	if err != nil {
		return nil, err
	}
	return pods, mgr.Add(pods)
}

func podChanged(e event.TypedUpdateEvent[*corev1.Pod]) bool {
	before, after := *e.ObjectOld, *e.ObjectNew
	before.ResourceVersion = after.ResourceVersion
	return !equality.Semantic.DeepEqual(before, after)
}

// selecting returns the LiveConfigs that care about a Pod.
func (r *reconciler) selecting(ctx context.Context, pod *corev1.Pod) []reconcile.Request {
	return r.requests(ctx, pod.Namespace, func(c *v1alpha1.LiveConfig) bool {
		return matches(specSelector(c), pod) || matches(c.Status.Selector, pod) || slices.Contains(c.HeldPods(), pod.UID)
	})
}

// waitingBehind returns the LiveConfigs that a change to another may set free.
func (r *reconciler) waitingBehind(ctx context.Context, changed client.Object) []reconcile.Request {
	return r.requests(ctx, changed.GetNamespace(), func(c *v1alpha1.LiveConfig) bool {
		return c.Name != changed.GetName() && (c.Status.Phase == v1alpha1.ConfigConflict || c.Status.Phase == v1alpha1.ConfigWaiting)
	})
}

func (r *reconciler) requests(ctx context.Context, namespace string, wanted func(*v1alpha1.LiveConfig) bool) []reconcile.Request {
	var list v1alpha1.LiveConfigList
	if err := r.configs.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		r.env.Log.Error(err, "Cannot list LiveConfigs; they will catch up at their next check", "namespace", namespace)
	}
	var requests []reconcile.Request
	for i := range list.Items {
		if c := &list.Items[i]; wanted(c) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(c)})
		}
	}
	return requests
}
