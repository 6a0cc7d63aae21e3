package snapshot

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"unique"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// interner lets Pods share what they have in common, which is most of their size.
type interner struct {
	specs     table[PodSpec]
	labelSets table[labels.Set]
}

func shared[S ~string](s S) S { return unique.Make(s).Value() }

func (in *interner) labels(set map[string]string) *labels.Set {
	key := make([]byte, 0, 256)
	for _, name := range slices.Sorted(maps.Keys(set)) {
		for _, text := range [...]string{name, set[name]} {
			key = append(strconv.AppendInt(key, int64(len(text)), 10), ':')
			key = append(key, text...)
		}
	}
	return in.labelSets.intern(key, (*labels.Set)(&set))
}

func (in *interner) spec(pod *corev1.Pod, daemon bool) *PodSpec {
	spec := podSpecOf(pod, daemon)
	constraints := corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.Spread, Containers: []corev1.Container{{Ports: spec.HostPorts, Args: spec.Unmodelled}},
	}
	// The protobuf encoding sorts map keys, so equal constraints give equal bytes.
	key, err := constraints.Marshal()
	if err != nil {
		return spec
	}
	return in.specs.intern(fmt.Append(key, spec.Priority, spec.Requests), spec)
}

type digest [sha256.Size]byte

// table maps content to one shared value, and forgets a value that nothing uses any more.
type table[T any] struct {
	mu     sync.Mutex
	values map[digest]weak.Pointer[T]
}

func (t *table[T]) intern(content []byte, value *T) *T {
	key := sha256.Sum256(content)
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.values[key].Value(); known != nil {
		return known
	}
	if t.values == nil {
		t.values = map[digest]weak.Pointer[T]{}
	}
	t.values[key] = weak.Make(value)
	runtime.AddCleanup(value, t.forget, key)
	return value
}

func (t *table[T]) forget(key digest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values[key].Value() == nil {
		delete(t.values, key)
	}
}
