package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

const metricsIntroduction = `# Metrics

The operator serves these at ` + "`/metrics`" + `, beside the usual ones of Go and controller-runtime. Only the leader's tell the state
of the cluster, and a counter starts again at a change of leader. [The runbook](../runbook.md) explains the alerts on them.
`

// A Desc shows its parts only in its text.
var descText = regexp.MustCompile(`^Desc\{fqName: "(\w+)", help: (".*"), constLabels: \{\}, variableLabels: \{(.*)\}\}$`)

func metricsPage(collectors []prometheus.Collector) (string, error) {
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		for _, collector := range collectors {
			collector.Describe(descs)
		}
	}()
	var rows [][]string
	for desc := range descs {
		parts := descText.FindStringSubmatch(desc.String())
		if parts == nil {
			return "", fmt.Errorf("cannot read %s", desc)
		}
		help, err := strconv.Unquote(parts[2])
		if err != nil {
			return "", fmt.Errorf("cannot read %s: %w", desc, err)
		}
		rows = append(rows, []string{code(parts[1]), metricType(parts[1]), code(strings.Split(parts[3], ",")...), prose(help)})
	}
	slices.SortFunc(rows, slices.Compare)
	return metricsIntroduction + table([]string{"Metric", "Type", "Labels", "Meaning"}, rows), nil
}

// metricType goes by the name, since a Desc has no type. An end-to-end test holds the result against a real scrape.
func metricType(name string) string {
	switch {
	case strings.HasSuffix(name, "_total"):
		return "counter"
	case strings.HasSuffix(name, "_duration_seconds"):
		return "histogram"
	}
	return "gauge"
}
