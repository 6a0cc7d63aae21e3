package consolidations

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/savings"
)

var (
	savingAvailable = prometheus.NewDesc("belay_consolidation_saving_available_per_hour",
		"What the current plan would take off the pool's hourly cost. Absent while prices are not known.", []string{"nodepool"}, nil)
	savingRealised = prometheus.NewDesc("belay_consolidation_saving_realised_per_hour",
		"What the Moves of the pool's ConsolidationPolicy have taken off its hourly cost, added up.", []string{"nodepool"}, nil)
	fallbackNodes = prometheus.NewDesc("belay_consolidation_fallback_nodes",
		"Nodes of the pool whose Pods a pool of higher weight could host.", []string{"nodepool"}, nil)
	poolStopped = prometheus.NewDesc("belay_consolidation_stopped",
		"1 while consolidation of the pool needs a person. The reason is Invalid, Conflict, Loop or SuccessorsNotReady.", []string{"nodepool", "reason"}, nil)
	catalogStale = prometheus.NewDesc("belay_catalog_stale",
		"1 while the catalog is unreadable or stale, so that only deletes are planned. Absent without --catalog.", nil, nil)
	catalogRead = prometheus.NewDesc("belay_catalog_last_success_timestamp_seconds",
		"When the catalog was last read.", nil, nil)
)

var stopReasons = []v1alpha1.StopReason{v1alpha1.StopInvalid, v1alpha1.StopConflict, v1alpha1.StopLoop, v1alpha1.StopSuccessorsNotReady}

// metrics shows the last pass, so the series of a pool that is no longer governed go away by themselves.
type metrics struct {
	feed      *feed
	planning  prometheus.Histogram
	decisions atomic.Pointer[[]savings.Decision]
}

// NewCollector returns the controller's metrics without a controller behind them, for the reference to describe.
func NewCollector() prometheus.Collector { return newMetrics(nil) }

func newMetrics(feed *feed) *metrics {
	return &metrics{feed: feed, planning: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "belay_consolidation_plan_duration_seconds", Help: "How long it took to plan for all ConsolidationPolicies.",
		Buckets: prometheus.ExponentialBuckets(0.01, 4, 8),
	})}
}

func (m *metrics) publish(decisions []savings.Decision) { m.decisions.Store(&decisions) }

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	m.planning.Describe(out)
	for _, desc := range []*prometheus.Desc{savingAvailable, savingRealised, fallbackNodes, poolStopped, catalogStale, catalogRead} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. A replica that does not lead has no gauges.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.planning.Collect(out)
	decisions := m.decisions.Load()
	if decisions == nil {
		return
	}
	if reading := m.feed.reading.Load(); reading.Source != "" {
		out <- gauge(catalogStale, flag(m.feed.prices(time.Now()).State != savings.PricesCurrent))
		if reading.Catalog != nil {
			out <- gauge(catalogRead, float64(reading.At.Unix()))
		}
	}
	// Policies that tie both list the pool.
	seen := map[string]bool{}
	for _, decision := range *decisions {
		for _, pool := range decision.Status.Pools {
			if !seen[pool.Name] {
				seen[pool.Name] = true
				collectPool(out, pool, decision.Stopped[pool.Name])
			}
		}
	}
}

func collectPool(out chan<- prometheus.Metric, pool v1alpha1.ConsolidationPoolStatus, stopped v1alpha1.StopReason) {
	if amount, known := savings.ParseAmount(pool.SavingAvailable); known {
		out <- gauge(savingAvailable, amount, pool.Name)
	}
	if amount, known := savings.ParseAmount(pool.SavingRealised); known {
		out <- gauge(savingRealised, amount, pool.Name)
	}
	out <- gauge(fallbackNodes, float64(pool.FallbackNodes), pool.Name)
	for _, reason := range stopReasons {
		out <- gauge(poolStopped, flag(reason == stopped), pool.Name, string(reason))
	}
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
