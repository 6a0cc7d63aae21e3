package aerospike_test

import (
	"strings"
	"testing"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Subtests carry the names of the recording's cases.

func TestChangesThatAreRejectedWithoutAWrite(t *testing.T) {
	const ns, set = "namespace.test.", "namespace.test.set.demo."
	tests := []struct {
		name, setting, cause string
		prepare              []string
	}{
		{"static", "service.node-id=b1", "not dynamic", nil},
		{"static", ns + "storage-engine.data-size=1G", "not dynamic", nil},
		{"static", ns + "data-size=1G", "not dynamic", nil},
		{"unknown-key", "service.nope=1", "no such setting", nil},
		{"unknown-key", "service.Ticker-Interval=11", "write service.KEY", nil},
		{"unknown-context", "heartbeat.interval=200", "write service.KEY", nil},
		{"unknown-namespace", "namespace.nope.migrate-sleep=2", "no namespace nope", nil},
		{"unknown-namespace", "namespace.nope.set.demo.enable-index=true", "no namespace nope", nil},
		{"removed-key", ns + "memory-size=1G", "no such setting", nil},
		{"enterprise-only", "service.migrate-fill-delay=60", "only on Enterprise", nil},
		{"enterprise-only", "xdr.dc=dc1", "write service.KEY", nil},
		{"engine-specific", ns + "read-page-cache=true", "no such setting", nil},
		{"engine-specific", "namespace.disk.flush-size=100000", "power of two", nil},
		{"sweep-bounds", "service.proto-fd-max=1023", "not between 1024 and 2097152", nil},
		{"sweep-bounds", "service.transaction-retry-ms=0", "not between 1 and", nil},
		{"node-dependent-limit", "service.min-cluster-size=4", "above the cluster's size of 3", nil},
		{"wrong-type", "service.ticker-interval=1e+06", "not a whole number", nil},
		{"wrong-type", "service.enable-health-check=1", "not one of true, false", nil},
		{"suffix", ns + "indexes-memory-budget=1Gi", "K, M, G or T", nil},
		{"suffix", ns + "indexes-memory-budget=1.5G", "K, M, G or T", nil},
		{"suffix", ns + "default-ttl=1h30m", "s, m, h or d", nil},
		{"suffix", "service.sindex-gc-period=1m", "without a suffix", nil},
		{"ok-but-other-value", "service.batch-max-requests=", "empty", nil},
		{"ok-but-other-value", "service.batch-max-requests=4G", "not between 0 and 4294967295", nil},
		{"ok-but-other-value", "service.batch-max-requests=-1", "not between", nil},
		{"ok-but-other-value", "service.transaction-max-ms=3000000000", "not between 0 and 2147483647", nil},
		{"ok-but-other-value", ns + "evict-tenths-pct=abc", "not a whole number", nil},
		{"ok-but-other-value", set + "stop-writes-count=1M", "without a suffix", nil},
		{"ok-but-other-value", ns + "defrag-lwm-pct=150", "not between 1 and 99", nil},
		{"ok-but-other-value", "service.transaction-max-ms=500", "could not be restored", []string{"service;transaction-max-ms=-1"}},
		{"ok-but-no-change", "service.advertise-ipv6=true", "keeps false", nil},
		{"ok-but-no-change", "network.heartbeat.protocol=reset", "an action", nil},
		{"delimiters", "service.cluster-name=lab;ticker-interval=1", "semicolon", nil},
		{"delimiters", "service.cluster-name=lab\nbuild", "line break", nil},
		{"delimiters", "service.cluster-name=" + strings.Repeat("x", 64), "longer than 63", nil},
		{"delimiters", "namespace.test;set.migrate-sleep=2", "write service.KEY", nil},
		{"delimiters", ns + "set.a;b.enable-index=true", "write service.KEY", nil},
		{"delimiters", ns + "id=disk", "write service.KEY", nil},
		{"secrets", "service.vault-token-file=/tmp/x", "file or a secret", nil},
		{"log-set", "logging.misc=loud", "not one of critical", nil},
		{"log-set", "logging.nope=info", "no such setting", nil},
		{"order-ttl", ns + "default-ttl=3600", "needs a non-zero nsup-period", nil},
		{"order-heartbeat", "network.heartbeat.interval=149", "change them together", nil},
		{"order-heartbeat", "network.heartbeat.timeout=9", "change them together", nil},
		{"order-histograms", "service.microsecond-histograms=true", "locked while namespace.disk.enable-benchmarks-read", []string{"namespace;id=disk;enable-benchmarks-read=true"}},
		{"heartbeat-mtu", "network.heartbeat.mtu=0", "never reads back", nil},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := community(t)
			r.prepare(test.prepare...)
			key, _, _ := strings.Cut(test.setting, "=")
			r.Expect(r.Run("service.query-max-done=5", test.setting), txn.Rejected, key[strings.LastIndex(key, ".")+1:], test.cause)
			r.expectNoWrites()
		})
	}
}

func TestRisksNeedTheKeyToBeAllowedByName(t *testing.T) {
	const ns = "namespace.test."
	nsupOn := []string{"namespace;id=test;nsup-period=120", "namespace;id=test;default-ttl=3600"}
	tests := []struct {
		name, key, value, cause string
		prepare                 []string
	}{
		{"split-cluster-name", "service.cluster-name", "a=b:c", "leaves the cluster", nil},
		{"replication-factor", ns + "replication-factor", "1", "next recluster", nil},
		{"split-heartbeat", "network.heartbeat.interval", "1000", "unsafe beside a node", nil},
		{"one-way-ttl", ns + "nsup-period", "0", "could then not be rewritten", nsupOn},
		{"one-way-ttl", ns + "default-ttl", "0", "3600 could not be restored", append(nsupOn, "namespace;id=test;nsup-period=0")},
		{"one-way-set-ttl", ns + "set.demo.default-ttl", "-1", "0 could not be restored", nil},
		{"one-way-min-cluster-size", "service.min-cluster-size", "2", "cannot be raised again", []string{"service;min-cluster-size=3"}},
		{"refused-write-creates-set", ns + "set.ghost.stop-writes-count", "5", "would create it", nil},
		{"blocks-clients", ns + "reject-non-xdr-writes", "true", "blocks the writes", nil},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := community(t)
			r.prepare(test.prepare...)
			r.Allow = []string{"service.ticker-interval"}
			r.Expect(r.Run(test.key+"="+test.value), txn.Rejected, r.nodes[0].Addr, test.key, test.cause, "allow the key by name")
			r.expectNoWrites()

			r.Allow = []string{test.key}
			r.Expect(r.Run(test.key+"="+test.value), txn.Committed)
			r.expectValue(test.key, strings.Replace(test.value, "-1", "4294967295", 1))
		})
	}
}

func TestEvictionIsARiskOnlyWhereThereAreRecords(t *testing.T) {
	r := community(t)
	r.Expect(r.Check("namespace.disk.evict-used-pct=60"), txn.Validated)
	answer(r.nodes[1], "statistics", "cluster_size=3;uptime=9;objects=12")
	r.Expect(r.Check("namespace.disk.evict-used-pct=60"), txn.Rejected, r.nodes[1].Addr, "can evict records")
}

func TestHeartbeatsAreHeldToWhatARestartBringsBack(t *testing.T) {
	r := community(t)
	r.prepare("network;heartbeat.interval=400")
	r.Expect(r.Check("network.heartbeat.interval=1000"), txn.Validated)
	for i := range r.Targets {
		r.Targets[i].Cells = []txn.Cell{{Key: "network.heartbeat.interval", Old: "150", Wanted: "400"}}
	}
	r.Expect(r.Check("network.heartbeat.interval=1000"), txn.Rejected, "restarts with, 150 ms in 1500 ms")
}

func TestValidationSendsNoWriteForKeysThatTheTableKnows(t *testing.T) {
	r := community(t)
	r.Expect(r.Check("service.ticker-interval=21", "network.heartbeat.mtu=1400", "service.enable-hist-info=true",
		"service.enable-benchmarks-fabric=true", "logging.any=debug", "namespace.test.set.demo.enable-index=true"), txn.Validated)
	r.expectNoWrites()
}

func TestKeysThatTheTableCannotVouchForAreProbedWithTheirOwnValue(t *testing.T) {
	r := newRig(t, standin.Options{Enterprise: true})
	r.Expect(r.Check("service.migrate-fill-delay=60"), txn.Validated)
	r.expectWrites(2, "service;migrate-fill-delay=0")
	r.Expect(r.Check("namespace.test.mrt-duration=20"), txn.Rejected, "not dynamic on this node")
	r.Expect(r.Check("service.migrate-fill-delay=1m"), txn.Rejected, "does not know this key's units")
	r.expectUnchanged()
	r.Expect(r.Run("service.migrate-fill-delay=60"), txn.Committed)
}

func TestTheClusterMustBeStableAndWhole(t *testing.T) {
	t.Run("restart", func(t *testing.T) {
		r := community(t)
		r.nodes[2].Stop()
		r.nodes[2].Boot() // status says ok already
		r.Expect(r.Run("service.ticker-interval=11"), txn.Rejected, "not stable", "ERROR:7")
		r.expectNoWrites()
	})
	t.Run("part of a cluster", func(t *testing.T) {
		r := community(t)
		r.Targets = r.Targets[:2]
		r.Expect(r.Run("service.ticker-interval=11"), txn.Rejected, "stable cluster of 2 nodes")
	})
	t.Run("two clusters", func(t *testing.T) {
		r := community(t)
		answer(r.nodes[1], "ignore-migrations=true", "ABCDEF")
		r.Expect(r.Run("service.ticker-interval=11"), txn.Rejected, "not one cluster")
	})
}

func TestValuesAreSentAsTheServerReadsThemBack(t *testing.T) {
	for setting, want := range map[string]string{
		"namespace.a.indexes-memory-budget=1G":            "1073741824",
		"namespace.a.max-record-size=128k":                "131072",
		"namespace.a.nsup-period=1m":                      "60",
		"namespace.a.nsup-period=2H":                      "7200",
		"namespace.a.default-ttl=1d":                      "86400",
		"service.batch-max-requests=010":                  "10",
		"service.enable-health-check=TRUE":                "true",
		"namespace.a.write-commit-level-override=ALL":     "all",
		"namespace.a.write-commit-level-override=false":   "off",
		"namespace.a.set.x.y.default-ttl=4294967295":      "-1",
		"namespace.a.set.x.stop-writes-count=10000000000": "10000000000",
		"logging.misc=DEBUG":                              "debug",
	} {
		key, value, _ := strings.Cut(setting, "=")
		if got, err := liveconfig.Parse(aerospike.Dialect{}, liveconfig.Settings{key: value}); err != nil || got[key] != want {
			t.Errorf("%s gives %v (%v), want %s", setting, got, err, want)
		}
	}
}

func FuzzNoSettingMakesASecondKeyOrCommand(f *testing.F) {
	f.Add("service.cluster-name", "a;b=c")
	f.Add("namespace.a.set.b;c.default-ttl", "1")
	f.Add("service.unlisted", "x\nbuild")
	f.Add("namespace.a/b.set.c.enable-index", "true")
	f.Fuzz(func(t *testing.T, key, value string) {
		parsed, _ := liveconfig.Parse(aerospike.Dialect{}, liveconfig.Settings{key: value})
		for key, value := range parsed {
			if strings.ContainsAny(key, ";=:/\t\r\n") || strings.ContainsAny(value, ";\t\r\n") || value == "" {
				t.Errorf("%q=%q got through", key, value)
			}
			if again, err := liveconfig.Parse(aerospike.Dialect{}, parsed); err != nil || again[key] != value {
				t.Errorf("%q=%q parses again as %v (%v)", key, value, again, err)
			}
		}
	})
}
