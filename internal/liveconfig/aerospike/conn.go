// Package aerospike is the LiveConfig driver for Aerospike. It speaks the info protocol itself:
// the official client takes no context, and cannot bound a TLS handshake or close a socket mid-read.
package aerospike

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// DefaultPort is where Aerospike listens unless told otherwise.
const DefaultPort = 3000

// Driver speaks to Aerospike.
type Driver struct {
	Dialect
	access     liveconfig.Access
	credential func() (string, error)
}

// New returns a driver. It logs in only if access has a user's name.
func New(access liveconfig.Access) Driver {
	return Driver{access: access, credential: sync.OnceValues(func() (string, error) { return hashPassword(access.Password) })}
}

type conn struct {
	access liveconfig.Access
	socket net.Conn
}

// Connect opens one connection to one node, and never follows it to its peers.
func (d Driver) Connect(ctx context.Context, address string) (liveconfig.Conn, error) {
	socket, err := d.access.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &conn{access: d.access, socket: socket}
	if d.access.Username == "" {
		return c, nil
	}
	credential, err := d.credential()
	if err == nil {
		err = c.login(ctx, d.access.Username, credential)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) Close() error { return c.socket.Close() }

// Identify works out when the node started, since its id survives a restart.
func (c *conn) Identify(ctx context.Context) (txn.Process, error) {
	asked := time.Now()
	answers, err := c.info(ctx, "node", "statistics")
	if err != nil {
		return txn.Process{}, err
	}
	uptime, err := strconv.ParseInt(pairs(answers[1], ";", "=")["uptime"], 10, 64)
	if err != nil || answers[0] == "" || isError(answers[0]) {
		return txn.Process{}, fmt.Errorf("the node gives no id and uptime: %s", answers[0])
	}
	return txn.Process{ID: answers[0], Started: time.Now().Unix() - uptime, Lag: int64(time.Since(asked) / time.Second)}, nil
}

// Health does not trust status, which says ok before a node has joined. Migrations
// are tolerated: they last for hours, and are a common reason to change a setting.
func (c *conn) Health(ctx context.Context, size int) (liveconfig.Health, error) {
	answers, err := c.info(ctx, fmt.Sprintf("cluster-stable:size=%d;ignore-migrations=true", size))
	if err != nil {
		return liveconfig.Health{}, err
	}
	if _, err := strconv.ParseUint(answers[0], 16, 64); err != nil {
		return liveconfig.Health{Problem: fmt.Sprintf("asked for a stable cluster of %d nodes, it answers %s", size, answers[0])}, nil
	}
	return liveconfig.Health{View: "cluster " + answers[0]}, nil
}

func (c *conn) Read(ctx context.Context, names []string) (liveconfig.Settings, error) {
	listed, err := c.list(ctx, names)
	if err != nil {
		return nil, err
	}
	values := liveconfig.Settings{}
	for _, name := range names {
		if value, ok := listed.values[name]; ok {
			values[name] = value
		}
	}
	return values, nil
}

// listing is every value of some contexts.
type listing struct {
	values liveconfig.Settings
	// missingSets holds the read commands of sets that do not exist. Their keys have their defaults.
	missingSets []string
}

// list reads the whole context of each key.
func (c *conn) list(ctx context.Context, names []string) (listing, error) {
	listed := listing{values: liveconfig.Settings{}}
	var commands []string
	var examples []key
	logging := false
	for _, name := range names {
		switch k, err := parseKey(name); {
		case err != nil:
			return listed, fmt.Errorf("%s: %w", name, err)
		case k.Context == keytable.Logging:
			logging = true
		case !slices.Contains(commands, k.readCommand()):
			commands, examples = append(commands, k.readCommand()), append(examples, k)
		}
	}
	answers, err := c.info(ctx, commands...)
	if err != nil {
		return listed, err
	}
	for i, answer := range answers {
		if err := listed.add(examples[i], answer); err != nil {
			return listed, fmt.Errorf("%s: %w", examples[i], err)
		}
	}
	if logging {
		err = c.listLogLevels(ctx, listed.values)
	}
	return listed, err
}

func (l *listing) add(k key, answer string) error {
	between := ";"
	switch {
	case answer == "ns_type=unknown" || strings.HasPrefix(answer, "ERROR:20:"):
		return fmt.Errorf("the node has no namespace %s", k.namespace)
	case isError(answer):
		return fmt.Errorf("%s: %s", k.readCommand(), answer)
	case k.Context == keytable.Set && answer == "":
		l.missingSets = append(l.missingSets, k.readCommand())
		for _, row := range keytable.All() {
			if row.Context == keytable.Set {
				l.values[k.sibling(row.Name)] = row.Default
			}
		}
	case k.Context == keytable.Set:
		between = ":"
	}
	for name, value := range pairs(answer, between, "=") {
		k.Name = name
		l.values[k.String()] = k.fromServer(value)
	}
	return nil
}

func (c *conn) Write(ctx context.Context, write txn.Write) error {
	k, err := parseKey(write.Key)
	switch {
	case err != nil:
		return &liveconfig.Refusal{Reply: err.Error()}
	case k.Context == keytable.Logging:
		return c.setLogLevel(ctx, k, write.Value)
	case k.Name == "heartbeat.mtu" && write.Restore:
		return c.restoreMTU(ctx, k, write.Value)
	}
	return c.set(ctx, k, write.Value)
}

func (c *conn) set(ctx context.Context, k key, value string) error {
	// Old values come from servers and journals, and so have not been through Value.
	if value == "" || strings.Contains(value, ";") {
		return &liveconfig.Refusal{Reply: "a value that is empty or holds a semicolon cannot be sent"}
	}
	return c.expectOK(ctx, k.writeCommand(value))
}

func (c *conn) expectOK(ctx context.Context, command string) error {
	answers, err := c.info(ctx, command)
	if err == nil && answers[0] != "ok" {
		return &liveconfig.Refusal{Reply: answers[0]}
	}
	return err
}

// restoreMTU tries automatic first. An automatic MTU reads as the detected one, and writing that back would pin it.
func (c *conn) restoreMTU(ctx context.Context, k key, old string) error {
	if err := c.set(ctx, k, "0"); err != nil {
		return err
	}
	values, err := c.Read(ctx, []string{k.String()})
	if err != nil || values[k.String()] == old {
		return err
	}
	return partly(c.set(ctx, k, old))
}

// partly reports a refusal that follows an accepted write. It is no longer a Refusal, which promises that nothing changed.
func partly(err error) error {
	if liveconfig.IsRefusal(err) {
		return fmt.Errorf("only partly written: %s", err.Error())
	}
	return err
}
