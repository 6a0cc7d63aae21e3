package liveconfig_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestLife(t *testing.T) {
	t.Parallel()
	withPool(t, "life")
	for name, test := range map[string]func(*database){
		"edits": editsTakeTurnsAndRemovalRestores, "restarts": restartedAndNewPodsCatchUp, "drift": aHandEditIsLeftAlone,
		"conflict": theLaterClaimDoesNothing, "dry": nothingChangesUntilAllIsValid, "secrets": secretsNeedTheLabel,
		"idle": anIdleObjectCostsNoWrites, "yaml": bareScalarsAreValues,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(declare(t, "life", name, 3))
		})
	}
}

func with(values map[string]string, key, value string) map[string]string {
	values = maps.Clone(values)
	values[key] = value
	return values
}

func editsTakeTurnsAndRemovalRestores(d *database) {
	d.boot().servers[1].Do("config", "set", "maxmemory", "50000000")
	release := d.holdAt("rest-write-2", d.create)
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["maxmemory"] = "200m" })
	release()
	d.awaitReady()
	d.expectAll(with(redistest.New, "maxmemory", "200000000"))
	if t := d.config.Status.Transaction; t.ID != 2 || t.Settings[1].Old != redistest.New["maxmemory"] {
		d.t.Errorf("the second edit did not follow the whole of the first: %+v", t)
	}

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { delete(spec.Settings, "maxmemory") })
	d.awaitReady()
	for i, want := range []string{"0", "50000000", "0"} {
		if got := d.servers[i].Values(); !maps.Equal(got, with(redistest.New, "maxmemory", want)) {
			d.t.Errorf("server %d has %v, want its own maxmemory %s back", i, got, want)
		}
	}
}

func restartedAndNewPodsCatchUp(d *database) {
	d.boot().create()
	d.awaitReady()
	// What Pods are brought to is the last commit, not a spec that failed.
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["maxmemory-policy"] = "nonsense" })
	d.await(d.config, v1alpha1.ConfigRejected, "maxmemory-policy")
	d.servers[0].Restart()
	d.replace(1)
	d.AwaitEvent("Repaired", "restarts-0")
	d.AwaitEvent("Repaired", "restarts-1")
	d.expectAll(redistest.New)

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings = nil })
	d.awaitReady()
	d.expectAll(redistest.Old)
}

func aHandEditIsLeftAlone(d *database) {
	d.boot().create()
	d.awaitReady()
	d.servers[1].Do("config", "set", "maxmemory", "1g")
	d.AwaitEvent("Drifted", `drift-1: maxmemory is "1000000000"`)
	d.awaitMetric("belay_liveconfig_drifted_pods", 1)

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["maxclients"] = "600" })
	d.awaitReady()
	d.expectCondition(v1alpha1.LiveConfigDrifted, true)
	d.expectTable(d.config.Status.Live)
	if got := d.servers[1].Get("maxmemory"); got != "1000000000" || d.config.Status.InSync != "2/3" {
		d.t.Errorf("an edit of another key undid the hand edit: maxmemory is %s, and %s are in sync", got, d.config.Status.InSync)
	}

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.OnDrift = v1alpha1.DriftRevert })
	d.awaitReady()
	d.servers[2].Do("config", "set", "maxmemory", "1g")
	d.AwaitEvent("Repaired", "drift-2")
	d.expectAll(with(redistest.New, "maxclients", "600"))
}

func theLaterClaimDoesNothing(d *database) {
	d.boot().create()
	d.awaitReady()
	later := d.newConfig("a-later-one", map[string]string{"MaxMemory": "1g", "hz": "20"})
	d.Create(later)
	d.await(later, v1alpha1.ConfigConflict, "LiveConfig conflict already claims maxmemory on Pod conflict-0")
	d.expectAll(redistest.New)
	if hz := d.servers[0].Get("hz"); hz != "10" {
		d.t.Errorf("the later object set hz to %s", hz)
	}

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { delete(spec.Settings, "maxmemory") })
	d.await(later, v1alpha1.ConfigCommitted, "")
	// Now the older object's claim is the later one.
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["maxmemory"] = "2g" })
	d.await(d.config, v1alpha1.ConfigConflict, "a-later-one")
	d.expectAll(with(redistest.New, "maxmemory", "1000000000"))
}

func nothingChangesUntilAllIsValid(d *database) {
	d.config.Spec.DryRun = true
	d.boot().create()
	d.await(d.config, v1alpha1.ConfigValidated, "nothing was changed")
	d.expectCondition(v1alpha1.LiveConfigValidated, true)
	d.expectTable(d.config.Status.Transaction.ConfigTable)

	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.DryRun, spec.Suspend = false, true })
	d.await(d.config, v1alpha1.ConfigSuspended, "")
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Suspend, spec.Settings["requirepass"] = false, "hunter2" })
	d.await(d.config, v1alpha1.ConfigRejected, "requirepass: it holds a secret")
	if status := fmt.Sprintf("%+v %+v", d.config.Status, d.config.Status.Transaction); strings.Contains(status, "hunter2") {
		d.t.Errorf("the status repeats a secret: %s", status)
	}
	d.expectAll(redistest.Old)

	d.servers[2].Kill()
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { delete(spec.Settings, "requirepass") })
	d.await(d.config, v1alpha1.ConfigRejected, "dry-2")
	if got := d.servers[0].Values(); !maps.Equal(got, redistest.Old) {
		d.t.Errorf("a rejected edit left %v", got)
	}
	d.servers[2].Restart()
	d.awaitReady()
	d.expectAll(redistest.New)
}

func secretsNeedTheLabel(d *database) {
	d.options.Password = "correct horse"
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"redis-password": "correct horse\n"}}
	d.Create(secret)
	d.config.Spec.Credentials = &v1alpha1.LiveConfigCredentials{SecretName: "login", PasswordKey: "redis-password"}
	d.boot().create()
	d.await(d.config, v1alpha1.ConfigRejected, "no Secret login with the label belay.sh/liveconfig=true")
	d.expectAll(redistest.Old)

	d.Update(secret, func() { secret.Labels = map[string]string{v1alpha1.LiveConfigSecretLabel: "true"} })
	d.awaitReady()
	d.expectAll(redistest.New)
}

func anIdleObjectCostsNoWrites(d *database) {
	d.boot().create()
	d.awaitReady()
	d.servers[0].Do("config", "set", "maxmemory", "1g")
	d.servers[1].Restart()
	d.AwaitEvent("Repaired", "idle-1")
	d.Eventually("all is reported", func() bool {
		d.config.Finalizers = nil
		return d.Get(d.config) && d.config.Status.InSync == "2/3" && len(d.config.Finalizers) == 0
	})
	version := d.config.ResourceVersion
	writes := func() int {
		all, err := d.Env.Writes()
		d.Must(err)
		count := 0
		for _, write := range all {
			if write.Object.Resource == "liveconfigs" && write.Object.Name == d.name {
				count++
			}
		}
		return count
	}
	checks := make(chan bool, 1000)
	d.servers[2].Tap(func(c redistest.Command) redistest.Fate {
		if c.IsWrite() {
			d.t.Errorf("an idle object sent %q", c)
		}
		if c[0] == "info" {
			checks <- true
		}
		return redistest.Deliver
	})
	d.Eventually("the Pods are read again", func() bool { return len(checks) >= 1 })
	before := writes()
	d.Eventually("the Pods are read three times more", func() bool { return len(checks) >= 4 })
	if d.Get(d.config); writes() != before || before == 0 || d.config.ResourceVersion != version {
		d.t.Errorf("the writes went from %d to %d", before, writes())
	}
}

func bareScalarsAreValues(d *database) {
	d.boot().CreateYAML(fmt.Sprintf(`
apiVersion: belay.sh/v1alpha1
kind: LiveConfig
metadata: {name: yaml}
spec:
  selector: {matchLabels: {app: yaml}}
  driver: redis
  port: %d
  settings: {maxmemory: 8589934592, lazyfree-lazy-expire: yes, save: ""}
`, d.options.Port))
	d.awaitReady()
	if got := d.servers[2].Config("*"); got["maxmemory"] != "8589934592" || got["lazyfree-lazy-expire"] != "yes" {
		d.t.Errorf("maxmemory is %s, and lazyfree-lazy-expire %s", got["maxmemory"], got["lazyfree-lazy-expire"])
	}
}

func TestANamespaceThatTheChartDoesNotListIsNotDialled(t *testing.T) {
	t.Parallel()
	withPool(t, "unlisted")
	d := start(t, "unlisted", "db", 1)
	d.servers[0].Tap(func(c redistest.Command) redistest.Fate {
		t.Errorf("the server was sent %q", c)
		return redistest.Swallow
	})
	d.create()
	d.await(d.config, v1alpha1.ConfigRejected, "not enabled in namespace unlisted")
}

func TestAMoveWaitsForATransaction(t *testing.T) {
	t.Parallel()
	withPool(t, "moves")
	d := start(t, "moves", "db", 3)
	d.Settle()
	release := d.holdAt("rest-write-2", d.create)
	pod := d.pods[2].DeepCopy()
	move := d.Move(pod.Spec.NodeName)
	d.Eventually("the Move says what it waits for", func() bool {
		return d.Get(move) && strings.Contains(fmt.Sprintf("%+v", move.Status), "in a transaction of the LiveConfig db")
	})
	d.Consistently("no Pod is evicted", 3*time.Second, func() bool {
		return slices.EqualFunc(d.Pods("db"), d.pods, func(a, b corev1.Pod) bool { return a.UID == b.UID && kit.Ready(&a) })
	})
	release()
	d.AwaitPhase(move, v1alpha1.MoveSucceeded)
	for i := range d.pods {
		d.serve(i)
	}
	d.Eventually("the successors have the committed values", func() bool {
		return !slices.ContainsFunc(d.servers, func(s *redistest.Server) bool { return !maps.Equal(s.Values(), redistest.New) })
	})
}
