package redis

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// Dialect knows how Redis and Valkey spell keys and values. Types and ranges are left to
// the server, which differs by version and can check a value without keeping it.
type Dialect struct{}

const eventsKey = "notify-keyspace-events"

var (
	// No glob characters: CONFIG GET would take the key as a pattern.
	keyPattern    = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	secretPattern = regexp.MustCompile(`(^|[-._])(requirepass|(master|primary)(auth|user)|pass|password|passphrase|secret|token|credentials?)($|[-._])`)
	filePattern   = regexp.MustCompile(`(file|filename|dir|dirname|path)$|^(unixsocket|include|loadmodule|enable-(protected|debug|module))`)
	listenPattern = regexp.MustCompile(`^(port|tls-port|bind|rdma-port|rdma-bind)$`)
	// Keys whose values are free text, in which letter case and units mean nothing special.
	textPattern = regexp.MustCompile(`^(proc-title-template|locale-collate|tls-ciphers|tls-ciphersuites|availability-zone|cluster-announce-(hostname|human-nodename))$`)
	sizePattern = regexp.MustCompile(`^(-?\d+(?:\.\d+)?)(b|[kmg]b?)?$`)

	synonyms = strings.NewReplacer("slaves", "replicas", "slave", "replica", "ziplist-size", "listpack-size",
		"hash-max-ziplist", "hash-max-listpack", "zset-max-ziplist", "zset-max-listpack", "lua-time-limit", "busy-reply-threshold",
		// Valkey has both names, and Redis only the older.
		"commandlog-execution-slower-than", "slowlog-log-slower-than", "commandlog-slow-execution-max-len", "slowlog-max-len")
	units = map[string]int64{"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30}
)

// Key returns a key in lower case, and under the one name that both Redis and Valkey know best.
func (Dialect) Key(key string) (string, error) {
	key = strings.ToLower(key)
	switch {
	case !keyPattern.MatchString(key):
		return "", errors.New("a key is made of letters, digits, dots, dashes and underscores, such as maxmemory-policy")
	case secretPattern.MatchString(key):
		return "", errors.New("it holds a secret, which would end up in the journal; Belay never sets it")
	case filePattern.MatchString(key):
		return "", errors.New("it names a file, or lets clients reach files; Belay never sets it")
	case listenPattern.MatchString(key):
		return "", errors.New("it would cut off the connection that a rollback needs; Belay never sets it")
	}
	return synonyms.Replace(key), nil
}

// Value passes a value on as it is, since the protocol keeps it one argument.
// True and false are what YAML makes of a bare yes or no, and "" is how redis.conf writes an empty value.
func (Dialect) Value(key, value string) (string, error) {
	if value == `""` {
		return "", nil
	}
	if textPattern.MatchString(key) {
		return value, nil
	}
	value = strings.Join(strings.Fields(value), " ")
	switch strings.ToLower(value) {
	case "true":
		return "yes", nil
	case "false":
		return "no", nil
	}
	return value, nil
}

// Overlap reports whether two keys are the same.
func (Dialect) Overlap(a, b string) bool { return a == b }

// Same compares by meaning: 100mb is 104857600, and KEA is AKE.
func (Dialect) Same(key, written, read string) bool {
	switch {
	case written == read:
		return true
	case textPattern.MatchString(key):
		return false
	case key == "oom-score-adj" && strings.EqualFold(written, "relative"):
		return read == "yes"
	case key == "maxmemory-clients" && written == "0%":
		return read == "0"
	case key == eventsKey:
		return sameEvents(written, read)
	case key == "client-output-buffer-limit":
		return sameBufferLimits(words(written), words(read))
	case strings.HasPrefix(key, "shutdown-on-") || key == "tls-protocols":
		return slices.Equal(slices.Sorted(slices.Values(words(written))), slices.Sorted(slices.Values(words(read))))
	}
	return slices.Equal(words(written), words(read))
}

// words splits a value into lower-case words, with numbers and sizes in one spelling.
func words(value string) []string {
	fields := strings.Fields(strings.ToLower(value))
	for i, field := range fields {
		if number, ok := amount(field); ok {
			fields[i] = number.RatString()
		}
	}
	return fields
}

func amount(word string) (*big.Rat, bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(word))
	if match == nil {
		return nil, false
	}
	number, ok := new(big.Rat).SetString(match[1])
	if !ok {
		return nil, false
	}
	return number.Mul(number, big.NewRat(units[match[2]], 1)), true
}

// sameEvents compares sets of one-letter flags, in which case matters and A stands for the event classes.
func sameEvents(written, read string) bool {
	flags := func(text string) string {
		if strings.Contains(text, "A") {
			// The class a, for arrays, is under A on the servers that have it.
			text = strings.NewReplacer("A", "g$lshzxetd", "a", "").Replace(text)
		}
		letters := []rune(text)
		slices.Sort(letters)
		return string(slices.Compact(letters))
	}
	return flags(written) == flags(read)
}

// sameBufferLimits compares only the classes that were written, since the server lists all three.
func sameBufferLimits(written, read []string) bool {
	limits := func(fields []string) map[string]string {
		byClass := map[string]string{}
		for group := range slices.Chunk(fields, 4) {
			byClass[synonyms.Replace(group[0])] = fmt.Sprint(group[1:])
		}
		return byClass
	}
	have := limits(read)
	for class, limit := range limits(written) {
		if have[class] != limit {
			return false
		}
	}
	return len(written) > 0
}
