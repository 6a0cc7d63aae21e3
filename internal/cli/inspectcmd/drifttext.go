package inspectcmd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

// mostOwners bounds the list of affected workloads.
const mostOwners = 20

func printPreviews(w io.Writer, in *source.Input, previews []poolPreview, now time.Time) error {
	out := term.New(w)
	for _, p := range previews {
		title := term.Strong.Of("NodePool " + p.edited.Name)
		switch {
		case p.isNew:
			out.Linef("%s is new, so it has no nodes to replace.", title)
		case len(p.Drifted) == 0:
			out.Linef("%s: this edit replaces %s of %s.", title, term.Good.Of("none"), count(p.Claims, "node"))
		default:
			out.Linef("%s: this edit replaces %s of %s.", title, term.Warn.Of(strconv.Itoa(len(p.Drifted))), count(p.Claims, "node"))
			if already := len(slices.DeleteFunc(slices.Clone(p.Drifted), func(d karpenter.DriftedClaim) bool { return !d.Already })); already > 0 {
				out.Linef("  That includes %s drifted already, without it.", count(already, "node"))
			}
			printDrifted(out, in.Snapshot, p, now)
			printOwners(out, p)
			paragraph(out, "Pace: "+pace(in.Snapshot, p, now))
		}
		if p.Restored > 0 {
			out.Linef("  It ends the drift of %s.", count(p.Restored, "node"))
		}
		if p.Otherwise > 0 {
			out.Linef("  The cloud provider has marked %s Drifted, with or without it.", count(p.Otherwise, "other node"))
		}
		out.Linef("")
	}
	printCaveats(w, in, previews)
	return out.Err()
}

func printCaveats(w io.Writer, in *source.Input, previews []poolPreview) {
	out := term.New(w)
	for _, p := range previews {
		if p.ForeignHash {
			out.Linef("The hash on NodePool %s is not the one that Belay computes: its Karpenter is another version, or has not caught up.", p.edited.Name)
			out.Linef("This preview compares the two templates instead.")
		}
	}
	if !in.Has(source.Node) {
		out.Linef("The input has no Nodes, so the names are those of NodeClaims, and no Pods are counted.")
	} else if !in.Has(source.Pod) {
		out.Linef("The input has no Pods, so none are counted.")
	}
	out.Linef("%s", term.Faint.Of("Not shown: drift from a change to the NodeClass, from a new image, or from an instance type that is withdrawn."))
}

func printDrifted(out *term.Printer, snap *snapshot.Snapshot, p poolPreview, now time.Time) {
	var causes []string
	nodes := map[string]int{}
	var rows [][]term.Span
	for _, d := range p.Drifted {
		var numbers []string
		for _, cause := range d.Causes {
			if nodes[cause]++; nodes[cause] == 1 {
				causes = append(causes, cause)
			}
			numbers = append(numbers, strconv.Itoa(slices.Index(causes, cause)+1))
		}
		rows = append(rows, term.Normal.Row("  "+d.Name(), string(d.Reason), strings.Join(numbers, ","), strconv.Itoa(len(podsOf(d))), noteOn(snap, d, now)))
	}
	for i, cause := range causes {
		out.Linef("  Cause %d: %s (%s)", i+1, cause, count(nodes[cause], "node"))
	}
	out.Linef("")
	out.Table([]string{"  NODE", "REASON", "CAUSE", "PODS", "NOTE"}, rows)
	out.Linef("")
}

func podsOf(d karpenter.DriftedClaim) []*snapshot.Pod {
	if d.Node == nil {
		return nil
	}
	return d.Node.Occupants()
}

// noteOn says what would keep Karpenter from replacing the node.
func noteOn(snap *snapshot.Snapshot, d karpenter.DriftedClaim, now time.Time) string {
	var notes []string
	if d.Already {
		notes = append(notes, "already drifted")
	}
	if d.Node != nil {
		if blockers := karpenter.Blockers(snap, d.Node, now); len(blockers) > 0 {
			// With a grace period, drift passes the gates that Pods put up.
			if blockers[0].Pod != nil && d.Claim.Spec.TerminationGracePeriod != nil {
				notes = append(notes, "goes by force after its grace period: "+blockers[0].Message)
			} else {
				notes = append(notes, "waits: "+blockers[0].Message)
			}
		}
	}
	return strings.Join(notes, "; ")
}

func printOwners(out *term.Printer, p poolPreview) {
	pods, total := map[string]int{}, 0
	for _, d := range p.Drifted {
		for _, pod := range podsOf(d) {
			owner := "Pod " + pod.Key() + " (no owner, so it does not come back)"
			if pod.Owner.Kind != "" {
				owner = fmt.Sprintf("%s %s/%s", pod.Owner.Kind, pod.Namespace, pod.Owner.Name)
			}
			pods[owner]++
			total++
		}
	}
	if total == 0 {
		return
	}
	owners := slices.Sorted(maps.Keys(pods))
	slices.SortStableFunc(owners, func(a, b string) int { return pods[b] - pods[a] })
	out.Linef("  %s would be evicted:", count(total, "Pod"))
	for _, owner := range owners[:min(len(owners), mostOwners)] {
		out.Linef("  %5d of %s", pods[owner], owner)
	}
	if len(owners) > mostOwners {
		out.Linef("        and those of %s", count(len(owners)-mostOwners, "other owner"))
	}
	out.Linef("")
}

// pace goes by the budgets of the edited pool, since they take effect with the edit.
func pace(snap *snapshot.Snapshot, p poolPreview, now time.Time) string {
	allowance := karpenter.Budget(snap, p.edited, karpv1.DisruptionReasonDrifted, now)
	if allowance.Nodes == 0 {
		allowance.Nodes = p.Claims
	}
	ahead := budget.Of(p.edited).Ahead(karpv1.DisruptionReasonDrifted, allowance.Nodes, now.UTC())
	opening, opens := budget.Opening(ahead)
	if !opens {
		return fmt.Sprintf("%s never lets Karpenter replace a drifted node. They stay until they expire, or a RotationPolicy with rotateDrifted replaces them.", ahead[0].Binding)
	}
	when := "at once"
	if ahead[0].Blocked() {
		when = "on " + opening.Start.Format(timeLayout)
	}
	text := fmt.Sprintf("it starts %s. No budget caps drift then, so all of them can be draining at the same time.", when)
	if opening.Binding != nil {
		each := max(1, opening.Allowed)
		text = fmt.Sprintf("it starts %s. %s lets %d go at a time, which takes %s.", when, opening.Binding, each, count((len(p.Drifted)+each-1)/each, "round"))
		if busy := allowance.Leaving + allowance.NotReady; busy > 0 {
			text += fmt.Sprintf(" Nodes that are leaving or not Ready take %d of that for now.", busy)
		}
	}
	if opening.End.Before(ahead[len(ahead)-1].End) {
		text += " That holds until " + opening.End.Format(timeLayout) + "."
	}
	return text
}
