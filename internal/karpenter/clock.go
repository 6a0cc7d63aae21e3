package karpenter

import (
	"time"

	"k8s.io/utils/clock"
)

// ClockAt returns a clock that stands still, for the functions of Karpenter's that want one.
func ClockAt(now time.Time) clock.Clock { return stoppedClock{now: now} }

type stoppedClock struct {
	clock.RealClock
	now time.Time
}

func (c stoppedClock) Now() time.Time                  { return c.now }
func (c stoppedClock) Since(t time.Time) time.Duration { return c.now.Sub(t) }
