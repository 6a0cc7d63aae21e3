package catalog

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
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
	"on_demand": columnOnDemand, "spot": columnSpot, "ondemand_price": columnOnDemand,
}

// mostTitleLines is how far down the headings may stand.
const mostTitleLines = 50

func parseCSV(text []byte) (*Catalog, error) {
	rows, err := rowsOf(text)
	if err != nil {
		return nil, err
	}
	var notation notation
	for _, r := range rows {
		notation.learn(r.text(columnOnDemand))
		notation.learn(r.text(columnSpot))
	}
	types := map[string]*InstanceType{}
	for _, r := range rows {
		if err := r.addTo(types, notation); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	return catalogOf(types), nil
}

func rowsOf(text []byte) ([]*row, error) {
	above, table, delimiter, found := findHeadings(text)
	if !found {
		return nil, fmt.Errorf("there is no %s column; a catalog is a CSV file with headings, KWOK's instance types as JSON, or Karpenter's /metrics", columnType)
	}
	// Empty lines stand in for the title, so that line numbers stay right.
	reader := readerOf(io.MultiReader(strings.NewReader(strings.Repeat("\n", above)), bytes.NewReader(table)), delimiter)
	var rows []*row
	var columns map[column]int
	for width := 0; ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid CSV: %w", err)
		}
		r := &row{columns: columns, cells: cells}
		switch r.line, _ = reader.FieldPos(0); {
		case columns == nil:
			columns, err = columnsOf(cells)
			width = len(cells)
		case r.decoration():
		case len(cells) > width && strings.TrimSpace(strings.Join(cells[width:], "")) != "":
			err = fmt.Errorf("it has %d cells under %d headings; put quotes around a cell that holds %q", len(cells), width, delimiter)
		case len(cells) <= max(columns[columnMemory], columns[columnOnDemand]):
			err = fmt.Errorf("it has only %d cells under %d headings; is the file cut short?", len(cells), width)
		default:
			rows = append(rows, r)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
}

func readerOf(text io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.TrimLeadingSpace = delimiter, '#', -1, delimiter != '\t'
	return reader
}

// findHeadings skips the lines above the one that has an instance_type cell, and tells the separator by that line.
func findHeadings(text []byte) (above int, table []byte, delimiter rune, found bool) {
	table = text
	for line := range bytes.Lines(text) {
		for _, delimiter := range ",;\t|" {
			cells, _ := readerOf(bytes.NewReader(line), delimiter).Read()
			if slices.ContainsFunc(cells, func(heading string) bool { return columnOf(heading) == columnType }) {
				return above, table, delimiter, true
			}
		}
		if above, table = above+1, table[len(line):]; above > mostTitleLines {
			break
		}
	}
	return 0, nil, 0, false
}

// hourlyUnit is the end of a heading such as "Spot price ($/h)". Other units would change what the cells mean.
var hourlyUnit = regexp.MustCompile(`\((\p{Sc}|usd|eur)?\s*((/|per)\s*(h|hr|hour))?\)\s*$`)

func columnOf(heading string) column {
	words := strings.FieldsFunc(hourlyUnit.ReplaceAllString(strings.ToLower(heading), ""), func(r rune) bool { return unicode.IsSpace(r) || r == '-' || r == '_' })
	name := column(strings.Join(words, "_"))
	return cmp.Or(columnAliases[name], name)
}

func columnsOf(headings []string) (map[column]int, error) {
	columns := map[column]int{}
	for i, heading := range headings {
		name := columnOf(heading)
		if !slices.Contains(knownColumns, name) {
			continue
		}
		if _, twice := columns[name]; twice {
			return nil, fmt.Errorf("there are two %s columns; remove one", name)
		}
		columns[name] = i
	}
	has := func(name column) bool { _, ok := columns[name]; return ok }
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
	line    int
	err     error
}

func (r *row) text(name column) string {
	if i, ok := r.columns[name]; ok && i < len(r.cells) {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

// decoration reports whether the row is empty, names units or holds totals.
func (r *row) decoration() bool {
	name := strings.ToLower(r.text(columnType))
	return name == "total" || name == "totals" || name == "sum" ||
		name == "" && !strings.ContainsAny(r.text(columnCPU)+r.text(columnMemory), "0123456789")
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

func (r *row) addTo(types map[string]*InstanceType, notation notation) error {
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
	onDemand, spot := cell(r, columnOnDemand, notation.parsePrice), cell(r, columnSpot, notation.parsePrice)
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
	t.complete(traits{category: r.text(columnCategory), family: r.text(columnFamily), generation: wholeNumber(r.text(columnGeneration)), size: r.text(columnSize)})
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
