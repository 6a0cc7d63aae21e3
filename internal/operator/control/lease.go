package control

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// LeaseHeld reports whether a leader holds the Lease, and has renewed it in time.
func LeaseHeld(lease *coordinationv1.Lease, now time.Time) bool {
	spec := lease.Spec
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
		now.Before(spec.RenewTime.Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second))
}
