package window

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func TestFreeze(t *testing.T) {
	now := at("2027-01-01T00:00:00Z")
	if Freeze(nil, now).Active {
		t.Error("frozen without an annotation")
	}
	for value, want := range map[string]Frozen{
		"2027-01-01T00:00:01Z":      {Active: true},
		"2027-01-01T09:00:00+09:00": {},
		"2026-01-01T00:00:00Z":      {},
		"2027-01-05":                {Active: true, Unreadable: true},
		"":                          {Active: true, Unreadable: true},
	} {
		got := Freeze(map[string]string{nrv1.FreezeAnnotation: value}, now)
		if got.Active != want.Active || got.Unreadable != want.Unreadable || got.Active != (got.Message != "") {
			t.Errorf("Freeze(%q) = %+v", value, got)
		}
	}
}

func TestMostSpecific(t *testing.T) {
	selectors := map[string]*metav1.LabelSelector{
		"all":  {},
		"team": {MatchLabels: map[string]string{"team": "a"}},
		"tier": {MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "tier", Operator: "Exists"}}},
		"gpu":  {MatchLabels: map[string]string{"team": "a", "gpu": "yes"}},
		"bad":  {MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "Like"}}},
	}
	names := []string{"all", "bad", "missing", "team", "tier", "gpu"}
	for _, test := range []struct {
		labels map[string]string
		want   []string
	}{
		{nil, []string{"all"}},
		{map[string]string{"team": "a"}, []string{"team"}},
		{map[string]string{"team": "a", "tier": "1"}, []string{"team", "tier"}},
		{map[string]string{"team": "a", "tier": "1", "gpu": "yes"}, []string{"gpu"}},
	} {
		got := MostSpecific(names, func(name string) *metav1.LabelSelector { return selectors[name] }, test.labels)
		if !slices.Equal(got, test.want) {
			t.Errorf("labels %v: got %v, want %v", test.labels, got, test.want)
		}
	}
	for _, name := range names {
		if err := CheckSelector(selectors[name]); (err != nil) != (name == "bad" || name == "missing") {
			t.Errorf("CheckSelector(%s) = %v", name, err)
		}
	}
}
