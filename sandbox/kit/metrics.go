package kit

import (
	"bytes"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape of one operator or more.
type Metrics map[string][]*dto.Metric

// Metrics scrapes the operator.
func (o *Operator) Metrics(t T) Metrics {
	t.Helper()
	body, err := httpGet(t.Context(), o.MetricsAddress, "/metrics")
	must(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	must(t, err)
	metrics := Metrics{}
	for name, family := range families {
		metrics[name] = family.GetMetric()
	}
	return metrics
}

// Metrics scrapes every running operator.
func (e *Env) Metrics(t T) Metrics {
	t.Helper()
	all := Metrics{}
	for _, operator := range e.Operators() {
		for name, series := range operator.Metrics(t) {
			all[name] = append(all[name], series...)
		}
	}
	return all
}

// Sum adds up the series of a metric that have the labels, given as name, value, name, value. A histogram counts its
// observations.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for _, series := range m[name] {
		if hasLabels(series, labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

func hasLabels(series *dto.Metric, labels []string) bool {
	for pair := range slices.Chunk(labels, 2) {
		if !slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == pair[0] && l.GetValue() == pair[1] }) {
			return false
		}
	}
	return true
}
