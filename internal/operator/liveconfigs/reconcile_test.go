package liveconfigs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/enginetest"
	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/snapshot"
)

// These tests drive single passes against the Aerospike stand-in. The sandbox has those that need Kubernetes.

const ticker = "service.ticker-interval"

type world struct {
	*testing.T
	*reconciler
	nodes  []*standin.Node
	config *v1alpha1.LiveConfig
}

func newWorld(t *testing.T, options standin.Options) *world {
	t.Parallel()
	options.Nodes = 3
	w := &world{T: t, nodes: standin.Start(t, options).Nodes}
	api := fake.NewClientBuilder().WithScheme(snapshot.Scheme()).WithStatusSubresource(&v1alpha1.LiveConfig{}).Build()
	w.reconciler = &reconciler{
		env:     control.Env{Client: api, Events: control.NewEvents(&events.FakeRecorder{})},
		options: Options{Namespaces: []string{"ns"}, CheckInterval: time.Minute},
		configs: api, pods: api, metrics: newMetrics(nil), failedRepairs: expiring.NewExpiring(),
	}
	for i := range w.nodes {
		w.must(api.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("db-", i), UID: types.UID(fmt.Sprint("uid-", i)), Labels: map[string]string{"app": "db"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "info", ContainerPort: w.portOf(i)}}}}},
			Status:     corev1.PodStatus{PodIP: "127.0.0.1"},
		}))
	}
	w.config = w.create("db", ticker, "30")
	return w
}

func (w *world) portOf(node int) int32 {
	return int32(netip.MustParseAddrPort(w.nodes[node].Addr).Port())
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) create(name, key string, value v1alpha1.SettingValue) *v1alpha1.LiveConfig {
	instant := &metav1.Duration{Duration: time.Millisecond}
	config := &v1alpha1.LiveConfig{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, Spec: v1alpha1.LiveConfigSpec{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, Driver: "aerospike", Port: new(intstr.FromString("info")),
		Settings: map[string]v1alpha1.SettingValue{key: value},
		Timeouts: v1alpha1.LiveConfigTimeouts{Pod: &metav1.Duration{Duration: enginetest.Patient}, Settle: instant, Rollback: instant},
	}}
	w.must(w.env.Client.Create(w.Context(), config))
	return config
}

func (w *world) edit(change func(*v1alpha1.LiveConfigSpec)) {
	change(&w.config.Spec)
	w.must(w.env.Client.Update(w.Context(), w.config))
}

func (w *world) try(config *v1alpha1.LiveConfig) error {
	key := client.ObjectKeyFromObject(config)
	_, err := w.Reconcile(w.Context(), reconcile.Request{NamespacedName: key})
	*config = v1alpha1.LiveConfig{}
	return errors.Join(err, w.env.Client.Get(w.Context(), key, config))
}

// expect makes a pass, and checks the phase, a text in the status, and the nodes' ticker-interval.
func (w *world) expect(config *v1alpha1.LiveConfig, phase v1alpha1.LiveConfigPhase, text, values string) {
	w.Helper()
	w.must(w.try(config))
	status, _ := yaml.Marshal(config.Status)
	if config.Status.Phase != phase || !strings.Contains(strings.Join(strings.Fields(string(status)), " "), text) || w.values() != values {
		w.Fatalf("want %s, %q and %s; the nodes have %s, and the status is\n%s", phase, text, values, w.values(), status)
	}
}

func (w *world) values() string {
	return fmt.Sprint(w.nodes[0].Values()[ticker], " ", w.nodes[1].Values()[ticker], " ", w.nodes[2].Values()[ticker])
}

func (w *world) refuse(node int, suffix string) {
	w.nodes[node].Intercept(func(command string) (string, bool) { return "ERROR:4:no", strings.HasSuffix(command, suffix) })
}

func (w *world) expectNoWrite() {
	w.Helper()
	before := w.config.ResourceVersion
	if w.must(w.try(w.config)); w.config.ResourceVersion != before {
		w.Errorf("a pass without news wrote %+v", w.config.Status)
	}
}

func (w *world) loadSample() {
	sample, err := os.ReadFile("testdata/status-version1.yaml")
	w.must(err)
	text := os.Expand(string(sample), func(name string) string { return fmt.Sprint(w.portOf(int(name[4] - '0'))) })
	w.must(yaml.UnmarshalStrict([]byte(text), &w.config.Status))
	w.must(w.env.Client.Status().Update(w.Context(), w.config))
	for i, value := range []string{"30", "30", "20"} {
		w.nodes[i].Do("set-config:context=service;ticker-interval=" + value)
	}
}

func TestAStatusOfVersion1IsResumed(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.loadSample()
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings = nil })
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "7 7 7")
}

func TestAStatusOfANewerVersionIsLeftAlone(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.loadSample()
	w.config.Status.FormatVersion = formatVersion + 1
	w.must(w.env.Client.Status().Update(w.Context(), w.config))
	w.expectNoWrite()
	if w.values() != "30 30 20" || testutil.ToFloat64(w.metrics.degraded) != 1 {
		t.Errorf("the nodes have %s, or no alert would fire", w.values())
	}
}

func TestAnOpenTransactionThatCannotBeReachedIsDegraded(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.loadSample()
	w.edit(func(spec *v1alpha1.LiveConfigSpec) {
		spec.Credentials = &v1alpha1.LiveConfigCredentials{SecretName: "lost"}
	})
	w.expect(w.config, v1alpha1.ConfigDegraded, "there is no Secret lost", "30 30 20")
	w.expectNoWrite()
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Credentials, spec.DryRun = nil, true })
	w.expect(w.config, v1alpha1.ConfigValidated, "", "20 20 20")
}

func TestAnOperatorThatWasTakenOverFromStops(t *testing.T) {
	w := newWorld(t, standin.Options{})
	takeOver := sync.OnceFunc(func() {
		var stored v1alpha1.LiveConfig
		_ = w.env.Client.Get(t.Context(), client.ObjectKey{Namespace: "ns", Name: "db"}, &stored)
		stored.Status.Transaction.Resumes++
		_ = w.env.Client.Status().Update(t.Context(), &stored)
	})
	w.nodes[0].Intercept(func(command string) (string, bool) {
		if standin.IsWrite(command) {
			takeOver()
		}
		return "", false
	})
	if err := w.try(w.config); !errors.Is(err, liveconfig.ErrSuperseded) || w.values() != "30 10 10" {
		t.Errorf("got %v, and the nodes have %s", err, w.values())
	}
}

func TestStandingTroubleCostsNoWritesAndHoldsUpOthers(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.nodes[2].Stop()
	w.expect(w.config, v1alpha1.ConfigRejected, "db-2", "10 10 10")
	w.expectNoWrite()

	w.nodes[2].Restart()
	w.refuse(2, "=30")
	w.refuse(0, "=10")
	w.expect(w.config, v1alpha1.ConfigDegraded, "db-0: service.ticker-interval=10", "30 10 10")
	w.expectNoWrite()
	other := w.create("other", "logging.hb", "debug")
	w.expect(other, v1alpha1.ConfigWaiting, "LiveConfig db has Pod db-0 in a transaction", "30 10 10")

	w.nodes[0].Intercept(nil)
	w.expect(w.config, v1alpha1.ConfigRolledBack, "db-2", "10 10 10")
	w.expect(other, v1alpha1.ConfigCommitted, "", "10 10 10")
	w.expect(w.create("all-logs", "logging.any", "info"), v1alpha1.ConfigConflict, "LiveConfig other already claims", "10 10 10")
}

func TestAPodThatRefusesItsRepairHoldsUpNoOtherAndIsNotHammered(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.expect(w.config, v1alpha1.ConfigCommitted, "inSync: 3/3", "30 30 30")
	w.nodes[0].Restart()
	w.nodes[1].Restart()
	w.refuse(0, "=30")
	w.expect(w.config, v1alpha1.ConfigCommitted, "reason: PodsPending", "10 30 30")
	w.expectNoWrite()

	w.nodes[0].Intercept(nil)
	w.failedRepairs = expiring.NewExpiring()
	w.expect(w.config, v1alpha1.ConfigCommitted, "inSync: 3/3", "30 30 30")
}

func TestTheOriginalValueFollowsTheConfigFileUnlessThatHasBelaysOwn(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	for i, inFile := range []string{"15", "30"} {
		w.nodes[i].Restart()
		w.nodes[i].Do("set-config:context=service;ticker-interval=" + inFile)
	}
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings = nil })
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "15 10 10")
}

func TestTLSComesFromALabelledSecret(t *testing.T) {
	cert, key := enginetest.Certificate(t, "lab")
	server, _ := liveconfig.TLSConfig(cert, cert, key, "")
	server.ClientCAs, server.ClientAuth = server.RootCAs, tls.RequireAndVerifyClientCert
	w := newWorld(t, standin.Options{TLS: server})
	w.edit(func(spec *v1alpha1.LiveConfigSpec) {
		spec.TLS = &v1alpha1.LiveConfigTLS{SecretName: "tls", ServerName: "lab"}
	})
	for _, namespace := range []string{"elsewhere", "ns"} {
		w.expect(w.config, v1alpha1.ConfigRejected, "spec.tls: there is no Secret tls", "10 10 10")
		w.must(w.env.Client.Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "tls", Labels: map[string]string{v1alpha1.LiveConfigSecretLabel: "true"}},
			Data:       map[string][]byte{"ca.crt": append([]byte("\ufeff"), cert...), "tls.crt": cert, "tls.key": key},
		}))
	}
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
}

func TestASpecThatLeadsNowhereSaysWhy(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Port = new(intstr.FromString("other")) })
	w.expect(w.config, v1alpha1.ConfigRejected, `no container port named "other"`, "10 10 10")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Selector.MatchLabels["app"] = "typo" })
	w.expect(w.config, v1alpha1.ConfigRejected, "matches 0 Pods", "10 10 10")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Selector.MatchLabels["app"] = "not a label" })
	w.expect(w.config, v1alpha1.ConfigRejected, "spec.selector: ", "10 10 10")
}

// abandon has the edit to this value fail with the first Pod stuck on it, and takes over.
func (w *world) abandon(old, value string) {
	w.Helper()
	w.refuse(2, "="+value)
	w.refuse(0, "="+old)
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings[ticker] = v1alpha1.SettingValue(value) })
	mixed := value + " " + old + " " + old
	w.expect(w.config, v1alpha1.ConfigDegraded, "", mixed)
	w.config.Annotations = map[string]string{v1alpha1.LiveConfigAbandonAnnotation: fmt.Sprint(w.config.Status.Transaction.ID)}
	w.must(w.env.Client.Update(w.Context(), w.config))
	w.nodes[0].Intercept(nil)
	w.nodes[2].Intercept(nil)
	w.expect(w.config, v1alpha1.ConfigAbandoned, "", mixed)
}

func TestTheEditAfterATakeoverMakesThePodsAgree(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	w.abandon("30", "40")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings[ticker] = "30" })
	w.expect(w.config, v1alpha1.ConfigCommitted, "inSync: 3/3", "30 30 30")

	w.nodes[1].Do("set-config:context=service;ticker-interval=5")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["logging.hb"] = "debug" })
	w.expect(w.config, v1alpha1.ConfigCommitted, "reason: HandEdit", "30 5 30")
}

func TestARejectedEditDoesNotEndATakeover(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.OnDrift = v1alpha1.DriftRevert })
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	w.abandon("30", "40")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["service.nope"] = "1" })
	for range 2 {
		w.expect(w.config, v1alpha1.ConfigRejected, "no such setting", "40 30 30")
	}
}

func TestAHalfAppliedValueIsNotTakenForTheOriginal(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.abandon("10", "40")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings[ticker] = "30" })
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings = nil })
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "10 10 10")
}

func TestDeletingTheNamespaceIsNotHeldUpByAnOpenTransaction(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.loadSample()
	w.config.Finalizers = []string{v1alpha1.LiveConfigFinalizer}
	w.edit(func(spec *v1alpha1.LiveConfigSpec) {
		spec.Credentials = &v1alpha1.LiveConfigCredentials{SecretName: "deleted"}
	})
	w.must(w.env.Client.Delete(t.Context(), w.config))
	w.expect(w.config, v1alpha1.ConfigDegraded, "there is no Secret", "30 30 20")
	w.must(w.env.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("ns")))
	if err := w.try(w.config); !apierrors.IsNotFound(err) {
		t.Errorf("the object is still there (%v): %+v", err, w.config)
	}
}

func TestAResumeWaitsForASecretThatTheAPIServerFailsToGive(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.loadSample()
	w.edit(func(spec *v1alpha1.LiveConfigSpec) {
		spec.Credentials = &v1alpha1.LiveConfigCredentials{SecretName: "login"}
	})
	w.env.Client = interceptor.NewClient(w.env.Client.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, api client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if _, isSecret := object.(*corev1.Secret); isSecret {
				return apierrors.NewServiceUnavailable("starting")
			}
			return api.Get(ctx, key, object)
		},
	})
	if err := w.try(w.config); !apierrors.IsServiceUnavailable(err) || w.config.Status.Phase != v1alpha1.ConfigApplying {
		t.Fatalf("got %v in phase %s", err, w.config.Status.Phase)
	}
	w.config.Status.Transaction.Deadline = new(metav1.NewMicroTime(time.Unix(1, 0)))
	w.must(w.env.Client.Status().Update(t.Context(), w.config))
	w.expect(w.config, v1alpha1.ConfigDegraded, "did not give the Secret", "30 30 20")
}

func TestAnEditBehindARunningTransactionSaysSo(t *testing.T) {
	w := newWorld(t, standin.Options{})
	other := w.create("other", "logging.hb", "debug")
	var err error
	meanwhile := sync.OnceFunc(func() { err = w.try(other) })
	w.nodes[0].Intercept(func(command string) (string, bool) {
		if standin.IsWrite(command) {
			meanwhile()
		}
		return "", false
	})
	w.expect(w.config, v1alpha1.ConfigCommitted, "", "30 30 30")
	if meanwhile(); err != nil || other.Status.Phase != v1alpha1.ConfigWaiting {
		t.Errorf("got %v, and %+v", err, other.Status)
	}
	w.expect(other, v1alpha1.ConfigCommitted, "", "30 30 30")
}

func TestAPodThatIsStuckHalfWayIsNotInSync(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.expect(w.config, v1alpha1.ConfigCommitted, "inSync: 3/3", "30 30 30")
	w.refuse(2, "=40")
	w.refuse(0, "=30")
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings[ticker] = "40" })
	w.expect(w.config, v1alpha1.ConfigDegraded, "inSync: 2/3", "40 30 30")
	if pending := testutil.ToFloat64(w.metrics.pending); pending != 1 {
		t.Errorf("the metric counts %v Pods", pending)
	}
	w.nodes[0].Intercept(nil)
	w.expect(w.config, v1alpha1.ConfigRolledBack, "inSync: 3/3", "30 30 30")
}

func TestAStartTimeThatWaversCostsNoWrites(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.DryRun = true })
	w.expect(w.config, v1alpha1.ConfigValidated, "", "10 10 10")
	w.nodes[0].Intercept(func(command string) (string, bool) { return "cluster_size=3;uptime=3598", command == "statistics" })
	w.expectNoWrite()
}
