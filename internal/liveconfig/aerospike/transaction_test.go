package aerospike_test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// another returns a valid value near the old one.
func another(key keytable.Key, old string) string {
	n, _ := strconv.ParseInt(old, 10, 64)
	switch {
	case key.Type == keytable.Bool:
		return strconv.FormatBool(old == "false")
	case key.Type == keytable.Enum:
		return key.Choices[slices.IndexFunc(key.Choices, func(c string) bool { return !strings.EqualFold(c, old) })]
	case key.WriteName == "flush-size":
		return strconv.FormatInt(n/2, 10)
	case key.Max != nil && n == *key.Max || key.WriteName == "heartbeat.connect-timeout-ms":
		return strconv.FormatInt(n-1, 10)
	}
	return strconv.FormatInt(n+1, 10)
}

func TestEveryDynamicKeyIsChangedAndRestored(t *testing.T) {
	r := community(t)
	r.prepare("namespace;id=test;nsup-period=120", "namespace;id=disk;nsup-period=120")
	prefixes := map[keytable.Context]string{keytable.Namespace: "namespace.disk", keytable.Set: "namespace.test.set.demo"}
	regroups := []string{"cluster-name", "heartbeat.protocol", "replication-factor", "advertise-ipv6"}
	swept := 0
	for _, key := range keytable.All() {
		if key.Type == keytable.Untyped || key.Context == keytable.Logging || slices.Contains(regroups, key.Name) {
			continue
		}
		name := string(key.Context) + "." + key.Name
		if prefix := prefixes[key.Context]; prefix != "" {
			name = prefix + "." + key.Name
		}
		value := another(key, r.before[0][name])
		r.Allow = []string{name}
		r.failAtTheEnd(name, value)
		r.Expect(r.Run(name+"="+value), txn.RolledBack, "not healthy")
		r.expectUnchanged()
		swept++
	}
	if swept != 91 || r.nodes[0].MTUIsPinned() {
		t.Errorf("swept %d keys; heartbeat.mtu is pinned: %t", swept, r.nodes[0].MTUIsPinned())
	}
}

func TestWritesGoOutOneByOneInOrderAndAreUndoneInReverse(t *testing.T) {
	const ns = "namespace;id=test;"
	tests := []struct {
		name              string
		prepare, settings []string
		// last is the final write, as the stand-in then has it.
		last   [2]string
		writes []string
	}{
		{
			name: "several-keys", settings: []string{"service.ticker-interval=11", "service.proto-fd-max=16K"}, last: [2]string{"service.ticker-interval", "11"},
			writes: []string{"service;proto-fd-max=16384", "service;ticker-interval=11", "service;ticker-interval=10", "service;proto-fd-max=15000"},
		},
		{
			name: "name-differs", settings: []string{"namespace.test.storage-engine.defrag-sleep=500", "namespace.test.geo2dsphere-within.max-cells=13"},
			last:   [2]string{"namespace.test.storage-engine.defrag-sleep", "500"},
			writes: []string{ns + "geo2dsphere-within-max-cells=13", ns + "defrag-sleep=500", ns + "defrag-sleep=1000", ns + "geo2dsphere-within-max-cells=12"},
		},
		{
			name: "order-ttl", settings: []string{"namespace.test.default-ttl=1h", "namespace.test.nsup-period=2m"}, last: [2]string{"namespace.test.default-ttl", "3600"},
			writes: []string{ns + "nsup-period=120", ns + "default-ttl=3600", ns + "default-ttl=0", ns + "nsup-period=0"},
		},
		{
			name: "one-way-ttl", prepare: []string{ns + "allow-ttl-without-nsup=true", ns + "default-ttl=60"},
			settings: []string{"namespace.test.default-ttl=0", "namespace.test.allow-ttl-without-nsup=false"}, last: [2]string{"namespace.test.allow-ttl-without-nsup", "false"},
			writes: []string{ns + "default-ttl=0", ns + "allow-ttl-without-nsup=false", ns + "allow-ttl-without-nsup=true", ns + "default-ttl=60"},
		},
		{
			name: "get-set", prepare: []string{ns + "nsup-period=9", ns + "default-ttl=60"},
			settings: []string{"namespace.test.set.demo.default-ttl=60"}, last: [2]string{"namespace.test.set.demo.default-ttl", "60"},
			writes: []string{ns + "set=demo;default-ttl=60", ns + "set=demo;default-ttl=0"},
		},
		{
			name: "readback-not-writable", prepare: []string{ns + "set=demo;default-read-touch-ttl-pct=-1"},
			settings: []string{"namespace.test.set.demo.default-read-touch-ttl-pct=5"}, last: [2]string{"namespace.test.set.demo.default-read-touch-ttl-pct", "5"},
			writes: []string{ns + "set=demo;default-read-touch-ttl-pct=5", ns + "set=demo;default-read-touch-ttl-pct=-1"},
		},
		{
			name: "order-histograms", settings: []string{"service.enable-benchmarks-fabric=true", "service.microsecond-histograms=true"},
			last: [2]string{"service.enable-benchmarks-fabric", "true"},
			writes: []string{
				"service;microsecond-histograms=true", "service;enable-benchmarks-fabric=true",
				"service;enable-benchmarks-fabric=false", "service;microsecond-histograms=false",
			},
		},
		{
			name: "order-heartbeat", settings: []string{"network.heartbeat.interval=100", "network.heartbeat.connect-timeout-ms=300"},
			last: [2]string{"network.heartbeat.interval", "100"},
			writes: []string{
				"network;heartbeat.connect-timeout-ms=300", "network;heartbeat.interval=100",
				"network;heartbeat.interval=150", "network;heartbeat.connect-timeout-ms=500",
			},
		},
		{
			name: "heartbeat-mtu", settings: []string{"network.heartbeat.mtu=1400"}, last: [2]string{"network.heartbeat.mtu", "1400"},
			writes: []string{"network;heartbeat.mtu=1400", "network;heartbeat.mtu=0"},
		},
		{
			name: "heartbeat-mtu pinned", prepare: []string{"network;heartbeat.mtu=1300"},
			settings: []string{"network.heartbeat.mtu=1400"}, last: [2]string{"network.heartbeat.mtu", "1400"},
			writes: []string{"network;heartbeat.mtu=1400", "network;heartbeat.mtu=0", "network;heartbeat.mtu=1300"},
		},
		{
			name: "same-value-side-effect", settings: []string{"network.heartbeat.mtu=65536", "service.enable-hist-info=false", "logging.misc=debug"},
			last: [2]string{"logging.misc", "DEBUG"}, writes: []string{"id=0;misc=debug", "id=0;misc=info"},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := community(t)
			r.prepare(test.prepare...)
			r.failAtTheEnd(test.last[0], test.last[1])
			r.Expect(r.Run(test.settings...), txn.RolledBack, "not healthy")
			for i := range r.nodes {
				r.expectWrites(i, test.writes...)
			}
			r.expectUnchanged()
		})
	}
}

func TestTheWindowWidensEverywhereBeforeAnyNodeSlows(t *testing.T) {
	r := community(t)
	r.Allow = []string{"network.heartbeat.interval"}
	var mu sync.Mutex
	var order []string
	for _, node := range r.nodes {
		node.Intercept(func(command string) (string, bool) {
			mu.Lock()
			defer mu.Unlock()
			if standin.IsWrite(command) {
				order = append(order, command[strings.LastIndex(command, ".")+1:])
			}
			return "ERROR:7:unstable cluster", len(order) == 6 && strings.HasPrefix(command, "cluster-stable")
		})
	}
	settings := []string{"network.heartbeat.interval=5000", "network.heartbeat.timeout=100"}
	if steps := r.Check(settings...).Steps; len(steps) != 2 || steps[1].Soak < 500*time.Second {
		t.Errorf("the health check does not wait out the window: %+v", steps)
	}
	r.Expect(r.Run(settings...), txn.RolledBack)
	want := []string{"timeout=100", "interval=5000", "interval=150", "timeout=10"}
	if got := slices.Compact(slices.Clone(order)); !slices.Equal(got, want) || len(order) != 12 {
		t.Errorf("the writes were %q", order)
	}
}

func TestTheWindowStaysWideWhileANodeCannotBeSpedUpAgain(t *testing.T) {
	r := community(t)
	r.Allow, r.Limits.Rollback = []string{"network.heartbeat.interval"}, 0
	r.failAtTheEnd("network.heartbeat.interval", "5000")
	answer(r.nodes[1], "interval=150", invalid)
	record := r.Run("network.heartbeat.interval=5000", "network.heartbeat.timeout=100", "service.ticker-interval=11")
	r.Expect(record, txn.Degraded)
	r.expectValue("network.heartbeat.timeout", "100")
	r.expectValue("service.ticker-interval", "10")

	r.nodes[1].Intercept(nil)
	record, _ = r.Resume(t.Context(), record)
	r.Expect(record, txn.RolledBack)
	r.expectUnchanged()
}

func TestACanaryThatItsPeersEvictGoesNoFurther(t *testing.T) {
	r := community(t)
	r.Allow = []string{"network.heartbeat.interval"}
	r.Expect(r.Run("network.heartbeat.interval=5000"), txn.RolledBack, "not healthy")
	r.expectWrites(1)
	r.expectUnchanged()
}

func TestLogAnySavesEveryContextOfEverySink(t *testing.T) {
	r := newRig(t, standin.Options{Sinks: 2})
	r.nodes[1].Do("log-set:id=1;hb=detail")
	r.nodes[1].Do("log-set:id=0;tls=critical")
	r.prepare()
	r.failAtTheEnd("logging1.xmem", "WARNING")
	r.Expect(r.Run("logging.any=warning", "logging.misc=debug"), txn.RolledBack)
	r.expectUnchanged()

	r.nodes[2].Intercept(nil)
	r.Expect(r.Run("logging.any=warning", "logging.misc=debug"), txn.Committed)
	r.expectValue("logging1.hb", "WARNING")
	r.expectValue("logging.misc", "DEBUG")
}

func TestOnlyAValueThatReadsBackCounts(t *testing.T) {
	for name, test := range map[string]struct{ reply, cause string }{
		"ok-but-no-change":    {"ok", `reads back as "10", not "11"`},
		"bare error of 7.1":   {"error", "refused: error"},
		"error without code":  {"ERROR::bad-id", "refused: ERROR::bad-id"},
		"anything but ok, OK": {"OK", "refused: OK"},
	} {
		t.Run(name, func(t *testing.T) {
			r := community(t)
			answer(r.nodes[2], "ticker-interval=11", test.reply)
			r.Expect(r.Run("service.ticker-interval=11"), txn.RolledBack, r.nodes[2].Addr, test.cause)
			r.expectUnchanged()
		})
	}
}

func TestALimitOfOneNodeRollsBackAll(t *testing.T) {
	r := community(t)
	r.nodes[2].LimitOpenFiles(16000)
	r.Expect(r.Run("service.proto-fd-max=18000"), txn.RolledBack, r.nodes[2].Addr, "service.proto-fd-max=18000")
	r.expectWrites(0, "service;proto-fd-max=18000", "service;proto-fd-max=15000")
	r.expectUnchanged()
}

func TestARestartIsNoticedAlthoughTheNodeKeepsItsID(t *testing.T) {
	r := community(t)
	r.prepare("service;ticker-interval=20")
	once(r.nodes[0], "ticker-interval=30", r.nodes[2].Restart)
	r.Expect(r.Run("service.ticker-interval=30"), txn.RolledBack, r.nodes[2].Addr+": it restarted")
	r.expectUnchanged()
}

func TestASlowAnswerIsNotTakenForARestart(t *testing.T) {
	r := community(t)
	record := r.Run("service.ticker-interval=30")
	r.Expect(record, txn.Committed)
	node := r.nodes[2]
	node.Intercept(func(command string) (string, bool) {
		reply := node.Do(command)
		if command == "statistics" {
			time.Sleep(5 * time.Second) // the uptime grows old on its way
		}
		return reply, true
	})
	if now := r.Survey(t.Context(), record.Targets)[2]; now.Restarted || now.Problem != "" {
		t.Errorf("the node is seen as %+v", now)
	}
}

func TestARepairReachesANodeThatCannotRejoinWithoutIt(t *testing.T) {
	r := community(t)
	r.prepare("service;cluster-name=other")
	r.nodes[2].Restart()
	r.Targets, r.Repair = r.Targets[2:], true
	r.Expect(r.Run("service.cluster-name=other"), txn.Committed)
	r.expectUnchanged()
}

func TestAWriteToAPausedNodeIsDroppedWithItsSocket(t *testing.T) {
	r := community(t)
	r.impatient()
	node := r.nodes[2]
	conn, err := r.Driver.Connect(t.Context(), node.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	node.Pause()
	if err := conn.Write(t.Context(), txn.Write{Key: "service.ticker-interval", Value: "77"}); err == nil || liveconfig.IsRefusal(err) {
		t.Errorf("a time-out gave %v, and not an unknown outcome", err)
	}
	eventually(t, "the socket is closed", func() bool { return node.Connections() == 0 })
	node.Resume()
	r.Expect(r.Check("service.ticker-interval=77"), txn.Validated)
	r.expectNoWrites()
}

func TestAnOldValueFromADamagedJournalIsNotSent(t *testing.T) {
	r := community(t)
	conn, err := r.Driver.Connect(t.Context(), r.nodes[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	for _, key := range []string{"service.migrate-threads", "logging.misc"} {
		for _, old := range []string{"", "1;ticker-interval=1", "1\nrecluster:"} {
			if err := conn.Write(t.Context(), txn.Write{Key: key, Value: old, Restore: true}); !liveconfig.IsRefusal(err) {
				t.Errorf("%s=%q gave %v", key, old, err)
			}
		}
	}
	r.expectNoWrites()
}

func TestAWriteThatIsQueuedBehindReadsIsNotTakenForUndone(t *testing.T) {
	r := community(t)
	r.impatient()
	r.Limits.Rollback = 0
	node := r.nodes[2]
	release := node.HoldWrites()
	defer release()
	record := r.Run("service.ticker-interval=79")
	r.Expect(record, txn.Degraded, "no answer within")
	if cell := record.Targets[2].Cells[0]; cell.Observed != "10" || cell.State != txn.Unknown {
		t.Errorf("the cell is %+v", cell)
	}
	eventually(t, "the sockets of the timed-out writes are closed", func() bool { return node.Connections() == 0 })

	release()
	r.Limits.Settle = 300 * time.Millisecond
	for record.Phase == txn.Degraded {
		record, _ = r.Resume(t.Context(), record)
	}
	r.Expect(record, txn.RolledBack)
	r.expectUnchanged()
}

func TestAStaleWriteThatOvertakesItsRollbackIsUndoneAgain(t *testing.T) {
	r := community(t)
	r.impatient()
	node, stale := r.nodes[2], "set-config:context=service;ticker-interval=77"
	held := make(chan struct{})
	defer close(held)
	node.Intercept(func(command string) (string, bool) {
		if command == stale {
			<-held
		}
		return "ok", command == stale
	})
	land := sync.OnceFunc(func() { node.Do(stale) })
	r.Journal = journal(func(record txn.Record) {
		if record.Stage == txn.Settle {
			land() // the rollback has been answered with ok, and read back
		}
	})
	r.Expect(r.Run("service.ticker-interval=77"), txn.RolledBack, "no answer within")
	r.expectWrites(2, "service;ticker-interval=77", "service;ticker-interval=10", "service;ticker-interval=10")
	r.expectUnchanged()
}
