package rotation

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/belay-sh/belay/internal/snapshot"
)

// DueNodes returns a test for the nodes that rotation wants now, which plans
// leave alone. It does its work when it is first asked.
func DueNodes(snap *snapshot.Snapshot, now time.Time) func(*snapshot.Node) bool {
	due := sync.OnceValue(func() sets.Set[string] {
		names := sets.New[string]()
		for _, pool := range Pools(snap, now) {
			for _, node := range pool.Nodes {
				if node.IsDue(now) {
					names.Insert(node.Name)
				}
			}
		}
		return names
	})
	return func(node *snapshot.Node) bool { return due().Has(node.Name) }
}
