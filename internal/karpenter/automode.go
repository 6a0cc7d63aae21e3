package karpenter

import "time"

// What EKS Auto Mode, which runs Karpenter for its users, does differently.
const (
	// AutoModeGroup is the group of its NodeClass.
	AutoModeGroup = "eks.amazonaws.com"
	// AutoModeExpireAfter is its default for a pool's expireAfter.
	AutoModeExpireAfter = "336h"
	// AutoModeGrace is the terminationGracePeriod of a node whose pool sets none.
	AutoModeGrace = 24 * time.Hour
	// AutoModeLifetime is the longest that it lets a node live.
	AutoModeLifetime = 21 * 24 * time.Hour
)
