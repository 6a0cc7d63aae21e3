package savings

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/move"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// mostChecks bounds the Moves of one pool that a pass lays out in full, which takes time on a large cluster.
const mostChecks = 5

// World is everything that a decision depends on.
type World struct {
	Snap   *snapshot.Snapshot
	Now    time.Time
	Prices Prices
	Limits move.Limits
	// Due reports whether rotation wants the node now or soon.
	Due func(*snapshot.Node) bool
	// Halted returns why rotation has stopped a pool whose new nodes do not work, if it has.
	Halted func(*karpv1.NodePool) (string, bool)
}

// Decision is what one policy does in one pass.
type Decision struct {
	// Create is nil, or the one Move to create. The next pass sees it before it picks another.
	Create *v1alpha1.Move
	// CallOffs are the policy's own Moves that must not go on.
	CallOffs []CallOff
	Status   v1alpha1.ConsolidationPolicyStatus
	// Stopped gives the reason for each pool whose state is Stopped.
	Stopped map[string]v1alpha1.StopReason
}

// judge holds one policy's view of the world during one pass.
type judge struct {
	World
	policy   *v1alpha1.ConsolidationPolicy
	settings Settings
	invalid  error
	history  history
	market   func() *catalog.Market
	// governed are the pools that are the policy's alone. ties lists, for the others in pools, all their policies.
	governed []string
	ties     map[string][]string
	pools    map[string]*v1alpha1.ConsolidationPoolStatus
}

func newJudge(world World, policy *v1alpha1.ConsolidationPolicy) *judge {
	j := &judge{
		World: world, policy: policy, history: historyOf(world.Snap, policy.Name),
		market: sync.OnceValue(func() *catalog.Market { return catalog.Resolve(world.Prices.Catalog, world.Snap) }),
		ties:   map[string][]string{}, pools: map[string]*v1alpha1.ConsolidationPoolStatus{},
	}
	j.settings, j.invalid = SettingsOf(policy)
	for _, pool := range world.Snap.Pools {
		var names []string
		for _, governor := range Governors(world.Snap, pool) {
			names = append(names, governor.Name)
		}
		switch {
		case !slices.Contains(names, policy.Name):
			continue
		case len(names) == 1:
			j.governed = append(j.governed, pool.Name)
		default:
			j.ties[pool.Name] = names
		}
		j.pools[pool.Name] = j.remembered(pool.Name)
	}
	return j
}

func (j *judge) governs(pool string) bool { return j.pools[pool] != nil && j.ties[pool] == nil }

// Decide returns what a policy does now. The survey may be nil or out of date.
func Decide(world World, policy *v1alpha1.ConsolidationPolicy, survey *Survey) Decision {
	j := newJudge(world, policy)
	if survey != nil && (survey.policy != policy.UID || survey.generation != policy.Generation || survey.priced != (world.Prices.Catalog != nil)) {
		survey = nil
	}
	for _, pool := range j.governed {
		j.noticeHarm(pool)
	}
	decision := Decision{CallOffs: j.callOffs()}
	var candidates []*candidate
	if survey != nil && j.invalid == nil {
		candidates = j.candidates(survey)
		decision.Create = j.choose(candidates)
	}
	decision.Status, decision.Stopped = j.status(survey, candidates, decision.Create)
	return decision
}

// candidate is a Move of the plan that needs no other to run first.
type candidate struct {
	move *v1alpha1.Move
	// pools are those of its old nodes.
	pools []string
	// barred is why it will not start as things are, and waits is why it does not start yet.
	barred, waits string
}

// candidates puts Returns first, because consolidating nodes that are about to leave would move their Pods twice.
func (j *judge) candidates(survey *Survey) []*candidate {
	var candidates []*candidate
	for i, planned := range survey.Plan.Returns {
		if !j.overtaken(planned) {
			c := j.candidateOf(planned, v1alpha1.ReasonReturn, survey)
			c.barred = cmp.Or(j.tooDear(c.move), survey.futile[i])
			candidates = append(candidates, c)
		}
	}
	// A Return that keeps failing goes to the back, so that it cannot starve the others.
	failures := func(c *candidate) int {
		return j.history.backoffOf(0, retires(v1alpha1.ReasonReturn, c.move.Spec.Retire...)).failures
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(failures(a), failures(b)) })
	for _, planned := range survey.Plan.Moves {
		if planned.Wave <= 1 && !j.overtaken(planned) {
			candidates = append(candidates, j.candidateOf(planned, v1alpha1.ReasonConsolidation, survey))
		}
	}
	return candidates
}

// overtaken reports whether a node that a Move of the first wave would retire has left since the survey.
func (j *judge) overtaken(planned consolidation.Move) bool {
	return planned.Wave <= 1 && slices.ContainsFunc(planned.Retire, func(name string) bool {
		node := j.Snap.Node(name)
		return node == nil || node.Deleting()
	})
}

func (j *judge) candidateOf(planned consolidation.Move, reason v1alpha1.MoveReason, survey *Survey) *candidate {
	spec := planned.Spec(reason)
	spec.Policy, spec.Surge = j.policy.Name, j.settings.Surge
	if !survey.priced || overlap(planned.Retire, survey.Plan.Unpriced) {
		spec.Cost = nil
	}
	if j.settings.Mode == v1alpha1.ConsolidationApprove {
		spec.Approval = v1alpha1.ApprovalRequired
	}
	return &candidate{pools: planned.Pools, move: &v1alpha1.Move{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name:        j.nameOf(spec),
		Annotations: map[string]string{v1alpha1.PolicyGenerationAnnotation: strconv.FormatInt(j.policy.Generation, 10)},
	}}}
}

// nameOf gives one attempt one name, so that a write whose answer was lost, or a second leader, cannot double it.
func (j *judge) nameOf(spec v1alpha1.MoveSpec) string {
	identity := slices.Clone(spec.Retire)
	if last := j.history.backoffOf(0, retires(spec.Reason, spec.Retire...)).last; last != nil {
		identity = append(identity, last.Name)
	}
	return fmt.Sprintf("%s-%08x", strings.ToLower(string(spec.Reason)), crc32.ChecksumIEEE([]byte(j.policy.Name+" "+strings.Join(identity, " "))))
}

// choose returns the first Move that may start, and notes on the others what they wait for.
func (j *judge) choose(candidates []*candidate) (chosen *v1alpha1.Move) {
	if j.settings.Mode == v1alpha1.ConsolidationReport {
		return nil
	}
	checks := map[string]int{}
	for _, c := range candidates {
		if c.barred != "" {
			continue
		}
		if c.waits = cmp.Or(j.closed(c.move), j.resting(c.move), j.unwanted(c.move)); c.waits != "" {
			continue
		}
		group := strings.Join(c.pools, " ")
		if checks[group]++; chosen != nil || checks[group] > mostChecks {
			c.waits = "other Moves come first"
			continue
		}
		if c.waits = j.obstructed(c.move); c.waits != "" {
			continue
		}
		if c.waits = j.repeats(c.move); c.waits != "" {
			j.stop(c.pools, v1alpha1.StopLoop, c.waits)
			continue
		}
		chosen = c.move
	}
	return chosen
}

// closed returns why the policy lets no Move start in the Move's pools now, or "".
func (j *judge) closed(m *v1alpha1.Move) string {
	for _, name := range PoolsOf(j.Snap, m) {
		pool := j.Snap.Pool(name)
		if pool == nil {
			return "pool " + name + " is gone"
		}
		if stop := j.stopped(name); stop != nil {
			return "pool " + name + " is stopped: " + stop.Message
		}
		if message, halted := j.Halted(pool); halted {
			return "pool " + name + " is halted: " + message
		}
	}
	if j.settings.Schedule.Open(j.Now) {
		return ""
	}
	why := "no maintenance window is open"
	if name, excluded := j.settings.Schedule.Excluded(j.Now); excluded {
		why = "an exclusion is in force (" + name + ")"
	}
	if next, ok := j.settings.Schedule.Next(j.Now); ok {
		why += "; the next window opens at " + stamp(next.Start)
	}
	return why
}

// resting returns which of the rules that keep consolidation calm holds a new Move back, or "".
func (j *judge) resting(m *v1alpha1.Move) string {
	for _, pool := range PoolsOf(j.Snap, m) {
		if freeze := window.Freeze(j.Snap.Pool(pool).Annotations, j.Now); freeze.Active {
			return pool + ": " + freeze.Message
		}
		if open := j.history.open[pool]; open != nil {
			return fmt.Sprintf("Move %s has not finished in pool %s", open.Name, pool)
		}
		if last := j.history.rested[pool]; last != nil && j.Now.Before(ended(last).Add(j.settings.Cooldown)) {
			return fmt.Sprintf("pool %s cools down after Move %s until %s", pool, last.Name, stamp(ended(last).Add(j.settings.Cooldown)))
		}
	}
	if m.Spec.Reason == v1alpha1.ReasonReturn {
		// A shortage hits every Return from a pool alike, so they back off together.
		from := retiredPools(j.Snap, m)
		b := j.history.backoffOf(j.settings.RetryBackoff, func(other *v1alpha1.Move) bool {
			return other.Spec.Reason == v1alpha1.ReasonReturn && overlap(retiredPools(j.Snap, other), from)
		})
		if j.Now.Before(b.until) {
			return b.String()
		}
	}
	if moved := j.history.podsMoved(j.Now); moved+len(m.Spec.Pods) > j.settings.MaxPodsPerHour {
		return fmt.Sprintf("the next Move has %d Pods, %d count against the last hour, and maxPodsPerHour is %d", len(m.Spec.Pods), moved, j.settings.MaxPodsPerHour)
	}
	return ""
}

// unwanted returns why the policy would no longer plan this Move, or "".
func (j *judge) unwanted(m *v1alpha1.Move) string {
	for _, name := range m.Spec.Retire {
		if reason := j.keep(j.Snap.Node(name)); reason != "" {
			return "node " + name + " is left alone: " + reason
		}
	}
	for _, placement := range m.Spec.Pods {
		if node := j.Snap.Node(placement.To); node != nil && j.avoid(node) {
			return "node " + node.Name + ", whose room the plan uses, is about to leave"
		}
	}
	return j.tooDear(m)
}

// obstructed asks the Move engine whether the Move could start, so that none is created only to be refused.
func (j *judge) obstructed(m *v1alpha1.Move) string {
	if _, obstacles := move.Prepare(j.Snap, m.Spec, j.Limits, j.Now); len(obstacles) > 0 {
		return move.Describe(obstacles)
	}
	return j.undone(m)
}

func (j *judge) undone(m *v1alpha1.Move) string {
	if m.Spec.Reason != v1alpha1.ReasonReturn {
		return ""
	}
	return WouldUndo(j.Snap, j.market(), m.Spec, j.Now)
}
