package source

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/belay-sh/belay/internal/snapshot"
)

// fakeCluster has a pool of a later Karpenter, two pages of nodes, forbidden Pods and none of Belay's CRDs.
func fakeCluster(t *testing.T) *rest.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.URL.Query().Get("limit") == "" {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		switch resource := path.Base(r.URL.Path); {
		case resource == "pods":
			w.WriteHeader(http.StatusForbidden)
		case resource == "moves":
			w.WriteHeader(http.StatusNotFound)
		case resource == "nodepools":
			fmt.Fprint(w, `{"kind":"NodePoolList","apiVersion":"karpenter.sh/v1","items":[{"metadata":{"name":"web"},
				"spec":{"novel":1,"disruption":{"budgets":[{"nodes":"1","reasons":["Unhealthy"]}]}}}]}`)
		case resource == "brakes":
			fmt.Fprint(w, `{"items":[{"metadata":`)
		case resource == "nodes" && r.URL.Query().Get("continue") == "":
			fmt.Fprint(w, `{"kind":"NodeList","apiVersion":"v1","metadata":{"continue":"next"},"items":[{"metadata":{"name":"a"}}]}`)
		case resource == "nodes":
			fmt.Fprint(w, `{"items":[{"metadata":{"name":"b"}}],"metadata":{}}`)
		default:
			fmt.Fprint(w, `{"items":[]}`)
		}
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestClusterGoesOnWithoutOptionalKinds(t *testing.T) {
	var saved bytes.Buffer
	request := Request{Need: []snapshot.Kind{NodePool, Node}, Also: AllBut(Brake), Archive: NewArchive(&saved, taken)}
	in := must(Cluster(t.Context(), fakeCluster(t), request))
	notices := fmt.Sprint(in.Problems)
	if len(in.Snapshot.Nodes) != 2 || in.Incomplete() || !strings.Contains(notices, "no CRD for Move") || !strings.Contains(notices, "may not list pods") {
		t.Errorf("%d nodes, problems %s", len(in.Snapshot.Nodes), notices)
	}
	must(0, request.Archive.Close())
	if again := read(t, saved.String()); !again.Has(PDB) || again.Has(Pod) {
		t.Errorf("the archive does not tell an empty kind from a forbidden one: %s", &saved)
	}
}

func TestAStoredObjectIsNotJudgedAgain(t *testing.T) {
	var saved bytes.Buffer
	request := Request{Also: []snapshot.Kind{NodePool}, Archive: NewArchive(&saved, taken)}
	must(Cluster(t.Context(), fakeCluster(t), request))
	must(0, request.Archive.Close())
	_, copied := archived(t, "-", saved.String())
	if again := read(t, copied); len(again.Problems) > 0 || len(again.Manifests[0].Violations) > 0 {
		t.Errorf("problems %v, violations %v", again.Problems, again.Manifests[0].Violations)
	}
}

func TestClusterFailsWithoutANeededKind(t *testing.T) {
	for kind, want := range map[snapshot.Kind]string{Pod: "list pods", Move: "does not serve belay.sh/v1alpha1 Move", Brake: "cut short"} {
		_, err := Cluster(t.Context(), fakeCluster(t), Request{Need: []snapshot.Kind{kind}, Also: []snapshot.Kind{}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", kind, err, want)
		}
	}
}
