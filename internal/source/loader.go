package source

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

const (
	// batchBytes is about how much text a worker takes at once.
	batchBytes = 256 << 10
	// maxProblemsPerFile keeps a list with one fault in every item from flooding the terminal.
	maxProblemsPerFile = 20
)

// loader decodes batches side by side and stores their objects in the order of the input.
type loader struct {
	request Request
	queue   chan chan *batch
	drained chan struct{}
	// spare holds buffers for reuse. Without it, they would be half of the garbage.
	spare chan []byte

	// The fields below belong to the draining goroutine until drained closes.
	store    *snapshot.Store
	input    Input
	present  map[snapshot.Kind]bool
	defined  map[string]*Manifest
	problems map[string]int
}

// batch is the outcome of decoding one stretch of one file.
type batch struct {
	request *Request
	file    string

	objects  []decoded
	problems []Problem
	// present also holds kinds that were looked for in a cluster and had no objects.
	present []snapshot.Kind
	taken   time.Time
}

// decoded has an object, a manifest or both.
type decoded struct {
	object   snapshot.Object
	manifest *Manifest
}

func newLoader(request Request) *loader {
	l := &loader{
		request: request, queue: make(chan chan *batch, runtime.GOMAXPROCS(0)+1), drained: make(chan struct{}),
		store: snapshot.NewStore(), present: map[snapshot.Kind]bool{}, defined: map[string]*Manifest{}, problems: map[string]int{},
	}
	l.spare = make(chan []byte, cap(l.queue)+2)
	l.input.Autoscaled = map[snapshot.WorkloadKey]bool{}
	go func() {
		defer close(l.drained)
		for pending := range l.queue {
			l.merge(<-pending)
		}
	}()
	return l
}

// submit runs decode in the background. It waits while the queue is full, which bounds the memory in use.
func (l *loader) submit(file string, decode func(*batch)) {
	pending := make(chan *batch, 1)
	l.queue <- pending
	go func() {
		b := &batch{request: &l.request, file: file}
		decode(b)
		pending <- b
	}()
}

func (l *loader) buffer() []byte {
	select {
	case text := <-l.spare:
		return text[:0]
	default:
		return make([]byte, 0, batchBytes)
	}
}

func (l *loader) recycle(text []byte) {
	if cap(text) == batchBytes {
		select {
		case l.spare <- text:
		default:
		}
	}
}

func (l *loader) report(problem Problem) {
	l.submit(problem.File, func(b *batch) { b.problems = append(b.problems, problem) })
}

func (b *batch) failf(line int, format string, args ...any) {
	b.problems = append(b.problems, Problem{Position: Position{b.file, line}, Message: fmt.Sprintf(format, args...)})
}

func (l *loader) merge(b *batch) {
	for _, problem := range b.problems {
		l.note(problem)
	}
	for _, kind := range b.present {
		l.present[kind] = true
	}
	if !b.taken.IsZero() {
		l.input.Taken = b.taken
	}
	for _, d := range b.objects {
		if d.manifest != nil {
			l.define(d.manifest)
		}
		if d.object == nil {
			continue
		}
		l.present[kindOf(d.object)] = true
		if leavesReplicasUnset(d.object) {
			owner := snapshot.Owner{Kind: kindOf(d.object), Name: d.object.GetName()}
			l.input.Autoscaled[snapshot.WorkloadKey{Namespace: d.object.GetNamespace(), Owner: owner}] = true
		}
		l.store.Put(d.object)
		if l.request.Archive != nil {
			l.request.Archive.add(d)
		}
	}
}

func leavesReplicasUnset(object snapshot.Object) bool {
	switch workload := object.(type) {
	case *appsv1.Deployment:
		return workload.Spec.Replicas == nil
	case *appsv1.StatefulSet:
		return workload.Spec.Replicas == nil
	}
	return false
}

func kindOf(object snapshot.Object) snapshot.Kind {
	return snapshot.Kind(reflect.TypeOf(object).Elem().Name())
}

func (l *loader) define(m *Manifest) {
	l.input.Manifests = append(l.input.Manifests, m)
	l.present[m.Kind] = l.present[m.Kind] || l.request.ReportsViolations
	if earlier := l.defined[m.ID()]; earlier != nil && m.Object != nil && !l.request.ReportsViolations {
		l.note(Problem{Position: m.Position, Notice: true, Message: fmt.Sprintf("%s replaces the one at %s", m.ID(), earlier.Position)})
	}
	if m.Object != nil {
		// Of two definitions the later wins, whatever version of a live object it was copied from.
		if l.defined[m.ID()] != nil {
			l.store.Delete(m.Object)
		}
		l.defined[m.ID()] = m
	}
}

func (l *loader) note(problem Problem) {
	if !problem.Notice {
		l.problems[problem.File]++
		switch count := l.problems[problem.File]; {
		case count == maxProblemsPerFile+1:
			problem = Problem{Position: Position{File: problem.File}, Message: "further problems are not shown"}
		case count > maxProblemsPerFile:
			return
		}
	}
	l.input.Problems = append(l.input.Problems, problem)
}

func (l *loader) finish() *Input {
	close(l.queue)
	<-l.drained
	l.input.Snapshot, l.input.present = l.store.Snapshot(), l.present
	l.input.Missing = slices.DeleteFunc(slices.Clone(l.request.Need), func(kind snapshot.Kind) bool { return l.present[kind] })
	format := `the input has no %s; add a file that holds them, such as one from "belay snapshot"`
	if l.input.Incomplete() {
		format = "the part of the input that could be read has no %s"
	}
	for _, kind := range l.input.Missing {
		l.input.Problems = append(l.input.Problems, Problem{Message: fmt.Sprintf(format, kind)})
	}
	if l.request.Archive != nil {
		l.request.Archive.cover(l.present, l.input.Taken)
	}
	return &l.input
}
