package liveconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Limits on what one transaction takes.
const (
	MaxSettings    = 64
	MaxKeyLength   = 253
	MaxValueLength = 512
	MaxTargets     = 1000
)

// Keys returns the keys in order.
func (s Settings) Keys() []string { return slices.Sorted(maps.Keys(s)) }

// Parse checks settings as a user wrote them, and returns them as the driver spells them.
func Parse(dialect Dialect, written Settings) (Settings, error) {
	if len(written) > MaxSettings {
		return nil, fmt.Errorf("%d settings are too many: the limit is %d", len(written), MaxSettings)
	}
	parsed, spelling := Settings{}, map[string]string{}
	var problems []string
	for _, raw := range written.Keys() {
		key, value, err := parseSetting(dialect, raw, written[raw])
		if other, twice := spelling[key]; err == nil && twice {
			err = fmt.Errorf("it is another name for %s: keep one of them", other)
		}
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", Printable(raw, MaxKeyLength), err))
			continue
		}
		parsed[key], spelling[key] = value, raw
	}
	if len(problems) > 0 {
		return nil, errors.New(strings.Join(problems, "; "))
	}
	return parsed, nil
}

func parseSetting(dialect Dialect, key, value string) (string, string, error) {
	if err := checkText("key", key, MaxKeyLength); err != nil {
		return "", "", err
	}
	key, err := dialect.Key(key)
	if err != nil {
		return "", "", err
	}
	if err := checkText("value", value, MaxValueLength); err != nil {
		return "", "", err
	}
	if strings.HasPrefix(value, `{"`) || strings.HasPrefix(value, "[") {
		return "", "", errors.New("the value is a map or a list: write one key with dots for each setting, and its value as text")
	}
	value, err = dialect.Value(key, value)
	return key, value, err
}

func checkText(what, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("the %s is longer than %d bytes", what, limit)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s holds a line break, a control character or invalid UTF-8", what)
	}
	return nil
}

// ParseAllowed spells the keys that a user allows as the driver does.
func ParseAllowed(dialect Dialect, written []string) ([]string, error) {
	allowed := make([]string, len(written))
	for i, raw := range written {
		key, err := dialect.Key(raw)
		if err != nil {
			return nil, fmt.Errorf("cannot allow %s: %w", Printable(raw, MaxKeyLength), err)
		}
		allowed[i] = key
	}
	return allowed, nil
}

// Printable makes text from a user or a server safe to show on one line, and cuts it to about limit bytes.
func Printable(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
}

// CheckStored finds damage in a record that was read from a journal, and keys in it that may never be set.
func CheckStored(dialect Dialect, record txn.Record) error {
	if err := record.Check(); err != nil {
		return err
	}
	checked := map[string]bool{}
	for _, t := range record.Targets {
		for _, key := range t.Keys() {
			if checked[key] {
				continue
			}
			if _, err := dialect.Key(key); err != nil {
				return fmt.Errorf("%s: %w", Printable(key, MaxKeyLength), err)
			}
			checked[key] = true
		}
	}
	return nil
}
