package standin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	noNamespace    = "ERROR:20:namespace not found on node"
	invalidContext = "ERROR:4:invalid context"
	enterpriseOnly = "ERROR:25:enterprise only"
	badParameter   = "ERROR:4:bad parameter"
)

func (n *Node) answer(command string) string {
	if name, path, isPath := strings.Cut(command, "/"); isPath && !strings.Contains(name, ":") {
		return n.answerPath(name, strings.Split(path, "/"))
	}
	name, rest, _ := strings.Cut(command, ":")
	params := parseParams(rest, ";", "=")
	switch name {
	case "get-config":
		return n.getConfig(params)
	case "set-config":
		if strings.Contains(rest, "heartbeat.") || strings.Contains(rest, "cluster-name") {
			defer n.cluster.reformAfter(n.cluster.sizes())
		}
		return n.setConfig(params)
	case "log-set":
		return n.setLog(params)
	case "cluster-stable":
		return n.clusterStable(params)
	case "recluster":
		return n.recluster()
	case "sets":
		return n.listSets("test") + n.listSets("disk")
	}
	return cmp.Or(n.facts()[name], "ERROR:4:unrecognized command")
}

func (n *Node) facts() map[string]string {
	const build = "8.1.0.3"
	edition := "Aerospike Community Edition"
	if n.cluster.options.Enterprise {
		edition = "Aerospike Enterprise Edition"
	}
	sinks := []string{"0:stderr"}
	for i := 1; i < len(n.config.sinks); i++ {
		sinks = append(sinks, fmt.Sprintf("%d:/var/log/aerospike/%d.log", i, i))
	}
	return map[string]string{
		"build": build, "edition": edition, "version": edition + " build " + build, "status": "ok", "node": n.id,
		"namespaces": "test;disk", "cluster-name": n.config.service.get("cluster-name"), "quiesce": enterpriseOnly,
		"logs":       strings.Join(sinks, ";"),
		"statistics": fmt.Sprintf("cluster_size=%d;uptime=%d;objects=0", len(n.members()), time.Since(n.started)/time.Second),
	}
}

func (n *Node) answerPath(name string, path []string) string {
	ns := n.config.namespaces[path[0]]
	switch {
	case name == "log":
		return n.getLog(path)
	case name != "sets" && name != "namespace":
		return "ERROR:4:unrecognized command"
	case ns == nil:
		return "ns_type=unknown"
	case name == "namespace":
		return "effective_replication_factor=" + ns.effectiveFactor + ";" + ns.settings.join(";", "=")
	case len(path) == 1:
		return n.listSets(path[0])
	case ns.sets[path[1]] == nil:
		return ""
	}
	return ns.sets[path[1]].join(":", "=") + ";"
}

func (n *Node) listSets(name string) string {
	var list strings.Builder
	sets := n.config.namespaces[name].sets
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		fmt.Fprintf(&list, "ns=%s:set=%s:%s;", name, set, sets[set].join(":", "="))
	}
	return list.String()
}

func (n *Node) namespaceOf(params params) (*namespace, string) {
	name, given := params.get("id")
	if !given {
		name, given = params.get("namespace")
	}
	if !given {
		return nil, "ERROR:20:missing 'namespace'"
	}
	return n.config.namespaces[name], noNamespace
}

func (n *Node) getConfig(params params) string {
	switch context, _ := params.get("context"); context {
	case "":
		return n.config.service.join(";", "=") + ";" + n.config.network.join(";", "=")
	case "service":
		return n.config.service.join(";", "=")
	case "network":
		return n.config.network.join(";", "=")
	case "namespace":
		ns, problem := n.namespaceOf(params)
		if ns == nil {
			return problem
		}
		return ns.settings.join(";", "=") // set= is ignored
	case "security", "xdr":
		return ""
	}
	return invalidContext
}

func (n *Node) sink(id string) settings {
	if i, err := strconv.Atoi(id); err == nil && i >= 0 && i < len(n.config.sinks) {
		return n.config.sinks[i]
	}
	return nil
}

func (n *Node) getLog(path []string) string {
	switch sink := n.sink(path[0]); {
	case sink == nil:
		return "ERROR::bad-id"
	case len(path) == 1:
		return sink.join(";", ":")
	case sink.has(path[1]):
		return path[1] + ":" + sink.get(path[1])
	}
	return "ERROR::bad-context"
}

func (n *Node) setLog(params params) string {
	id, given := params.get("id")
	if !given {
		return "ERROR:4:missing id"
	}
	sink := n.sink(id)
	if sink == nil || len(params) < 2 {
		return badParameter
	}
	context, level := params[1][0], strings.ToUpper(params[1][1])
	if context != "any" && !sink.has(context) || !slices.Contains([]string{"CRITICAL", "WARNING", "INFO", "DEBUG", "DETAIL"}, level) {
		return badParameter
	}
	for i := range sink {
		if context == "any" || sink[i][0] == context {
			sink[i][1] = level
		}
	}
	return "ok"
}
