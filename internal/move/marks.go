package move

import (
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
)

// nodeMarks is what a Move wants on one node.
type nodeMarks struct {
	// locked makes the node this Move's, and protects it from Karpenter.
	locked bool
	// cordoned needs locked.
	cordoned bool
	fenced   bool
	// checks must pass before the marks are written.
	checks Sequence
}

// mark adds to what the Move wants on a node, and reports whether the node's lock and cordon are already so.
func (s *stepper) mark(name string, more nodeMarks) bool {
	marks := s.marks[name]
	marks.locked, marks.cordoned, marks.fenced = marks.locked || more.locked, marks.cordoned || more.cordoned, marks.fenced || more.fenced
	marks.checks = append(marks.checks, more.checks...)
	s.marks[name] = marks
	node := s.Snap.Node(name)
	return node != nil && (!more.locked || node.Move() == s.move.Name && karpenter.Protected(node)) && (!more.cordoned || node.Cordoned)
}

func (s *stepper) tidyMarks() []Sequence {
	var effects []Sequence
	fence := fenceLabel(s.move)
	for _, node := range s.Snap.Nodes {
		marks, wanted := s.marks[node.Name]
		if !wanted && node.Move() != s.move.Name && !node.Labels.Has(fence) {
			continue
		}
		edit := MarkNode{Node: node, Labels: Edits{}, Annotations: Edits{}}
		switch {
		case marks.locked && (node.Move() == "" || node.Move() == s.move.Name):
			edit.lock(s.move.Name, s.status.Nodes[0].NodeClaim, marks.cordoned)
		case node.Move() == s.move.Name:
			edit.unlock()
		}
		if marks.fenced && !node.Labels.Has(fence) {
			edit.Labels[fence] = ptr.To("true")
		} else if !marks.fenced && node.Labels.Has(fence) {
			edit.Labels[fence] = nil
		}
		if !edit.empty() {
			effects = append(effects, append(marks.checks, edit))
		}
	}
	return effects
}

func (m *MarkNode) empty() bool { return m.Cordon == nil && len(m.Labels)+len(m.Annotations) == 0 }

func (m *MarkNode) annotate(key, value string) {
	if m.Node.Annotations[key] != value {
		m.Annotations[key] = &value
	}
}

func (m *MarkNode) remove(keys ...string) {
	for _, key := range keys {
		if _, there := m.Node.Annotations[key]; there {
			m.Annotations[key] = nil
		}
	}
}

// lock notes which of the protection and the cordon are the Move's doing, in the write that makes them, so that a
// person's own are never removed.
func (m *MarkNode) lock(move, claim string, cordon bool) {
	m.annotate(v1alpha1.MoveAnnotation, move)
	m.annotate(rotationv1.SurgeForKey, claim)
	if !karpenter.Protected(m.Node) {
		m.annotate(karpv1.DoNotDisruptAnnotationKey, "true")
		m.annotate(rotationv1.DoNotDisruptOwnedAnnotation, "true")
	}
	if !cordon {
		m.uncordon()
	} else if !m.Node.Cordoned {
		m.Cordon = ptr.To(true)
		m.annotate(rotationv1.CordonedAnnotation, "true")
	}
}

func (m *MarkNode) unlock() {
	m.uncordon()
	if m.Node.Annotations[rotationv1.DoNotDisruptOwnedAnnotation] == "true" {
		m.remove(karpv1.DoNotDisruptAnnotationKey)
	}
	m.remove(v1alpha1.MoveAnnotation, rotationv1.SurgeForKey, rotationv1.DoNotDisruptOwnedAnnotation)
}

func (m *MarkNode) uncordon() {
	if m.Node.Annotations[rotationv1.CordonedAnnotation] == "true" && m.Node.Cordoned {
		m.Cordon = ptr.To(false)
	}
	m.remove(rotationv1.CordonedAnnotation)
}

// Unlock returns the edit that takes a Move's lock off a node, with the protection and the cordon if a Move made them.
func Unlock(node *snapshot.Node) MarkNode {
	edit := MarkNode{Node: node, Labels: Edits{}, Annotations: Edits{}}
	edit.unlock()
	return edit
}

// tidy reports whether nothing of the Move's is left beyond what this step wants. A placeholder that only someone's
// finalizer keeps is not waited for.
func (s *stepper) tidy() bool {
	for _, pod := range s.placeholders {
		if !pod.Terminating() {
			return false
		}
	}
	return len(s.out.Effects) == 0 && len(s.tidyMarks()) == 0
}
