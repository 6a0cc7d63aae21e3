package snapshot

import (
	"maps"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources is an amount of everything that a node offers. Its methods never change their receiver.
type Resources struct {
	MilliCPU int64
	// Memory and Storage (ephemeral) are in bytes.
	Memory  int64
	Storage int64
	Pods    int64
	// Extended holds GPUs, huge pages and the like. It may be shared, and is nil when empty.
	Extended map[corev1.ResourceName]int64
}

// ResourcesOf converts a Kubernetes resource list.
func ResourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = amountOf(quantity, resource.Milli)
		case corev1.ResourceMemory:
			r.Memory = amountOf(quantity, 0)
		case corev1.ResourceEphemeralStorage:
			r.Storage = amountOf(quantity, 0)
		case corev1.ResourcePods:
			r.Pods = amountOf(quantity, 0)
		default:
			if quantity.IsZero() {
				continue
			}
			if r.Extended == nil {
				r.Extended = map[corev1.ResourceName]int64{}
			}
			r.Extended[name] = amountOf(quantity, 0)
		}
	}
	return r
}

// maxAmount is beyond any real node or pool, and leaves room to add amounts up.
const maxAmount = 1 << 56

// amountOf stops at maxAmount. People write limits such as 100Ei to mean none, and Quantity's own conversion wraps round.
func amountOf(quantity resource.Quantity, scale resource.Scale) int64 {
	if size := quantity.AsApproximateFloat64() / math.Pow10(int(scale)); math.Abs(size) >= maxAmount {
		return int64(math.Copysign(maxAmount, size))
	}
	return quantity.ScaledValue(scale)
}

// List converts back to a Kubernetes resource list, leaving out what is zero.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(r.Memory, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(r.Storage, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(r.Pods, resource.DecimalSI),
	}
	for name, amount := range r.Extended {
		list[name] = *resource.NewQuantity(amount, resource.DecimalSI)
	}
	maps.DeleteFunc(list, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() })
	return list
}

// Plus returns the sum.
func (r Resources) Plus(other Resources) Resources { return r.add(other, 1) }

// Minus returns the difference, which may be negative.
func (r Resources) Minus(other Resources) Resources { return r.add(other, -1) }

func (r Resources) add(other Resources, sign int64) Resources {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	r.Storage += sign * other.Storage
	r.Pods += sign * other.Pods
	if len(other.Extended) > 0 {
		sum := make(map[corev1.ResourceName]int64, len(other.Extended))
		maps.Copy(sum, r.Extended)
		for name, amount := range other.Extended {
			sum[name] += sign * amount
		}
		r.Extended = sum
	}
	return r
}

// Within reports whether room has enough of everything that r asks for. As in kube-scheduler, a resource that is
// not asked for does not count, even where it is overdrawn.
func (r Resources) Within(room Resources) bool {
	short := func(want, have int64) bool { return want > 0 && want > have }
	if short(r.MilliCPU, room.MilliCPU) || short(r.Memory, room.Memory) || short(r.Storage, room.Storage) || short(r.Pods, room.Pods) {
		return false
	}
	for name, amount := range r.Extended {
		if short(amount, room.Extended[name]) {
			return false
		}
	}
	return true
}
