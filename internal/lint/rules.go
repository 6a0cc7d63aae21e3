package lint

import (
	"slices"

	"github.com/belay-sh/belay/internal/rotation"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error means that the object is refused, or does not work at all.
	Error Severity = "error"
	// Warning means that it very likely does not do what its author meant.
	Warning Severity = "warning"
	// Info is worth knowing, and often intended.
	Info Severity = "info"
)

// Severities lists the severities, the gravest first.
var Severities = []Severity{Error, Warning, Info}

// AtLeast reports whether the severity is as grave as the other.
func (s Severity) AtLeast(other Severity) bool {
	return slices.Index(Severities, s) <= slices.Index(Severities, other)
}

// RuleID names a rule. The warnings of a RotationPolicy go by the reasons of their Events.
type RuleID string

// The rules. Rules says what each finds.
const (
	Schema                RuleID = "schema"
	BudgetBadSchedule     RuleID = "budget-bad-schedule"
	BudgetUncapped        RuleID = "budget-uncapped"
	BudgetBlocksEmpty     RuleID = "budget-blocks-empty"
	BudgetShadowed        RuleID = "budget-shadowed"
	BudgetNeverAllows     RuleID = "budget-never-allows"
	BudgetOverlappingHits RuleID = "budget-overlapping-hits"
	BudgetEmptyReasons    RuleID = "budget-empty-reasons"
	BudgetNeverFires      RuleID = "budget-never-fires"
	BudgetIdleReason      RuleID = "budget-idle-reason"
	BudgetIgnoresExpiry   RuleID = "budget-ignores-expiry"
	DriftBacklog          RuleID = "drift-backlog"
	PoolNotReady          RuleID = "pool-not-ready"
	RequirementsUnmatched RuleID = "requirements-unmatchable"
	RequirementMisspelled RuleID = "requirement-misspelled"
	LabelPinsRequirement  RuleID = "label-pins-requirement"
	OlderGeneration       RuleID = "older-generation"
	FallbackNeverReturns  RuleID = "fallback-never-returns"
	WeightsTied           RuleID = "weights-tied"
	AutoModeLifetime      RuleID = "auto-mode-lifetime"
	ShortLifetime         RuleID = "short-lifetime"
	PDBNeverAllows        RuleID = "pdb-never-allows"
	PDBOverlap            RuleID = "pdb-overlap"
	PolicySelectsNothing  RuleID = "policy-selects-nothing"
)

// Rule describes one kind of finding.
type Rule struct {
	ID RuleID
	// Severity is the gravest that the rule gives.
	Severity Severity
	Summary  string
}

var ownRules = []Rule{
	{Schema, Error, "The API server would refuse the object, or drop a field."},
	{BudgetBadSchedule, Error, "Karpenter cannot read a schedule, and so disrupts nothing in the pool."},
	{BudgetUncapped, Warning, "At some hours, or for some reason, no budget caps disruption."},
	{BudgetBlocksEmpty, Warning, "A zero budget without reasons also keeps empty nodes running."},
	{BudgetShadowed, Warning, "A budget has no effect, because a stricter one always wins."},
	{BudgetNeverAllows, Warning, "Zero budgets leave no time at which a reason is allowed."},
	{BudgetOverlappingHits, Warning, "A schedule fires again before its duration ends, so it lasts longer than it reads."},
	{BudgetEmptyReasons, Warning, "An empty list of reasons covers none."},
	{BudgetNeverFires, Warning, "A schedule names no date that exists, or has no duration to speak of."},
	{BudgetIdleReason, Info, "A budget names a reason for which the pool never disrupts."},
	{BudgetIgnoresExpiry, Info, "A zero budget does not keep nodes from expiring."},
	{DriftBacklog, Warning, "Drifted nodes are piling up behind a closed budget, and go together when it opens."},
	{PoolNotReady, Error, "Karpenter's own validation fails, so the pool launches nothing."},
	{RequirementsUnmatched, Error, "No node can meet the pool's requirements."},
	{RequirementMisspelled, Warning, "A requirement lists a capacity type, architecture or operating system in a spelling that no node has."},
	{LabelPinsRequirement, Warning, "A template label overrides the choice that a requirement offers."},
	{OlderGeneration, Info, "An older generation in the same pool wins over the preferred one whenever it is cheaper."},
	{FallbackNeverReturns, Warning, "Pods that fall back to a pool of lower weight do not return."},
	{WeightsTied, Info, "Pools that compete for the same Pods have the same weight."},
	{AutoModeLifetime, Warning, "expireAfter and the grace period exceed EKS Auto Mode's 21 days."},
	{ShortLifetime, Info, "Nodes live less than a day, so they expire at all hours."},
	{PDBNeverAllows, Warning, "A PDB can never allow an eviction."},
	{PDBOverlap, Warning, "Two PDBs select the same Pods, which then cannot be evicted."},
	{PolicySelectsNothing, Info, "A policy's selector matches none of the NodePools."},
}

// Rules lists every rule.
func Rules() []Rule {
	rules := slices.Clone(ownRules)
	severities := map[rotation.Severity]Severity{rotation.Blocking: Error, rotation.Risk: Warning, rotation.Info: Info}
	for _, code := range rotation.WarningCodes {
		rules = append(rules, Rule{RuleID(code.Code), severities[code.Severity], code.Summary})
	}
	return rules
}

// Lookup returns the rule with this ID, and false if there is none.
func Lookup(id RuleID) (Rule, bool) {
	for _, rule := range Rules() {
		if rule.ID == id {
			return rule, true
		}
	}
	return Rule{}, false
}
