package aerospike

import (
	"maps"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const (
	microsecondHistograms = "service.microsecond-histograms"
	heartbeatInterval     = "network.heartbeat.interval"
	heartbeatTimeout      = "network.heartbeat.timeout"
	heartbeatConnect      = "network.heartbeat.connect-timeout-ms"

	// beatsPerWindow is the server's own least heartbeat.timeout.
	beatsPerWindow = 3
)

// position is a write's place in the order. What loosens a constraint goes before what needs it loose.
type position int

const (
	loosens position = iota
	ordinary
	closesTTL
	locksHistograms

	// From here on each position is a step of its own, finished on every node before the next.
	lowersConnect
	widensWindow
	changesInterval
	narrowsWindow
	raisesConnect
	regroups
)

func (ch change) position() position {
	k, rises := ch.key, number(ch.Wanted) > number(ch.Old)
	pick := func(first bool, a, b position) position {
		if first {
			return a
		}
		return b
	}
	switch {
	case ch.Key == heartbeatConnect:
		return pick(rises, raisesConnect, lowersConnect)
	case ch.Key == heartbeatTimeout:
		return pick(rises, widensWindow, narrowsWindow)
	case ch.Key == heartbeatInterval:
		return changesInterval
	case k.Name == "cluster-name" || k.Name == "heartbeat.protocol" || actsAtRecluster(k):
		return regroups
	case k.Name == "nsup-period" || k.Name == "allow-ttl-without-nsup":
		return pick(ch.Wanted == "0" || ch.Wanted == "false", closesTTL, loosens)
	case isBenchmark(k.Name):
		return pick(ch.Wanted == "true", locksHistograms, loosens)
	}
	return ordinary
}

// schedule gives each of the sorted changes its rank.
func (n node) schedule(changes []change) []liveconfig.PlannedWrite {
	// Peers take one whole window to miss a node, and then a moment to act on it.
	window := max(heartbeatsOf(n.values).window(), heartbeatsOf(after(n.values, changes)).window())
	soak := time.Duration(min(window, int64(24*time.Hour/time.Millisecond))) * time.Millisecond * 3 / 2
	writes := make([]liveconfig.PlannedWrite, len(changes))
	for i, ch := range changes {
		writes[i].Key = ch.Key
		switch p := ch.position(); p {
		case lowersConnect, widensWindow, raisesConnect:
			writes[i].Rank, writes[i].Step = int(p), txn.Step{Lockstep: true}
		case changesInterval, narrowsWindow, regroups:
			writes[i].Rank, writes[i].Step = int(p), txn.Step{Lockstep: true, Together: p == regroups, Soak: soak}
		}
	}
	return writes
}

func after(values liveconfig.Settings, changes []change) liveconfig.Settings {
	values = maps.Clone(values)
	for _, ch := range changes {
		values[ch.Key] = ch.Wanted
	}
	return values
}

// blocked says why a node in this state would refuse a write that is fine by itself.
func blocked(state liveconfig.Settings, k key, value string) string {
	switch name := k.String(); {
	case k.Name == "default-ttl" && !expires(state, k) && value != alwaysAcceptedTTL(k):
		return "it needs a non-zero nsup-period, or allow-ttl-without-nsup, in its namespace"
	case name == microsecondHistograms:
		for _, other := range state.Keys() {
			if isBenchmark(other) && state[other] == "true" {
				return "it is locked while " + other + " is on"
			}
		}
	case name == heartbeatInterval || name == heartbeatTimeout || name == heartbeatConnect:
		next := maps.Clone(state)
		next[name] = value
		if h := heartbeatsOf(next); h.connect > h.window()/3 {
			return "connect-timeout-ms must stay at or below interval * timeout / 3: change them together"
		}
	}
	return ""
}

func alwaysAcceptedTTL(k key) string {
	if k.Context == keytable.Set {
		return "-1"
	}
	return "0"
}

// expires reports whether the key's namespace takes a TTL.
func expires(state liveconfig.Settings, k key) bool {
	return state[k.inNamespace("nsup-period")] != "0" || state[k.inNamespace("allow-ttl-without-nsup")] == "true"
}

func strandsTTL(state liveconfig.Settings, k key) bool {
	return !expires(state, k) && state[k.inNamespace("default-ttl")] != "0"
}

type heartbeats struct{ interval, timeout, connect int64 }

func heartbeatsOf(values liveconfig.Settings) heartbeats {
	return heartbeats{number(values[heartbeatInterval]), number(values[heartbeatTimeout]), number(values[heartbeatConnect])}
}

// window is how many milliseconds of silence make a node evict a peer.
func (h heartbeats) window() int64 { return h.interval * h.timeout }

// hears reports whether a node with these settings reliably hears one with the peer's.
func (h heartbeats) hears(peer heartbeats) bool { return peer.interval*beatsPerWindow <= h.window() }

// planHeartbeats warns of values that are unsafe beside a node that has the old ones, or that restarts with those of its config file.
func (n node) planHeartbeats(changes []change, plan *liveconfig.Plan) {
	booted := maps.Clone(n.values)
	maps.Copy(booted, n.boot)
	wanted := heartbeatsOf(after(n.values, changes))
	for _, other := range []heartbeats{heartbeatsOf(booted), heartbeatsOf(n.values)} {
		if other.hears(wanted) && wanted.hears(other) {
			continue
		}
		for _, ch := range changes {
			if ch.Key == heartbeatInterval || ch.position() == narrowsWindow {
				plan.Warn(ch.Key, "a heartbeat every %d ms in a window of %d ms is unsafe beside a node that has, or restarts with, %d ms in %d ms",
					wanted.interval, wanted.window(), other.interval, other.window())
			}
		}
		return
	}
}
