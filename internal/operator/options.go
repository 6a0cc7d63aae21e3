package operator

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/operator/consolidations"
	"github.com/belay-sh/belay/internal/operator/liveconfigs"
)

// Options are the operator's flags.
type Options struct {
	MetricsAddress, ProbeAddress string
	LeaderElect                  bool
	Placeholders                 move.PlaceholderOptions
	Consolidations               consolidations.Options
	LiveConfigs                  liveconfigs.Options
	maxMoves                     int
	maxNotReady                  string
}

// AddPlaceholderFlags binds the flags that say how placeholders are made, with these defaults.
func AddPlaceholderFlags(flags *pflag.FlagSet, options *move.PlaceholderOptions, namespace, priorityClass string) {
	flags.StringVar(&options.Namespace, "namespace", namespace, "namespace of the operator's Lease and of the placeholders")
	flags.StringVar(&options.Image, "placeholder-image", "registry.k8s.io/pause:3.10", "image of the placeholders")
	flags.StringVar(&options.PriorityClass, "priority-class", priorityClass, "PriorityClass of the placeholders; it must be negative and never preempt")
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "address that serves /metrics over plain HTTP; 0 turns it off")
	flags.StringVar(&o.ProbeAddress, "health-probe-bind-address", ":8081", "address that serves /healthz and /readyz")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "act only while holding the Lease "+leaseName)
	flags.IntVar(&o.maxMoves, "max-moves", move.DefaultLimits.MaxMoves, "most Moves in flight in the whole cluster")
	flags.StringVar(&o.maxNotReady, "max-not-ready", move.DefaultLimits.MaxNotReady.String(), "number or percentage of nodes that may be not Ready while Moves still start")
	// These defaults are node-rotation-controller's. The chart sets its own.
	AddPlaceholderFlags(flags, &o.Placeholders, "node-rotation-system", "noderotation-placeholder")
	o.Consolidations.AddFlags(flags)
	o.LiveConfigs.AddFlags(flags)
}

func (o *Options) limits() move.Limits {
	return move.Limits{MaxMoves: o.maxMoves, MaxNotReady: intstr.Parse(o.maxNotReady)}
}

// Validate names a flag whose value cannot be used.
func (o *Options) Validate() error {
	limits := o.limits()
	if limits.MaxMoves < 1 {
		return errors.New("--max-moves must be at least 1; to stop all Moves, use belay pause")
	}
	if n, err := intstr.GetScaledValueFromIntOrPercent(&limits.MaxNotReady, 100, true); err != nil || n < 0 {
		return fmt.Errorf("--max-not-ready is %q; give a number such as 3 or a percentage such as 20%%", o.maxNotReady)
	}
	return o.Consolidations.Validate()
}
