// Package source reads Kubernetes objects from files or from a live cluster into a snapshot. It streams, so the
// memory it needs follows the size of the snapshot and not that of the input.
package source

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Limits on input. What exceeds one is refused with a Problem.
const (
	// MaxObjectBytes bounds one object or YAML document, also after its aliases are expanded. A list may be longer.
	MaxObjectBytes = 16 << 20
	// MaxFileBytes bounds one file, after decompression.
	MaxFileBytes = 8 << 30
	// MaxDepth bounds the nesting of lists and maps. It is the limit of both parsers, and of Kubernetes.
	MaxDepth = 10_000
)

// The kinds that commands ask for by name.
const (
	NodePool            snapshot.Kind = "NodePool"
	NodeClaim           snapshot.Kind = "NodeClaim"
	Node                              = snapshot.KindNode
	Pod                 snapshot.Kind = "Pod"
	PDB                 snapshot.Kind = "PodDisruptionBudget"
	Event               snapshot.Kind = "Event"
	RotationPolicy      snapshot.Kind = "RotationPolicy"
	ConsolidationPolicy snapshot.Kind = "ConsolidationPolicy"
	Move                snapshot.Kind = "Move"
	Brake               snapshot.Kind = "Brake"
	LiveConfig          snapshot.Kind = "LiveConfig"
)

// Request says what to read.
type Request struct {
	// Need lists the kinds without which there is no answer. Files must hold one of each, and a cluster must let them
	// be listed.
	Need []snapshot.Kind
	// Also lists the kinds that are read if they are there. Nil means all others.
	Also []snapshot.Kind
	// Expect lists kinds that a cluster may have none of, but that change the answer. Files without any get a notice.
	Expect []snapshot.Kind
	// ReportsViolations says that the caller reports each Manifest's Violations, so that they are not Problems too.
	ReportsViolations bool
	// Archive, if set, receives every object that is read.
	Archive *Archive
}

// AllBut returns every kind that a snapshot takes, except those given.
func AllBut(except ...snapshot.Kind) []snapshot.Kind {
	var kinds []snapshot.Kind
	for _, resource := range snapshot.Kinds {
		if kind := snapshot.Kind(resource.Kind); !slices.Contains(except, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (r *Request) wants(kind snapshot.Kind) bool {
	return r.Also == nil || slices.Contains(r.Need, kind) || slices.Contains(r.Also, kind)
}

// Input is what was read.
type Input struct {
	// Snapshot holds the last definition of each object.
	Snapshot *snapshot.Snapshot
	// Manifests holds every definition of a NodePool, PDB, policy or LiveConfig, in the order of the input.
	Manifests []*Manifest
	Problems  []Problem
	// Missing lists the needed kinds that the input lacks. Each also has a Problem.
	Missing []snapshot.Kind
	// Autoscaled lists the workloads that leave their replicas unset, as those under an autoscaler do.
	Autoscaled map[snapshot.WorkloadKey]bool
	// Taken is when an archive in the input was saved, or zero.
	Taken time.Time

	present map[snapshot.Kind]bool
}

// Has reports whether the input holds objects of the kind, or comes from a cluster in which they were looked for.
func (in *Input) Has(kind snapshot.Kind) bool { return in.present[kind] }

// Incomplete reports whether some of the input could not be read.
func (in *Input) Incomplete() bool {
	return slices.ContainsFunc(in.Problems, func(p Problem) bool { return !p.Notice })
}

// Moment returns the time that the input describes: when its archive was saved, or else now.
func (in *Input) Moment(now time.Time) time.Time {
	if in.Taken.IsZero() {
		return now
	}
	return in.Taken
}

// Position is a place in a file. It is zero for an object of a live cluster, and Line is zero for a whole file.
type Position struct {
	File string
	Line int
}

// String returns file:line, or as much of it as is known.
func (p Position) String() string {
	if p.File == "" || p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is something to say about the input itself.
type Problem struct {
	Position
	Message string
	// Notice is true if nothing that is needed was lost.
	Notice bool
}

// String returns the message behind its position.
func (p Problem) String() string {
	if p.File == "" {
		return p.Message
	}
	return p.Position.String() + ": " + p.Message
}
