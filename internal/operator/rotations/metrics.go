package rotations

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/window"
)

const (
	metricPrefix = "noderotation_"
	poolLabel    = "nodepool"
)

type gauge struct {
	desc *prometheus.Desc
	read func(v view, now time.Time) float64
}

func newGauge(name, help string, read func(view, time.Time) float64) gauge {
	return gauge{prometheus.NewDesc(metricPrefix+name, help, []string{poolLabel}, nil), read}
}

// conflictGauge is the only gauge of a pool that has no usable policy.
var conflictGauge = newGauge("policy_conflict", "1 while a tie between policies, or an invalid policy, stops rotation in the pool.",
	func(v view, _ time.Time) float64 { return oneIf(v.Policy == nil) })

var gauges = []gauge{
	conflictGauge,
	newGauge("candidates", "Nodes that are due and wait for their turn.",
		func(v view, now time.Time) float64 { return float64(v.Candidates(now)) }),
	newGauge("in_progress", "Rotations under way.",
		func(v view, _ time.Time) float64 { return float64(len(v.Moves)) }),
	newGauge("window_active", "1 inside a maintenance window, outside the exclusions.",
		func(v view, now time.Time) float64 { return oneIf(v.Window(now).Contains(now)) }),
	newGauge("window_period_seconds", "The longest time from one window's opening to the next in an ordinary week.",
		func(v view, _ time.Time) float64 { return v.Cadence.Period.Seconds() }),
	newGauge("freeze_until_timestamp", "When the pool's freeze ends, in Unix seconds; 0 with no freeze, +Inf with one that cannot be read.", freezeUntil),
	newGauge("age_threshold_seconds", "The age at which the pool's new nodes become due.",
		func(v view, _ time.Time) float64 { return v.Lead.Age.Seconds() }),
	newGauge("rotation_chances", "Windows that a node is sure to get between becoming due and expiring.",
		func(v view, _ time.Time) float64 { return float64(v.Lead.Chances) }),
	newGauge("throughput_capacity", "Rotations that can start in the shortest window.",
		func(v view, _ time.Time) float64 { return float64(v.StartsIn(v.Cadence.Shortest)) }),
	newGauge("t_rot_bound_seconds", "The time that the lead allows for one rotation: readyTimeout, the grace period and two minutes.",
		func(v view, _ time.Time) float64 { return v.Lead.Bound.Seconds() }),
	newGauge("t_rot_estimate_seconds", "The usual time of one rotation: provisioningEstimate plus drainEstimate.",
		func(v view, _ time.Time) float64 { return v.Lead.Estimate().Seconds() }),
	newGauge("short_lead_nodes", "Nodes whose own expireAfter is too short for minRotationChances windows.",
		func(v view, _ time.Time) float64 {
			return countOf(v.Nodes, func(n *rotation.Node) bool { return n.Lead.Short() })
		}),
	newGauge("retry_count", "The most failed rotations of any one node in the pool.", worstRetries),
	newGauge("drain_stuck", "1 while a drain has outlasted the grace period by two minutes, or an hour if the pool has none.", drainStuck),
	newGauge("halted", "1 while the pool is halted because Pods did not become Ready on a new node.",
		func(v view, _ time.Time) float64 { _, halted := rotation.Halt(v.NodePool); return oneIf(halted) }),
	newGauge("blocked_nodes", "Due nodes that cannot be moved now.",
		func(v view, now time.Time) float64 {
			return countOf(v.blocked, func(b rotation.Blocked) bool { return b.Node.IsDue(now) })
		}),
	newGauge("blocked_near_expiry", "Nodes that cannot be moved now, and whose last window is the next one, is less than a day away, or has begun.",
		func(v view, now time.Time) float64 {
			return countOf(v.blocked, func(b rotation.Blocked) bool { return v.NearExpiry(b.Node, now) })
		}),
}

// Metrics collects the noderotation_ metrics. Only the leader has any.
type Metrics struct {
	completed, forceful *prometheus.CounterVec
	duration            *prometheus.HistogramVec

	mu sync.Mutex
	// readings is replaced whole, so that a scrape never sees half a pass.
	readings []prometheus.Metric
	pools    []string
}

// NewMetrics returns the collector, with no series yet.
func NewMetrics() *Metrics {
	return &Metrics{
		completed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "completed_total", Help: "Rotations that have ended, by outcome: success, failure or expired.",
		}, []string{poolLabel, "outcome"}),
		forceful: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "forceful_fallback_total", Help: "Rotations begun without holding room for the Pods.",
		}, []string{poolLabel}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricPrefix + "duration_seconds", Help: "How long each phase of a rotation took: surge_wait or drain.",
			Buckets: prometheus.ExponentialBuckets(30, 2, 10),
		}, []string{poolLabel, "phase"}),
	}
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	m.completed.Describe(descs)
	m.forceful.Describe(descs)
	m.duration.Describe(descs)
	for _, gauge := range gauges {
		descs <- gauge.desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.completed.Collect(metrics)
	m.forceful.Collect(metrics)
	m.duration.Collect(metrics)
	m.mu.Lock()
	readings := m.readings
	m.mu.Unlock()
	for _, reading := range readings {
		metrics <- reading
	}
}

// show makes the gauges describe these pools and no others.
func (m *Metrics) show(views []view, now time.Time) {
	var readings []prometheus.Metric
	for _, view := range views {
		for _, gauge := range gauges {
			if view.Policy != nil || gauge.desc == conflictGauge.desc {
				readings = append(readings, prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, gauge.read(view, now), view.Name()))
			}
		}
		// A counter must be there at zero for increase() to see its first step.
		m.forceful.WithLabelValues(view.Name())
		for _, outcome := range []rotation.Outcome{rotation.Success, rotation.Failure, rotation.Expired} {
			m.completed.WithLabelValues(view.Name(), string(outcome))
		}
		if !slices.Contains(m.pools, view.Name()) {
			m.pools = append(m.pools, view.Name())
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readings = readings
}

// forget drops the counters of pools that no longer exist.
func (m *Metrics) forget(exists func(pool string) bool) {
	m.pools = slices.DeleteFunc(m.pools, func(pool string) bool {
		if exists(pool) {
			return false
		}
		labels := prometheus.Labels{poolLabel: pool}
		m.completed.DeletePartialMatch(labels)
		m.forceful.DeletePartialMatch(labels)
		m.duration.DeletePartialMatch(labels)
		return true
	})
}

func (m *Metrics) count(move *v1alpha1.Move) {
	pool, outcome := rotation.PoolName(move), rotation.OutcomeOf(move)
	if outcome == "" {
		return
	}
	m.completed.WithLabelValues(pool, string(outcome)).Inc()
	if wait, waited := surgeWait(move); waited {
		m.duration.WithLabelValues(pool, "surge_wait").Observe(wait.Seconds())
	}
	if since := drainingSince(move); outcome == rotation.Success && since != nil && move.Status.FinishedAt != nil {
		m.duration.WithLabelValues(pool, "drain").Observe(move.Status.FinishedAt.Sub(since.Time).Seconds())
	}
}

func freezeUntil(v view, now time.Time) float64 {
	switch freeze := window.Freeze(v.NodePool.Annotations, now); {
	case freeze.Unreadable:
		return math.Inf(1)
	case freeze.Active:
		return float64(freeze.Until.Unix())
	}
	return 0
}

func worstRetries(v view, _ time.Time) float64 {
	worst := 0
	for _, node := range v.Nodes {
		worst = max(worst, node.Failures)
	}
	return float64(worst)
}

func drainStuck(v view, now time.Time) float64 {
	// Karpenter's drain can outlast the Move that began it.
	if !v.DrainingSince.IsZero() && now.Sub(v.DrainingSince) > v.Lead.DrainLimit() {
		return 1
	}
	return oneIf(slices.ContainsFunc(v.Moves, func(move *v1alpha1.Move) bool {
		since := drainingSince(move)
		return since != nil && move.Status.Phase.InFlight() && !move.Status.Held && now.Sub(since.Time) > v.Lead.DrainLimit()
	}))
}

func countOf[T any](items []T, matches func(T) bool) float64 {
	total := 0.0
	for _, item := range items {
		total += oneIf(matches(item))
	}
	return total
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
