package liveconfigs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
)

// standing is how strongly an object claims a key on a Pod. The stronger claim is the
// earlier one, so an old object that is edited cannot take a key from a younger one.
type standing int

const (
	noClaim   standing = iota
	asks               // its spec selects the Pod and names the key
	committed          // so did a spec that it committed
	holds              // and it has set the key on this very Pod, or is setting it
)

// claim is an object's standing on each Pod, for one key.
func claim(c *v1alpha1.LiveConfig, dialect liveconfig.Dialect, key string) func(*corev1.Pod) standing {
	overlaps := func(other string) bool {
		other, err := dialect.Key(other)
		return err == nil && dialect.Overlap(key, other)
	}
	inSpec := !c.Spec.DryRun && c.DeletionTimestamp == nil && slices.ContainsFunc(settingsOf(c).Keys(), overlaps)
	inCommitted := slices.ContainsFunc(liveconfig.Settings(c.Status.Committed).Keys(), overlaps)
	inOpen := c.Status.Transaction.Open() && slices.ContainsFunc(liveconfig.Settings(c.Status.Transaction.Intent).Keys(), overlaps)
	selector, held := specSelector(c), c.HeldPods()
	return func(pod *corev1.Pod) standing {
		isPod := func(listed v1alpha1.ConfigPod) bool { return listed.UID == pod.UID }
		switch {
		case inOpen && slices.Contains(held, pod.UID), inCommitted && slices.ContainsFunc(c.Status.Live.Pods, isPod):
			return holds
		case inCommitted && matches(c.Status.Selector, pod):
			return committed
		case inSpec && matches(selector, pod):
			return asks
		}
		return noClaim
	}
}

// conflict names another object with an earlier claim to one of the keys on one of the Pods.
func conflict(own *v1alpha1.LiveConfig, others []v1alpha1.LiveConfig, dialect liveconfig.Dialect, keys []string, pods []corev1.Pod) string {
	for i := range others {
		other := &others[i]
		if other.Name == own.Name || other.Spec.Driver != own.Spec.Driver {
			continue
		}
		older := cmp.Or(other.CreationTimestamp.Compare(own.CreationTimestamp.Time), strings.Compare(other.Name, own.Name)) < 0
		for _, key := range keys {
			theirs, ours := claim(other, dialect, key), claim(own, dialect, key)
			for j := range pods {
				pod := &pods[j]
				if t := theirs(pod); t != noClaim && outranks(t, max(ours(pod), asks), older) {
					return fmt.Sprintf("LiveConfig %s already claims %s on Pod %s", other.Name, key, pod.Name)
				}
			}
		}
	}
	return ""
}

func outranks(theirs, ours standing, older bool) bool {
	return theirs > ours || theirs == ours && older
}

// occupied names another object that has one of the Pods in an open transaction.
// Even different keys take turns, since one change's health check would see the other's harm.
func occupied(own *v1alpha1.LiveConfig, others []v1alpha1.LiveConfig, pods []corev1.Pod) string {
	for i := range others {
		held := others[i].HeldPods()
		for _, pod := range pods {
			if others[i].Name != own.Name && slices.Contains(held, pod.UID) {
				return fmt.Sprintf("LiveConfig %s has Pod %s in a transaction", others[i].Name, pod.Name)
			}
		}
	}
	return ""
}

// turns keeps two workers from deciding about one Pod at once, before either has written a journal.
type turns struct {
	mu    sync.Mutex
	taken map[types.UID]bool
}

// take reserves all of the Pods, or none.
func (t *turns) take(pods []corev1.Pod) (release func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return t.taken[pod.UID] }) {
		return nil, false
	}
	if t.taken == nil {
		t.taken = map[types.UID]bool{}
	}
	for _, pod := range pods {
		t.taken[pod.UID] = true
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, pod := range pods {
			delete(t.taken, pod.UID)
		}
	}, true
}
