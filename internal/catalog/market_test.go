package catalog

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// poolWith takes requirements as "key Operator value...".
func poolWith(requirements ...string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "main"}}
	for _, text := range requirements {
		words := strings.Fields(text)
		pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements,
			karpv1.NodeSelectorRequirementWithMinValues{Key: words[0], Operator: corev1.NodeSelectorOperator(words[1]), Values: words[2:]})
	}
	return pool
}

func liveNode(name, instanceType, zone string, allocatable snapshot.Resources) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			karpv1.NodePoolLabelKey: "main", karpv1.NodeInitializedLabelKey: "true", karpv1.CapacityTypeLabelKey: "on-demand",
			corev1.LabelInstanceTypeStable: instanceType, corev1.LabelTopologyZone: zone, "topology.ebs.csi.aws.com/zone": zone,
		}},
		Status: corev1.NodeStatus{Allocatable: allocatable.List()},
	}
}

func optionNames(market *Market) string {
	var names []string
	for _, option := range market.Options("main") {
		names = append(names, fmt.Sprintf("%s/%s/%s", option.InstanceType, option.Zone, option.CapacityType))
	}
	return strings.Join(names, " ")
}

func TestOptionsFollowRequirements(t *testing.T) {
	const onDemand = "karpenter.sh/capacity-type In on-demand"
	for _, test := range []struct {
		requirements []string
		want         string
		undecided    []string
	}{
		{nil, "c9.large/a/spot c9.large/a/on-demand c9g.xlarge/a/on-demand g9.xlarge/a/on-demand", nil},
		{[]string{"kubernetes.io/arch In arm64"}, "c9g.xlarge/a/on-demand", nil},
		{[]string{"karpenter.k8s.aws/instance-category In g", "karpenter.k8s.aws/instance-generation Gt 8"}, "g9.xlarge/a/on-demand", nil},
		{[]string{"eks.amazonaws.com/instance-cpu Lt 4", onDemand}, "c9.large/a/on-demand", nil},
		{[]string{"karpenter.kwok.sh/instance-family In c9g", "team In x y"}, "c9g.xlarge/a/on-demand", nil},
		{[]string{"karpenter.k8s.aws/instance-gpu-count DoesNotExist", onDemand}, "c9.large/a/on-demand c9g.xlarge/a/on-demand", nil},
		{[]string{"karpenter.k8s.aws/instance-gpu-count Exists"}, "g9.xlarge/a/on-demand", nil},
		{[]string{"topology.kubernetes.io/zone In z", "karpenter.k8s.aws/instance-memory In 8192"}, "c9g.xlarge/z/on-demand", nil},
		{[]string{"topology.kubernetes.io/zone In a z", "karpenter.k8s.aws/instance-memory In 8192"}, "c9g.xlarge/a/on-demand c9g.xlarge/z/on-demand", nil},
		{[]string{"kubernetes.io/os In windows"}, "", nil},
		{[]string{"karpenter.k8s.aws/instance-cpu Gt"}, "", nil},
		{[]string{"karpenter.k8s.aws/instance-network-bandwidth NotIn 1"}, "", []string{"karpenter.k8s.aws/instance-network-bandwidth"}},
	} {
		t.Run(strings.Join(test.requirements, ","), func(t *testing.T) {
			market := Resolve(mustParse(t, cleanCSV), snapshot.Of(poolWith(test.requirements...), liveNode("n", "other", "a", snapshot.Resources{})))
			same(t, "options", test.want, optionNames(market))
			same(t, "undecided", strings.Join(test.undecided, " "), strings.Join(market.Undecided("main"), " "))
		})
	}
}

func TestPeoplesOwnLabelsFollowThePool(t *testing.T) {
	for _, key := range []string{"example.com/instance-group", "node.kubernetes.io/instance-group", "security.example.com/zone"} {
		other := liveNode("n", "c9.large", "a", snapshot.Resources{MilliCPU: 1900, Memory: gibi})
		other.Labels[karpv1.NodePoolLabelKey], other.Labels[key] = "other", "theirs"
		for _, own := range []map[string]string{nil, {key: "ours"}} {
			pool := poolWith()
			pool.Spec.Template.Labels = own
			options := Resolve(mustParse(t, cleanCSV), snapshot.Of(pool, other)).Options("main")
			same(t, "number of options", 4, len(options))
			for _, option := range options {
				same(t, key+" on "+option.InstanceType, own[key], option.Labels()[key])
			}
		}
	}
}

func TestZonePrices(t *testing.T) {
	catalog := mustParse(t, "instance_type,cpu,memory,zone,on_demand_price\nc9.large,2,4Gi,,0.2\nc9.large,2,4Gi,b c,0.1\n")
	snap := snapshot.Of(poolWith(), liveNode("1", "c9.large", "a", snapshot.Resources{}), liveNode("2", "c9.large", "b", snapshot.Resources{}))
	market := Resolve(catalog, snap)
	same(t, "options", "c9.large/b/on-demand c9.large/c/on-demand c9.large/a/on-demand", optionNames(market))
	for name, want := range map[string]float64{"1": 0.2, "2": 0.1} {
		got, _ := market.NodePrice(snap.Node(name))
		same(t, "price of node "+name, want, got)
	}
}

func TestUnavailableOfferingHasAPriceButIsNoOption(t *testing.T) {
	snap := snapshot.Of(poolWith(), liveNode("n", "m9gd.xlarge", "b", snapshot.Resources{}))
	market := Resolve(mustParse(t, cleanMetrics), snap)
	same(t, "options", "m9gd.xlarge/a/on-demand", optionNames(market))
	price, _ := market.NodePrice(snap.Nodes[0])
	same(t, "price", 0.3, price)
}

func TestUnknownPrices(t *testing.T) {
	for key, value := range map[string]string{
		corev1.LabelInstanceTypeStable: "other", karpv1.CapacityTypeLabelKey: "spot", corev1.LabelOSStable: "windows",
	} {
		node := liveNode("n", "c9g.xlarge", "a", snapshot.Resources{})
		node.Labels[key] = value
		snap := snapshot.Of(poolWith(), node)
		for _, catalog := range []*Catalog{mustParse(t, cleanCSV), nil} {
			if price, known := Resolve(catalog, snap).NodePrice(snap.Nodes[0]); known {
				t.Errorf("a node with %s=%s costs %v", key, value, price)
			}
		}
	}
	same(t, "options without a catalog", "", optionNames(Resolve(nil, snapshot.Of(poolWith()))))
}

func TestLiveNodesCorrectTheCatalog(t *testing.T) {
	const bandwidth = "karpenter.k8s.aws/instance-network-bandwidth"
	first := liveNode("1", "c9.large", "a", snapshot.Resources{MilliCPU: 1950, Memory: 2500 * mebi, Storage: 90 * gibi, Pods: 20})
	second := liveNode("2", "c9.large", "a", snapshot.Resources{MilliCPU: 1940, Memory: 2600 * mebi, Storage: 90 * gibi, Pods: 20})
	first.Labels[bandwidth], first.Labels["by-hand"] = "750", "yes"
	claim := &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "1", Labels: map[string]string{"provider/os-image": "x", bandwidth: "750", corev1.LabelHostname: "1"}},
		Status:     karpv1.NodeClaimStatus{NodeName: "1"},
	}
	pool := poolWith("karpenter.sh/capacity-type In on-demand", "tier In web")
	pool.Spec.Template.Labels = map[string]string{"team": "shop"}
	options := Resolve(mustParse(t, cleanCSV), snapshot.Of(pool, first, second, claim)).Options("main")
	seen, unseen := options[0], options[1]

	same(t, "a type with live nodes", snapshot.Resources{MilliCPU: 1940, Memory: 2500 * mebi, Storage: 90 * gibi, Pods: 20}, seen.Allocatable)
	same(t, "a type without", snapshot.Resources{MilliCPU: 3900, Memory: 7000 * mebi, Storage: 90 * gibi, Pods: 20}, unseen.Allocatable)
	same(t, "label of the live type", "750", seen.Labels()[bandwidth])
	for key, want := range map[string]string{
		"team": "shop", "tier": "web", "provider/os-image": "x", "topology.ebs.csi.aws.com/zone": "a", corev1.LabelArchStable: "arm64",
		karpv1.NodePoolLabelKey: "main", bandwidth: "", "by-hand": "", corev1.LabelHostname: "", awsDomain + "instance-gpu-count": "",
	} {
		value, has := unseen.Lookup(key)
		if value != want || has != (want != "") || unseen.Labels().Has(key) != has {
			t.Errorf("label %s is %q (%v), want %q", key, value, has, want)
		}
	}
}
