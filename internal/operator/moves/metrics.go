package moves

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
)

var (
	openPhases = []v1alpha1.MovePhase{
		v1alpha1.MoveProposed, v1alpha1.MovePending, v1alpha1.MoveReserving, v1alpha1.MoveHandingOver, v1alpha1.MoveRetiring, v1alpha1.MoveRollingBack,
	}
	reasons = []v1alpha1.MoveReason{
		v1alpha1.ReasonExpiry, v1alpha1.ReasonDrift, v1alpha1.ReasonConsolidation, v1alpha1.ReasonReturn, v1alpha1.ReasonManual,
	}
	outcomes = map[v1alpha1.MovePhase]string{v1alpha1.MoveSucceeded: "success", v1alpha1.MoveRolledBack: "failure", v1alpha1.MoveExpired: "expired"}
)

// Metrics are the Move controller's metrics.
type Metrics struct {
	open      *prometheus.GaugeVec
	completed *prometheus.CounterVec
	brake     prometheus.Gauge
}

// NewMetrics returns the metrics, not yet registered.
func NewMetrics() *Metrics {
	m := &Metrics{
		open: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "belay_moves", Help: "Moves that have not finished, by phase."}, []string{"phase"}),
		completed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "belay_moves_completed_total", Help: "Moves that have finished, by reason and outcome (success, failure or expired).",
		}, []string{"reason", "outcome"}),
		brake: prometheus.NewGauge(prometheus.GaugeOpts{Name: "belay_brake_on", Help: "1 while a Brake stops all evictions."}),
	}
	// increase() misses the first step of a counter that does not start at zero.
	for _, reason := range reasons {
		for _, outcome := range outcomes {
			m.completed.WithLabelValues(string(reason), outcome)
		}
	}
	return m
}

// Collectors returns what has to be registered.
func (m *Metrics) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.open, m.completed, m.brake}
}

func (m *Metrics) observe(snap *snapshot.Snapshot) {
	counts := map[v1alpha1.MovePhase]float64{}
	for _, move := range snap.Moves {
		counts[move.Status.Phase]++
	}
	for _, phase := range openPhases {
		m.open.WithLabelValues(string(phase)).Set(counts[phase])
	}
	m.brake.Set(float64(min(1, len(snap.Brakes))))
}

func (m *Metrics) finished(move *v1alpha1.Move) {
	m.completed.WithLabelValues(string(move.Spec.Reason), outcomes[move.Status.Phase]).Inc()
}
