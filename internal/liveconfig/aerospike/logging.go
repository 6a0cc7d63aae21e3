package aerospike

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-sh/belay/internal/liveconfig"
)

// A log context has a level on each sink, and logging.CONTEXT sets them all. Where sinks
// differ, the value reads as 0:info,1:warning, so that each can be given its own level back.

var (
	sinkPattern  = regexp.MustCompile(`^\d+$`)
	levelPattern = regexp.MustCompile(`^[a-z]+$`)
)

func (c *conn) sinks(ctx context.Context) ([]string, error) {
	answer, err := c.ask(ctx, "logs")
	ids := slices.Sorted(maps.Keys(pairs(answer, ";", ":")))
	return slices.DeleteFunc(ids, func(id string) bool { return !sinkPattern.MatchString(id) }), err
}

func (c *conn) listLogLevels(ctx context.Context, into liveconfig.Settings) error {
	sinks, err := c.sinks(ctx)
	if err != nil {
		return err
	}
	commands := make([]string, len(sinks))
	for i, id := range sinks {
		commands[i] = "log/" + id
	}
	answers, err := c.info(ctx, commands...)
	if err != nil {
		return err
	}
	levels := map[string][]string{}
	for i, answer := range answers {
		if isError(answer) {
			return fmt.Errorf("%s: %s", commands[i], answer)
		}
		for name, level := range pairs(strings.ToLower(answer), ";", ":") {
			levels[name] = append(levels[name], level)
		}
	}
	for name, bySink := range levels {
		into["logging."+name] = joinLevels(sinks, bySink)
	}
	return nil
}

func joinLevels(sinks, levels []string) string {
	if slices.Min(levels) == slices.Max(levels) {
		return levels[0]
	}
	parts := make([]string, len(levels))
	for i, level := range levels {
		parts[i] = sinks[i] + ":" + level
	}
	return strings.Join(parts, ",")
}

func (c *conn) setLogLevel(ctx context.Context, k key, value string) error {
	sinks, err := c.sinks(ctx)
	if err != nil {
		return err
	}
	bySink := pairs(value, ",", ":")
	for i, id := range sinks {
		level, own := bySink[id]
		if !own {
			level = value
		}
		if levelPattern.MatchString(level) {
			err = c.expectOK(ctx, "log-set:id="+id+";"+k.WriteName+"="+level)
		} else {
			err = &liveconfig.Refusal{Reply: fmt.Sprintf("%q has no level for sink %s", value, id)}
		}
		if err != nil && i > 0 {
			return partly(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Expand turns logging.any into the contexts that this node has, so that each old level is saved.
// A context that is also named by itself keeps its own value.
func (c *conn) Expand(ctx context.Context, settings liveconfig.Settings) (liveconfig.Settings, error) {
	level, wanted := settings[anyLog]
	if !wanted {
		return settings, nil
	}
	expanded := liveconfig.Settings{}
	if err := c.listLogLevels(ctx, expanded); err != nil {
		return nil, err
	}
	for name := range expanded {
		expanded[name] = level
	}
	maps.Copy(expanded, settings)
	delete(expanded, anyLog)
	return expanded, nil
}
