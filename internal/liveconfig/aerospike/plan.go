package aerospike

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
)

// The server has no dry run: it applies a write that carries dry-run=true. So a change
// is checked against the key table and the node's live state, and rehearsed on a copy of that.

// change is a liveconfig.Change with its key parsed.
type change struct {
	liveconfig.Change
	key key
}

// node is what planning knows of one server.
type node struct {
	listing
	boot       liveconfig.Settings
	statistics map[string]string
	community  bool
}

func (c *conn) Plan(ctx context.Context, proposal liveconfig.Proposal) (liveconfig.Plan, error) {
	var plan liveconfig.Plan
	if len(proposal.Changes) == 0 {
		return plan, nil
	}
	changes := make([]change, len(proposal.Changes))
	for i, proposed := range proposal.Changes {
		k, err := parseKey(proposed.Key)
		if err != nil {
			return plan, fmt.Errorf("%s: %w", proposed.Key, err)
		}
		changes[i] = change{proposed, k}
	}
	n, err := c.survey(ctx, changes)
	if err != nil {
		return plan, err
	}
	n.boot = proposal.Boot
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.position(), b.position()) })
	for _, ch := range changes {
		n.checkValues(ch, &plan)
		n.checkRisk(ch, &plan)
		if err := c.probe(ctx, n, ch, &plan); err != nil {
			return plan, err
		}
	}
	n.rehearse(changes, &plan)
	n.planHeartbeats(changes, &plan)
	plan.Writes = n.schedule(changes)
	return plan, nil
}

// survey reads every context that the changes depend on.
func (c *conn) survey(ctx context.Context, changes []change) (node, error) {
	answers, err := c.info(ctx, "edition", "statistics", "namespaces")
	if err != nil {
		return node{}, err
	}
	names := []string{microsecondHistograms, heartbeatInterval}
	for namespace := range strings.SplitSeq(answers[2], ";") {
		if namespacePattern.MatchString(namespace) {
			names = append(names, key{namespace: namespace}.inNamespace("default-ttl"))
		}
	}
	for _, ch := range changes {
		if ch.key.Context == keytable.Set {
			names = append(names, ch.Key)
		}
	}
	listed, err := c.list(ctx, names)
	return node{listing: listed, statistics: pairs(answers[1], ";", "="), community: strings.Contains(answers[0], "Community")}, err
}

// checkValues refuses a new value that this node would not keep, and an old one that it would not take back.
func (n node) checkValues(ch change, plan *liveconfig.Plan) {
	k := ch.key
	if k.Context == keytable.Logging {
		return
	}
	if again, err := k.normalize(ch.Old); err != nil || again != ch.Old {
		// A value out of range got there by hand, and it is worth being able to replace it.
		plan.Warn(ch.Key, "the old value %q could not be restored", ch.Old)
	}
	if k.Type == keytable.Untyped {
		if err := checkUntyped(ch.Old, ch.Wanted); err != nil {
			plan.Refuse(ch.Key, "%v", err)
		}
	}
	pools := number(n.values["network.fabric.channel-rw-recv-pools"])
	switch {
	case n.community && k.Name == "advertise-ipv6":
		plan.Refuse(ch.Key, "Community Edition answers ok, but keeps false")
	case k.Name == "min-cluster-size" && number(ch.Wanted) > number(n.statistics["cluster_size"]):
		plan.Refuse(ch.Key, "it is above the cluster's size of %s", n.statistics["cluster_size"])
	case k.Name == "fabric.channel-rw-recv-threads" && pools > 0 && number(ch.Wanted)%pools != 0:
		plan.Refuse(ch.Key, "it is not a multiple of fabric.channel-rw-recv-pools, which is %d", pools)
	}
}

// probe writes a key's current value back, to learn whether the key is dynamic here. Only keys that
// the table cannot vouch for are probed, since even this has side effects on some, and would create a set.
func (c *conn) probe(ctx context.Context, n node, ch change, plan *liveconfig.Plan) error {
	k := ch.key
	if k.Type != keytable.Untyped || isHistogram(k.Name) || slices.Contains(n.missingSets, k.readCommand()) {
		return nil
	}
	if k.known && n.community {
		plan.Refuse(ch.Key, "it is dynamic only on Enterprise Edition")
		return nil
	}
	err := c.set(ctx, k, ch.Old)
	if liveconfig.IsRefusal(err) {
		plan.Refuse(ch.Key, "it is not dynamic on this node, which refuses even its current value")
		return nil
	}
	return err
}

// rehearse plays the changes on a copy of the node's values, forwards and then back.
func (n node) rehearse(changes []change, plan *liveconfig.Plan) {
	state := maps.Clone(n.values)
	for _, ch := range changes {
		if why := blocked(state, ch.key, ch.Wanted); why != "" {
			plan.Refuse(ch.Key, "%s", why)
			return
		}
		state[ch.Key] = ch.Wanted
	}
	for _, ch := range changes {
		if ch.position() == closesTTL && strandsTTL(state, ch.key) {
			plan.Warn(ch.Key, "default-ttl would stay on with nothing to expire records: it could then not be rewritten, and the node would not boot like that")
		}
	}
	for _, ch := range slices.Backward(changes) {
		if why := blocked(state, ch.key, ch.Old); why != "" {
			plan.Warn(ch.Key, "the old value %s could not be restored: %s", ch.Old, why)
		}
		state[ch.Key] = ch.Old
	}
}

// checkRisk warns of changes that can split or stall the cluster, or that cannot be undone.
func (n node) checkRisk(ch change, plan *liveconfig.Plan) {
	k := ch.key
	if slices.Contains(n.missingSets, k.readCommand()) {
		plan.Warn(ch.Key, "there is no set %s, and a write would create it until the next restart", k.set)
	}
	tighter := number(ch.Wanted) > 0 && (number(ch.Old) == 0 || number(ch.Wanted) < number(ch.Old))
	switch {
	case k.Name == "cluster-name":
		plan.Warn(ch.Key, "a node with another name leaves the cluster, as will each one that restarts")
	case actsAtRecluster(k):
		plan.Warn(ch.Key, "it acts at the next recluster, and nodes that disagree then can stall the cluster until one is restarted")
	case k.Name == "heartbeat.protocol":
		plan.Warn(ch.Key, "it starts or stops heartbeats")
	case k.Name == "reject-non-xdr-writes" && ch.Wanted == "true":
		plan.Warn(ch.Key, "it blocks the writes of ordinary clients")
	case k.Name == "min-cluster-size" && number(ch.Wanted) < number(ch.Old) && number(ch.Old) > 1:
		plan.Warn(ch.Key, "it cannot be raised again once a node has left")
	case isEvictionThreshold(k.Name) && tighter && n.statistics["objects"] != "0":
		plan.Warn(ch.Key, "it can evict records, which restoring it would not bring back")
	}
}

func actsAtRecluster(k key) bool {
	return k.Context == keytable.Namespace &&
		slices.Contains([]string{"replication-factor", "rack-id", "active-rack", "prefer-uniform-balance"}, k.Name)
}

func isEvictionThreshold(name string) bool {
	return strings.Contains(name, "evict-") && strings.HasSuffix(name, "-pct") && name != "evict-tenths-pct"
}

// isHistogram knows the keys on which even a write of false wipes data.
func isHistogram(name string) bool {
	return isBenchmark(name) || strings.Contains(name, "enable-hist-")
}

func isBenchmark(name string) bool { return strings.Contains(name, "enable-benchmarks-") }

// number reads a plain decimal. Anything else counts as 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
