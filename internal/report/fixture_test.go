package report

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/internal/karpenter/simulate"
	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/source"
)

const (
	exampleCluster = "../../examples/report/cluster.json.gz"
	exampleCatalog = "../../examples/plan/catalog.csv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inputOf reads a file, or text if the path is "-", and plans it briefly.
func inputOf(t *testing.T, path, text string, prices *catalog.Catalog) Input {
	t.Helper()
	in := source.Files(t.Context(), []string{path}, strings.NewReader(text), source.Request{})
	if in.Incomplete() {
		t.Fatal(in.Problems)
	}
	snap, now := in.Snapshot, in.Moment(born.Add(10*day)).UTC()
	market := catalog.Resolve(prices, snap)
	return Input{
		Title: "test", Now: now, Snapshot: snap, Findings: lint.Run(in, now), Market: market,
		Plan:      consolidation.Find(t.Context(), snap, market, consolidation.Options{Now: now, Effort: 0.05}),
		Explainer: explain.New(snap, prices, simulate.Options{Now: now}),
	}
}

func examplePrices(t *testing.T) *catalog.Catalog {
	t.Helper()
	prices, err := catalog.Load(t.Context(), exampleCatalog)
	check(t, err)
	return prices
}

func html(t *testing.T, in Input) []byte {
	t.Helper()
	var out bytes.Buffer
	check(t, New(in).Write(&out))
	return out.Bytes()
}

var born = time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC)

// madeUpCluster returns nodes of many ages and fill levels in three pools, two of which have a RotationPolicy.
// The suffix ends the names of nodes and Pods, and is an instance type too.
func madeUpCluster(nodes int, suffix string) string {
	var out strings.Builder
	for _, pool := range []string{"pool-0", "pool-1", "pool-2"} {
		fmt.Fprintf(&out, `{"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"name":%[1]q,"labels":{"name":%[1]q}},"spec":{
			"disruption":{"consolidateAfter":"0s","budgets":[{"nodes":"10%%","schedule":"0 9 * * mon-fri","duration":"8h"}]},
			"template":{"spec":{"nodeClassRef":{"group":"a.b","kind":"C","name":"d"},"requirements":[],"terminationGracePeriod":"1h"}}}}`, pool)
	}
	out.WriteString(`{"apiVersion":"noderotation.io/v1alpha1","kind":"RotationPolicy","metadata":{"name":"nights"},"spec":{
		"nodePoolSelector":{"matchExpressions":[{"key":"name","operator":"NotIn","values":["pool-2"]}]},"surge":{"maxUnavailable":5},
		"maintenanceWindows":[{"timezone":"UTC","days":["Tue","Thu"],"start":"20:00","end":"04:00"}]}}`)
	for i := range nodes {
		size := []struct {
			name string
			cpu  int
		}{{"m7i.large", 2}, {"m7i.xlarge", 4}, {"m7i.2xlarge", 8}, {"m7i.4xlarge", 16}}[i%4]
		if i == 0 && suffix != "" {
			size.name = suffix
		}
		name := fmt.Sprintf("ip-10-0-%d-%d.eu-central-1.compute.internal%s", i/250, i%250, suffix)
		metadata := fmt.Sprintf(`{"name":%%q,"creationTimestamp":%q,"labels":{"karpenter.sh/nodepool":"pool-%d","karpenter.sh/initialized":"true",
			"karpenter.sh/capacity-type":"on-demand","topology.kubernetes.io/zone":"a","kubernetes.io/arch":"amd64","node.kubernetes.io/instance-type":%q}}`,
			born.Add(-time.Duration(i*7919%400)*time.Hour).Format(time.RFC3339), i%3, size.name)
		fmt.Fprintf(&out, `{"apiVersion":"karpenter.sh/v1","kind":"NodeClaim","metadata":`+metadata+`,"status":{"nodeName":%q},"spec":{
			"nodeClassRef":{"group":"a.b","kind":"C","name":"d"},"requirements":[],"expireAfter":"720h","terminationGracePeriod":"1h"}}`, fmt.Sprint("claim-", i), name)
		fmt.Fprintf(&out, `{"apiVersion":"v1","kind":"Node","metadata":`+metadata+`,"status":{"conditions":[{"type":"Ready","status":"True"}],
			"allocatable":{"cpu":"%d","memory":"%dGi","pods":"58"}}}`, name, size.cpu, 4*size.cpu)
		fmt.Fprintf(&out, `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"apps","name":%q,"annotations":{"karpenter.sh/do-not-disrupt":"%t"},
			"ownerReferences":[{"kind":"ReplicaSet","name":"web","controller":true}]},"status":{"phase":"Running"},
			"spec":{"nodeName":%q,"containers":[{"name":"a","resources":{"requests":{"cpu":"%dm","memory":"%dMi"}}}]}}`,
			fmt.Sprint("web-", i, suffix), i%9 == 1, name, size.cpu*(950-i%7*100), size.cpu*(3600-i%5*500))
	}
	return out.String()
}
