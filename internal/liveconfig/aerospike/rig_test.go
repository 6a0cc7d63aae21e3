package aerospike_test

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/enginetest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const invalid = "ERROR:4:invalid set-config parameter"

// rig is an engine and a stand-in of three nodes.
type rig struct {
	*enginetest.Rig
	nodes []*standin.Node
	// before holds each node's values after the last call of prepare.
	before []map[string]string
}

func newRig(t *testing.T, options standin.Options) *rig {
	t.Parallel()
	options.Nodes = 3
	r := &rig{nodes: standin.Start(t, options).Nodes}
	r.Rig = enginetest.New(t, aerospike.New(liveconfig.Access{Timeout: enginetest.Patient}), r.nodes[0].Addr, r.nodes[1].Addr, r.nodes[2].Addr)
	r.prepare()
	return r
}

func community(t *testing.T) *rig { return newRig(t, standin.Options{}) }

// impatient is for tests in which a request has to time out.
func (r *rig) impatient() { r.Driver = aerospike.New(liveconfig.Access{Timeout: 3 * time.Second}) }

// prepare runs set-config commands on every node, by hand.
func (r *rig) prepare(writes ...string) {
	r.T.Helper()
	r.before = nil
	for _, node := range r.nodes {
		for _, write := range writes {
			if answer := node.Do("set-config:context=" + write); answer != "ok" {
				r.T.Fatalf("%s: %s", write, answer)
			}
		}
		r.before = append(r.before, node.Values())
	}
}

// writes returns what a node was sent, without the commands' names.
func writes(node *standin.Node) []string {
	var sent []string
	for _, command := range slices.DeleteFunc(node.Commands(), func(c string) bool { return !standin.IsWrite(c) }) {
		sent = append(sent, strings.TrimPrefix(command[strings.Index(command, ":")+1:], "context="))
	}
	return sent
}

func (r *rig) expectWrites(node int, want ...string) {
	r.T.Helper()
	if diff := cmp.Diff(want, writes(r.nodes[node])); diff != "" {
		r.T.Errorf("writes to node %d (-want +got):\n%s", node, diff)
	}
}

func (r *rig) expectNoWrites() {
	r.T.Helper()
	for i := range r.nodes {
		r.expectWrites(i)
	}
}

func (r *rig) expectUnchanged() {
	r.T.Helper()
	for i, node := range r.nodes {
		if now := node.Values(); !maps.Equal(r.before[i], now) {
			r.T.Errorf("node %d has changed (-before +after):\n%s", i, cmp.Diff(r.before[i], now))
		}
	}
}

func (r *rig) expectValue(key, want string) {
	r.T.Helper()
	for i, node := range r.nodes {
		if got := node.Values()[key]; got != want {
			r.T.Errorf("node %d has %s=%s, want %s", i, key, got, want)
		}
	}
}

// answer makes a node answer in its own way to each command that ends in the text.
func answer(node *standin.Node, suffix, reply string) {
	node.Intercept(func(command string) (string, bool) { return reply, strings.HasSuffix(command, suffix) })
}

// once runs act before the first command that ends in the text.
func once(node *standin.Node, suffix string, act func()) {
	act = sync.OnceFunc(act)
	node.Intercept(func(command string) (string, bool) {
		if strings.HasSuffix(command, suffix) {
			act()
		}
		return "", false
	})
}

// failAtTheEnd makes the last health check fail, once the last node has the value. Everything must then be undone.
func (r *rig) failAtTheEnd(key, value string) {
	last := r.nodes[2]
	last.Intercept(func(command string) (string, bool) {
		return "ERROR:7:unstable cluster", strings.HasPrefix(command, "cluster-stable") && last.Values()[key] == value
	})
}

func eventually(t testing.TB, what string, condition func() bool) {
	for deadline := time.Now().Add(enginetest.Patient); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("timed out waiting until %s", what)
			return
		}
	}
}

func journal(see func(txn.Record)) enginetest.JournalFunc {
	return func(record txn.Record) error {
		see(record)
		return nil
	}
}
