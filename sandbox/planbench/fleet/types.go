package fleet

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Size is an amount of CPU, memory and Pod slots.
type Size struct{ MilliCPU, MiB, Pods int64 }

// Plus returns the sum.
func (s Size) Plus(other Size) Size {
	return Size{s.MilliCPU + other.MilliCPU, s.MiB + other.MiB, s.Pods + other.Pods}
}

// Within reports whether room has enough of everything.
func (s Size) Within(room Size) bool {
	return s.MilliCPU <= room.MilliCPU && s.MiB <= room.MiB && s.Pods <= room.Pods
}

// List converts to a Kubernetes resource list.
func (s Size) List() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(s.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(s.MiB<<20, resource.BinarySI),
	}
	if s.Pods > 0 {
		list[corev1.ResourcePods] = *resource.NewQuantity(s.Pods, resource.DecimalSI)
	}
	return list
}

// Type is an instance type, offered on demand at one price in every zone.
type Type struct {
	Name, Arch            string
	Capacity, Allocatable Size
	// Price is per hour.
	Price float64
}

// Catalog lists instance types, cheapest first. It has a reader of its own so that a fault in Belay's cannot hide.
type Catalog []Type

// Type returns the type of that name.
func (c Catalog) Type(name string) (Type, bool) {
	if i := slices.IndexFunc(c, func(t Type) bool { return t.Name == name }); i >= 0 {
		return c[i], true
	}
	return Type{}, false
}

// Cheapest returns the cheapest type that holds the load.
func (c Catalog) Cheapest(load Size) (Type, bool) {
	if i := slices.IndexFunc(c, func(t Type) bool { return load.Within(t.Allocatable) }); i >= 0 {
		return c[i], true
	}
	return Type{}, false
}

func (c Catalog) sorted() Catalog {
	slices.SortFunc(c, func(a, b Type) int { return cmp.Or(cmp.Compare(a.Price, b.Price), cmp.Compare(a.Name, b.Name)) })
	return c
}

var columns = []string{"instance_type", "arch", "cpu", "memory", "allocatable_cpu", "allocatable_memory", "pods", "on_demand_price"}

// ReadCatalog reads a CSV file with the columns that Write writes. Other columns are ignored.
func ReadCatalog(path string) (Catalog, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(rows) < 2 {
		return nil, fmt.Errorf("%s lists no instance types", path)
	}
	for _, column := range columns {
		if !slices.Contains(rows[0], column) {
			return nil, fmt.Errorf("%s has no column %s", path, column)
		}
	}
	var catalog Catalog
	for i, row := range rows[1:] {
		t, err := parseType(func(column string) string { return row[slices.Index(rows[0], column)] })
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		catalog = append(catalog, t)
	}
	return catalog.sorted(), nil
}

func parseType(cell func(column string) string) (t Type, err error) {
	quantity := func(column string) *resource.Quantity {
		q, parseErr := resource.ParseQuantity(cell(column))
		if parseErr != nil {
			err = fmt.Errorf("%s: %w", column, parseErr)
		}
		return &q
	}
	size := func(cpu, memory string) Size {
		return Size{quantity(cpu).MilliValue(), quantity(memory).Value() >> 20, quantity("pods").Value()}
	}
	t = Type{Name: cell("instance_type"), Arch: cell("arch"), Capacity: size("cpu", "memory"), Allocatable: size("allocatable_cpu", "allocatable_memory")}
	if err != nil {
		return t, err
	}
	t.Price, err = strconv.ParseFloat(cell("on_demand_price"), 64)
	return t, err
}

// Write saves the catalog as a CSV file that `belay plan --catalog` reads.
func (c Catalog) Write(path string) error {
	text := fmt.Appendln(nil, strings.Join(columns, ","))
	for _, t := range c {
		text = fmt.Appendf(text, "%s,%s,%d,%dMi,%dm,%dMi,%d,%v\n", t.Name, t.Arch,
			t.Capacity.MilliCPU/1000, t.Capacity.MiB, t.Allocatable.MilliCPU, t.Allocatable.MiB, t.Capacity.Pods, t.Price)
	}
	return os.WriteFile(path, text, 0o644)
}

const (
	madeUpPrefix = "toy-"
	madeUpTypes  = 1345
)

// MadeUpCatalog returns 1,345 types that no cloud sells. Within a family the price follows the size, as in real ones.
func MadeUpCatalog() Catalog {
	categories := []struct {
		name      string
		mibPerCPU int64
		perCPU    float64
	}{{"c", 2048, 0.042}, {"m", 4096, 0.049}, {"r", 8192, 0.064}}
	variants := []struct {
		name, arch string
		factor     float64
	}{
		{"i", "amd64", 1}, {"g", "arm64", 0.82}, {"a", "amd64", 0.93}, {"id", "amd64", 1.2}, {"gd", "arm64", 1.01},
		{"in", "amd64", 1.33}, {"ad", "amd64", 1.12}, {"gn", "arm64", 1.19}, {"z", "amd64", 1.55},
	}
	var catalog Catalog
	for generation := 8; len(catalog) < madeUpTypes; generation-- {
		for _, category := range categories {
			for _, variant := range variants {
				for _, cpus := range []int64{2, 4, 8, 16, 32, 48, 64, 96, 128, 192} {
					pods, mib := min(14*cpus, 240), cpus*category.mibPerCPU
					perCPU := math.Round(category.perCPU*variant.factor*(0.79+0.03*float64(generation))*1e5) / 1e5
					catalog = append(catalog, Type{
						Name:        fmt.Sprintf("%s%s%d%s.%s", madeUpPrefix, category.name, generation, variant.name, sizeName(cpus)),
						Arch:        variant.arch,
						Capacity:    Size{cpus * 1000, mib, pods},
						Allocatable: Size{cpus*1000 - 70 - 3*cpus, mib*93/100 - 350 - 10*pods, pods},
						Price:       math.Round(perCPU*float64(cpus)*1e5) / 1e5,
					})
				}
			}
		}
	}
	return catalog[:madeUpTypes].sorted()
}

func sizeName(cpus int64) string {
	switch cpus {
	case 2:
		return "large"
	case 4:
		return "xlarge"
	}
	return fmt.Sprintf("%dxlarge", cpus/4)
}
