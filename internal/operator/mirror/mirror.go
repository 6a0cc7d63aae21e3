// Package mirror keeps a snapshot store in step with a cluster. Unlike an informer, it never holds a whole list:
// each page is reduced to its compact form and let go, so start-up takes little more memory than running does.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	pageSize   = 250
	retryPause = time.Second
	// watchSeconds has the server end a watch now and then, so that a dead connection cannot go unnoticed.
	watchSeconds int64 = 300
)

// Mirror fills a store from a cluster.
type Mirror struct {
	Store  *snapshot.Store
	client client.WithWatch
	feeds  map[reflect.Type]*feed
	synced chan struct{}
}

// feed follows one kind.
type feed struct {
	snapshot.Resource
	mu sync.Mutex
	// position is the resource version up to which the store has every change.
	position string
}

// New returns a mirror of these kinds that has not started.
func New(c client.WithWatch, kinds []snapshot.Resource) *Mirror {
	m := &Mirror{Store: snapshot.NewStore(), client: c, feeds: map[reflect.Type]*feed{}, synced: make(chan struct{})}
	for _, kind := range kinds {
		m.feeds[reflect.TypeOf(kind.New())] = &feed{Resource: kind}
	}
	return m
}

// Synced closes once every kind has been listed.
func (m *Mirror) Synced() <-chan struct{} { return m.synced }

// NeedLeaderElection is false, so that a standby replica can take over at once.
func (m *Mirror) NeedLeaderElection() bool { return false }

// Start follows the cluster until the context ends.
func (m *Mirror) Start(ctx context.Context) error {
	var running, listing sync.WaitGroup
	for _, f := range m.feeds {
		listing.Add(1)
		listed := sync.OnceFunc(listing.Done)
		running.Go(func() {
			defer listed()
			m.follow(ctx, f, listed)
		})
	}
	if listing.Wait(); ctx.Err() == nil {
		close(m.synced)
	}
	running.Wait()
	return nil
}

func (m *Mirror) follow(ctx context.Context, f *feed, listed func()) {
	for ctx.Err() == nil {
		version, err := m.list(ctx, f)
		if err == nil {
			listed()
			err = m.watch(ctx, f, version)
		}
		if ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			log.FromContext(ctx).Error(err, "Lost track of a kind; listing it again", "kind", f.Kind)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
}

func (f *feed) newList() (client.ObjectList, error) {
	object, err := snapshot.Scheme().New(f.GroupVersion().WithKind(f.Kind + "List"))
	if err != nil {
		return nil, err
	}
	list, ok := object.(client.ObjectList)
	if !ok {
		return nil, fmt.Errorf("%T is not a list", object)
	}
	return list, nil
}

// fieldSelector narrows Events to the only ones that the operator reads, which say why a launch fails.
func (f *feed) fieldSelector() string {
	if _, events := f.New().(*corev1.Event); events {
		return "source=karpenter,type=Warning"
	}
	return ""
}

func (m *Mirror) list(ctx context.Context, f *feed) (string, error) {
	seen := map[[2]string]bool{}
	for next := ""; ; {
		page, err := f.newList()
		if err != nil {
			return "", err
		}
		raw := &metav1.ListOptions{FieldSelector: f.fieldSelector()}
		if err := m.client.List(ctx, page, &client.ListOptions{Limit: pageSize, Continue: next, Raw: raw}); err != nil {
			return "", err
		}
		if err := meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			if object, ok := item.(snapshot.Object); ok {
				seen[[2]string{object.GetNamespace(), object.GetName()}] = true
				m.Store.Put(object)
			}
			return nil
		}); err != nil {
			return "", err
		}
		if next = page.GetContinue(); next == "" {
			f.advance(page.GetResourceVersion(), func() {
				m.Store.Retain(f.New(), func(namespace, name string) bool { return seen[[2]string{namespace, name}] })
			})
			return page.GetResourceVersion(), nil
		}
	}
}

func (m *Mirror) watch(ctx context.Context, f *feed, version string) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			list, err := f.newList()
			if err != nil {
				return nil, err
			}
			options.FieldSelector, options.TimeoutSeconds = f.fieldSelector(), new(watchSeconds)
			return m.client.Watch(ctx, list, &client.ListOptions{Raw: &options})
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(snapshot.Object)
		switch {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			f.advance(object.GetResourceVersion(), func() { m.Store.Delete(object) })
		default:
			f.advance(object.GetResourceVersion(), func() { m.Store.Put(object) })
		}
	}
	return errors.New("the watch has ended")
}

func (f *feed) advance(version string, change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.position = version
}

// observe stores the result of a write ahead of the watch. If the watch is past it already, the object may have been
// deleted since, and must not come back.
func (m *Mirror) observe(object client.Object) {
	f := m.feeds[reflect.TypeOf(object)]
	if f == nil || f.fieldSelector() != "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), f.position); err == nil && order > 0 {
		if clone, ok := object.DeepCopyObject().(snapshot.Object); ok {
			m.Store.Put(clone)
		}
	}
}
