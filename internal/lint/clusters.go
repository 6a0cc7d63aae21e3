package lint

import (
	"path/filepath"
	"slices"

	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

// clustersOf decides which objects are compared with one another. A repository that defines an object twice holds
// more than one cluster, so it is split by folder and then, where that is not enough, by file and by object.
func clustersOf(in *source.Input) []*cluster {
	manifests := slices.DeleteFunc(slices.Clone(in.Manifests), func(m *source.Manifest) bool { return m.Object == nil })
	if !hasRepeats(manifests) {
		return []*cluster{{manifests, in.Snapshot}}
	}
	// Nodes come from one cluster, and a second definition beside them is an edit to it.
	if len(in.Snapshot.Nodes) > 0 {
		return []*cluster{{lastDefinitions(manifests), in.Snapshot}}
	}
	return split(manifests,
		func(m *source.Manifest) string { return filepath.Dir(m.File) },
		func(m *source.Manifest) string { return m.File },
	)
}

func lastDefinitions(manifests []*source.Manifest) []*source.Manifest {
	last := map[string]*source.Manifest{}
	for _, m := range manifests {
		last[m.ID()] = m
	}
	return slices.DeleteFunc(slices.Clone(manifests), func(m *source.Manifest) bool { return last[m.ID()] != m })
}

func hasRepeats(manifests []*source.Manifest) bool {
	return len(lastDefinitions(manifests)) < len(manifests)
}

func split(manifests []*source.Manifest, by ...func(*source.Manifest) string) []*cluster {
	if !hasRepeats(manifests) {
		store := snapshot.NewStore()
		for _, m := range manifests {
			store.Put(m.Object)
		}
		return []*cluster{{manifests, store.Snapshot()}}
	}
	var clusters []*cluster
	if len(by) == 0 {
		for i := range manifests {
			clusters = append(clusters, split(manifests[i:i+1])...)
		}
		return clusters
	}
	groups := map[string][]*source.Manifest{}
	for _, m := range manifests {
		groups[by[0](m)] = append(groups[by[0](m)], m)
	}
	for _, group := range groups {
		clusters = append(clusters, split(group, by[1:]...)...)
	}
	return clusters
}
