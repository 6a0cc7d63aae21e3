// Package redis is the LiveConfig driver for Redis and Valkey.
package redis

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// DefaultPort is where Redis listens unless told otherwise.
const DefaultPort = 6379

// go-redis would print to standard error what it also returns as an error.
func init() { logging.Disable() }

// Driver speaks to Redis and Valkey.
type Driver struct {
	Dialect
	Access liveconfig.Access
}

type conn struct {
	access liveconfig.Access
	socket net.Conn
	client *goredis.Client
}

// Connect opens one connection. The login is sent with the first request.
func (d Driver) Connect(ctx context.Context, address string) (liveconfig.Conn, error) {
	socket, err := d.Access.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	var used atomic.Bool
	client := goredis.NewClient(&goredis.Options{
		Addr: address, Username: d.Access.Username, Password: d.Access.Password,
		// A second socket could lead to a restarted server, and a repeated write could land after its rollback.
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, liveconfig.ErrClosed
			}
			return &boundedConn{Conn: socket}, nil
		},
		MaxRetries: -1, DialerRetries: 1, PoolSize: 1,
		ReadTimeout: -1, WriteTimeout: -1, // Access.Exchange keeps the time
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	return &conn{access: d.Access, socket: socket, client: client}, nil
}

func (c *conn) Close() error {
	defer func() { _ = c.socket.Close() }() // the client knows it only once it has made a request
	return c.client.Close()
}

// send makes requests in one round trip. It fails only if they go unanswered; refusals are left in the commands.
func (c *conn) send(ctx context.Context, commands ...goredis.Cmder) error {
	return c.access.Exchange(ctx, c.socket, func() error {
		pipe := c.client.Pipeline()
		if err := pipe.BatchProcess(ctx, commands...); err != nil {
			return err
		}
		_, err := pipe.Exec(ctx)
		answered := false
		for _, command := range commands {
			if command.Err() != nil && !isReply(command.Err()) {
				return command.Err()
			}
			answered = answered || command.Err() != nil
		}
		if answered {
			return nil
		}
		return err // a refused login belongs to no command
	})
}

func isReply(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// fields asks for a list of name:value lines.
func (c *conn) fields(ctx context.Context, args ...any) (map[string]string, error) {
	command := goredis.NewStringCmd(ctx, args...)
	if err := c.send(ctx, command); err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(command.Val()) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, command.Err()
}

func (c *conn) Identify(ctx context.Context) (txn.Process, error) {
	info, err := c.fields(ctx, "info", "server")
	if err == nil && info["run_id"] == "" {
		err = errors.New("INFO has no run_id, so a restart could not be noticed")
	}
	return txn.Process{ID: info["run_id"]}, err
}

// Health gives no view, and ignores the size: the targets may be any set of primaries and replicas.
func (c *conn) Health(ctx context.Context, _ int) (liveconfig.Health, error) {
	info, err := c.fields(ctx, "info")
	switch {
	case err != nil:
		return liveconfig.Health{}, err
	case info["loading"] == "1":
		return liveconfig.Health{Problem: "it is loading its data"}, nil
	case info["master_link_status"] == "down":
		return liveconfig.Health{Problem: "its link to its primary is down"}, nil
	case info["cluster_enabled"] != "1":
		return liveconfig.Health{}, nil
	}
	cluster, err := c.fields(ctx, "cluster", "info")
	if err == nil && cluster["cluster_state"] != "ok" {
		return liveconfig.Health{Problem: "cluster_state is " + cluster["cluster_state"]}, nil
	}
	return liveconfig.Health{}, err
}

func (c *conn) Expand(_ context.Context, settings liveconfig.Settings) (liveconfig.Settings, error) {
	return settings, nil
}

func (c *conn) Read(ctx context.Context, keys []string) (liveconfig.Settings, error) {
	replies := make([]*goredis.MapStringStringCmd, len(keys))
	commands := make([]goredis.Cmder, len(keys))
	for i, key := range keys {
		replies[i] = goredis.NewMapStringStringCmd(ctx, "config", "get", key)
		commands[i] = replies[i]
	}
	if err := c.send(ctx, commands...); err != nil {
		return nil, err
	}
	values := liveconfig.Settings{}
	for i, reply := range replies {
		if reply.Err() != nil {
			return nil, reply.Err()
		}
		for name, value := range reply.Val() {
			if strings.EqualFold(name, keys[i]) {
				values[keys[i]] = value
			}
		}
	}
	return values, nil
}

func (c *conn) Write(ctx context.Context, write txn.Write) error {
	command := goredis.NewStatusCmd(ctx, "config", "set", write.Key, write.Value)
	if err := c.send(ctx, command); err != nil {
		return err
	}
	if command.Err() != nil {
		return &liveconfig.Refusal{Reply: reason(command.Err())}
	}
	return nil
}

// reason drops the part of a refusal that only repeats the key.
func reason(err error) string {
	if _, why, ok := strings.Cut(err.Error(), "') - "); ok {
		return why
	}
	return err.Error()
}
