package cluster

import (
	"encoding/json"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// The zones of the default catalog.
const (
	ZoneA = "test-zone-a"
	ZoneB = "test-zone-b"
	ZoneC = "test-zone-c"
)

// GPU is the extended resource of the g family.
const GPU corev1.ResourceName = "nvidia.com/gpu"

// Catalog lists instance types, in the form that Karpenter's KWOK provider reads.
type Catalog []InstanceType

// InstanceType is one kind of node. Its allocatable is its resources less 100m of CPU and 10Mi of memory.
type InstanceType struct {
	Name             string              `json:"name"`
	Architecture     string              `json:"architecture"`
	OperatingSystems []corev1.OSName     `json:"operatingSystems"`
	Resources        corev1.ResourceList `json:"resources"`
	Offerings        []Offering          `json:"offerings"`
}

// Offering is the hourly price of an instance type in one zone, for one capacity type.
type Offering struct {
	Price        float64
	Available    bool
	Requirements []corev1.NodeSelectorRequirement
}

// JSON returns the catalog as an instance-types file.
func (c Catalog) JSON() []byte {
	data, err := json.Marshal(c)
	if err != nil {
		panic(fmt.Sprintf("a catalog holds a price that is not a number: %v", err))
	}
	return append(data, '\n')
}

type family struct {
	name, suffix, architecture string
	gibPerCPU, slotsPerCPU     int64
	cpusPerGPU                 int64
	priceFactor                float64
}

var families = []family{
	{name: "c", architecture: "amd64", gibPerCPU: 2, slotsPerCPU: 14, priceFactor: 1},
	{name: "c", suffix: "-arm64", architecture: "arm64", gibPerCPU: 2, slotsPerCPU: 14, priceFactor: 1},
	{name: "s", architecture: "amd64", gibPerCPU: 4, slotsPerCPU: 28, priceFactor: 1},
	{name: "m", architecture: "amd64", gibPerCPU: 8, slotsPerCPU: 28, priceFactor: 1},
	{name: "o", architecture: "amd64", gibPerCPU: 2, slotsPerCPU: 8, priceFactor: 0.8},
	{name: "g", architecture: "amd64", gibPerCPU: 4, slotsPerCPU: 8, cpusPerGPU: 4, priceFactor: 5},
}

// DefaultCatalog returns the sandbox's instance types, with 1 to 32 CPUs: c-4x, c-4x-arm64, s-4x and m-4x at the prices
// of Karpenter's KWOK provider, the cheaper o-4x, and g-4x with a GPU for every four CPUs. Spot costs 70%.
func DefaultCatalog() Catalog {
	var catalog Catalog
	for _, f := range families {
		for cpus := max(1, f.cpusPerGPU); cpus <= 32; cpus *= 2 {
			catalog = append(catalog, f.instanceType(cpus))
		}
	}
	return catalog
}

func (f family) instanceType(cpus int64) InstanceType {
	memory := cpus * f.gibPerCPU << 30
	kind := InstanceType{
		Name:             fmt.Sprintf("%s-%dx%s", f.name, cpus, f.suffix),
		Architecture:     f.architecture,
		OperatingSystems: []corev1.OSName{corev1.Linux},
		Resources: corev1.ResourceList{
			corev1.ResourceCPU:              *resource.NewQuantity(cpus, resource.DecimalSI),
			corev1.ResourceMemory:           *resource.NewQuantity(memory, resource.BinarySI),
			corev1.ResourcePods:             *resource.NewQuantity(min(110, cpus*f.slotsPerCPU), resource.DecimalSI),
			corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
		},
	}
	if f.cpusPerGPU > 0 {
		kind.Resources[GPU] = *resource.NewQuantity(cpus/f.cpusPerGPU, resource.DecimalSI)
	}
	// The price of one CPU is rounded first, so that twice the size costs exactly twice as much.
	perCPU := math.Round(f.priceFactor*(0.025+0.001*float64(f.gibPerCPU<<30)/1e9)*1e6) / 1e6
	price := perCPU * float64(cpus)
	for _, zone := range []string{ZoneA, ZoneB, ZoneC} {
		kind.Offerings = append(kind.Offerings,
			NewOffering(zone, karpv1.CapacityTypeOnDemand, price),
			NewOffering(zone, karpv1.CapacityTypeSpot, 0.7*price))
	}
	return kind
}

// NewOffering returns an available offering.
func NewOffering(zone, capacityType string, price float64) Offering {
	return Offering{Price: price, Available: true, Requirements: []corev1.NodeSelectorRequirement{
		{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{capacityType}},
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
	}}
}
