package fleet

import (
	"crypto/sha256"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
)

func generate(t *testing.T, shape Shape, seed uint64) *Cluster {
	t.Helper()
	cluster, err := Generate(shape, MadeUpCatalog(), seed)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Changing the fleets would let the benchmark be tuned to the planner.
func TestFleetsStayAsTheyWereFixed(t *testing.T) {
	for _, c := range []struct {
		name   string
		shape  Shape
		seeds  uint64
		digest string
	}{{"typical", Typical(), 20, "3512266402ca"}, {"tiny", Tiny(), 100, "1b16ada450e1"}, {"large", Large(500), 1, "e51c8f133ea0"}} {
		digest := sha256.New()
		for seed := uint64(1); seed <= c.seeds; seed++ {
			cluster := generate(t, c.shape, seed)
			for _, node := range cluster.Nodes {
				digest.Write(fmt.Append(nil, node.Labels))
			}
			for _, pod := range cluster.Pods {
				spec := &pod.Spec
				digest.Write(fmt.Append(nil, pod.Name, spec.NodeName, requestsOf(spec), spec.NodeSelector, spec.Affinity != nil, len(spec.TopologySpreadConstraints)))
			}
		}
		if got := fmt.Sprintf("%.6x", digest.Sum(nil)); got != c.digest {
			t.Errorf("the %s fleets have the digest %s, want %s", c.name, got, c.digest)
		}
	}
}

func TestLargeHasItsExactSizeAndOverfillsNoNode(t *testing.T) {
	cluster := generate(t, Large(500), 1)
	if len(cluster.Nodes) != 500 || len(cluster.Pods) != 15000 || len(cluster.Volumes) == 0 {
		t.Errorf("got %d nodes, %d Pods and %d volumes", len(cluster.Nodes), len(cluster.Pods), len(cluster.Volumes))
	}
	load := map[string]Size{}
	for _, pod := range cluster.Pods {
		load[pod.Spec.NodeName] = load[pod.Spec.NodeName].Plus(requestsOf(&pod.Spec))
	}
	for _, node := range cluster.Nodes {
		room := node.Status.Allocatable
		if !load[node.Name].Within(Size{room.Cpu().MilliValue(), room.Memory().Value() >> 20, room.Pods().Value()}) {
			t.Errorf("%s holds %+v", node.Name, load[node.Name])
		}
	}
}

func TestFilesReadBack(t *testing.T) {
	dir, catalog, cluster := t.TempDir(), MadeUpCatalog(), generate(t, Typical(), 1)
	if err := catalog.Write(filepath.Join(dir, "catalog.csv")); err != nil {
		t.Fatal(err)
	}
	if read, err := ReadCatalog(filepath.Join(dir, "catalog.csv")); err != nil || len(read) != 1345 || !slices.Equal(read, catalog) {
		t.Errorf("read %d types that differ from those written, with the error %v", len(read), err)
	}
	if err := cluster.Write(filepath.Join(dir, "fleet.json")); err != nil {
		t.Fatal(err)
	}
	read, err := Read(filepath.Join(dir, "fleet.json"))
	if err != nil {
		t.Fatal(err)
	}
	if len(read.Objects()) != len(cluster.Objects()) {
		t.Errorf("read %d objects, want %d", len(read.Objects()), len(cluster.Objects()))
	}
}

func TestCheapestPartition(t *testing.T) {
	types := Catalog{{Allocatable: Size{MilliCPU: 4}, Price: 4}, {Allocatable: Size{MilliCPU: 10}, Price: 7}}
	three := Size{MilliCPU: 3}
	for name, c := range map[string]struct {
		items []item
		want  float64
	}{
		"nothing":        {nil, 0},
		"all together":   {[]item{{size: three}, {size: three}, {size: three}}, 7},
		"one left over":  {[]item{{size: three}, {size: three}, {size: three}, {size: three}}, 11},
		"two zones":      {[]item{{size: three, zone: "a"}, {size: three, zone: "b"}, {size: three}}, 11},
		"rivals":         {[]item{{size: three, rival: "x"}, {size: three, rival: "x"}, {size: three, rival: "x"}}, 12},
		"overhead tells": {[]item{{size: Size{MilliCPU: 4}}}, 7},
		"too large":      {[]item{{size: Size{MilliCPU: 10}}}, math.Inf(1)},
	} {
		if got := cheapestPartition(c.items, Size{MilliCPU: 1}, types); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
