package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestHugeQuantitiesStayHuge(t *testing.T) {
	for _, test := range []struct {
		quantity        string
		milliCPU, bytes int64
	}{
		{"1500m", 1500, 2},
		{"1Ti", 1000 << 40, 1 << 40},
		{"1Pi", maxAmount, 1 << 50},
		{"1e17", maxAmount, maxAmount},
		{"100Ei", maxAmount, maxAmount},
		{"1e400", maxAmount, maxAmount},
		{"-1e30", -maxAmount, -maxAmount},
	} {
		quantity := resource.MustParse(test.quantity)
		got := ResourcesOf(corev1.ResourceList{corev1.ResourceCPU: quantity, corev1.ResourceMemory: quantity})
		if got.MilliCPU != test.milliCPU || got.Memory != test.bytes {
			t.Errorf("%+v became %+v", test, got)
		}
	}
}
