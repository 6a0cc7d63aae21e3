package standin

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
)

// bootAnswers holds what a freshly started node of the recorded cluster answered.
//
//go:embed boot.tsv
var bootAnswers string

// params is a list of names and values, in order. A name may repeat.
type params [][2]string

func parseParams(text, between, within string) params {
	var list params
	for pair := range strings.SplitSeq(strings.TrimSuffix(text, ";"), between) {
		if name, value, ok := strings.Cut(pair, within); ok {
			list = append(list, [2]string{name, value})
		}
	}
	return list
}

func (p params) get(name string) (string, bool) {
	if i := slices.IndexFunc(p, func(pair [2]string) bool { return pair[0] == name }); i >= 0 {
		return p[i][1], true
	}
	return "", false
}

// settings are the values of one context.
type settings params

func booted(command, between, within string) settings {
	answer, _ := parseParams(bootAnswers, "\n", "\t").get(command)
	return settings(parseParams(answer, between, within))
}

func (s settings) has(name string) bool {
	_, ok := params(s).get(name)
	return ok
}

func (s settings) get(name string) string {
	value, _ := params(s).get(name)
	return value
}

func (s settings) number(name string) int64 {
	n, _ := strconv.ParseInt(s.get(name), 10, 64)
	return n
}

func (s settings) put(name, value string) {
	for i := range s {
		if s[i][0] == name {
			s[i][1] = value
		}
	}
}

func (s settings) join(between, within string) string {
	parts := make([]string, len(s))
	for i, pair := range s {
		parts[i] = pair[0] + within + pair[1]
	}
	return strings.Join(parts, between)
}

type namespace struct {
	settings        settings
	sets            map[string]settings
	effectiveFactor string
}

type config struct {
	service, network settings
	namespaces       map[string]*namespace
	sinks            []settings
	pinnedMTU        bool
}

func newSet() settings { return booted("sets/test/demo", ":", "=") }

func bootConfig(id string, sinks int) config {
	c := config{
		service: booted("get-config:context=service", ";", "="), network: booted("get-config:context=network", ";", "="),
		namespaces: map[string]*namespace{},
	}
	c.service.put("node-id", id)
	for _, name := range []string{"test", "disk"} {
		c.namespaces[name] = &namespace{booted("get-config:context=namespace;id="+name, ";", "="), map[string]settings{}, "2"}
	}
	c.namespaces["test"].sets["demo"] = newSet()
	for range max(sinks, 1) {
		c.sinks = append(c.sinks, booted("log/0", ";", ":"))
	}
	return c
}

func (c config) flatten() map[string]string {
	values := map[string]string{}
	add := func(prefix string, s settings) {
		for _, pair := range s {
			values[prefix+"."+pair[0]] = pair[1]
		}
	}
	add("service", c.service)
	add("network", c.network)
	for name, ns := range c.namespaces {
		add("namespace."+name, ns.settings)
		for setName, set := range ns.sets {
			add("namespace."+name+".set."+setName, set)
		}
	}
	for i, sink := range c.sinks {
		add("logging"+strings.TrimPrefix(strconv.Itoa(i), "0"), sink)
	}
	return values
}
