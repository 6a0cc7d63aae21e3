package catalog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/belay-sh/belay/internal/snapshot"
)

// The sizes and prices in these tests are made up.
const cleanCSV = `instance_type,arch,cpu,memory,allocatable_cpu,allocatable_memory,pods,nvidia_gpus,on_demand_price,spot_price
c9.large,amd64,2,4096Mi,1900m,3000Mi,30,0,0.1,0.04
c9g.xlarge,arm64,4,8192Mi,3900m,7000Mi,60,0,0.15,
g9.xlarge,amd64,4,16384Mi,3900m,15000Mi,60,1,1.25,
`

const cleanKWOK = `[{"name": "c-4x-amd64-linux", "architecture": "amd64", "operatingSystems": ["linux"],
  "resources": {"cpu": "4", "memory": "8Gi", "ephemeral-storage": "20Gi"},
  "offerings": [{"Price": 0.2, "Available": false, "Requirements": [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]},
    {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a", "b"]}]}]}]`

const cleanMetrics = `# HELP go_goroutines Number of goroutines.
go_goroutines 12
# TYPE karpenter_cloudprovider_instance_type_cpu_cores gauge
karpenter_cloudprovider_instance_type_cpu_cores{instance_type="m9gd.xlarge"} 4
karpenter_cloudprovider_instance_type_memory_bytes{instance_type="m9gd.xlarge"} 1.7179869184e+10
karpenter_cloudprovider_instance_type_offering_available{capacity_type="on-demand",instance_type="m9gd.xlarge",zone="a"} 1
karpenter_cloudprovider_instance_type_offering_available{capacity_type="on-demand",instance_type="m9gd.xlarge",zone="b"} 0
karpenter_cloudprovider_instance_type_offering_price_estimate{capacity_type="on-demand",instance_type="m9gd.xlarge",zone="a"} 0.2
karpenter_cloudprovider_instance_type_offering_price_estimate{capacity_type="on-demand",instance_type="m9gd.xlarge",zone="b"} 0.3
karpenter_cloudprovider_instance_type_offering_price_estimate{capacity_type="spot",instance_type="m9gd.xlarge",zone="a"} 0
karpenter_cloudprovider_instance_type_offering_price_estimate{capacity_type="spot",instance_type="m9gd.xlarge",zone="b"} NaN
`

func mustParse(t *testing.T, text string) *Catalog {
	t.Helper()
	catalog, err := Parse("prices", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCSV(t *testing.T) {
	catalog := mustParse(t, cleanCSV)
	large := catalog.Type("c9.large")
	same(t, "allocatable", snapshot.Resources{MilliCPU: 1900, Memory: 3000 * mebi, Pods: 30}, large.Allocatable)
	same(t, "offerings", []Offering{{CapacityType: "on-demand", Price: 0.1}, {CapacityType: "spot", Price: 0.04}}, large.Offerings)
	same(t, "offerings without a spot price", []Offering{{CapacityType: "on-demand", Price: 0.15}}, catalog.Type("c9g.xlarge").Offerings)
	same(t, "GPUs", 1, catalog.Type("g9.xlarge").Allocatable.Extended[nvidiaGPU])
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace(",", "\t", "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, cleanCSV)
	zipper.Close()
	for name, text := range map[string]string{
		"BOM and CRLF":        "\ufeff" + replace("\n", "\r\n"),
		"CR":                  replace("\n", "\r"),
		"UTF-16 with tabs":    utf16,
		"semicolons":          "sep=;\n" + replace(",", ";", "0.", "0,", "1.25", "1,25"),
		"quoted commas":       replace("0.15", `"0,15"`, "0.1", `"0,10"`),
		"quoted":              strings.TrimSuffix(`"`+replace(",", `","`, "\n", "\"\n\""), `"`),
		"currency":            replace("0.15", " $0.15 ", "1.25", "1.25\u00a0€", "0.04", "USD 4E-02"),
		"Windows-1252":        replace("1.25", "1.25\xa0\x80"),
		"empty rows and ends": ",,,\n" + replace("\n", ",,\n") + ",,,,\n\n",
		"headings":            replace("instance_type", "Instance Type", "on_demand_price", " On-Demand Price", "spot_price", "SPOT"),
		"units and decimals":  replace("4096Mi", "4 GiB", ",30,", ",30.0,", "1900m", "1.9", "amd64", "x86_64"),
		"units in headings":   replace("on_demand_price", "On-demand price (USD per hour)", "spot_price", "Spot ($/h)"),
		"thousands in sizes":  replace("16384Mi", `"16,384 MiB"`, "15000Mi", "15.000Mi", "1900m", `"1,900m"`),
		"unknown marks":       replace(",\n", ",#N/A\n"),
		"title, units, total": "Prices; \"made\" up\n\n" + strings.Replace(cleanCSV, "\n", "\n,,cores,MiB,,,,,$/h,\n", 1) + "Total,,10,,,,,,1.5,\n",
		"comment":             "# prices; made up\n" + cleanCSV,
		"repeated row":        cleanCSV + strings.Split(cleanCSV, "\n")[1],
		"gzip":                zipped.String(),
	} {
		t.Run(name, func(t *testing.T) { same(t, "catalog", mustParse(t, cleanCSV), mustParse(t, text)) })
	}
}

func TestAGenerationWithDecimalsGivesAWholeLabel(t *testing.T) {
	got := mustParse(t, "instance_type,cpu,memory,generation,on_demand_price\nc9.large,2,4Gi,9.0,1\n").Types[0]
	same(t, "generation", "9", got.Labels[awsDomain+"instance-generation"])
}

func TestKWOK(t *testing.T) {
	got := mustParse(t, cleanKWOK).Types[0]
	same(t, "allocatable", snapshot.Resources{MilliCPU: 3900, Memory: 8*gibi - 10*mebi, Storage: 20 * gibi, Pods: 110}, got.Allocatable)
	same(t, "offerings", []Offering{{Zone: "a", CapacityType: "spot", Price: 0.2}, {Zone: "b", CapacityType: "spot", Price: 0.2}}, got.Offerings)
	for key, want := range map[string]string{"family": "c", "size": "4", "cpu": "4", "memory": "8Gi"} {
		same(t, key, want, got.Labels[kwokDomain+"instance-"+key])
	}
}

func TestMetrics(t *testing.T) {
	got := mustParse(t, cleanMetrics).Types[0]
	same(t, "architecture", "arm64", got.Architecture)
	same(t, "offerings", []Offering{
		{Zone: "a", CapacityType: "on-demand", Price: 0.2}, {Zone: "b", CapacityType: "on-demand", Price: 0.3, Unavailable: true},
	}, got.Offerings)
	same(t, "estimate", snapshot.Resources{MilliCPU: 3860, Memory: 16*gibi - 16*gibi*8/100 - (255+11*142+100)*mebi, Pods: 29}, got.Allocatable)
}

func TestBadCatalogs(t *testing.T) {
	const head = "instance_type,cpu,memory,on_demand_price\n"
	for text, want := range map[string]string{
		" \n":                                   "it is empty",
		"PK\x03\x04":                            "save the sheet as CSV",
		"a\x00b":                                "not text",
		"\x1f\x8bxx":                            "decompressing",
		"<html>Sign in</html>":                  "there is no instance_type column",
		"instance_type,cpu,memory\n":            "no price column",
		"instance_type,cpu,vcpu\n":              "two cpu columns",
		head:                                    "no instance type in it has a price",
		head + "a,2,4Gi,0\n":                    "no instance type in it has a price",
		head + "a,2,4Gi,-1\n":                   `line 2: on_demand_price is "-1"`,
		head + "a,2,4Gi,\"1,125\"\n":            "thousands or decimals",
		"Title\n" + head + "a,2,4Gi,x\n":        "line 3: on_demand_price",
		head + "a,2,4Gi,NaN\n":                  `on_demand_price is "NaN"`,
		head + "a,2,4Gi,0,1\n":                  "5 cells under 4 headings",
		head + "a,2,4Gi":                        "cut short",
		head + "a,2,\"1,952 GiB\",1\n":          "the comma could separate",
		head + "a,2,4096,1\n":                   "with its unit",
		head + "a,1e999999999,4Gi,1\n":          "number of cores",
		head + ",2,4Gi,1\n":                     "instance_type is empty",
		head + "a b,2,4Gi,1\n":                  "write the name",
		head + "a,2,4Gi,1\na,2,4Gi,2\n":         "line 3: a has two on-demand prices",
		head + "a,2,4Gi,1\na,4,4Gi,1\n":         "another size",
		head + "\"a,2,4Gi,1\n":                  "not valid CSV",
		`{"items": []}`:                         "a list of KWOK instance types",
		"[\n{":                                  "line 2: it is not valid JSON",
		`[{"name": 1}]`:                         "name cannot be a JSON number",
		`[null]`:                                "instance type 1",
		`[{"name": "a"}]`:                       "needs a cpu",
		"# HELP go_goroutines\ngo_goroutines 1": "only the leading replica",
		cleanMetrics + metricCPU + "{a":         "line 12",

		strings.Replace(cleanKWOK, "0.2", "-1", 1):           "offerings[0]: the price is -1",
		strings.Replace(cleanKWOK, "8Gi", "1e9999999999", 1): "resources.memory",
	} {
		if _, err := Parse("prices", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "catalog prices: ") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestLoad(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, cleanMetrics)
	}))
	defer server.Close()
	got, err := Load(t.Context(), server.URL+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	same(t, "catalog", mustParse(t, cleanMetrics), got)

	_, err = Load(t.Context(), strings.Replace(server.URL, "//", "//me:secret@", 1)+"/other?token=secret")
	same(t, "error", "catalog "+server.URL+"/other: the server answered 404 Not Found", fmt.Sprint(err))

	huge := filepath.Join(t.TempDir(), "huge.csv")
	if err := os.WriteFile(huge, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(huge, MaxSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err = Load(t.Context(), huge); !strings.Contains(fmt.Sprint(err), "larger than 256 MiB") {
		t.Errorf("a huge file gives %v", err)
	}
}

// A Service picks a replica for each connection, and only one of them has prices.
func TestEachLoadOpensANewConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, cleanMetrics) }))
	var connections atomic.Int32
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	for range 3 {
		if _, err := Load(t.Context(), server.URL); err != nil {
			t.Fatal(err)
		}
	}
	same(t, "connections", 3, connections.Load())
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{cleanCSV, cleanKWOK, cleanMetrics} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		catalog, err := Parse("fuzz", data)
		if err != nil {
			return
		}
		for _, instanceType := range catalog.Types {
			for _, offering := range instanceType.Offerings {
				if !(offering.Price > 0) || !instanceType.Allocatable.Within(instanceType.Capacity) {
					t.Errorf("accepted %+v", instanceType)
				}
			}
		}
	})
}
