package aerospike

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig/aerospike/keytable"
)

// The server answers ok to many values that it then stores as something else: empty
// ones, negative ones, those that overflow. All of them are stopped here.

const (
	maxClusterName = 63
	// minusOne is how a set's -1 reads back.
	minusOne = "4294967295"
)

var (
	numberPattern = regexp.MustCompile(`^(-?\d+)([a-z]?)$`)
	// On these the server would read m as 1048576, where a person means minutes.
	timeLikePattern = regexp.MustCompile(`(-ms|-period|interval|timeout|-sleep)$`)

	sizeUnits = map[string]int64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "p": 1 << 50}
	timeUnits = map[string]int64{"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
	noUnits   = map[string]int64{"": 1}
)

// Value checks a value's type and range, and returns it as the server will read it back.
func (Dialect) Value(name, value string) (string, error) {
	k, err := parseKey(name)
	if err != nil {
		return "", err
	}
	return k.normalize(strings.TrimSpace(value))
}

func (k key) normalize(value string) (string, error) {
	switch {
	case value == "":
		return "", errors.New("the value is empty, which the server would store as 0")
	case strings.Contains(value, ";"):
		return "", errors.New("the value holds a semicolon, which would start a second key")
	}
	switch lower := strings.ToLower(value); k.Type {
	case keytable.Bool:
		return oneOf(lower, []string{"true", "false"})
	case keytable.Enum:
		if k.Name == "heartbeat.protocol" && lower == "reset" {
			return "", errors.New("reset is an action, not a value: it never reads back")
		}
		if lower == "false" && slices.Contains(k.Choices, "off") {
			return "off", nil // what YAML makes of a bare off
		}
		return oneOf(lower, k.Choices)
	case keytable.Text:
		if len(value) > maxClusterName {
			return "", fmt.Errorf("the value is longer than %d bytes", maxClusterName)
		}
		return value, nil
	case keytable.Untyped:
		if lower == "true" || lower == "false" {
			return lower, nil
		}
		return value, nil // checked against the live value, in checkUntyped
	default:
		return k.number(lower)
	}
}

func oneOf(value string, choices []string) (string, error) {
	if !slices.Contains(choices, value) {
		return "", fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
	}
	return value, nil
}

func (k key) number(value string) (string, error) {
	if k.takesMinusOne() && (value == "-1" || value == minusOne) {
		return "-1", nil
	}
	units, hint := k.units()
	match := numberPattern.FindStringSubmatch(value)
	if match == nil || units[match[2]] == 0 {
		return "", fmt.Errorf("%q is not a whole number%s", value, hint)
	}
	n, _ := new(big.Int).SetString(match[1], 10)
	n.Mul(n, big.NewInt(units[match[2]]))
	low, high := k.bounds()
	switch {
	case !n.IsInt64() || n.Int64() < low || n.Int64() > high:
		return "", fmt.Errorf("%s is not between %d and %d", n, low, high)
	case k.Name == "heartbeat.mtu" && n.Sign() == 0:
		return "", errors.New("0 means automatic and never reads back: remove the key to go back to automatic")
	case k.Name == "storage-engine.flush-size" && n.Int64()&(n.Int64()-1) != 0:
		return "", fmt.Errorf("%s is not a power of two", n)
	}
	return n.String(), nil
}

func (k key) takesMinusOne() bool {
	return k.Context == keytable.Set && (k.Name == "default-ttl" || k.Name == "default-read-touch-ttl-pct")
}

func (k key) units() (units map[string]int64, hint string) {
	switch {
	case k.Type == keytable.Seconds:
		return timeUnits, " of seconds, or one with s, m, h or d"
	case k.Type == keytable.Size || k.Type == keytable.Int && !timeLikePattern.MatchString(k.Name):
		return sizeUnits, ", or one with K, M, G or T (powers of 1024)"
	}
	return noUnits, " without a suffix"
}

func (k key) bounds() (low, high int64) {
	high = math.MaxUint32
	switch {
	case k.Name == "storage-engine.defrag-lwm-pct":
		return 1, 99 // the server takes 150 live, but would not boot with it
	case k.Name == "transaction-retry-ms":
		low = 1
	case k.Type == keytable.Size || k.Name == "stop-writes-count":
		high = math.MaxInt64
	case k.Min != nil || k.Type == keytable.Atoi || k.Name == "transaction-max-ms":
		high = math.MaxInt32 // these are parsed as signed
	}
	if k.Min != nil {
		low = *k.Min
	}
	if k.Max != nil {
		high = *k.Max
	}
	return low, high
}

// fromServer respells a value that was read, so that it can be compared and written again.
func (k key) fromServer(value string) string {
	if k.takesMinusOne() && value == minusOne {
		return "-1"
	}
	return value
}

var (
	plainNumberPattern = regexp.MustCompile(`^(0|[1-9]\d{0,17})$`)
	boolPattern        = regexp.MustCompile(`^(true|false)$`)
)

// checkUntyped holds a value to the kind of the old one, for a key whose type the table lacks.
func checkUntyped(old, wanted string) error {
	switch {
	case boolPattern.MatchString(old) && !boolPattern.MatchString(wanted):
		return fmt.Errorf("%q is not one of true, false", wanted)
	case plainNumberPattern.MatchString(old) && !plainNumberPattern.MatchString(wanted):
		return fmt.Errorf("%q is not a whole number without a suffix; Belay does not know this key's units", wanted)
	}
	return nil
}
