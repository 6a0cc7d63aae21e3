package liveconfigs

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const maxMessageLength = 4096

// tally sums up the live table.
type tally struct {
	pods, pending, drifted int
	// firstPending and firstDrifted describe one Pod of each kind.
	firstPending, firstDrifted string
}

// tally counts the Pods. The live table stands still during a transaction, which then knows better.
func (p *pass) tally() tally {
	t, unsettled := tally{pods: len(p.live)}, map[string]bool{}
	if p.config.Status.Transaction.Open() {
		targets, _ := targetsOf(p.config.Status.Transaction.ConfigTable) // load has checked it
		for _, target := range targets {
			unsettled[target.UID] = target.Gone || target.Problem != "" || target.Dirty()
		}
	}
	for _, pod := range p.live {
		if unsettled[pod.UID] {
			t.pending++
		} else if edited := handEdit(pod); edited != nil {
			t.drifted++
			t.firstDrifted = cmp.Or(t.firstDrifted, fmt.Sprintf("%s: %s is %q, not %q", pod.Name, edited.Key, edited.Observed, edited.Wanted))
		} else if behind(pod) || pod.Problem != "" {
			t.pending++
			t.firstPending = cmp.Or(t.firstPending, pod.Name+": "+cmp.Or(pod.Problem, "it is new, or has restarted"))
		}
	}
	return t
}

// summarize derives the phase and the conditions. It runs before every write of the status, and nothing else sets them.
func (p *pass) summarize() {
	status, t := &p.config.Status, p.tally()
	current := p.editIsCurrent()
	phase, message := p.phase(current)
	status.FormatVersion, status.Phase, status.Live = formatVersion, phase, bounded(p.live)
	status.ObservedGeneration = p.config.Generation
	if status.Transaction.Open() && !current && status.Edit != nil {
		status.ObservedGeneration = status.Edit.Generation
	}
	if status.Selector != "" {
		status.InSync = fmt.Sprintf("%d/%d", t.pods-t.pending-t.drifted, t.pods)
	}

	reason := string(phase)
	if phase == v1alpha1.ConfigCommitted && t.pending > 0 {
		p.set(v1alpha1.LiveConfigReady, false, "PodsPending", fmt.Sprintf("%d of %d Pods are not known to have the committed values; %s", t.pending, t.pods, t.firstPending))
	} else {
		p.set(v1alpha1.LiveConfigReady, phase == v1alpha1.ConfigCommitted, reason, message)
	}
	if current && status.Edit.Phase != v1alpha1.ConfigRejected && phase != v1alpha1.ConfigRejected {
		p.set(v1alpha1.LiveConfigValidated, true, "Validated", "")
	} else {
		p.set(v1alpha1.LiveConfigValidated, false, reason, message)
	}
	p.set(v1alpha1.LiveConfigProgressing, phase == v1alpha1.ConfigApplying || phase == v1alpha1.ConfigRollingBack, reason, "")
	if phase == v1alpha1.ConfigDegraded {
		p.set(v1alpha1.LiveConfigDegraded, true, reason, message)
	} else {
		p.set(v1alpha1.LiveConfigDegraded, false, reason, "")
	}
	if t.drifted > 0 {
		edits := fmt.Sprintf("%d of %d Pods were edited by hand; %s", t.drifted, t.pods, t.firstDrifted)
		p.set(v1alpha1.LiveConfigDrifted, true, "HandEdit", edits)
		p.emit(true, "Drifted", "%s", edits)
	} else {
		p.set(v1alpha1.LiveConfigDrifted, false, "NoHandEdit", "")
	}

	if phase == v1alpha1.ConfigDegraded || phase == v1alpha1.ConfigRejected || phase == v1alpha1.ConfigConflict {
		p.emit(true, reason, "%s", message)
	}
	p.metrics.report(p.config, t, phase == v1alpha1.ConfigDegraded)
}

// phase says where things stand. current is true if the last edit tried is the spec as it is now.
func (p *pass) phase(current bool) (v1alpha1.LiveConfigPhase, string) {
	status := &p.config.Status
	switch t := status.Transaction; {
	case t.Open() && t.Phase == v1alpha1.ConfigDegraded:
		return t.Phase, fmt.Sprintf("transaction %d could not be rolled back, so the Pods may disagree: %s. It failed because: %s",
			t.ID, cmp.Or(p.obstacle.message, problemsOf(t.Pods)), t.Cause)
	case t.Open():
		return t.Phase, cmp.Or(t.Cause, fmt.Sprintf("transaction %d is under way", t.ID))
	case p.obstacle.phase != "":
		return p.obstacle.phase, p.obstacle.message
	case !current:
		return v1alpha1.ConfigWaiting, "the edit has not been tried yet"
	case status.Edit.Phase == v1alpha1.ConfigValidated:
		return status.Edit.Phase, "the dry run passed, and nothing was changed"
	case status.Edit.Phase == v1alpha1.ConfigCommitted:
		return status.Edit.Phase, "the settings are committed"
	}
	return status.Edit.Phase, status.Edit.Message
}

func problemsOf(pods []v1alpha1.ConfigPod) string {
	var record txn.Record
	for _, pod := range pods {
		record.Targets = append(record.Targets, txn.Target{Name: pod.Name, Problem: pod.Problem})
	}
	return cmp.Or(record.Problems(), "the old values are not back yet")
}

func (p *pass) set(condition string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.config.Status.Conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: liveconfig.Printable(message, maxMessageLength),
		// The API keeps whole seconds, and the stored status is compared with this one.
		ObservedGeneration: p.config.Generation, LastTransitionTime: metav1.Now().Rfc3339Copy(),
	})
}
