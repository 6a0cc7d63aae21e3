package standin

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
)

// Nothing here is shared with the driver but the key table, so that one can catch the other out.

const invalidParameter = "ERROR:4:invalid set-config parameter"

// scope is what a set-config command addresses.
type scope struct {
	context  keytable.Context
	settings settings
	ns       *namespace
}

func (n *Node) scopeOf(params params) (scope, string) {
	context, given := params.get("context")
	switch {
	case !given:
		return scope{}, "ERROR:4:missing 'context'"
	case context == "service":
		return scope{context: keytable.Service, settings: n.config.service}, ""
	case context == "network":
		return scope{context: keytable.Network, settings: n.config.network}, ""
	case context == "security" || context == "xdr":
		return scope{}, enterpriseOnly
	case context != "namespace":
		return scope{}, invalidContext
	}
	ns, problem := n.namespaceOf(params)
	if ns == nil {
		return scope{}, problem
	}
	set, inSet := params.get("set")
	if !inSet {
		return scope{keytable.Namespace, ns.settings, ns}, ""
	}
	if ns.sets[set] == nil {
		ns.sets[set] = newSet() // even if the write is then refused
	}
	return scope{keytable.Set, ns.sets[set], ns}, ""
}

// setConfig applies the first key that it tests for, and ignores all others, dry-run among them.
func (n *Node) setConfig(params params) string {
	s, problem := n.scopeOf(params)
	if problem != "" {
		return problem
	}
	for _, key := range keytable.All() {
		text, given := params.get(key.WriteName)
		if !given || key.Context != s.context || key.WriteName == "" {
			continue
		}
		value, ok := n.parse(key, text)
		if !ok || !s.settings.has(key.Name) || !n.permits(s, key.Name, value) {
			return invalidParameter
		}
		n.store(s, key.Name, value)
		return "ok"
	}
	return invalidParameter
}

var (
	numberPattern  = regexp.MustCompile(`^(-?\d*)([a-zA-Z]?)$`)
	leadingPattern = regexp.MustCompile(`^\d+`)
	multipliers    = map[keytable.Type]map[string]int64{
		keytable.Int:     {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30},
		keytable.Size:    {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "p": 1 << 50},
		keytable.Seconds: {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400},
		keytable.Decimal: {"": 1},
	}
)

func (n *Node) parse(key keytable.Key, text string) (string, bool) {
	switch key.Type {
	case keytable.Untyped:
		return text, n.cluster.options.Enterprise && !strings.HasPrefix(key.Name, "mrt-") && !strings.HasPrefix(key.Name, "strong-")
	case keytable.Bool:
		return text, text == "true" || text == "false"
	case keytable.Enum:
		return text, slices.Contains(key.Choices, text)
	case keytable.Text:
		return text, text != "" && len(text) < 64
	case keytable.Atoi:
		value, _ := strconv.ParseUint(leadingPattern.FindString(text), 10, 64)
		return strconv.FormatUint(value, 10), true
	default:
		return parseNumber(key, text)
	}
}

func parseNumber(key keytable.Key, text string) (string, bool) {
	match := numberPattern.FindStringSubmatch(text)
	if match == nil || multipliers[key.Type][strings.ToLower(match[2])] == 0 {
		return "", false
	}
	value, _ := strconv.ParseInt(match[1], 10, 64) // an empty value is 0
	value *= multipliers[key.Type][strings.ToLower(match[2])]
	if key.Type == keytable.Int || key.Type == keytable.Seconds {
		value = int64(int32(value))
	}
	never := key.Context == keytable.Set && key.Name == "default-ttl" && value == -1
	inRange := never || (key.Min == nil || value >= *key.Min) && (key.Max == nil || value <= *key.Max)
	switch {
	case key.Name == "transaction-max-ms":
		return strconv.FormatUint(uint64(value)*1e6/1e6, 10), inRange // kept in nanoseconds
	case key.Type == keytable.Size:
		return strconv.FormatUint(uint64(value), 10), inRange
	}
	return strconv.FormatUint(uint64(uint32(value)), 10), inRange
}

// permits holds a valid value to the node's state.
func (n *Node) permits(s scope, name, value string) bool {
	number, _ := strconv.ParseInt(value, 10, 64)
	switch name {
	case "proto-fd-max":
		return number <= n.openFiles
	case "min-cluster-size":
		return number <= int64(len(n.members()))
	case "transaction-retry-ms":
		return number != 0
	case "storage-engine.flush-size":
		return number&(number-1) == 0
	case "microsecond-histograms":
		return !n.benchmarking()
	case "default-ttl":
		free := map[keytable.Context]string{keytable.Namespace: "0", keytable.Set: "4294967295"}[s.context]
		return value == free || s.ns.settings.number("nsup-period") != 0 || s.ns.settings.get("allow-ttl-without-nsup") == "true"
	case "heartbeat.interval", "heartbeat.timeout", "heartbeat.connect-timeout-ms":
		next := slices.Clone(s.settings)
		next.put(name, value)
		return next.number("heartbeat.connect-timeout-ms") <= next.number("heartbeat.interval")*next.number("heartbeat.timeout")/3
	}
	return true
}

func (n *Node) benchmarking() bool {
	for key, value := range n.config.flatten() {
		if strings.Contains(key, "enable-benchmarks-") && value == "true" {
			return true
		}
	}
	return false
}

func (n *Node) store(s scope, name, value string) {
	switch {
	case name == "advertise-ipv6" && !n.cluster.options.Enterprise, name == "heartbeat.protocol" && value == "reset":
		return
	case name == "heartbeat.mtu":
		if n.config.pinnedMTU = value != "0"; !n.config.pinnedMTU {
			value = "65536"
		}
	}
	s.settings.put(name, value)
}
