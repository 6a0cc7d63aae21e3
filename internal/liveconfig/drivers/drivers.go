// Package drivers finds a LiveConfig driver by its name.
package drivers

import (
	"fmt"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/redis"
)

// Kind is one kind of database.
type Kind struct {
	liveconfig.Dialect
	DefaultPort int
	// NeedsUsername is true if a password alone is no login.
	NeedsUsername bool
	New           func(liveconfig.Access) liveconfig.Driver
}

// Named returns the kind of database that has this name.
func Named(name string) (Kind, error) {
	switch name {
	case "aerospike":
		return Kind{
			Dialect: aerospike.Dialect{}, DefaultPort: aerospike.DefaultPort, NeedsUsername: true,
			New: func(a liveconfig.Access) liveconfig.Driver { return aerospike.New(a) },
		}, nil
	case "redis":
		return Kind{
			Dialect: redis.Dialect{}, DefaultPort: redis.DefaultPort,
			New: func(a liveconfig.Access) liveconfig.Driver { return redis.Driver{Access: a} },
		}, nil
	}
	return Kind{}, fmt.Errorf("there is no driver %q: use aerospike or redis, which serves Valkey too", name)
}
