package standin

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// line is one line of the recording; testdata/README.md describes it.
type line struct {
	Case, Request, Event, Note, Mode string
	Reply                            *string
	Node                             int
	Raw                              bool
	RequestHex                       string `json:"request_hex"`
	ReplyHex                         string `json:"reply_hex"`
	Changed                          map[string][2]string
	Fields                           map[string]string
	Sizes                            map[string][]string `json:"cluster_size_over_time"`
	ServerLog                        []string            `json:"server_log"`
	FinalValues                      map[string]int      `json:"final_values"`
}

type replay struct {
	*testing.T
	cluster *Cluster
	// keys maps the recording's cluster keys to the stand-in's.
	keys    map[string]string
	release func()
}

func TestTheStandInAnswersAsTheRecordedClusterDid(t *testing.T) {
	recording, err := os.ReadFile("testdata/transcript.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	r := &replay{T: t, cluster: Start(t, Options{Nodes: 3}), keys: map[string]string{}}
	var passedOver []string
	number := 0
	for text := range strings.Lines(string(recording)) {
		number++
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			t.Fatalf("line %d: %v", number, err)
		}
		// Belay uses neither the list of commands nor the admin port.
		if l.Request == "help" || l.Request == "connection" {
			passedOver = append(passedOver, l.Request)
		} else if problem := r.play(l); problem != "" {
			t.Errorf("line %d (%s) %q: %s", number, l.Case, l.Request, problem)
		}
	}
	if number != 1154 || len(passedOver) != 2 {
		t.Errorf("read %d lines and passed over %q", number, passedOver)
	}
}

// play returns how the stand-in differs from the line.
func (r *replay) play(l line) string {
	n := r.cluster.Nodes[max(l.Node, 1)-1]
	switch {
	case l.Event != "":
		r.happen(n, l.Event)
		return ""
	case l.RequestHex != "":
		request, _ := hex.DecodeString(strings.ReplaceAll(l.RequestHex, " ", ""))
		return cmp.Diff(l.ReplyHex, fmt.Sprintf("% x", r.exchange(n, request)))
	case l.Raw:
		return cmp.Diff(*l.Reply, string(r.exchange(n, infoFrame(l.Request))[8:]))
	case l.Reply != nil:
		return r.compare(n, l)
	case l.Fields != nil:
		return r.compareFields(n, l)
	case l.Sizes != nil:
		for i, node := range r.cluster.Nodes {
			sizes := l.Sizes[strconv.Itoa(i+1)]
			if got := r.field(node, "statistics", "cluster_size"); got != sizes[len(sizes)-1] {
				return fmt.Sprintf("node %d sees %s nodes, want %v", i+1, got, sizes)
			}
		}
		return ""
	case l.Case == "same-value-side-effect":
		return cmp.Diff(true, n.MTUIsPinned())
	case l.ServerLog != nil:
		return cmp.Diff(true, strings.Contains(n.Do("cluster-stable:"), "unstable"))
	case l.Mode != "":
		return r.race(n, l)
	}
	r.writeUnanswered(n, l)
	return ""
}

func (r *replay) happen(n *Node, event string) {
	switch what := event[strings.LastIndex(event, " ")+1:]; {
	case strings.HasPrefix(event, "all nodes restarted"):
		for _, node := range r.cluster.Nodes {
			node.Restart()
		}
	case strings.HasPrefix(event, "stable again"):
	default:
		map[string]func(){"restarted": n.Restart, "stopped": n.Stop, "started": n.Boot, "paused": n.Pause, "resumed": n.Resume}[what]()
	}
}

var clusterKey = regexp.MustCompile(`^[0-9A-F]{12}$`)

func (r *replay) compare(n *Node, l line) string {
	isKey := clusterKey.MatchString(*l.Reply)
	if isKey && !n.joined {
		n.Join() // the recording has no event for it
	}
	before := n.Values()
	got := r.ask(n, l.Request)
	switch {
	case isKey:
		return r.compareKey(*l.Reply, got)
	case l.Request == "statistics":
		for _, pair := range parseParams(got, ";", "=") {
			if want, listed := parseParams(*l.Reply, ";", "=").get(pair[0]); !listed || want != pair[1] && pair[0] != "uptime" {
				return fmt.Sprintf("%s is %q, want %q", pair[0], pair[1], want)
			}
		}
		return ""
	case got != *l.Reply:
		return cmp.Diff(*l.Reply, got)
	case l.Changed == nil:
		return ""
	}
	changed := map[string][2]string{}
	prefix := regexp.MustCompile(`^(service|network|logging|namespace\.\w+(\.set\.\w+)?)\.`)
	for key, value := range n.Values() {
		if value != before[key] {
			changed[prefix.ReplaceAllString(key, "")] = [2]string{before[key], value}
		}
	}
	return cmp.Diff(l.Changed, changed)
}

// compareKey wants the stand-in's keys to be equal exactly where the recorded ones are.
func (r *replay) compareKey(recorded, got string) string {
	for otherRecorded, other := range r.keys {
		if (otherRecorded == recorded) != (other == got) {
			return fmt.Sprintf("got %s for %s, after %s for %s", got, recorded, other, otherRecorded)
		}
	}
	r.keys[recorded] = got
	return cmp.Diff(true, clusterKey.MatchString(got))
}

func (r *replay) compareFields(n *Node, l line) string {
	if strings.HasSuffix(l.Note, "later") {
		r.release()
	}
	for name, want := range l.Fields {
		matches := func() bool {
			got := r.field(n, l.Request, name)
			seconds, _ := strconv.Atoi(got)
			return got == want || name == "uptime" && seconds < 3600 // the stand-in's first run is an hour old
		}
		// A late write lands when it lands. Any other value must be right at once.
		if right := matches() || strings.HasPrefix(l.Case, "late-write-") && eventually(matches); !right {
			return fmt.Sprintf("%s is %q, want %q", name, r.field(n, l.Request, name), want)
		}
	}
	return ""
}

func (r *replay) writeUnanswered(n *Node, l line) {
	if l.Case == "late-write-queued" {
		n.Do("set-config:context=service;ticker-interval=10") // as the recording did between its cases
		r.release = n.HoldWrites()
	}
	conn := r.send(n, infoFrame(l.Request+"\n"))
	if strings.Contains(l.Note, "client closed") {
		r.hangUp(n, conn)
	}
}

// race sends a write and its rollback to a paused node. The stale value must be able to win only where it did.
func (r *replay) race(n *Node, l line) string {
	const stale, rollback = "set-config:context=service;ticker-interval=77\n", "set-config:context=service;ticker-interval=10\n"
	staleWins := func() bool {
		n.Pause()
		first := r.send(n, infoFrame(stale))
		second := first
		if l.Mode == "two-connections-first-closed" {
			r.hangUp(n, first)
		}
		if l.Mode != "one-connection" {
			second = r.send(n, nil)
		}
		_, _ = second.Write(infoFrame(rollback))
		time.Sleep(time.Millisecond)
		n.Resume()
		r.receive(second)
		if l.Mode != "two-connections-first-closed" {
			r.receive(first)
		}
		_, _ = first.Close(), second.Close()
		return n.Values()["service.ticker-interval"] == "77"
	}
	if l.FinalValues["77"] > 0 {
		return cmp.Diff(true, eventually(staleWins))
	}
	return cmp.Diff(false, slices.ContainsFunc(make([]int, 100), func(int) bool { return staleWins() }))
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

func infoFrame(body string) []byte {
	return append(binary.BigEndian.AppendUint64(nil, infoPrefix<<48|uint64(len(body))), body...)
}

func (r *replay) send(n *Node, request []byte) net.Conn {
	conn, err := net.Dial("tcp", n.Addr)
	if err == nil {
		r.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Write(request)
	}
	if err != nil {
		r.Fatal(err)
	}
	return conn
}

// hangUp closes a connection, and waits until the node knows.
func (r *replay) hangUp(n *Node, conn net.Conn) {
	known := func() (found bool) {
		n.locked(func() {
			for other := range n.conns {
				found = found || other.RemoteAddr().String() == conn.LocalAddr().String()
			}
		})
		return found
	}
	accepted := eventually(known)
	_ = conn.Close()
	if !accepted || !eventually(func() bool { return !known() }) {
		r.Fatal("the node did not notice the connection")
	}
}

func (r *replay) receive(conn net.Conn) []byte {
	header := make([]byte, 8)
	_, err := io.ReadFull(conn, header)
	body := make([]byte, binary.BigEndian.Uint32(header[4:]))
	if err == nil {
		_, err = io.ReadFull(conn, body)
	}
	if err != nil {
		r.Fatal(err)
	}
	return append(header, body...)
}

func (r *replay) exchange(n *Node, request []byte) []byte {
	conn := r.send(n, request)
	defer func() { _ = conn.Close() }()
	return r.receive(conn)
}

func (r *replay) ask(n *Node, command string) string {
	reply := string(r.exchange(n, infoFrame(command+"\n"))[8:])
	return strings.TrimSuffix(strings.TrimPrefix(reply, command+"\t"), "\n")
}

func (r *replay) field(n *Node, command, name string) string {
	return settings(parseParams(r.ask(n, command), ";", "=")).get(name)
}
