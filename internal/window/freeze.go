package window

import (
	"fmt"
	"time"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

// Frozen is what a pool's freeze annotation means at one moment.
type Frozen struct {
	// Active says that nothing may start, and no first Pod may be evicted.
	Active bool
	// Until is when the freeze ends. It is zero unless the freeze is active and readable.
	Until time.Time
	// Unreadable says that the annotation is not a time.
	Unreadable bool
	// Message explains an active freeze.
	Message string
}

// Freeze reads a NodePool's freeze annotation. A value that is not a time
// freezes the pool: whoever wrote it wanted the pool left alone.
func Freeze(annotations map[string]string, now time.Time) Frozen {
	value, set := annotations[nrv1.FreezeAnnotation]
	if !set {
		return Frozen{}
	}
	until, err := time.Parse(time.RFC3339, value)
	switch {
	case err != nil:
		return Frozen{Active: true, Unreadable: true, Message: fmt.Sprintf(
			"the pool is frozen because its %s annotation, %.64q, is not a time; write it like 2030-01-31T09:00:00Z, or remove it",
			nrv1.FreezeAnnotation, value)}
	case now.Before(until):
		return Frozen{Active: true, Until: until, Message: "the pool is frozen until " + value}
	}
	return Frozen{}
}
