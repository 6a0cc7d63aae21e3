package aerospike_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// These tests hold the driver to the recording itself, so that a mistake that it shares with the stand-in shows.

type exchange struct {
	Case, Request string
	Reply         *string
	Node          int
	Raw           bool
	Changed       map[string][2]string
}

func recording(t *testing.T) []exchange {
	text, err := os.ReadFile("standin/testdata/transcript.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var exchanges []exchange
	for line := range strings.Lines(string(text)) {
		var e exchange
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		if e.Reply != nil && !e.Raw {
			exchanges = append(exchanges, e)
		}
	}
	return exchanges
}

func TestValidationNeedsOnlyRecordedRequestsAndReadsTheirReplies(t *testing.T) {
	r := community(t)
	replies := map[string]string{}
	for _, e := range slices.Backward(recording(t)) {
		replies[e.Request] = *e.Reply
	}
	for _, node := range r.nodes {
		node.Intercept(func(command string) (string, bool) {
			reply, recorded := replies[command]
			if !recorded {
				t.Errorf("no real server was ever asked %q", command)
			}
			return reply, command != "node"
		})
	}
	old := map[string]string{
		"service.proto-fd-max": "15000", "service.min-cluster-size": "1", "network.heartbeat.interval": "150",
		"namespace.test.geo2dsphere-within.max-cells": "12", "namespace.disk.storage-engine.evict-used-pct": "0",
		"namespace.test.set.demo.stop-writes-size": "0", "logging.xdr-client": "info",
	}
	record := r.Check("service.proto-fd-max=16K", "service.min-cluster-size=3", "network.heartbeat.interval=250",
		"namespace.test.geo2dsphere-within.max-cells=13", "namespace.disk.evict-used-pct=60",
		"namespace.test.set.demo.stop-writes-size=1G", "logging.any=debug")
	r.Expect(record, txn.Validated)
	for key, want := range old {
		if cell := record.Targets[0].Cell(key); cell == nil || cell.Old != want {
			t.Errorf("%s was read as %+v, want %s", key, cell, want)
		}
	}
}

var writePattern = regexp.MustCompile(`^set-config:context=(\w+)(?:;id=(\w+))?(?:;set=(\w+))?;([^;=]+)=([^;]*)$`)

func TestAValueThatPassesIsStoredAsPredicted(t *testing.T) {
	// The server refuses these for its state, which Plan looks at, and not for the value.
	stateful := regexp.MustCompile(`(default-ttl|microsecond-histograms|min-cluster-size|proto-fd-max|heartbeat\.(interval|timeout|connect-timeout-ms))$`)
	stored, stopped := 0, 0
	for _, e := range recording(t) {
		match := writePattern.FindStringSubmatch(e.Request)
		if match == nil || !slices.Contains([]string{"sweep-bounds", "sweep-change-restore", "suffix", "wrong-type", "ok-but-other-value"}, e.Case) {
			continue
		}
		key, value := match[1], match[5]
		if match[2] != "" {
			key += "." + match[2]
		}
		if match[3] != "" {
			key += ".set." + match[3]
		}
		parsed, err := liveconfig.Parse(aerospike.Dialect{}, liveconfig.Settings{key + "." + match[4]: value})
		if err != nil {
			stopped++
		}
		for key, sent := range parsed {
			if *e.Reply != "ok" && sent == value && !stateful.MatchString(key) {
				t.Errorf("%s passes, but the server answered %s", e.Request, *e.Reply)
			}
			for _, change := range e.Changed {
				if stored++; change[1] != strings.Replace(sent, "-1", "4294967295", 1) {
					t.Errorf("%s is taken to mean %s, but the server stored %s", e.Request, sent, change[1])
				}
			}
		}
	}
	if stored < 200 || stopped < 50 {
		t.Errorf("only %d stored and %d stopped values were compared", stored, stopped)
	}
}
