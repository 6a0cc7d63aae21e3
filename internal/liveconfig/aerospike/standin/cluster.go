// Package standin is a stand-in for an Aerospike cluster, for tests. It speaks the info protocol
// on loopback and is held to a recording of a real cluster, quirks included. Where the real
// cluster takes seconds to split or heal, the stand-in does so at once.
package standin

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Options describe a cluster. TLS and logins were not recorded, and follow the official client's source.
type Options struct {
	Nodes int
	TLS   *tls.Config
	// Users maps names to passwords. Without any, the cluster answers logins as Community Edition does.
	Users map[string]string
	// Enterprise makes the keys writable that are dynamic only on that edition.
	Enterprise bool
	// Sinks is the number of log sinks, if there is more than one.
	Sinks int
}

// Cluster is a set of nodes.
type Cluster struct {
	Nodes   []*Node
	options Options
	// mu guards the state of every node.
	mu sync.Mutex
	// generation rises each time the cluster forms, and gives its key.
	generation int
	// stuck is set by a recluster with unequal replication factors. Only a restart clears it.
	stuck bool
}

// Node is one server.
type Node struct {
	Addr    string
	id      string
	cluster *Cluster
	// writes is held by each write, and not by reads.
	writes sync.Mutex

	config          config
	started         time.Time
	stopped, joined bool
	openFiles       int64
	resumed         chan struct{} // not nil while paused
	conns           map[net.Conn]bool
	commands        []string
	intercept       func(command string) (answer string, handled bool)
}

// Start starts a cluster that lasts as long as the test.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{options: options}
	for i := range options.Nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		n := &Node{Addr: listener.Addr().String(), id: fmt.Sprintf("A%d", i+1), cluster: c, openFiles: 20000, conns: map[net.Conn]bool{}}
		n.config, n.joined, n.started = bootConfig(n.id, options.Sinks), true, time.Now().Add(-time.Hour)
		c.Nodes = append(c.Nodes, n)
		if options.TLS != nil {
			listener = tls.NewListener(listener, options.TLS)
		}
		go n.accept(listener)
		t.Cleanup(func() {
			_ = listener.Close()
			n.Stop()
		})
	}
	return c
}

func (n *Node) locked(change func()) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	change()
}

// Stop drops the node's connections, and takes it out of the cluster.
func (n *Node) Stop() {
	n.locked(func() {
		n.stopped, n.joined = true, false
		n.cluster.generation++
		for conn := range n.conns {
			_ = conn.Close()
		}
	})
	n.Resume()
}

// Boot starts the node from its config file. It answers, but is not in the cluster until Join.
func (n *Node) Boot() {
	n.locked(func() { n.config, n.stopped, n.started = bootConfig(n.id, n.cluster.options.Sinks), false, time.Now() })
}

// Join lets the node into the cluster.
func (n *Node) Join() {
	n.locked(func() {
		n.joined, n.cluster.stuck = true, false
		n.cluster.generation++
	})
}

// Restart is Stop, Boot and Join.
func (n *Node) Restart() {
	n.Stop()
	n.Boot()
	n.Join()
}

// Pause stops the node from reading requests, as SIGSTOP does.
func (n *Node) Pause() { n.locked(func() { n.resumed = make(chan struct{}) }) }

// Resume ends a pause.
func (n *Node) Resume() {
	n.locked(func() {
		if n.resumed != nil {
			close(n.resumed)
			n.resumed = nil
		}
	})
}

// HoldWrites makes writes queue, as a slow one does, while reads go on.
func (n *Node) HoldWrites() (release func()) {
	n.writes.Lock()
	return sync.OnceFunc(n.writes.Unlock)
}

// LimitOpenFiles sets the limit that proto-fd-max cannot exceed.
func (n *Node) LimitOpenFiles(limit int64) { n.locked(func() { n.openFiles = limit }) }

// Intercept calls hook before each command. It may take its time, and may answer in the node's place.
func (n *Node) Intercept(hook func(command string) (answer string, handled bool)) {
	n.locked(func() { n.intercept = hook })
}

// Commands returns the commands that the node has received.
func (n *Node) Commands() (commands []string) {
	n.locked(func() { commands = slices.Clone(n.commands) })
	return commands
}

// Connections counts the connections that clients have not closed.
func (n *Node) Connections() (open int) {
	n.locked(func() { open = len(n.conns) })
	return open
}

// Do runs a command as a person at the console would, past any hook, pause or queue.
func (n *Node) Do(command string) (answer string) {
	n.locked(func() { answer = n.answer(command) })
	return answer
}

// Values returns every setting, under keys such as service.proto-fd-max. The first log sink is logging, and the next logging1.
func (n *Node) Values() (values map[string]string) {
	n.locked(func() { values = n.config.flatten() })
	return values
}

// MTUIsPinned reports whether heartbeat.mtu has been overridden, which no command shows.
func (n *Node) MTUIsPinned() (pinned bool) {
	n.locked(func() { pinned = n.config.pinnedMTU })
	return pinned
}

// hears reports whether n counts the peer as a member.
func (n *Node) hears(peer *Node) bool {
	network, name := n.config.network, "cluster-name"
	return n == peer || peer.joined && n.config.service.get(name) == peer.config.service.get(name) &&
		peer.config.network.get("heartbeat.protocol") != "none" &&
		peer.config.network.number("heartbeat.interval") <= network.number("heartbeat.interval")*network.number("heartbeat.timeout")
}

func (n *Node) members() []*Node {
	return slices.DeleteFunc(slices.Clone(n.cluster.Nodes), func(peer *Node) bool { return !n.hears(peer) })
}

// sizes returns the cluster's size as each node sees it.
func (c *Cluster) sizes() []int {
	var sizes []int
	for _, n := range c.Nodes {
		sizes = append(sizes, len(n.members()))
	}
	return sizes
}

// reformAfter gives the cluster a new key if it no longer has these sizes.
func (c *Cluster) reformAfter(sizes []int) {
	if !slices.Equal(sizes, c.sizes()) {
		c.generation++
	}
}

func (n *Node) clusterStable(params params) string {
	members := n.members()
	if text, given := params.get("size"); given {
		size, err := strconv.Atoi(text)
		if err != nil {
			return "ERROR:4:bad size"
		}
		if size != len(members) {
			return "ERROR:7:cluster not specified size"
		}
	}
	if name, given := params.get("namespace"); given && n.config.namespaces[name] == nil {
		return noNamespace
	}
	if !n.joined || n.cluster.stuck || slices.ContainsFunc(members, func(peer *Node) bool { return !peer.hears(n) }) {
		return "ERROR:7:unstable cluster"
	}
	return fmt.Sprintf("%X", 0x15A1A916F778+n.cluster.generation<<16+slices.Index(n.cluster.Nodes, members[0]))
}

func (n *Node) recluster() string {
	c := n.cluster
	switch {
	case n != c.Nodes[len(c.Nodes)-1]:
		return "ignored-by-non-principal"
	case c.stuck:
		return "ERROR::unknown"
	}
	c.generation++
	for name, own := range n.config.namespaces {
		factor := own.settings.get("replication-factor")
		c.stuck = c.stuck || slices.ContainsFunc(c.Nodes, func(peer *Node) bool {
			return peer.config.namespaces[name].settings.get("replication-factor") != factor
		})
		for _, peer := range c.Nodes {
			if !c.stuck {
				peer.config.namespaces[name].effectiveFactor = factor
			}
		}
	}
	return "ok"
}
