package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/fit"
	ft "github.com/belay-sh/belay/internal/fit/fittest"
	"github.com/belay-sh/belay/internal/snapshot"
)

type objects = []snapshot.Object

func kinds(reasons []fit.Reason) (kinds []fit.Kind) {
	for _, reason := range reasons {
		kinds = append(kinds, reason.Kind)
	}
	return kinds
}

func tainted(effect corev1.TaintEffect) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "team", Effect: effect}} }
}

func inNamespace(name string) ft.PodOption { return func(p *corev1.Pod) { p.Namespace = name } }
func terminating(p *corev1.Pod)            { p.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)} }

// Each case asks whether the Pod p, now on the node "from" in zone a, fits the node "to" in zone b.
func TestFit(t *testing.T) {
	p := func(options ...ft.PodOption) *corev1.Pod { return ft.Pod("p", "web", "from", "1", options...) }
	on := func(node, app string, options ...ft.PodOption) *corev1.Pod {
		return ft.Pod(app+"-"+node, app, node, "1", options...)
	}
	to := func(change func(*corev1.Node)) *corev1.Node { return ft.Node("to", "b", change) }
	across := func(term corev1.PodAffinityTerm, team string) corev1.PodAffinityTerm {
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
		return term
	}
	blue := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: map[string]string{"team": "blue"}}}
	revision := func(r string) ft.PodOption { return ft.Labelled(map[string]string{"revision": r}) }
	byRevision := ft.Term("web", ft.Host)
	byRevision.MatchLabelKeys = []string{"revision"}
	otherRevisions := ft.Term("web", ft.Host)
	otherRevisions.MismatchLabelKeys = []string{"revision"}
	tier := corev1.PodAffinityTerm{TopologyKey: ft.Host, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"revision": "1"}}}
	// Zones a and b hold one other Pod each, and zone c none.
	uneven := func(more ...snapshot.Object) objects {
		return append(objects{on("from", "web"), on("to", "web")}, more...)
	}
	type spread = corev1.TopologySpreadConstraint

	for name, c := range map[string]struct {
		objects objects
		want    []fit.Kind
	}{
		"room to the last millicore":   {objects{p(), ft.Pod("q", "db", "to", "3")}, nil},
		"one millicore short":          {objects{p(), ft.Pod("q", "db", "to", "3001m")}, []fit.Kind{fit.Resources}},
		"a finished Pod takes none":    {objects{p(), ft.Pod("q", "db", "to", "4", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })}, nil},
		"a terminating Pod does":       {objects{p(), ft.Pod("q", "db", "to", "4", terminating)}, []fit.Kind{fit.Resources}},
		"no GPU":                       {objects{p(ft.Needs("example.com/gpu", "1"))}, []fit.Kind{fit.Resources}},
		"no Pod slot":                  {objects{p(), on("to", "db"), to(func(n *corev1.Node) { n.Status.Allocatable["pods"] = resource.MustParse("1") })}, []fit.Kind{fit.Resources}},
		"cordon":                       {objects{p(ft.Tolerates("")), to(func(n *corev1.Node) { n.Spec.Unschedulable = true })}, []fit.Kind{fit.Cordoned}},
		"selector":                     {objects{p(ft.Selects(ft.Zone, "a"))}, []fit.Kind{fit.NodeSelector}},
		"selector of an empty value":   {objects{p(ft.Selects("role", ""))}, []fit.Kind{fit.NodeSelector}},
		"node affinity":                {objects{p(ft.Requires(ft.In(ft.Zone, "a", "c")))}, []fit.Kind{fit.NodeAffinity}},
		"node affinity, second term":   {objects{p(ft.Requires(ft.In(ft.Zone, "a"), ft.In(ft.Zone, "b")))}, nil},
		"taint":                        {objects{p(), to(tainted(corev1.TaintEffectNoExecute))}, []fit.Kind{fit.Taint}},
		"tolerated taint":              {objects{p(ft.Tolerates("team")), to(tainted(corev1.TaintEffectNoSchedule))}, nil},
		"soft taint":                   {objects{p(), to(tainted(corev1.TaintEffectPreferNoSchedule))}, nil},
		"all reasons":                  {objects{p(ft.Selects("x", "y"), ft.Needs("memory", "1Ti")), to(tainted(corev1.TaintEffectNoSchedule))}, []fit.Kind{fit.NodeSelector, fit.Taint, fit.Resources}},
		"port":                         {objects{p(ft.Listens("10.0.0.1", 80, "")), on("to", "db", ft.Listens("", 80, "TCP"))}, []fit.Kind{fit.HostPort}},
		"port, other protocol":         {objects{p(ft.Listens("", 80, "UDP")), on("to", "db", ft.Listens("", 80, "TCP"))}, nil},
		"port, other address":          {objects{p(ft.Listens("10.0.0.1", 80, "")), on("to", "db", ft.Listens("10.0.0.2", 80, ""))}, nil},
		"anti-affinity":                {objects{p(ft.Avoids(ft.Term("db", ft.Host))), on("to", "db")}, []fit.Kind{fit.PodAntiAffinity}},
		"anti-affinity of the other":   {objects{p(), on("to", "db", ft.Avoids(ft.Term("web", ft.Host)))}, []fit.Kind{fit.PodAntiAffinity}},
		"mutual anti-affinity, once":   {objects{p(ft.Avoids(ft.Term("web", ft.Host))), on("to", "web", ft.Avoids(ft.Term("web", ft.Host)))}, []fit.Kind{fit.PodAntiAffinity}},
		"zonal anti-affinity":          {objects{p(ft.Avoids(ft.Term("db", ft.Zone))), ft.Node("b2", "b"), on("b2", "db")}, []fit.Kind{fit.PodAntiAffinity}},
		"not repelled by itself":       {objects{p(ft.Avoids(ft.Term("web", ft.Zone))), ft.Node("from", "b")}, nil},
		"other namespace":              {objects{p(ft.Avoids(ft.Term("db", ft.Host))), on("to", "db", inNamespace("other"))}, nil},
		"namespace selector":           {objects{p(ft.Avoids(across(ft.Term("db", ft.Host), "blue"))), blue, on("to", "db", inNamespace("other"))}, []fit.Kind{fit.PodAntiAffinity}},
		"namespace selector, no hit":   {objects{p(ft.Avoids(across(ft.Term("db", ft.Host), "red"))), blue, on("to", "db", inNamespace("other"))}, nil},
		"matchLabelKeys":               {objects{p(revision("2"), ft.Avoids(byRevision)), on("to", "web", revision("1"))}, nil},
		"mismatchLabelKeys":            {objects{p(revision("2"), ft.Avoids(otherRevisions)), on("to", "web", revision("1"))}, []fit.Kind{fit.PodAntiAffinity}},
		"preferences do not decide":    {objects{p(ft.Dislikes(ft.Term("db", ft.Host)), ft.Likes(ft.Term("x", ft.Host))), on("to", "db")}, nil},
		"affinity":                     {objects{p(ft.Seeks(ft.Term("db", ft.Host))), on("from", "db")}, []fit.Kind{fit.PodAffinity}},
		"affinity met":                 {objects{p(ft.Seeks(ft.Term("db", ft.Zone))), ft.Node("b2", "b"), on("b2", "db")}, nil},
		"first of its kind":            {objects{p(ft.Seeks(ft.Term("web", ft.Zone)))}, nil},
		"second of its kind":           {objects{p(ft.Seeks(ft.Term("web", ft.Zone))), on("from", "web")}, []fit.Kind{fit.PodAffinity}},
		"two terms, met by one Pod":    {objects{p(ft.Seeks(ft.Term("db", ft.Host), tier)), on("to", "db", revision("1"))}, nil},
		"two terms, met by two Pods":   {objects{p(ft.Seeks(ft.Term("db", ft.Host), tier)), on("to", "db"), on("to", "x", revision("1"))}, []fit.Kind{fit.PodAffinity, fit.PodAffinity}},
		"spread":                       {objects{p(ft.Spreads(ft.Zone)), on("to", "web")}, []fit.Kind{fit.TopologySpread}},
		"spread, even":                 {uneven(p(ft.Spreads(ft.Zone))), nil},
		"spread, an empty zone":        {uneven(p(ft.Spreads(ft.Zone)), ft.Node("c", "c")), []fit.Kind{fit.TopologySpread}},
		"spread, minDomains":           {uneven(p(ft.Spreads(ft.Zone, func(s *spread) { s.MinDomains = new(int32(3)) }))), []fit.Kind{fit.TopologySpread}},
		"spread honours affinity":      {uneven(p(ft.Spreads(ft.Zone), ft.Requires(ft.In(ft.Zone, "a", "b"))), ft.Node("c", "c")), nil},
		"spread ignores taints":        {uneven(p(ft.Spreads(ft.Zone)), ft.Node("c", "c", tainted(corev1.TaintEffectNoSchedule))), []fit.Kind{fit.TopologySpread}},
		"spread, terminating Pod":      {objects{p(ft.Spreads(ft.Zone)), on("to", "web", terminating)}, nil},
		"spread, matchLabelKeys":       {objects{p(revision("2"), ft.Spreads(ft.Zone, func(s *spread) { s.MatchLabelKeys = []string{"revision"} })), on("to", "web", revision("1"))}, nil},
		"spread, node lacks the key":   {objects{p(ft.Spreads("rack"))}, []fit.Kind{fit.TopologySpread}},
		"spread, ScheduleAnyway":       {objects{p(ft.Spreads(ft.Zone, ft.Anyway)), on("to", "web")}, nil},
		"volume in another zone":       {append(ft.Volume("v", ft.Zone, "a"), p(ft.Mounts("v"))), []fit.Kind{fit.VolumeZone}},
		"volume within attach limit":   {append(ft.Volume("v", ft.Zone, "b"), p(ft.Mounts("v")), ft.AttachLimit("to", 1)), nil},
		"volume past the attach limit": {slices.Concat(ft.Volume("v", ft.Zone, "b"), ft.Volume("w", ft.Zone, "b"), objects{p(ft.Mounts("v")), on("to", "db", ft.Mounts("w")), ft.AttachLimit("to", 1)}), []fit.Kind{fit.VolumeLimit}},
		"spread told to ignore affinity": {uneven(
			p(ft.Spreads(ft.Zone, func(s *spread) { s.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) }), ft.Requires(ft.In(ft.Zone, "a", "b"))), ft.Node("c", "c"),
		), []fit.Kind{fit.TopologySpread}},
		"spread told to honour taints": {uneven(p(ft.Spreads(ft.Zone, honourTaints)), ft.Node("c", "c", tainted(corev1.TaintEffectNoSchedule))), nil},
	} {
		t.Run(name, func(t *testing.T) {
			snap := snapshot.Of(append(objects{ft.Node("from", "a"), ft.Node("to", "b")}, c.objects...)...)
			state, pod := fit.New(snap), snap.Pod("default/p")
			if got := state.Fits(pod, state.Node("to")); got != (c.want == nil) {
				t.Errorf("Fits = %v", got)
			}
			if why := state.Why(pod, state.Node("to")); !slices.Equal(kinds(why), c.want) {
				t.Errorf("Why = %v, want %v", why, c.want)
			}
		})
	}
}

func honourTaints(s *corev1.TopologySpreadConstraint) {
	s.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

func TestImmovable(t *testing.T) {
	p := func(options ...ft.PodOption) *corev1.Pod { return ft.Pod("p", "web", "n", "1", options...) }
	broken := ft.Term("db", ft.Host)
	broken.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}
	for name, c := range map[string]struct {
		objects objects
		want    []fit.Kind
	}{
		"zonal volume":     {append(ft.Volume("v", ft.Zone, "a"), p(ft.Mounts("v"))), nil},
		"local volume":     {append(ft.Volume("v", ft.Host, "n"), p(ft.Mounts("v"))), []fit.Kind{fit.LocalVolume}},
		"driver's own key": {append(ft.Volume("v", "topology.topolvm.io/node", "n"), p(ft.Mounts("v"))), []fit.Kind{fit.LocalVolume}},
		"shared disk":      {append(ft.Volume("v", ft.Zone, "a"), p(ft.Mounts("v")), ft.Pod("q", "db", "n", "1", ft.Mounts("v"))), []fit.Kind{fit.SharedVolume}},
		"unknown volume":   {objects{p(ft.Mounts("v"))}, []fit.Kind{fit.Unknown}},
		"other scheduler":  {objects{p(func(p *corev1.Pod) { p.Spec.SchedulerName = "volcano" })}, []fit.Kind{fit.Unknown}},
		"unknown operator": {objects{p(ft.Avoids(broken))}, []fit.Kind{fit.Unknown}},
	} {
		snap := snapshot.Of(append(c.objects, ft.Node("n", "a"))...)
		if got := fit.Immovable(snap, snap.Pod("default/p")); !slices.Equal(kinds(got), c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestLaunchBringsDaemons(t *testing.T) {
	inPool := func(n *corev1.Node) { n.Labels[karpv1.NodePoolLabelKey] = "general" }
	snap := snapshot.Of(
		ft.Node("old", "a", inPool), ft.Pod("p", "web", "old", "1", ft.Listens("", 9100, "")),
		ft.DaemonSet("exporter", "100m", ft.Listens("", 9100, "")), ft.Pod("exporter-1", "exporter", "old", "100m", ft.OwnedBy("DaemonSet")),
		ft.DaemonSet("gpu", "1", ft.Selects("gpu", "true")),
		ft.Pod("unlisted-1", "unlisted", "old", "20m", ft.OwnedBy("DaemonSet")), ft.Pod("proxy-old", "proxy", "old", "3m", ft.OwnedBy("Node")),
	)
	state := fit.New(snap)
	launch := func(pool string) *fit.Node {
		return state.Launch(fit.Template{Name: pool, Labels: map[string]string{karpv1.NodePoolLabelKey: pool}, Allocatable: snap.Node("old").Allocatable})
	}
	general, other := launch("general"), launch("other")
	if got := []int64{general.Free().MilliCPU, other.Free().MilliCPU}; !slices.Equal(got, []int64{3877, 3900}) {
		t.Errorf("free millicores = %v", got)
	}
	if got := kinds(state.Why(snap.Pod("default/p"), general)); !slices.Equal(got, []fit.Kind{fit.HostPort}) {
		t.Errorf("Why = %v, want the DaemonSet's port", got)
	}
}

func TestReasonWording(t *testing.T) {
	snap := snapshot.Of(ft.Node("n", "a"), ft.Pod("q", "db", "n", "3500m"), ft.Pod("p", "web", "", "2"))
	state := fit.New(snap)
	want := []fit.Reason{{Kind: fit.Resources, Subject: "cpu", Message: "needs 2 cpu, and 500m is free"}}
	if diff := cmp.Diff(want, state.Why(snap.Pod("default/p"), state.Node("n"))); diff != "" {
		t.Error(diff)
	}
}

// A State that has been changed step by step, with its indexes built at any point on the way, must answer as one
// that is built from the end result.
func TestChangesMatchAFreshState(t *testing.T) {
	rules := []ft.PodOption{
		ft.Spreads(ft.Zone), ft.Spreads(ft.Host), ft.Spreads(ft.Zone, honourTaints), ft.Listens("", 80, ""), ft.Selects(ft.Zone, "a"),
		ft.Avoids(ft.Term("0", ft.Host)), ft.Avoids(ft.Term("1", ft.Zone)), ft.Seeks(ft.Term("2", ft.Zone)), ft.Seeks(ft.Term("0", ft.Host), ft.Term("0", ft.Zone)),
	}
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		var nodes []*corev1.Node
		var pods []*corev1.Pod
		newNode := func(name string) *corev1.Node {
			nodes = append(nodes, ft.Node(name, string(rune('a'+r.IntN(3)))))
			return nodes[len(nodes)-1]
		}
		build := func() *snapshot.Snapshot {
			var all objects
			for _, node := range nodes {
				all = append(all, node.DeepCopy())
			}
			for _, pod := range pods {
				all = append(all, pod.DeepCopy())
			}
			return snapshot.Of(all...)
		}
		for i := range 4 {
			newNode(fmt.Sprint("n", i))
		}
		// Enough Pods on some seeds for the label index to be used.
		for i := range 10 + 70*(int(seed)%10/9) {
			pods = append(pods, ft.Pod(fmt.Sprint("p", i), fmt.Sprint(r.IntN(3)), nodes[r.IntN(4)].Name, "10m", rules[r.IntN(len(rules))]))
		}
		snap := build()
		state := fit.New(snap)
		for step := range 12 {
			pod, node := pods[r.IntN(len(pods))], nodes[r.IntN(len(nodes))]
			switch subject := snap.Pod("default/" + pod.Name); r.IntN(7) {
			case 0:
				made := newNode(fmt.Sprint("new", step))
				state.Launch(fit.Template{Name: made.Name, Labels: made.Labels, Allocatable: snapshot.ResourcesOf(made.Status.Allocatable)})
			case 1:
				state.Remove(subject)
				pod.Spec.NodeName = ""
			case 2:
				state.Cordon(state.Node(node.Name))
				node.Spec.Unschedulable, node.Spec.Taints = true, []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
			case 3:
				if len(nodes) > 2 {
					state.Retire(state.Node(node.Name))
					nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return n == node })
				}
			case 4:
				state.Fits(subject, state.Node(node.Name))
			default:
				state.Place(subject, state.Node(node.Name))
				pod.Spec.NodeName = node.Name
			}
		}
		end := build()
		fresh := fit.New(end)
		for _, pod := range end.Pods {
			for _, node := range nodes {
				got, want := kinds(state.Why(snap.Pod(pod.Key()), state.Node(node.Name))), kinds(fresh.Why(pod, fresh.Node(node.Name)))
				if fits := state.Fits(snap.Pod(pod.Key()), state.Node(node.Name)); !slices.Equal(got, want) || fits != (want == nil) {
					t.Fatalf("seed %d, %s on %s: fits %v because of %v, want %v", seed, pod.Name, node.Name, fits, got, want)
				}
			}
		}
	}
}
