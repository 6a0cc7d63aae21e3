// Package lint finds settings of NodePools, PDBs and Belay's policies that do not do what they seem to.
package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

// IgnoreAnnotation lists, with commas between them, the rules that are silenced on an object.
const IgnoreAnnotation = "belay.sh/lint-ignore"

// Finding is one thing to tell about one object.
type Finding struct {
	Rule     RuleID   `json:"rule"`
	Severity Severity `json:"severity"`
	// Object is Kind/name or Kind/namespace/name.
	Object string `json:"object"`
	// File and Line are empty and zero for an object of a live cluster.
	File string `json:"file"`
	Line int    `json:"line"`
	// Message gives the consequence.
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Request returns what Run reads.
func Request() source.Request {
	return source.Request{Also: source.AllBut(source.Event), ReportsViolations: true}
}

// Run returns the findings in the order of the input. It is never nil.
func Run(in *source.Input, now time.Time) []Finding {
	r := &run{in: in, now: now, findings: map[*source.Manifest][]Finding{}}
	for _, m := range in.Manifests {
		r.checkSchema(m)
	}
	for _, group := range clustersOf(in) {
		r.checkCluster(group)
	}
	findings := []Finding{}
	for _, m := range in.Manifests {
		slices.SortStableFunc(r.findings[m], func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
		findings = append(findings, r.findings[m]...)
	}
	return findings
}

type run struct {
	in       *source.Input
	now      time.Time
	findings map[*source.Manifest][]Finding
}

// remark is a finding that has not been tied to its object yet.
type remark struct {
	rule RuleID
	// severity is that of the rule if it is empty.
	severity            Severity
	field, message, fix string
}

func (r *run) report(m *source.Manifest, remarks ...remark) {
	silenced := strings.FieldsFunc(m.Annotations[IgnoreAnnotation], func(c rune) bool { return strings.ContainsRune(", \n", c) })
	for _, remark := range remarks {
		rule, _ := Lookup(remark.rule)
		at := m.At(remark.field)
		finding := Finding{
			Rule: remark.rule, Severity: cmp.Or(remark.severity, rule.Severity), Object: m.ID(), File: at.File, Line: at.Line,
			Message: remark.message, Fix: remark.fix,
		}
		unknown := remark.rule != Schema && m.Unrendered(remark.field)
		if !unknown && !slices.Contains(silenced, string(remark.rule)) {
			r.findings[m] = append(r.findings[m], finding)
		}
	}
}

func (r *run) checkSchema(m *source.Manifest) {
	for _, v := range m.Violations {
		if v.Dropped {
			r.report(m, remark{rule: Schema, field: v.Field, message: v.Message + ".", fix: v.Fix})
		} else {
			r.report(m, remark{rule: Schema, field: v.Field, message: fmt.Sprintf("The API server would refuse this %s: %s.", m.Kind, v.Message), fix: v.Fix})
		}
	}
}

func (r *run) checkCluster(c *cluster) {
	covers := coverageOf(c.snap)
	for _, m := range c.manifests {
		switch object := m.Object.(type) {
		case *karpv1.NodePool:
			r.checkPool(c, m, object)
		case *policyv1.PodDisruptionBudget:
			r.report(m, r.checkPDB(object, covers[object])...)
		case *rotationv1.RotationPolicy:
			r.report(m, r.checkRotationPolicy(c, m, object)...)
		case *v1alpha1.ConsolidationPolicy:
			r.report(m, checkConsolidationPolicy(c.snap, m, object)...)
		}
	}
}

func (r *run) checkPool(c *cluster, m *source.Manifest, pool *karpv1.NodePool) {
	r.report(m, checkBudgets(c.snap, pool, r.now)...)
	r.report(m, checkLifetime(pool)...)
	r.report(m, checkWeights(c.snap, pool)...)
	// Requirements that the schema refuses would only be reported twice.
	if !slices.ContainsFunc(m.Violations, refusesTemplate) {
		r.report(m, checkRequirements(pool)...)
		r.report(m, checkGenerations(c.snap, pool)...)
	}
	r.checkRotation(c, m, pool)
	r.report(m, checkConsolidationTie(c.snap, pool)...)
}

// cluster is manifests that can belong to one cluster, and its snapshot.
type cluster struct {
	manifests []*source.Manifest
	snap      *snapshot.Snapshot
}

func (c *cluster) manifestOf(object snapshot.Object) *source.Manifest {
	return c.manifests[slices.IndexFunc(c.manifests, func(m *source.Manifest) bool { return m.Object == object })]
}
