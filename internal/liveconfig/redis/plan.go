package redis

import (
	"context"
	"regexp"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/belay-sh/belay/internal/liveconfig"
)

// Plan has the server check each new and old value, and looks for changes that would hurt.
func (c *conn) Plan(ctx context.Context, proposal liveconfig.Proposal) (liveconfig.Plan, error) {
	var plan liveconfig.Plan
	if len(proposal.Changes) == 0 {
		return plan, nil
	}
	if err := c.rehearse(ctx, slices.DeleteFunc(slices.Clone(proposal.Changes), hidesFlags), &plan); err != nil {
		return plan, err
	}
	info, err := c.fields(ctx, "info")
	if err != nil {
		return plan, err
	}
	for _, change := range proposal.Changes {
		if why := flaw(change); why != "" {
			plan.Refuse(change.Key, "%s", why)
		}
		if risk := riskOf(change, proposal.Changes, info); risk != "" {
			plan.Warn(change.Key, "%s", risk)
		}
		plan.Writes = append(plan.Writes, liveconfig.PlannedWrite{Key: change.Key})
	}
	return plan, nil
}

// hidesFlags knows the one change that cannot be rehearsed. The server undoes a failed CONFIG SET by setting
// what CONFIG GET would show, and beside A that leaves out flags such as n, which would be lost.
func hidesFlags(change liveconfig.Change) bool {
	return change.Key == eventsKey && strings.Contains(change.Old, "A")
}

var (
	eventsPattern   = regexp.MustCompile(`^[AKEg$lshzxetdmnocaSTIV]*$`)
	bareUnitPattern = regexp.MustCompile(`^(?i)[kmg]?b?$`)
)

// flaw finds a wrong value that a rehearsal would not.
func flaw(change liveconfig.Change) string {
	_, wasNumber := amount(change.Old)
	mayBeEmpty := textPattern.MatchString(change.Key) || change.Key == "latency-tracking-info-percentiles"
	switch {
	case hidesFlags(change) && !eventsPattern.MatchString(change.Wanted):
		return "the value holds a letter that is no class of events"
	case wasNumber && !mayBeEmpty && bareUnitPattern.MatchString(change.Wanted):
		return "the value has no number, and as a size the server would take it for 0"
	}
	return ""
}

// rehearse gets a dry run out of the server. CONFIG SET with two keys is atomic and names
// the first one that is wrong, so a second key that is always wrong makes it check the
// first and keep nothing. Only limits of the host, such as open files, show up later.
func (c *conn) rehearse(ctx context.Context, changes []liveconfig.Change, plan *liveconfig.Plan) error {
	var commands []goredis.Cmder
	for _, change := range changes {
		for _, value := range []string{change.Wanted, change.Old} {
			commands = append(commands, goredis.NewStatusCmd(ctx, "config", "set", change.Key, value, spoiler(change.Key), "belay-dry-run"))
		}
	}
	if err := c.send(ctx, commands...); err != nil {
		return err
	}
	for i, change := range changes {
		if why := verdict(change.Key, commands[2*i].Err()); why != "" {
			plan.Refuse(change.Key, "%s", why)
		} else if why := verdict(change.Key, commands[2*i+1].Err()); why != "" {
			plan.Refuse(change.Key, "the old value %q could not be restored: %s", change.Old, why)
		}
	}
	return nil
}

// spoiler returns another key that takes only numbers.
func spoiler(key string) string {
	if key == "timeout" {
		return "tcp-keepalive"
	}
	return "timeout"
}

// verdict reads the answer to a rehearsal. It is empty if the value passed.
func verdict(key string, err error) string {
	switch {
	case err == nil:
		return "the server accepted a write that was meant to fail; check this key by hand"
	case strings.Contains(err.Error(), "argument '"+spoiler(key)+"'"):
		return ""
	case strings.Contains(strings.ToLower(err.Error()), "wrong number of arguments for"):
		return "the server cannot check a value without setting it: Redis 7 or later, or Valkey, is needed"
	case strings.Contains(err.Error(), "immutable"):
		return "it is not dynamic: changing it needs a restart"
	}
	return reason(err)
}

var (
	lockOutPattern  = regexp.MustCompile(`^(protected-mode|tls-(auth-clients.*|protocols|ciphers|ciphersuites))$`)
	topologyPattern = regexp.MustCompile(`^(cluster-announce-.*|replica-announce-.*|cluster-node-timeout|tls-cluster|tls-replication|bind-source-addr)$`)
)

// riskOf says why a change needs the user's consent, given the server's INFO.
func riskOf(change liveconfig.Change, all []liveconfig.Change, info map[string]string) string {
	switch key := change.Key; {
	case lockOutPattern.MatchString(key):
		return "it can lock out clients, and Belay with them"
	case topologyPattern.MatchString(key):
		return "it can split the cluster or break replication"
	case key == "min-replicas-to-write" && info["role"] == "master" && below(info["connected_slaves"], change.Wanted):
		return "this primary has fewer replicas, so it would refuse all writes"
	case key == "maxclients" && below("0", change.Wanted) && !below(info["connected_clients"], change.Wanted):
		return "as many clients are connected already, so new ones would be locked out, and Belay with them"
	case key == "maxmemory" && overLimit(info["used_memory"], change.Wanted):
		return "it is below the memory in use, so the server would evict data for good or refuse writes"
	case key == "maxmemory-policy" && !strings.EqualFold(change.Wanted, "noeviction") && overLimit(info["used_memory"], limitAfter(all, info)):
		return "the server is over maxmemory, so it would evict data for good"
	}
	return ""
}

// limitAfter is maxmemory once it has changed. It is written before the policy, as keys go in order.
func limitAfter(changes []liveconfig.Change, info map[string]string) string {
	if i := slices.IndexFunc(changes, func(c liveconfig.Change) bool { return c.Key == "maxmemory" }); i >= 0 {
		return changes[i].Wanted
	}
	return info["maxmemory"]
}

func overLimit(used, limit string) bool { return below("0", limit) && below(limit, used) }

func below(a, b string) bool {
	x, xOK := amount(a)
	y, yOK := amount(b)
	return xOK && yOK && x.Cmp(y) < 0
}
