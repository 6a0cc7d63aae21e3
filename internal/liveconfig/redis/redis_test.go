//go:build unix

package redis_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	goredis "github.com/redis/go-redis/v9"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/enginetest"
	"github.com/belay-sh/belay/internal/liveconfig/redis"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

func driver(access liveconfig.Access) redis.Driver {
	access.Timeout = enginetest.Patient
	return redis.Driver{Access: access}
}

func start(t *testing.T, options redistest.Options) (*enginetest.Rig, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t, options)
	return enginetest.New(t, driver(liveconfig.Access{}), server.Addr), server
}

func TestValuesAreComparedByMeaning(t *testing.T) {
	r, _ := start(t, redistest.Options{})
	for _, setting := range []string{
		"maxmemory=1G", "maxmemory=1GB", "MaxMemory=100mb", "maxmemory-clients=10%", "maxmemory-policy=Allkeys-LFU",
		"activerehashing=false", "activerehashing=YES", "save=3600 1  300 100", "save=", "slave-priority=7",
		"hash-max-ziplist-entries=9", "lua-time-limit=99", "latency-tracking-info-percentiles=50.0 99.90",
		"notify-keyspace-events=KEA", "notify-keyspace-events=Ex", "notify-keyspace-events=EX", "notify-keyspace-events=AKEm",
		"notify-keyspace-events=Ag", "notify-keyspace-events=", "client-output-buffer-limit=replica 1gb 512MB 90",
		"client-output-buffer-limit=pubsub 0 0 0 normal 1m 1k 1", "shutdown-on-sigint=now nosave",
		"oom-score-adj=relative", "maxmemory-clients=0%", "save=60 1", `save=""`, "commandlog-slow-execution-max-len=9",
		"proc-title-template={title} A", "proc-title-template={title} a",
	} {
		record := r.Run(setting)
		if setting == "notify-keyspace-events=EX" {
			r.Expect(record, txn.Rejected) // flags are the one place where case matters
			continue
		}
		r.Expect(record, txn.Committed)
		if again := r.Run(setting); record.Writes() != 1 || again.Writes() != 0 {
			t.Errorf("%s took %d writes, and then %d", setting, record.Writes(), again.Writes())
		}
	}
}

func TestRejectionsChangeNothing(t *testing.T) {
	r, server := start(t, redistest.Options{})
	before := server.Config("*")
	for setting, cause := range map[string]string{
		"maxmemory=": "has no number", "maxmemory=GB": "has no number",
		"maxmemory=lots": "memory value", "maxmemory-samples=0": "between 1 and", "maxmemory-policy=oldest": "one of",
		"timeout=1m": "integer", "databases=4": "not dynamic", "nope=1": "no such setting", "max*=1": "a key is made of",
		"hz=11 timeout 5": "integer", "hz=11\r\nFLUSHALL": "line break", `save={"a":1}`: "a map or a list",
		"requirepass=x": "secret", "MASTERAUTH=x": "secret", "primaryauth=x": "secret", "tls-key-file-pass=x": "secret",
		"dir=/tmp": "file", "dbfilename=x": "file", "appenddirname=x": "file", "tls-cert-file=x": "file", "aclfile=x": "file",
		"enable-protected-configs=yes": "file", "port=1": "cut off", "bind=127.0.0.1": "cut off",
		"maxmemory=1kb": "below the memory in use", "maxclients=1": "locked out", "min-replicas-to-write=1": "refuse all writes",
		"min-slaves-to-write=1": "refuse all writes", "protected-mode=yes": "lock out", "cluster-node-timeout=5": "split",
	} {
		r.Expect(r.Run("slowlog-max-len=5", setting), txn.Rejected, cause)
	}
	r.Expect(r.Run("slave-priority=1", "replica-priority=2"), txn.Rejected, "another name for")
	if diff := cmp.Diff(before, server.Config("*")); diff != "" {
		t.Error(diff)
	}
}

func TestTheDryRunKeepsNothingOfAnyKey(t *testing.T) {
	r, server := start(t, redistest.Options{Args: []string{"--save", "900 1"}})
	before, passed := server.Config("*"), 0
	for key, old := range before {
		value := map[string]string{"yes": "no", "no": "yes", "900 1": "60 5"}[old]
		if n, err := strconv.Atoi(old); err == nil {
			value = strconv.Itoa(n + 1)
		}
		if record := r.Check(key + "=" + value); record.Phase == txn.Validated {
			passed++
		} else if strings.Contains(record.Cause, "could not be restored") || strings.Contains(record.Cause, "meant to fail") {
			t.Error(record.Cause)
		}
	}
	if diff := cmp.Diff(before, server.Config("*")); diff != "" || passed < 100 {
		t.Errorf("%d of %d keys passed, and the server changed by %s", passed, len(before), diff)
	}
}

func TestTheDryRunKeepsEventFlagsThatTheServerDoesNotShow(t *testing.T) {
	r, server := start(t, redistest.Options{Args: []string{"--notify-keyspace-events", "AEn"}})
	r.Expect(r.Check("notify-keyspace-events=Ex"), txn.Validated)
	r.Expect(r.Check("notify-keyspace-events=EX"), txn.Rejected, "no class of events")

	client := goredis.NewClient(&goredis.Options{Addr: server.Direct})
	defer func() { _ = client.Close() }()
	events := client.PSubscribe(t.Context(), "__keyevent*")
	defer func() { _ = events.Close() }()
	if _, err := events.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.Do("set", "key", "value")
	if first, err := events.ReceiveMessage(t.Context()); err != nil || first.Channel != "__keyevent@0__:new" {
		t.Errorf("the first event is %v (%v)", first, err)
	}
}

func TestAnAnswerThatIsNotRedisIsRejected(t *testing.T) {
	for _, reply := range []string{
		"$9000000000000000000\r\n", "$90000000000\r\n", "$000000000000000000000000090000000000\r\n", "*9000000\r\n", "%9000000000\r\n",
		"HTTP/1.1 400 Bad Request\r\n", strings.Repeat("*100000\r\n", 10),
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _ = conn.Read(make([]byte, 512))
				_, _ = io.WriteString(conn, reply)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}
		}()
		r := enginetest.New(t, driver(liveconfig.Access{}), listener.Addr().String())
		r.Expect(r.Run("hz=11"), txn.Rejected, "not Redis's")
		_ = listener.Close()
	}
}

func TestAValueThatTheServerClampsIsRolledBack(t *testing.T) {
	r, server := start(t, redistest.Options{})
	r.Expect(r.Run("hz=9999"), txn.RolledBack, `hz reads back as "500", not "9999"`)
	if hz := server.Get("hz"); hz != "10" {
		t.Errorf("hz is %s", hz)
	}
}

func TestARiskCanBeAllowed(t *testing.T) {
	r, _ := start(t, redistest.Options{})
	r.Allow = []string{"maxmemory"}
	r.Expect(r.Run("maxmemory=1kb"), txn.Committed)
	r.Expect(r.Run("maxmemory-policy=allkeys-lru"), txn.Rejected, "evict data for good")
	r.Expect(r.Run("maxmemory=1gb", "maxmemory-policy=allkeys-lru"), txn.Committed)
}

func TestLogin(t *testing.T) {
	r, server := start(t, redistest.Options{Password: "secret"})
	server.Do("acl", "setuser", "belay", "on", ">other", "+info", "+config|get", "+config|set")
	server.Do("acl", "setuser", "reader", "on", ">other", "+info", "+config|get")
	r.Expect(r.Run("hz=11"), txn.Rejected, "NOAUTH")
	for access, cause := range map[liveconfig.Access]string{
		{Password: "wrong"}: "WRONGPASS", {Username: "reader", Password: "other"}: "NOPERM",
		{Password: "secret"}: "", {Username: "belay", Password: "other"}: "",
	} {
		r.Driver = driver(access)
		if server.Do("config", "set", "hz", "10"); cause == "" {
			r.Expect(r.Run("hz=11"), txn.Committed)
		} else {
			r.Expect(r.Run("hz=11"), txn.Rejected, cause)
		}
	}
}

func TestTLS(t *testing.T) {
	cert, key := enginetest.Certificate(t, "cache")
	file := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(file, slices.Concat(cert, key), 0o600); err != nil {
		t.Fatal(err)
	}
	port := strconv.Itoa(redistest.FreePort(t))
	r, _ := start(t, redistest.Options{Args: []string{"--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file}})
	r.Targets[0].Name = net.JoinHostPort("127.0.0.1", port)
	for name, phase := range map[string]txn.Phase{"cache": txn.Committed, "": txn.Rejected} {
		config, _ := liveconfig.TLSConfig(cert, cert, key, name)
		r.Driver = driver(liveconfig.Access{TLS: config})
		r.Expect(r.Run("hz=11"), phase)
	}
}

func TestAnUnstableServerIsRejected(t *testing.T) {
	t.Run("replica", func(t *testing.T) {
		r, server := start(t, redistest.Options{})
		primary := redistest.Start(t, redistest.Options{})
		primary.Kill()
		host, port, _ := net.SplitHostPort(primary.Addr)
		server.Do("replicaof", host, port)
		r.Expect(r.Run("hz=11"), txn.Rejected, "link to its primary is down")
	})
	t.Run("cluster", func(t *testing.T) {
		r, _ := start(t, redistest.Options{Args: []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(redistest.FreePort(t))}})
		r.Expect(r.Run("hz=11"), txn.Rejected, "cluster_state is fail")
	})
}

func TestOneServerUnderTwoNamesIsRejected(t *testing.T) {
	r, server := start(t, redistest.Options{})
	r.Targets = append(r.Targets, txn.Target{Name: server.Direct})
	r.Expect(r.Run("hz=11"), txn.Rejected, "are the same server")
}
