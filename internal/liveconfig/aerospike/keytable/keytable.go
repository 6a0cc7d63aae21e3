// Package keytable lists the config keys of Aerospike Community 8.1.0.3. Which keys can be
// written was observed on a real cluster; the ranges come from the server's source.
package keytable

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

//go:embed keys.tsv
var source string

// Context is where a key lives.
type Context string

// The contexts. Set and Logging are not contexts of get-config, and have commands of their own.
const (
	Service   Context = "service"
	Network   Context = "network"
	Namespace Context = "namespace"
	Set       Context = "set"
	Logging   Context = "logging"
)

// Type is how the server parses a value.
type Type string

// The types.
const (
	Untyped Type = "-"       // static, or not writable on the recorded cluster
	Bool    Type = "bool"    // true or false
	Enum    Type = "enum"    // one of Choices
	Text    Type = "string"  // any text
	Int     Type = "int"     // 32 bits, with K, M or G
	Size    Type = "size"    // 64 bits, with K, M, G, T or P
	Seconds Type = "seconds" // 32 bits, with s, m, h or d
	Decimal Type = "decimal" // no suffix
	Atoi    Type = "atoi"    // unchecked: text becomes 0, and a suffix is dropped
)

// Key is one row of the table.
type Key struct {
	Context Context
	// Name is how the key is read, and WriteName how it is written. A static key has no WriteName.
	Name, WriteName string
	Default         string
	Type            Type
	Choices         []string
	// Min and Max are nil where the server checks no bound.
	Min, Max *int64
}

// All returns the keys, in the order in which the server lists them.
var All = sync.OnceValue(func() []Key {
	var keys []Key
	for _, line := range strings.Split(strings.TrimSpace(source), "\n")[1:] {
		keys = append(keys, parse(strings.Split(line, "\t")))
	}
	return keys
})

// Find looks a key up by either of its names.
func Find(context Context, name string) (Key, bool) {
	key, found := index()[place{context, name}]
	return key, found && name != ""
}

type place struct {
	context Context
	name    string
}

var index = sync.OnceValue(func() map[place]Key {
	byName := map[place]Key{}
	for _, key := range All() {
		byName[place{key.Context, key.Name}], byName[place{key.Context, key.WriteName}] = key, key
	}
	return byName
})

func parse(columns []string) Key {
	key := Key{Context: Context(columns[0]), Name: columns[1], Default: columns[3]}
	if columns[2] != "-" {
		key.WriteName = columns[2]
	}
	if choices, ok := strings.CutPrefix(columns[5], "enum:"); ok {
		key.Type, key.Choices = Enum, strings.Split(choices, "|")
		return key
	}
	kind, bounds, _ := strings.Cut(columns[5], " ")
	low, high, _ := strings.Cut(bounds, "..")
	key.Type, key.Min, key.Max = Type(kind), bound(low), bound(high)
	return key
}

func bound(text string) *int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return &n
	}
	return nil
}
