//go:build unix

package source

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	benchNodes       = 5_000
	benchPodsPerNode = 30
)

// benchItems returns the first Node, NodeClaim and Pod of a saved cluster, with @NODE@ and @POD@ in their names.
func benchItems(render func(any) string) map[string]string {
	var list struct{ Items []map[string]any }
	file := must(os.Open("../../examples/clusters/fleet.json.gz"))
	defer file.Close()
	must(0, json.NewDecoder(must(gzip.NewReader(file))).Decode(&list))
	items := map[string]string{}
	for _, item := range list.Items {
		kind := fmt.Sprint(item["kind"])
		if items[kind] != "" {
			continue
		}
		mapAt(item, "metadata")["name"] = "n-@NODE@"
		switch kind {
		case "Pod":
			mapAt(item, "metadata")["name"], mapAt(item, "spec")["nodeName"] = "p-@NODE@-@POD@", "n-@NODE@"
			mapAt(item, "metadata", "labels")["app"] = "app-@POD@"
		case "Node":
			mapAt(item, "spec")["providerID"] = "id-@NODE@"
		case "NodeClaim":
			mapAt(item, "status")["providerID"] = "id-@NODE@"
		}
		items[kind] = render(item)
	}
	return items
}

// writeList lays a list out as kubectl get does.
func writeList(b *testing.B, name string) string {
	head, separator, tail := "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n", ",\n", "\n    ],\n    \"kind\": \"List\"\n}\n"
	render := func(item any) string { return "        " + string(must(json.MarshalIndent(item, "        ", "    "))) }
	if strings.HasSuffix(name, ".yaml") {
		head, separator, tail = "apiVersion: v1\nitems:\n", "", "kind: List\n"
		render = func(item any) string { return string(must(yaml.Marshal([]any{item}))) }
	}
	items, path := benchItems(render), filepath.Join(b.TempDir(), name)
	file := must(os.Create(path))
	var sink io.WriteCloser = file
	if strings.HasSuffix(name, ".gz") {
		defer file.Close()
		sink = must(gzip.NewWriterLevel(file, gzip.BestSpeed))
	}
	out := bufio.NewWriterSize(sink, 1<<20)
	size := must(out.WriteString(head + items["NodePool"]))
	for node := range benchNodes {
		named := strings.NewReplacer("@NODE@", fmt.Sprint(node))
		size += must(out.WriteString(separator + named.Replace(items["Node"]+separator+items["NodeClaim"])))
		pod := named.Replace(items["Pod"])
		for i := range benchPodsPerNode {
			size += must(out.WriteString(separator + strings.ReplaceAll(pod, "@POD@", fmt.Sprint(node%100, "-", i))))
		}
	}
	b.SetBytes(int64(size + must(out.WriteString(tail))))
	must(0, out.Flush())
	must(0, sink.Close())
	return path
}

// readWithClientGo is the peer: it streams the items too, and decodes each with client-go's own decoder.
func readWithClientGo(path string) *snapshot.Snapshot {
	file := must(os.Open(path))
	defer file.Close()
	stream, store := json.NewDecoder(bufio.NewReader(file)), snapshot.NewStore()
	decoder := serializer.NewCodecFactory(snapshot.Scheme()).UniversalDeserializer()
	for token := json.Token(nil); token != json.Delim('['); {
		token = must(stream.Token())
	}
	for stream.More() {
		var item json.RawMessage
		must(0, stream.Decode(&item))
		object, _, err := decoder.Decode(item, nil, nil)
		store.Put(must(object, err).(snapshot.Object))
	}
	return store.Snapshot()
}

func BenchmarkRead(b *testing.B) {
	for _, name := range []string{"list.json", "list.json.gz", "list.yaml"} {
		b.Run(name, func(b *testing.B) {
			path := writeList(b, name)
			measure(b, func() *snapshot.Snapshot { return Files(b.Context(), []string{path}, nil, Request{}).Snapshot })
		})
	}
	b.Run("client-go", func(b *testing.B) {
		path := writeList(b, "list.json")
		measure(b, func() *snapshot.Snapshot { return readWithClientGo(path) })
	})
}

// measure adds the CPU time, and the most memory that the Go runtime held.
func measure(b *testing.B, read func() *snapshot.Snapshot) {
	debug.FreeOSMemory()
	stop, peak := make(chan struct{}), make(chan uint64)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for most := uint64(0); ; {
			metrics.Read(samples)
			most = max(most, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-stop:
				peak <- most
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	before := cpuTime()
	for b.Loop() {
		if snap := read(); len(snap.Pods) != benchNodes*benchPodsPerNode || len(snap.Nodes[0].Pods) != benchPodsPerNode || snap.Nodes[0].Claim == nil {
			b.Fatalf("read %d Pods on %d nodes", len(snap.Pods), len(snap.Nodes))
		}
	}
	b.ReportMetric((cpuTime()-before).Seconds()/float64(b.N), "cpu-s/op")
	close(stop)
	b.ReportMetric(float64(<-peak>>20), "peak-MiB")
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
