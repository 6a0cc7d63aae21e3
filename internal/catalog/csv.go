package catalog

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

type column string

const (
	columnType              column = "instance_type"
	columnArch              column = "arch"
	columnOS                column = "os"
	columnCPU               column = "cpu"
	columnMemory            column = "memory"
	columnAllocatableCPU    column = "allocatable_cpu"
	columnAllocatableMemory column = "allocatable_memory"
	columnPods              column = "pods"
	columnGPUs              column = "nvidia_gpus"
	columnCategory          column = "category"
	columnFamily            column = "family"
	columnGeneration        column = "generation"
	columnSize              column = "size"
	columnZone              column = "zone"
	columnOnDemand          column = "on_demand_price"
	columnSpot              column = "spot_price"
)

var knownColumns = []column{
	columnType, columnArch, columnOS, columnCPU, columnMemory, columnAllocatableCPU, columnAllocatableMemory, columnPods, columnGPUs,
	columnCategory, columnFamily, columnGeneration, columnSize, columnZone, columnOnDemand, columnSpot,
}

var columnAliases = map[column]column{
	"architecture": columnArch, "vcpu": columnCPU, "vcpus": columnCPU, "zones": columnZone, "availability_zone": columnZone,
	"on_demand": columnOnDemand, "spot": columnSpot,
}

func parseCSV(text []byte) (*Catalog, error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.Comment, reader.FieldsPerRecord = delimiterOf(text), '#', -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var columns map[column]int
	var width int
	types := map[string]*InstanceType{}
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return catalogOf(types), nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid CSV: %w", err)
		case blank(cells) || columns == nil && strings.HasPrefix(cells[0], "sep="):
			continue
		case columns == nil:
			columns, err = columnsOf(cells)
			width = len(cells)
		case len(cells) > width && !blank(cells[width:]):
			err = fmt.Errorf("it has %d cells under %d headings; put quotes around a cell that holds %q", len(cells), width, reader.Comma)
		case len(cells) <= columns[columnMemory] || len(cells) < width && len(cells) <= columns[columnOnDemand]:
			err = fmt.Errorf("it has only %d cells under %d headings; is the file cut short?", len(cells), width)
		default:
			err = (&row{columns: columns, cells: cells}).addTo(types)
		}
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func blank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// delimiterOf returns the separator that the headings use most.
func delimiterOf(text []byte) rune {
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(line, []byte("#")) || !bytes.ContainsAny(line, ",;\t|") {
			continue
		}
		return slices.MaxFunc([]rune(",;\t|"), func(a, b rune) int {
			return cmp.Compare(bytes.Count(line, []byte{byte(a)}), bytes.Count(line, []byte{byte(b)}))
		})
	}
	return ','
}

func columnsOf(headings []string) (map[column]int, error) {
	columns := map[column]int{}
	for i, heading := range headings {
		words := strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return unicode.IsSpace(r) || r == '-' || r == '_' })
		name := column(strings.Join(words, "_"))
		if name = cmp.Or(columnAliases[name], name); !slices.Contains(knownColumns, name) {
			continue
		}
		if _, twice := columns[name]; twice {
			return nil, fmt.Errorf("there are two %s columns; remove one", name)
		}
		columns[name] = i
	}
	has := func(name column) bool { _, ok := columns[name]; return ok }
	if !has(columnType) {
		return nil, fmt.Errorf("there is no %s column; a catalog is a CSV file with headings, KWOK's instance types as JSON, or Karpenter's /metrics", columnType)
	}
	for _, name := range []column{columnCPU, columnMemory} {
		if !has(name) {
			return nil, fmt.Errorf("there is no %s column; add one", name)
		}
	}
	if !has(columnOnDemand) && !has(columnSpot) {
		return nil, fmt.Errorf("there is no price column; add %s or %s", columnOnDemand, columnSpot)
	}
	return columns, nil
}

// row reads the cells of one line, and keeps the first error.
type row struct {
	columns map[column]int
	cells   []string
	err     error
}

func (r *row) text(name column) string {
	if i, ok := r.columns[name]; ok && i < len(r.cells) {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

func cell[T comparable](r *row, name column, parse func(string) (T, error)) (value T) {
	text := r.text(name)
	if text == "" {
		return value
	}
	value, err := parse(text)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s is %.40q: %w", name, text, err)
	}
	return value
}

func (r *row) addTo(types map[string]*InstanceType) error {
	t, err := r.instanceType()
	if err != nil {
		return err
	}
	if known := types[t.Name]; known == nil {
		types[t.Name] = t
	} else {
		if t.Offerings = known.Offerings; !reflect.DeepEqual(t, known) {
			return fmt.Errorf("%s is listed again with another size; rows of one type may differ only in zone and prices", t.Name)
		}
		t = known
	}
	zones := strings.FieldsFunc(r.text(columnZone), func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(",;|", c) })
	if len(zones) == 0 {
		zones = []string{""}
	}
	onDemand, spot := cell(r, columnOnDemand, parsePrice), cell(r, columnSpot, parsePrice)
	for _, zone := range zones {
		r.err = cmp.Or(r.err,
			t.offer(Offering{Zone: zone, CapacityType: karpv1.CapacityTypeOnDemand, Price: onDemand}),
			t.offer(Offering{Zone: zone, CapacityType: karpv1.CapacityTypeSpot, Price: spot}))
	}
	return r.err
}

func (r *row) instanceType() (*InstanceType, error) {
	for _, name := range []column{columnType, columnCPU, columnMemory} {
		if r.text(name) == "" {
			return nil, fmt.Errorf("%s is empty; fill it in or remove the line", name)
		}
	}
	t := &InstanceType{
		Name:             cell(r, columnType, parseName),
		Architecture:     cell(r, columnArch, parseArchitecture),
		OperatingSystems: []string{cmp.Or(strings.ToLower(r.text(columnOS)), linux)},
		Capacity:         snapshot.Resources{MilliCPU: cell(r, columnCPU, parseCPU), Memory: cell(r, columnMemory, parseMemory), Pods: cell(r, columnPods, parseCount)},
		Allocatable:      snapshot.Resources{MilliCPU: cell(r, columnAllocatableCPU, parseCPU), Memory: cell(r, columnAllocatableMemory, parseMemory)},
	}
	if gpus := cell(r, columnGPUs, parseCount); gpus > 0 {
		t.Capacity.Extended = map[corev1.ResourceName]int64{nvidiaGPU: gpus}
	}
	if r.err != nil {
		return nil, r.err
	}
	if !t.Allocatable.Within(t.Capacity) {
		return nil, fmt.Errorf("%s has more allocatable than its size; check the units of %s and %s", t.Name, columnAllocatableCPU, columnAllocatableMemory)
	}
	t.complete(traits{category: r.text(columnCategory), family: r.text(columnFamily), generation: r.text(columnGeneration), size: r.text(columnSize)})
	return t, nil
}

// offer adds an offering, unless its price is unknown or it is there already.
func (t *InstanceType) offer(offering Offering) error {
	if offering.Price == 0 {
		return nil
	}
	known, ok := t.offering(offering.Zone, offering.CapacityType)
	switch {
	case !ok || known.Zone != offering.Zone:
		t.Offerings = append(t.Offerings, offering)
	case known.Price != offering.Price:
		return fmt.Errorf("%s has two %s prices in %s, %v and %v; keep one", t.Name, offering.CapacityType, cmp.Or(offering.Zone, "every zone"), known.Price, offering.Price)
	}
	return nil
}
