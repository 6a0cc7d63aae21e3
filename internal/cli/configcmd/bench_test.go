//go:build unix

package configcmd

import (
	"fmt"
	"io"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
)

const latency = 50 * time.Millisecond

// BenchmarkApply times whole transactions of two keys, journal included, on 5 and on 100 targets in turn.
func BenchmarkApply(b *testing.B) {
	b.Run("redis", func(b *testing.B) {
		compare(b, "redis", []string{"maxmemory-samples", "slowlog-max-len"}, func(n int) (addresses []string) {
			for _, server := range redistest.StartMany(b, n, redistest.Options{}) {
				server.Tap(func(redistest.Command) redistest.Fate {
					time.Sleep(latency)
					return redistest.Deliver
				})
				addresses = append(addresses, server.Addr)
			}
			return addresses
		})
	})
	b.Run("aerospike-stand-in", func(b *testing.B) {
		compare(b, "aerospike", []string{"service.query-max-done", "service.ticker-interval"}, func(n int) (addresses []string) {
			for _, node := range standin.Start(b, standin.Options{Nodes: n}).Nodes {
				node.Intercept(func(string) (string, bool) {
					time.Sleep(latency)
					return "", false
				})
				addresses = append(addresses, node.Addr)
			}
			return addresses
		})
	})
}

func compare(b *testing.B, driver string, keys []string, start func(n int) []string) {
	fleets := [2][]string{start(5), start(100)}
	var wall, cpu [2]time.Duration
	for round := 0; b.Loop(); round++ {
		for i, targets := range fleets {
			args := append([]string{"config", "apply", "--driver", driver, "--journal", filepath.Join(b.TempDir(), "journal"), "--target"}, targets...)
			for _, key := range keys {
				args = append(args, fmt.Sprintf("%s=%d", key, 20+round%2))
			}
			root := command.NewRoot(&command.App{Out: io.Discard, Err: io.Discard}, Commands)
			root.SetArgs(args)
			began, used := time.Now(), cpuTime(b)
			if err := root.ExecuteContext(b.Context()); err != nil {
				b.Fatal(err)
			}
			wall[i], cpu[i] = wall[i]+time.Since(began), cpu[i]+cpuTime(b)-used
		}
	}
	for i, targets := range fleets {
		b.ReportMetric(wall[i].Seconds()/float64(b.N), fmt.Sprintf("s/%d-targets", len(targets)))
		b.ReportMetric(cpu[i].Seconds()/float64(b.N), fmt.Sprintf("cpu-s/%d-targets", len(targets)))
	}
	b.ReportMetric(wall[1].Seconds()/wall[0].Seconds(), "ratio")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
