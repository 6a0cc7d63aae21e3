package karpenter

import (
	"fmt"
	"testing"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// The sandbox holds ordinary edits against real Karpenter. These are the states that it cannot bring about.
func TestPreviewDrift(t *testing.T) {
	poolWith := func(team string) *karpv1.NodePool {
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
		pool.Spec.Template.Labels = map[string]string{"team": team}
		return pool
	}
	stamp := func(hash, version string) map[string]string {
		return map[string]string{karpv1.NodePoolHashAnnotationKey: hash, karpv1.NodePoolHashVersionAnnotationKey: version}
	}
	ours, foreign := stamp(poolWith("a").Hash(), karpv1.NodePoolHashVersion), stamp("1", "v9")
	for _, test := range []struct {
		name        string
		pool, claim map[string]string
		change      func(*karpv1.NodeClaim)
		team, want  string
	}{
		{name: "an edit", pool: ours, claim: ours, team: "b", want: "[spec.template.metadata.labels: team=a becomes team=b]"},
		{name: "a pool without a hash", claim: ours, team: "b", want: "[spec.template.metadata.labels: team=a becomes team=b]"},
		{name: "a claim without a hash", pool: ours, team: "b"},
		{name: "a claim of another hash version", pool: ours, claim: foreign, team: "b"},
		{name: "another Karpenter, no edit", pool: foreign, claim: foreign, team: "a", want: " foreign"},
		{name: "another Karpenter, an edit", pool: foreign, claim: foreign, team: "b", want: "[spec.template.metadata.labels: team=a becomes team=b] foreign"},
		{name: "drifted before", pool: ours, claim: stamp("1", karpv1.NodePoolHashVersion), team: "a", want: "[an earlier change to spec.template] already"},
		{name: "an edit undone", pool: ours, claim: stamp(poolWith("b").Hash(), karpv1.NodePoolHashVersion), team: "b", want: " restored"},
		{name: "deleting", pool: ours, claim: ours, team: "b", change: func(c *karpv1.NodeClaim) { c.DeletionTimestamp = &metav1.Time{} }},
		{name: "not launched", pool: ours, claim: ours, team: "b", change: func(c *karpv1.NodeClaim) { c.Status.Conditions = nil }},
		{name: "a new image", pool: ours, claim: ours, team: "a", want: " otherwise", change: func(c *karpv1.NodeClaim) {
			c.Status.Conditions = append(c.Status.Conditions, status.Condition{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue, Reason: "AMIDrift"})
		}},
	} {
		current := poolWith("a")
		current.Annotations = test.pool
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "c", Annotations: test.claim, Labels: map[string]string{karpv1.NodePoolLabelKey: "web"}}}
		claim.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeLaunched, Status: metav1.ConditionTrue}}
		if test.change != nil {
			test.change(claim)
		}
		preview, got := PreviewDrift(snapshot.Of(current, claim), current, poolWith(test.team)), ""
		mark := func(word string, set bool) {
			if set {
				got += " " + word
			}
		}
		for _, drifted := range preview.Drifted {
			got += fmt.Sprint(drifted.Causes)
			mark("already", drifted.Already)
		}
		mark("foreign", preview.ForeignHash)
		mark("restored", preview.Restored > 0)
		mark("otherwise", preview.Otherwise > 0)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
