package operator

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/belay-sh/belay/internal/operator/control"
	"github.com/belay-sh/belay/internal/operator/rotations"
)

const standbyPoll = 2 * time.Second

// standby keeps Belay from acting while node-rotation-controller does.
type standby struct {
	env   control.Env
	gauge prometheus.Gauge
	// clear is false until the first look, so that nothing acts before it.
	clear atomic.Bool
	said  string
}

func newStandbyGauge() prometheus.Gauge {
	return prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "belay_standing_by", Help: "1 while Belay does nothing because node-rotation-controller holds its Lease.",
	})
}

func newStandby(env control.Env) *standby { return &standby{env: env, gauge: newStandbyGauge()} }

func (s *standby) active() bool { return !s.clear.Load() }

// Start looks for the other controller until the context ends.
func (s *standby) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, s.look, standbyPoll)
	return nil
}

func (s *standby) look(ctx context.Context) {
	holder, err := rotations.Predecessor(ctx, s.env.Client, time.Now())
	if err != nil {
		if ctx.Err() == nil {
			s.env.Log.Error(err, "Cannot tell whether node-rotation-controller is running")
		}
		return
	}
	s.clear.Store(holder == "")
	if holder != s.said {
		s.env.Log.Info(cmp.Or(holder, "node-rotation-controller has stopped; Belay takes over"))
		s.said = holder
	}
	if holder == "" {
		s.gauge.Set(0)
		return
	}
	s.gauge.Set(1)
	// The policies' status is the other controller's to write meanwhile.
	for _, policy := range s.env.Store.Snapshot().RotationPolicies {
		s.env.Events.Emit(control.Event{Regarding: policy.DeepCopy(), Warning: true, Reason: "StandingBy", Action: "ResolvePolicy", Message: holder})
	}
}
