// Package kit sets up scenarios in the sandbox and measures them from outside the operator. End-to-end tests, the
// benchmarks and the demo share it.
package kit

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
)

func init() {
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, rotationv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme.Scheme))
}

// T is the part of testing.T that the kit uses, so that the demo can use the kit too.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Options says what runs in an Env. Belay's CRDs are always installed.
type Options struct {
	// Cluster changes the cluster itself.
	Cluster cluster.Options
	// Operators is how many operators are started. With more than one, they elect a leader.
	Operators int
	// Values are chart values, each as for helm --set.
	Values []string
	// OperatorArgs follow the chart's arguments, and so override them.
	OperatorArgs []string
}

// Env is a cluster with Belay installed.
type Env struct {
	*cluster.Cluster

	options Options
	release func() (release, error)

	mu        sync.Mutex
	operators []*Operator
}

// NewEnv starts a cluster and its operators. The caller stops it.
func NewEnv(ctx context.Context, options Options) (*Env, error) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	c, err := cluster.Start(ctx, options.Cluster)
	if err != nil {
		return nil, err
	}
	e := &Env{Cluster: c, options: options}
	e.release = sync.OnceValues(func() (release, error) { return e.installChart(context.WithoutCancel(ctx)) })
	err = e.installCRDs(ctx)
	for i := 0; i < options.Operators && err == nil; i++ {
		_, err = e.startOperator(ctx)
	}
	if err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

// Start returns an Env of the test's own, for a test that disturbs the whole cluster or its operator.
func Start(t T, options Options) *Env {
	t.Helper()
	e, err := NewEnv(t.Context(), options)
	must(t, err)
	t.Cleanup(e.Stop)
	return e
}

// Stop ends the operators and the cluster.
func (e *Env) Stop() {
	for _, operator := range e.Operators() {
		operator.Kill()
	}
	e.Cluster.Stop()
}

// crashes reports the servers and operators that have ended by themselves.
func (e *Env) crashes() error {
	errs := []error{e.Crashes()}
	for _, operator := range e.Operators() {
		if state := operator.Exited(); state != nil {
			errs = append(errs, fmt.Errorf("the operator has ended (%s):\n%s", state, operator.Tail(40, "")))
		}
	}
	return errors.Join(errs...)
}

// scenariosAtOnce replaces go test's default of one for each CPU: scenarios mostly wait.
const scenariosAtOnce = "16"

var shared func() (*Env, error)

// Main runs a package's tests, from TestMain. The Env that Shared returns is started when it is first asked for.
func Main(m *testing.M, options Options) {
	var started *Env
	shared = sync.OnceValues(func() (_ *Env, err error) {
		started, err = NewEnv(context.Background(), options)
		return started, err
	})
	utilruntime.Must(flag.Set("test.parallel", scenariosAtOnce))
	code := m.Run()
	if started != nil {
		started.Stop()
	}
	os.Exit(code)
}

// Shared returns the Env that the package's tests share.
func Shared(t T) *Env {
	t.Helper()
	e, err := shared()
	must(t, err)
	return e
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
