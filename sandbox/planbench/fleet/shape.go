package fleet

// Shape describes a family of fleets. A seed picks one of them. Lists are drawn from evenly, so repeats add weight.
type Shape struct {
	pools  []poolShape
	budget string
	// A fleet grows until it has this many workloads or nodes, whichever is set.
	workloads, nodes int
	// It then shrinks to this many Pods, or else to this percentage of its peak.
	pods, keepPercent int

	replicas, workloadsPerWave []int
	milliCPU, maxNodeCPUs      []int64
	protectedPerMille          int
}

type poolShape struct {
	name, arch string
	// families limits the pool to five sizes of these families. Without any it may use the whole catalog.
	families    []string
	share       int
	gibPerCPU   []int64
	constraints []constraint
}

var (
	intel    = []string{"c7i", "m7i", "r7i"}
	graviton = []string{"c7g", "m7g", "r7g"}

	lean  = []int64{1, 2, 2, 4}
	heavy = []int64{4, 4, 8}

	stateless = []constraint{anywhere, anywhere, anywhere, anywhere, anywhere, zoneSpread, zoneSpread, zoneSpread, onePerNode, oneZone}
	stateful  = []constraint{anywhere, anywhere, zoneSpread, oneZone, zonalVolumes, zonalVolumes, zonalVolumes, zonalVolumes}
)

// Typical is 40 workloads in three dedicated pools and three zones, with spreads, anti-affinity and zonal volumes.
// The benchmark uses the seeds 1 to 20.
func Typical() Shape {
	return Shape{
		pools:  []poolShape{{"api", "arm64", graviton, 9, lean, stateless}, {"web", "amd64", intel, 7, lean, stateless}, {"data", "amd64", intel, 4, heavy, stateful}},
		budget: "100%", workloads: 40, keepPercent: 70,
		replicas: []int{2, 2, 3, 3, 4, 4, 6, 8, 12, 15}, workloadsPerWave: []int{1, 2, 3, 4},
		milliCPU: []int64{100, 250, 250, 500, 500, 500, 1000, 1500, 2000, 3000, 4000}, maxNodeCPUs: []int64{31},
	}
}

// Tiny has at most 14 Pods to place and no topology spread, so that Optimum can try every layout.
func Tiny() Shape {
	constraints := []constraint{anywhere, anywhere, anywhere, onePerNode, oneZone, zonalVolumes}
	return Shape{
		pools:  []poolShape{{"api", "arm64", graviton, 1, lean, constraints}, {"web", "amd64", intel, 3, []int64{1, 2, 4, 8}, constraints}},
		budget: "100%", workloads: 6, keepPercent: 78,
		replicas: []int{1, 2, 3, 3}, workloadsPerWave: []int{1, 1, 2},
		milliCPU: []int64{250, 500, 1000, 1500, 2000, 2500, 3000, 4000}, maxNodeCPUs: []int64{4, 7, 15},
	}
}

// Large has exactly that many nodes and 30 Pods for each, in six pools that may use the whole catalog and have
// Karpenter's default budget. The benchmark uses the seed 1.
func Large(nodes int) Shape {
	return Shape{
		pools: []poolShape{
			{"api", "arm64", nil, 6, lean, stateless}, {"web", "amd64", nil, 5, lean, stateless}, {"data", "amd64", nil, 2, heavy, stateful},
			{"workers", "amd64", nil, 4, lean, stateless}, {"cache", "arm64", nil, 1, heavy, stateful}, {"tools", "amd64", nil, 2, lean, stateless},
		},
		budget: "10%", nodes: nodes, pods: 30 * nodes,
		replicas: []int{2, 3, 3, 4, 6, 8, 12, 16, 24, 40, 60}, workloadsPerWave: []int{80, 120, 160},
		milliCPU: []int64{50, 100, 100, 100, 200, 250, 250, 500, 500, 1000, 2000}, maxNodeCPUs: []int64{15, 15, 31, 31},
		protectedPerMille: 3,
	}
}
