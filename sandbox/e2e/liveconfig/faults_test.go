package liveconfig_test

import (
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
	"github.com/belay-sh/belay/sandbox/kit"
)

// One transaction is held at each moment, so that one kill strikes them all. It runs
// before the parallel tests, which are then served by the operator that took over.
func TestTheLeaderIsKilledAtEveryStep(t *testing.T) {
	withPool(t, "crash")
	var databases []*database
	for _, moment := range redistest.Moments {
		databases = append(databases, declare(t, "crash", moment.Name, 5))
	}
	var releases []func()
	for _, d := range databases {
		releases = append(releases, d.boot().holdAt(d.name, d.create))
	}
	kit.Shared(t).Leader(t).Kill()
	for _, release := range releases {
		release()
	}
	for i, d := range databases {
		if redistest.Moments[i].Refused {
			d.await(d.config, v1alpha1.ConfigRolledBack, "maxclients")
			d.expectAll(redistest.Old)
		} else {
			d.awaitReady()
			d.expectAll(redistest.New)
		}
		d.expectTable(d.config.Status.Transaction.ConfigTable)
		if resumes := d.config.Status.Transaction.Resumes; (resumes == 0) != (d.name == "validation") {
			t.Errorf("%s was resumed %d times", d.name, resumes)
		}
	}
}

func TestALeaderThatIsStoppedRollsBackAndTheNextTriesAgain(t *testing.T) {
	d := declare(t, "stop", "db", 5)
	d.Pool()
	d.Env.StartOperator(t)
	d.boot().holdAt("rest-write-2", d.create)
	leader := d.Env.Leader(t)
	d.Must(syscall.Kill(leader.PID(), syscall.SIGTERM))
	for deadline := time.Now().Add(5 * time.Minute); leader.Exited() == nil && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	leader.Kill() // so that its end does not count as a crash
	d.awaitReady()
	d.expectAll(redistest.New)
	if id := d.config.Status.Transaction.ID; id != 2 || d.config.Status.Transaction.Settings[0].Old != redistest.Old["maxclients"] {
		t.Errorf("the first transaction was not rolled back before the second: %+v", d.config.Status.Transaction)
	}
}

func (d *database) suffer(fault redistest.Fault) {
	request, rollback := fault.Limits()
	d.config.Spec.Timeouts.Pod, d.config.Spec.Timeouts.Rollback = duration(request), duration(rollback)
	fault.Arm(d.servers[2])
	d.create()
	d.await(d.config, v1alpha1.LiveConfigPhase(fault.Ends), fault.Cause)
}

func faultNamed(name string) redistest.Fault {
	return redistest.Faults[slices.IndexFunc(redistest.Faults, func(f redistest.Fault) bool { return f.Name == name })]
}

func TestFaults(t *testing.T) {
	t.Parallel()
	withPool(t, "faults")
	run := func(name string, test func(*database)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(start(t, "faults", name, 5))
		})
	}
	for _, fault := range redistest.Faults {
		run(fault.Name, func(d *database) { endsAllOrNone(d, fault) })
	}
	run("replaced", aReplacedPodIsAnotherPod)
	run("takeover", aPersonTakesOver)
	run("retry", aRolledBackEditIsRetriedOnRequest)
	run("deleted", deletionWaitsForTheTransaction)
	run("expired", anExpiredApplyRollsBack)
}

func endsAllOrNone(d *database, fault redistest.Fault) {
	d.suffer(fault)
	if fault.Ends == txn.Degraded {
		var down []int
		if fault.Down {
			down = []int{2}
		}
		d.expectTable(d.config.Status.Transaction.ConfigTable, down...)
		d.expectCondition(v1alpha1.LiveConfigDegraded, true)
		d.awaitMetric("belay_liveconfig_degraded", 1)
		d.AwaitEvent("ConfigDegraded", d.pods[2].Name)
		fault.Heal(d.servers[2])
		d.await(d.config, v1alpha1.ConfigRolledBack, fault.Cause)
		d.awaitMetric("belay_liveconfig_degraded", 0)
	}
	if fault.Ends == txn.Committed {
		d.expectAll(redistest.New)
		d.expectTable(d.config.Status.Live)
	} else {
		d.expectAll(redistest.Old)
		d.await(d.config, v1alpha1.ConfigRolledBack, d.pods[2].Name)
	}
	d.expectTable(d.config.Status.Transaction.ConfigTable)
	d.expectCondition(v1alpha1.LiveConfigReady, fault.Ends == txn.Committed)
	d.Eventually("the finalizer is gone", func() bool {
		d.config.Finalizers = nil
		return d.Get(d.config) && len(d.config.Finalizers) == 0
	})
}

func aReplacedPodIsAnotherPod(d *database) {
	release := d.holdAt("rest-write-2", d.create)
	d.replace(1)
	d.servers[1].Do("config", "set", "maxmemory", "7mb")
	release()
	d.await(d.config, v1alpha1.ConfigRolledBack, "replaced-1")
	if !d.config.Status.Transaction.Pods[1].Gone || d.servers[1].Get("maxmemory") != "7340032" {
		d.t.Errorf("the successor was taken for the old Pod: %+v", d.config.Status.Transaction.Pods[1])
	}
	d.servers = slices.Delete(d.servers, 1, 2)
	d.expectAll(redistest.Old)
}

func aPersonTakesOver(d *database) {
	fault := faultNamed("rollback-refused")
	d.suffer(fault)
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings["hz"] = "20" })
	d.await(d.config, v1alpha1.ConfigDegraded, "NOPERM")
	d.edit(func(spec *v1alpha1.LiveConfigSpec) {
		spec.Suspend = true
		delete(spec.Settings, "hz")
	})
	d.await(d.config, v1alpha1.ConfigDegraded, "NOPERM")
	if hz := d.servers[0].Get("hz"); hz != "10" {
		d.t.Errorf("an edit was applied while degraded: hz is %s", hz)
	}

	fault.Heal(d.servers[2])
	d.Annotate(d.config, v1alpha1.LiveConfigAbandonAnnotation, strconv.FormatInt(d.config.Status.Transaction.ID, 10))
	d.await(d.config, v1alpha1.ConfigSuspended, "")
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Suspend = false })
	d.await(d.config, v1alpha1.ConfigAbandoned, "")
	if got := d.servers[2].Get("maxclients"); got != redistest.New["maxclients"] || len(d.config.HeldPods()) > 0 {
		d.t.Errorf("Belay did not let go: maxclients is %s, and it holds %v", got, d.config.HeldPods())
	}

	// The original values outlive the takeover.
	d.edit(func(spec *v1alpha1.LiveConfigSpec) { spec.Settings = nil })
	d.awaitReady()
	d.expectAll(redistest.Old)
}

func aRolledBackEditIsRetriedOnRequest(d *database) {
	d.suffer(faultNamed("restarted"))
	d.Consistently("it is not retried unasked", 5*time.Second, func() bool { return d.Get(d.config) && d.config.Status.Transaction.ID == 1 })
	d.Annotate(d.config, v1alpha1.LiveConfigRetryAnnotation, "1")
	d.awaitReady()
	d.expectAll(redistest.New)
}

func deletionWaitsForTheTransaction(d *database) {
	release := d.holdAt("restore-2", d.create)
	d.Delete(d.config)
	if !d.Get(d.config) {
		d.t.Fatal("the journal was deleted mid-way")
	}
	release()
	d.Eventually("the object is gone", func() bool { return !d.Get(d.config) })
	d.expectAll(redistest.Old)
}

func anExpiredApplyRollsBack(d *database) {
	d.config.Spec.Timeouts.Transaction = duration(8 * time.Second)
	faultNamed("answer-lost").Arm(d.servers[2])
	d.create()
	d.await(d.config, v1alpha1.ConfigRolledBack, "ran out of time")
	d.expectAll(redistest.Old)
}
