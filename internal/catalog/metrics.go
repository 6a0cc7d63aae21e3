package catalog

import (
	"bytes"
	"fmt"
	"math"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	metricPrefix    = "karpenter_cloudprovider_instance_type_"
	metricPrice     = metricPrefix + "offering_price_estimate"
	metricAvailable = metricPrefix + "offering_available"
	metricCPU       = metricPrefix + "cpu_cores"
	metricMemory    = metricPrefix + "memory_bytes"
)

func isMetrics(text []byte) bool {
	for line := range bytes.Lines(text) {
		for _, start := range []string{"karpenter_", "# HELP ", "# TYPE "} {
			if bytes.HasPrefix(bytes.TrimSpace(line), []byte(start)) {
				return true
			}
		}
	}
	return false
}

// seriesKey has no zone and no capacity type for the metrics of a type's size.
type seriesKey struct{ instanceType, zone, capacityType string }

type sample struct {
	seriesKey
	value float64
}

func parseMetrics(text []byte) (*Catalog, error) {
	samples, err := samplesOf(text)
	if err != nil {
		return nil, fmt.Errorf("it is not valid Prometheus text: %w", err)
	}
	for _, name := range []string{metricPrice, metricCPU, metricMemory} {
		if len(samples[name]) == 0 {
			return nil, fmt.Errorf("these metrics lack %s; only the leading replica of Karpenter's AWS provider exports it, so scrape that one or use a CSV file", name)
		}
	}
	memory, available := byKey(samples[metricMemory]), byKey(samples[metricAvailable])
	types := map[string]*InstanceType{}
	for _, cpu := range samples[metricCPU] {
		// A type of unknown size still tells what its nodes cost, but nothing fits on it.
		t := &InstanceType{Name: cpu.instanceType, OperatingSystems: []string{linux}}
		if size := memory[cpu.seriesKey]; cpu.value > 0 && cpu.value <= maxCount && size >= minMemory && size <= maxMemory {
			t.Capacity = snapshot.Resources{MilliCPU: int64(math.Round(cpu.value * 1000)), Memory: int64(size)}
		}
		t.complete(traits{})
		types[t.Name] = t
	}
	for _, price := range samples[metricPrice] {
		t := types[price.instanceType]
		if t == nil || !validPrice(price.value) {
			continue
		}
		flag, stated := available[price.seriesKey]
		if err := t.offer(Offering{Zone: price.zone, CapacityType: price.capacityType, Price: price.value, Unavailable: stated && flag != 1}); err != nil {
			return nil, err
		}
	}
	return catalogOf(types), nil
}

// samplesOf blanks every other line before parsing: they are most of the text, and line numbers stay right.
func samplesOf(text []byte) (map[string][]sample, error) {
	var kept bytes.Buffer
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); bytes.HasPrefix(line, []byte(metricPrefix)) {
			kept.Write(line)
		}
		kept.WriteByte('\n')
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err != nil {
		return nil, err
	}
	samples := map[string][]sample{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			s := sample{value: metric.GetUntyped().GetValue()}
			for _, label := range metric.GetLabel() {
				switch label.GetName() {
				case "instance_type":
					s.instanceType = label.GetValue()
				case "zone":
					s.zone = label.GetValue()
				case "capacity_type":
					s.capacityType = label.GetValue()
				}
			}
			if s.instanceType != "" {
				samples[name] = append(samples[name], s)
			}
		}
	}
	return samples, nil
}

func byKey(samples []sample) map[seriesKey]float64 {
	values := make(map[seriesKey]float64, len(samples))
	for _, s := range samples {
		values[s.seriesKey] = s.value
	}
	return values
}
