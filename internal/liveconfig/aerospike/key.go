package aerospike

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
)

// Dialect knows how Aerospike spells keys and values.
type Dialect struct{}

// anyLog stands for every log context. It can be written but not read.
const anyLog = "logging.any"

// key is a parsed key.
type key struct {
	keytable.Key
	namespace, set string
	// known is false for a key that the table lacks, as those of other versions and editions.
	known bool
}

var (
	// The protocol has no escapes, so names keep to characters that mean nothing in it.
	namePattern      = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*(\[\d+\])?$`)
	namespacePattern = regexp.MustCompile(`^[A-Za-z0-9_$-]{1,31}$`)
	setPattern       = regexp.MustCompile(`^[A-Za-z0-9_$.@#+-]{1,63}$`)
	forbiddenPattern = regexp.MustCompile(`(^|[-.])(file|pidfile|path|directory|token|password|secrets?|vault)($|[-.\[])`)
	// These are parameters of set-config itself: as keys they would redirect the write.
	reservedPattern = regexp.MustCompile(`^(context|id|set)$`)

	errKeyShape = errors.New("write service.KEY, network.KEY, namespace.NAME.KEY, namespace.NAME.set.SET.KEY or logging.CONTEXT")
)

func parseKey(text string) (key, error) {
	first, name, _ := strings.Cut(text, ".")
	k, context := key{}, keytable.Context(first)
	switch context {
	case keytable.Service, keytable.Network, keytable.Logging:
	case keytable.Namespace:
		k.namespace, name, _ = strings.Cut(name, ".")
		if !namespacePattern.MatchString(k.namespace) {
			return k, errKeyShape
		}
		if inSet, ok := strings.CutPrefix(name, "set."); ok {
			dot := strings.LastIndexByte(inSet, '.')
			context, k.set, name = keytable.Set, inSet[:max(dot, 0)], inSet[dot+1:]
			if !setPattern.MatchString(k.set) {
				return k, errKeyShape
			}
		}
	default:
		return k, errKeyShape
	}
	if !namePattern.MatchString(name) || reservedPattern.MatchString(name) {
		return k, errKeyShape
	}
	for _, spelling := range []string{name, "storage-engine." + name} {
		if k.Key, k.known = keytable.Find(context, spelling); k.known {
			return k, nil
		}
	}
	k.Key = unlistedKey(context, name)
	return k, nil
}

func unlistedKey(context keytable.Context, name string) keytable.Key {
	if context == keytable.Logging {
		like, _ := keytable.Find(keytable.Logging, "misc")
		like.Name, like.WriteName = name, name
		return like
	}
	written := strings.Replace(strings.TrimPrefix(name, "storage-engine."), "geo2dsphere-within.", "geo2dsphere-within-", 1)
	return keytable.Key{Context: context, Name: name, WriteName: written, Type: keytable.Untyped}
}

func (k key) String() string { return k.sibling(k.Name) }

// sibling spells another key of the same context.
func (k key) sibling(name string) string {
	switch k.Context {
	case keytable.Set:
		return fmt.Sprintf("namespace.%s.set.%s.%s", k.namespace, k.set, name)
	case keytable.Namespace:
		return k.inNamespace(name)
	default:
		return string(k.Context) + "." + name
	}
}

func (k key) inNamespace(name string) string { return "namespace." + k.namespace + "." + name }

// readCommand lists the key's context. For a set, get-config would answer with the namespace's values.
func (k key) readCommand() string {
	switch k.Context {
	case keytable.Set:
		return "sets/" + k.namespace + "/" + k.set
	case keytable.Namespace:
		return "get-config:context=namespace;id=" + k.namespace
	default:
		return "get-config:context=" + string(k.Context)
	}
}

// writeCommand sets the key alone: of several keys in one command, the server applies one and answers ok.
func (k key) writeCommand(value string) string {
	context := string(k.Context)
	switch k.Context {
	case keytable.Set:
		context = "namespace;id=" + k.namespace + ";set=" + k.set
	case keytable.Namespace:
		context = "namespace;id=" + k.namespace
	}
	return "set-config:context=" + context + ";" + k.WriteName + "=" + value
}

// Key returns a key under the name by which the server lists it.
func (Dialect) Key(text string) (string, error) {
	k, err := parseKey(text)
	switch {
	case err != nil:
		return "", err
	case k.Context != keytable.Logging && forbiddenPattern.MatchString(k.Name):
		return "", errors.New("it names a file or a secret; Belay never sets it")
	case k.WriteName == "":
		return "", errors.New("it is not dynamic: changing it needs a restart")
	}
	return k.String(), nil
}

// Overlap reports whether two keys are the same, or one is logging.any and the other a log context.
func (Dialect) Overlap(a, b string) bool {
	logs := strings.HasPrefix(a, "logging.") && strings.HasPrefix(b, "logging.")
	return a == b || logs && (a == anyLog || b == anyLog)
}

// Same compares text, since Value and Read both give the one plain spelling of each value.
func (Dialect) Same(_, written, read string) bool { return written == read }
