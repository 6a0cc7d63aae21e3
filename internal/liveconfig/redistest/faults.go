//go:build unix

package redistest

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// The change that every Fault is tried with, as it is written and as servers report it before and after.
var (
	Change = map[string]string{"maxclients": "500", "maxmemory": "100mb", "maxmemory-policy": "ALLKEYS-LRU"}
	Old    = map[string]string{"maxclients": "100", "maxmemory": "0", "maxmemory-policy": "noeviction"}
	New    = map[string]string{"maxclients": "500", "maxmemory": "104857600", "maxmemory-policy": "allkeys-lru"}
)

// Fault is something that goes wrong on the third of five servers, for the CLI and the operator alike.
type Fault struct {
	Name string
	// Arm prepares the fault.
	Arm func(third *Server)
	// Ends is how the transaction must end, and Cause a part of the reason that it must give.
	Ends  txn.Phase
	Cause string
	// Heal is set where it ends Degraded. After it, the rollback must finish.
	Heal func(third *Server)
	// Down is true if the server cannot be read until then.
	Down bool
}

// Faults lists the faults.
var Faults = []Fault{
	{Name: "none", Arm: func(*Server) {}, Ends: txn.Committed},
	{
		Name: "refused", Ends: txn.RolledBack, Cause: "maxclients=500: the server refused",
		Arm: func(s *Server) {
			s.options.OpenFiles = 200
			s.Restart()
		},
	},
	{Name: "write-lost", Arm: midWay(func(*Server) Fate { return Swallow }), Ends: txn.RolledBack, Cause: "no answer within"},
	{Name: "answer-lost", Arm: midWay(func(*Server) Fate { return Mute }), Ends: txn.RolledBack, Cause: "no answer within"},
	{Name: "late-write", Arm: overtakeRollback, Ends: txn.RolledBack, Cause: "no answer within"},
	{Name: "restarted", Arm: midWay(deliverAfter((*Server).Restart)), Ends: txn.RolledBack, Cause: "maxmemory=100mb"},
	{
		Name: "paused", Arm: midWay(deliverAfter((*Server).Pause)), Ends: txn.Degraded, Cause: "no answer within",
		Heal: (*Server).Resume, Down: true,
	},
	{
		Name: "killed", Arm: midWay(deliverAfter((*Server).Kill)), Ends: txn.Degraded, Cause: "maxmemory=100mb",
		Heal: (*Server).Restart, Down: true,
	},
	{
		Name: "rollback-refused", Ends: txn.Degraded, Cause: "NOPERM",
		Arm:  midWay(deliverAfter(func(s *Server) { s.Do("acl", "setuser", "default", "-config|set") })),
		Heal: func(s *Server) { s.Do("acl", "setuser", "default", "+@all") },
	},
}

// isSecondWrite knows the write that leaves a server part-way.
func isSecondWrite(c Command) bool {
	return c.IsWrite() && c[2] == "maxmemory" && c[3] == Change["maxmemory"]
}

func midWay(strike func(*Server) Fate) func(*Server) {
	return func(s *Server) {
		var struck atomic.Bool
		s.Tap(func(c Command) Fate {
			if isSecondWrite(c) && !struck.Swap(true) {
				return strike(s)
			}
			return Deliver
		})
	}
}

func deliverAfter(act func(*Server)) func(*Server) Fate {
	return func(s *Server) Fate {
		act(s)
		return Deliver
	}
}

// overtakeRollback holds a write back until its rollback has been answered and read back.
func overtakeRollback(s *Server) {
	var land sync.Once
	s.Tap(func(c Command) Fate {
		if isSecondWrite(c) {
			return Swallow
		}
		if c.IsWrite() && c[2] == "maxclients" && c[3] == Old["maxclients"] {
			land.Do(func() { s.Do("config", "set", "maxmemory", Change["maxmemory"]) })
		}
		return Deliver
	})
}

// Values returns the server's values for the keys of Change.
func (s *Server) Values() map[string]string {
	values := s.Config("max*")
	maps.DeleteFunc(values, func(key, _ string) bool { return Change[key] == "" })
	return values
}
