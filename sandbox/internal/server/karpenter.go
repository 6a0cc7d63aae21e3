package server

import (
	"context"
	"errors"

	"github.com/go-logr/zapr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/logging"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

// runKarpenter runs Karpenter's own controllers. It builds the manager itself, because Karpenter's listens on every
// interface and cannot be told not to.
func runKarpenter(ctx context.Context) error {
	ctx = injection.WithOptionsOrDie(ctx, options.Injectables...)
	logger := zapr.NewLogger(logging.NewLogger(ctx, "controller"))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	ctx = log.IntoContext(ctx, logger)

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Logger:      logging.IgnoreDebugEvents(logger),
		Metrics:     metricsserver.Options{BindAddress: "0"},
		BaseContext: func() context.Context { return ctx },
	})
	if err != nil {
		return err
	}
	if err := addIndexes(ctx, manager.GetFieldIndexer()); err != nil {
		return err
	}
	types, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		return err
	}
	kube := manager.GetClient()
	cloud := newProvider(ctx, kube, manager.GetAPIReader(), types)
	recorder := events.NewRecorder(manager.GetEventRecorderFor("karpenter")) //nolint:staticcheck // Karpenter takes only the older recorder.
	for _, controller := range controllers.NewControllers(ctx, manager, clock.RealClock{}, kube, recorder, cloud, cloud,
		state.NewCluster(clock.RealClock{}, kube, cloud), nodeoverlay.NewInstanceTypeStore()) {
		if err := controller.Register(ctx, manager); err != nil {
			return err
		}
	}
	return manager.Start(ctx)
}

// addIndexes adds the field indexes that Karpenter's controllers list by.
func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	errs := []error{
		index(ctx, indexer, "spec.nodeName", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		index(ctx, indexer, "spec.providerID", func(n *corev1.Node) string { return n.Spec.ProviderID }),
		index(ctx, indexer, "spec.nodeName", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		index(ctx, indexer, "status.providerID", func(c *karpv1.NodeClaim) string { return c.Status.ProviderID }),
	}
	for name, field := range map[string]func(*karpv1.NodeClassReference) string{
		"group": func(r *karpv1.NodeClassReference) string { return r.Group },
		"kind":  func(r *karpv1.NodeClassReference) string { return r.Kind },
		"name":  func(r *karpv1.NodeClassReference) string { return r.Name },
	} {
		errs = append(errs,
			index(ctx, indexer, "spec.nodeClassRef."+name, func(c *karpv1.NodeClaim) string { return field(c.Spec.NodeClassRef) }),
			index(ctx, indexer, "spec.template.spec.nodeClassRef."+name, func(p *karpv1.NodePool) string {
				return field(p.Spec.Template.Spec.NodeClassRef)
			}))
	}
	return errors.Join(errs...)
}

func index[T any, O interface {
	*T
	client.Object
}](ctx context.Context, indexer client.FieldIndexer, field string, value func(O) string) error {
	return indexer.IndexField(ctx, O(new(T)), field, func(o client.Object) []string { return []string{value(o.(O))} })
}
