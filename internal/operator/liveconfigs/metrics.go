package liveconfigs

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

type metrics struct {
	degraded, drifted, pending *prometheus.GaugeVec
	transactions               *prometheus.CounterVec
}

// Collectors returns a fresh set of the controller's metrics, for the reference.
func Collectors() []prometheus.Collector {
	m := newMetrics(nil)
	return []prometheus.Collector{m.degraded, m.drifted, m.pending, m.transactions}
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory, object := promauto.With(registry), []string{"namespace", "name"}
	return &metrics{
		degraded: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "belay_liveconfig_degraded", Help: "1 while a LiveConfig's rollback has failed and its Pods may disagree.",
		}, object),
		drifted: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "belay_liveconfig_drifted_pods", Help: "Pods on which a committed value was changed by hand.",
		}, object),
		pending: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "belay_liveconfig_pending_pods", Help: "Pods that cannot be read, are part-way through a transaction, or have yet to be brought to the committed values.",
		}, object),
		transactions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "belay_liveconfig_transactions_total", Help: "Transactions that reached Committed, RolledBack, ConfigDegraded or Abandoned.",
		}, []string{"namespace", "name", "outcome"}),
	}
}

func (m *metrics) report(c *v1alpha1.LiveConfig, t tally, degraded bool) {
	level := 0.0
	if degraded {
		level = 1
	}
	m.degraded.WithLabelValues(c.Namespace, c.Name).Set(level)
	m.drifted.WithLabelValues(c.Namespace, c.Name).Set(float64(t.drifted))
	m.pending.WithLabelValues(c.Namespace, c.Name).Set(float64(t.pending))
	// Counters start at zero, so that increase() sees the first transaction.
	for _, outcome := range []txn.Phase{txn.Committed, txn.RolledBack, txn.Degraded, txn.Abandoned} {
		m.transactions.WithLabelValues(c.Namespace, c.Name, string(outcome))
	}
}

func (m *metrics) count(c *v1alpha1.LiveConfig, outcome txn.Phase) {
	m.transactions.WithLabelValues(c.Namespace, c.Name, string(outcome)).Inc()
}

func (m *metrics) forget(key types.NamespacedName) {
	labels := prometheus.Labels{"namespace": key.Namespace, "name": key.Name}
	for _, vec := range []*prometheus.MetricVec{m.degraded.MetricVec, m.drifted.MetricVec, m.pending.MetricVec, m.transactions.MetricVec} {
		vec.DeletePartialMatch(labels)
	}
}
