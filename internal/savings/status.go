package savings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// remembered starts a pool's status with what only the last status knows.
func (j *judge) remembered(pool string) *v1alpha1.ConsolidationPoolStatus {
	status := &v1alpha1.ConsolidationPoolStatus{Name: pool}
	if last := j.lastStatus(pool); last != nil {
		status.SavingRealised, status.RealisedAt = last.SavingRealised, last.RealisedAt
		if last.Stop != nil && j.Now.Before(last.Stop.Since.Add(stopLength)) {
			status.Stop = last.Stop
		}
	}
	return status
}

func (j *judge) lastStatus(pool string) *v1alpha1.ConsolidationPoolStatus {
	for i, status := range j.policy.Status.Pools {
		if status.Name == pool {
			return &j.policy.Status.Pools[i]
		}
	}
	return nil
}

// status holds no time that moves with the clock, so that a cluster at rest causes no writes.
func (j *judge) status(survey *Survey, candidates []*candidate, created *v1alpha1.Move) (v1alpha1.ConsolidationPolicyStatus, map[string]v1alpha1.StopReason) {
	status := v1alpha1.ConsolidationPolicyStatus{ObservedGeneration: j.policy.Generation, Conditions: slices.Clone(j.policy.Status.Conditions)}
	stopped := map[string]v1alpha1.StopReason{}
	if created != nil {
		for _, pool := range PoolsOf(j.Snap, created) {
			j.history.open[pool] = created
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.pools)) {
		pool := j.pools[name]
		own := slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !slices.Contains(c.pools, name) })
		j.realise(pool)
		pool.State, pool.Message = j.state(name, survey, own)
		if survey != nil && j.governs(name) {
			pool.SavingAvailable = j.available(name, survey)
			pool.FallbackNodes, pool.Fallback = int32(len(survey.Fallbacks[name])), j.fallback(survey, name, own)
		} else if last := j.lastStatus(name); last != nil && pool.State == v1alpha1.PoolPlanning && j.unchanged() {
			// A new leader keeps what its predecessor found until it has a plan of its own.
			pool.SavingAvailable, pool.FallbackNodes, pool.Fallback = last.SavingAvailable, last.FallbackNodes, last.Fallback
			if last.State == v1alpha1.PoolSettled || last.State == v1alpha1.PoolReporting || last.State == v1alpha1.PoolWaiting {
				pool.State, pool.Message = last.State, last.Message
			}
		}
		if reason, message := j.needsPerson(name); reason != "" {
			pool.State, pool.Message, stopped[name] = v1alpha1.PoolStopped, message, reason
		}
		status.SavingAvailable, status.SavingRealised = sum(status.SavingAvailable, pool.SavingAvailable), sum(status.SavingRealised, pool.SavingRealised)
		status.Pools = append(status.Pools, *pool)
	}
	j.setConditions(&status, stopped)
	return status, stopped
}

func (j *judge) unchanged() bool {
	prices := meta.FindStatusCondition(j.policy.Status.Conditions, v1alpha1.ConsolidationPricesCurrent)
	return j.policy.Status.ObservedGeneration == j.policy.Generation && prices != nil && prices.Reason == string(j.Prices.State)
}

func sum(a, b string) string {
	x, hasA := ParseAmount(a)
	y, hasB := ParseAmount(b)
	if !hasA && !hasB {
		return ""
	}
	return Amount(x + y)
}

// realise adds the Moves that have ended since the last one counted. A pool's Moves run one after another, so the
// time of the last is all there is to remember, and the sum outlives the Moves.
func (j *judge) realise(pool *v1alpha1.ConsolidationPoolStatus) {
	counted := j.policy.CreationTimestamp.Add(-time.Second)
	if pool.RealisedAt != nil {
		counted = pool.RealisedAt.Time
	}
	pool.SavingRealised = cmp.Or(pool.SavingRealised, Amount(0))
	for _, move := range j.history.ownFinished {
		if share := j.share(move, pool.Name); share != 0 && succeeded(move) && ended(move).After(counted) {
			pool.SavingRealised, pool.RealisedAt = sum(pool.SavingRealised, Amount(share)), &metav1.Time{Time: ended(move)}
		}
	}
}

// share splits what a consolidation saves equally among the pools of its old nodes.
func (j *judge) share(move *v1alpha1.Move, pool string) float64 {
	retired, launched, known := CostOf(move.Spec)
	pools := retiredPools(j.Snap, move)
	if !known || move.Spec.Reason != v1alpha1.ReasonConsolidation || !slices.Contains(pools, pool) {
		return 0
	}
	return (retired - launched) / float64(len(pools))
}

// available counts a Move until it has ended, although plans leave its nodes out.
func (j *judge) available(pool string, survey *Survey) string {
	if !survey.priced {
		return ""
	}
	var saving float64
	for _, move := range survey.Plan.Moves {
		taken := slices.ContainsFunc(move.Retire, func(node string) bool { return j.history.wanted[node] != "" })
		if slices.Contains(move.Pools, pool) && !taken && !j.overtaken(move) {
			saving += move.Saving() / float64(len(move.Pools))
		}
	}
	for _, move := range j.history.ownOpen {
		saving += j.share(move, pool)
	}
	return Amount(saving)
}

func (j *judge) needsPerson(pool string) (v1alpha1.StopReason, string) {
	switch stop := j.stopped(pool); {
	case j.invalid != nil:
		return v1alpha1.StopInvalid, j.invalidMessage()
	case j.ties[pool] != nil:
		return v1alpha1.StopConflict, fmt.Sprintf("the policies %s match pool %s equally well; make one selector more specific", strings.Join(j.ties[pool], " and "), pool)
	case stop != nil:
		return stop.Reason, fmt.Sprintf("%s; nothing starts in pool %s before %s, unless the policy is edited", stop.Message, pool, stamp(stop.Since.Add(stopLength)))
	}
	return "", ""
}

func (j *judge) invalidMessage() string {
	return "the policy is invalid: " + strings.ReplaceAll(j.invalid.Error(), "\n", "; ")
}

func (j *judge) state(pool string, survey *Survey, candidates []*candidate) (v1alpha1.ConsolidationState, string) {
	open := j.history.open[pool]
	own := open != nil && open.Spec.Reason.Planned() && open.Spec.Policy == j.policy.Name
	next := slices.IndexFunc(candidates, func(c *candidate) bool { return c.barred == "" })
	switch {
	case own && open.Spec.Approval == v1alpha1.ApprovalRequired:
		return v1alpha1.PoolProposed, fmt.Sprintf("Move %s waits for approval: belay approve %[1]s", open.Name)
	case own:
		return v1alpha1.PoolMoving, fmt.Sprintf("Move %s is under way", open.Name)
	case survey == nil:
		return v1alpha1.PoolPlanning, ""
	case next >= 0 && j.settings.Mode == v1alpha1.ConsolidationReport:
		return v1alpha1.PoolReporting, "there are Moves to make; set mode to Approve or Auto to carry them out"
	case next >= 0:
		return v1alpha1.PoolWaiting, candidates[next].waits
	}
	for _, held := range survey.Plan.HeldBack {
		if held.NodePool == pool {
			return v1alpha1.PoolWaiting, fmt.Sprintf("the Underutilized budget lets a Move retire %s now, and a saving takes %d", count(held.Allowed, "node"), held.Needed)
		}
	}
	return v1alpha1.PoolSettled, j.leftAlone(pool, survey)
}

// NothingFound is the whole message of a Settled pool in which no node was left alone.
const NothingFound = "no saving was found"

func (j *judge) leftAlone(pool string, survey *Survey) string {
	var first string
	alone := 0
	for _, kept := range survey.Plan.Kept {
		if node := j.Snap.Node(kept.Node); node != nil && node.Pool() == pool {
			first = cmp.Or(first, kept.Node+": "+kept.Reason)
			alone++
		}
	}
	switch alone {
	case 0:
		return NothingFound
	case 1:
		return NothingFound + "; one node is left alone, " + first
	}
	return fmt.Sprintf("%s; %d nodes are left alone, such as %s", NothingFound, alone, first)
}

// fallback says what becomes of a pool's fallback nodes.
func (j *judge) fallback(survey *Survey, pool string, candidates []*candidate) string {
	if len(survey.Fallbacks[pool]) == 0 {
		return ""
	}
	could := "pool " + strings.Join(slices.Compact(slices.Sorted(slices.Values(survey.Fallbacks[pool]))), " or ") + " could host their Pods"
	if !j.settings.Returns {
		return could + ", but returnToPreferred is off, and like-for-like rotation keeps the fallback alive"
	}
	var barred string
	for _, c := range candidates {
		if c.move.Spec.Reason == v1alpha1.ReasonReturn && c.barred == "" {
			return could + ", and a Return is planned"
		}
		barred = cmp.Or(barred, c.barred)
	}
	if open := j.history.open[pool]; open != nil && open.Spec.Reason == v1alpha1.ReasonReturn {
		return could + ", and Move " + open.Name + " is to return some"
	}
	if !survey.priced {
		barred = "there are no current prices"
	}
	return could + ", but no Return starts: " + cmp.Or(barred, "the nodes are left alone for now, or a budget or a limit has no room")
}

func (j *judge) setConditions(status *v1alpha1.ConsolidationPolicyStatus, stopped map[string]v1alpha1.StopReason) {
	set := func(kind string, holds bool, reason, message string) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message,
			ObservedGeneration: j.policy.Generation, LastTransitionTime: metav1.NewTime(j.Now.Truncate(time.Second)),
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	first := slices.IndexFunc(status.Pools, func(pool v1alpha1.ConsolidationPoolStatus) bool { return stopped[pool.Name] != "" })
	switch {
	case j.invalid != nil:
		set(v1alpha1.ConsolidationReady, false, string(v1alpha1.StopInvalid), j.invalidMessage())
	case first >= 0:
		set(v1alpha1.ConsolidationReady, false, string(stopped[status.Pools[first].Name]), status.Pools[first].Message)
	case len(status.Pools) == 0:
		set(v1alpha1.ConsolidationReady, true, "NoPools", "the policy governs no NodePool: none matches, or a more specific policy wins")
	default:
		set(v1alpha1.ConsolidationReady, true, "Governing", "the policy is in force")
	}
	set(v1alpha1.ConsolidationPricesCurrent, j.Prices.State == PricesCurrent, string(j.Prices.State), j.Prices.Message)
}
