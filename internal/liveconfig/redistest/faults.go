//go:build unix

package redistest

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	{Name: "refused", Arm: lowerOpenFiles, Ends: txn.RolledBack, Cause: "maxclients=500: the server refused"},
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

// Limits returns the time-out for one request and for the rollback: long wherever the fault is not about waiting them out.
func (f Fault) Limits() (request, rollback time.Duration) {
	request, rollback = time.Minute, time.Minute
	if strings.Contains(f.Cause, "no answer") {
		request = 4 * time.Second
	}
	if f.Ends == txn.Degraded {
		rollback = time.Millisecond
	}
	return request, rollback
}

// Moment is a point in a transaction: just as a server is sent its nth command of some kind.
type Moment struct {
	Name   string
	Server int
	// Refused is true if the moment comes only after the "refused" fault.
	Refused bool
	is      func(Command) bool
	nth     int
}

// Moments has one in each stage of a transaction, and one at each write to the first and third server.
var Moments = []Moment{
	{Name: "validation", Server: 2, is: isRead, nth: 1},
	{Name: "canary-write-1", is: Command.IsWrite, nth: 1},
	{Name: "canary-write-2", is: Command.IsWrite, nth: 2},
	{Name: "canary-write-3", is: Command.IsWrite, nth: 3},
	{Name: "canary-check", Server: 2, is: isRead, nth: 2},
	{Name: "rest-write-1", Server: 2, is: Command.IsWrite, nth: 1},
	{Name: "rest-write-2", Server: 2, is: Command.IsWrite, nth: 2},
	{Name: "rest-write-3", Server: 2, is: Command.IsWrite, nth: 3},
	{Name: "last-check", Server: 2, is: isRead, nth: 4},
	{Name: "restore-1", Refused: true, is: Command.IsWrite, nth: 4},
	{Name: "restore-2", Refused: true, is: Command.IsWrite, nth: 5},
	{Name: "restore-3", Refused: true, is: Command.IsWrite, nth: 6},
	{Name: "settle", Refused: true, is: isRead, nth: 5},
}

// MomentNamed returns one of Moments.
func MomentNamed(name string) Moment {
	return Moments[slices.IndexFunc(Moments, func(m Moment) bool { return m.Name == name })]
}

// isRead comes once in each reading of all keys, and once after each write of maxclients.
func isRead(c Command) bool { return len(c) == 3 && c[1] == "get" && c[2] == "maxclients" }

// Hold keeps a transaction at the moment. Once reached is closed, it stays there until release, which delivers the command.
func (m Moment) Hold(servers []*Server) (reached <-chan struct{}, release func()) {
	if m.Refused {
		lowerOpenFiles(servers[2])
	}
	there, released := make(chan struct{}), make(chan struct{})
	var count atomic.Int64
	servers[m.Server].Tap(func(c Command) Fate {
		if m.is(c) && count.Add(1) == int64(m.nth) {
			close(there)
			<-released
		}
		return Deliver
	})
	return there, sync.OnceFunc(func() { close(released) })
}

// lowerOpenFiles makes the server refuse the change's maxclients, which no dry run shows.
func lowerOpenFiles(s *Server) {
	s.options.OpenFiles = 200
	s.Restart()
}
