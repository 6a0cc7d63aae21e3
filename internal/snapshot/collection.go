package snapshot

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

type objectKey struct{ namespace, name string }

func keyOf(object metav1.Object) objectKey {
	return objectKey{shared(object.GetNamespace()), object.GetName()}
}

func (k objectKey) compare(other objectKey) int {
	if k.namespace != other.namespace {
		return cmp.Compare(k.namespace, other.namespace)
	}
	return cmp.Compare(k.name, other.name)
}

type entry[T any] struct {
	objectKey
	version string
	value   T
}

// collection holds the compact form of all objects of one kind. Its views are made on demand and kept until the
// next change, so a new snapshot costs little for the kinds that stood still.
type collection[T any] struct {
	entries map[objectKey]*entry[T]
	// order is sorted, and may hold entries that have since been removed. added holds those not yet merged into it.
	order, added []*entry[T]
	list         []T
	index        map[objectKey]T
}

// isOlder is false for versions that cannot be compared, such as those of hand-written files.
func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

func (c *collection[T]) put(key objectKey, version string, value T) bool {
	switch known := c.entries[key]; {
	case known != nil && isOlder(version, known.version):
		return false
	case known != nil:
		known.version, known.value = version, value
	default:
		if c.entries == nil {
			c.entries = map[objectKey]*entry[T]{}
		}
		c.entries[key] = &entry[T]{key, version, value}
		c.added = append(c.added, c.entries[key])
	}
	c.list, c.index = nil, nil
	return true
}

func (c *collection[T]) remove(gone func(objectKey) bool) {
	maps.DeleteFunc(c.entries, func(key objectKey, _ *entry[T]) bool { return gone(key) })
	c.changedKeys()
}

func (c *collection[T]) delete(key objectKey) {
	delete(c.entries, key)
	c.changedKeys()
}

func (c *collection[T]) changedKeys() {
	c.list, c.index = nil, nil
	// A replica that takes no snapshots must not keep removed entries for ever.
	if len(c.order)+len(c.added) > 2*len(c.entries)+64 {
		c.merge()
	}
}

func (c *collection[T]) merge() {
	slices.SortFunc(c.added, func(a, b *entry[T]) int { return a.compare(b.objectKey) })
	merged := make([]*entry[T], 0, len(c.entries))
	for old, added := c.order, c.added; len(old)+len(added) > 0; {
		from := &old
		if len(old) == 0 || len(added) > 0 && added[0].compare(old[0].objectKey) < 0 {
			from = &added
		}
		if next := (*from)[0]; c.entries[next.objectKey] == next {
			merged = append(merged, next)
		}
		*from = (*from)[1:]
	}
	c.order, c.added = merged, nil
}

func (c *collection[T]) sorted() []T {
	if c.list == nil {
		if len(c.added) > 0 || len(c.order) != len(c.entries) {
			c.merge()
		}
		c.list = make([]T, len(c.order))
		for i, e := range c.order {
			c.list[i] = e.value
		}
	}
	return c.list
}

func (c *collection[T]) byKey() map[objectKey]T {
	if c.index == nil {
		c.index = make(map[objectKey]T, len(c.entries))
		for key, e := range c.entries {
			c.index[key] = e.value
		}
	}
	return c.index
}
