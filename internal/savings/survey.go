package savings

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/consolidation"
	"github.com/belay-sh/belay/internal/snapshot"
)

// shortageMemory spans several attempts at the default back-off.
const shortageMemory = 12 * time.Hour

// Survey is the costly part of a policy's work, done away from the loop that acts on it. It may be out of date by
// then, so Decide checks each Move again.
type Survey struct {
	Plan consolidation.Plan
	// Fallbacks lists, by pool, the preferred pool of each of its fallback nodes.
	Fallbacks map[string][]string

	// futile says, for each of the plan's Returns, why it would not last or is not needed.
	futile     []string
	policy     types.UID
	generation int64
	priced     bool
}

// TakeSurvey plans for the pools that a policy governs. It returns nil for an invalid policy.
func TakeSurvey(ctx context.Context, world World, policy *v1alpha1.ConsolidationPolicy) *Survey {
	j := newJudge(world, policy)
	if j.invalid != nil {
		return nil
	}
	survey := &Survey{Fallbacks: map[string][]string{}, policy: policy.UID, generation: policy.Generation, priced: world.Prices.Catalog != nil}
	if len(j.governed) == 0 {
		return survey
	}
	options := consolidation.Options{
		Now: world.Now, MinSaving: j.settings.MinSaving, MaxPods: j.settings.MaxPodsPerHour, Returns: j.settings.Returns,
		Pools: j.searchedPools(), Keep: j.keep, Avoid: j.avoid,
	}
	survey.Plan = consolidation.Find(ctx, world.Snap, j.market(), options)
	if untried := j.untried(); untried != world.Prices.Catalog && len(survey.Plan.Returns) > 0 {
		// Only the Returns are wanted, and effort goes into the other Moves.
		options.Effort = 0.01
		survey.Plan.Returns = append(consolidation.Find(ctx, world.Snap, catalog.Resolve(untried, world.Snap), options).Returns, survey.Plan.Returns...)
	}
	survey.Plan.Moves = slices.DeleteFunc(survey.Plan.Moves, func(move consolidation.Move) bool {
		return slices.ContainsFunc(move.Launch, func(launch consolidation.Launch) bool { return !j.governs(launch.NodePool) })
	})
	for i, move := range survey.Plan.Returns {
		// Each takes a simulation of the whole cluster. The rest get their turn in a later survey.
		if ctx.Err() != nil && i >= mostChecks {
			survey.Plan.Returns = survey.Plan.Returns[:i]
			break
		}
		why := j.needless(move, survey.Plan.Moves)
		if why == "" {
			why = WouldUndo(world.Snap, j.market(), move.Spec(v1alpha1.ReasonReturn), world.Now)
		}
		survey.futile = append(survey.futile, why)
	}
	fallbacks := NewFallbacks(world.Snap, j.market())
	for _, node := range world.Snap.Nodes {
		if !j.governs(node.Pool()) || node.Deleting() || ctx.Err() != nil {
			continue
		}
		if preferred := fallbacks.Preferred(node); preferred != "" {
			survey.Fallbacks[node.Pool()] = append(survey.Fallbacks[node.Pool()], preferred)
		}
	}
	return survey
}

// needless returns why a Return need not launch anything, or "": a delete of the plan takes the same Pods back.
func (j *judge) needless(back consolidation.Move, moves []consolidation.Move) string {
	preferred := weight(j.Snap.Pool(back.Launch[0].NodePool))
	for _, move := range moves {
		if move.Wave == 1 && len(move.Launch) == 0 && slices.Equal(move.Retire, back.Retire) &&
			!slices.ContainsFunc(move.Pods, func(p consolidation.Placement) bool { return weight(j.Snap.Pool(j.Snap.Node(p.To).Pool())) < preferred }) {
			return "the Pods of node " + back.Retire[0] + " fit spare room there, so a consolidation takes them back"
		}
	}
	return ""
}

// untried returns the catalog without the offerings that recent Returns could not get. A shortage often hits one type
// in one zone, and a Return that always asked for the cheapest would never get past it.
func (j *judge) untried() *catalog.Catalog {
	prices := j.Prices.Catalog
	for _, move := range j.history.ownFinished {
		// While a provider remembers a shortage, Karpenter does not ask again, and the Move just times out.
		short := move.Status.Cause == v1alpha1.CauseNoCapacity || move.Status.Cause == v1alpha1.CauseReadyTimeout
		if move.Spec.Reason == v1alpha1.ReasonReturn && short && j.Now.Before(ended(move).Add(shortageMemory)) {
			for _, launch := range move.Spec.Launch {
				prices = prices.Without(launch.InstanceType, launch.Zone, launch.CapacityType)
			}
		}
	}
	return prices
}

// searchedPools adds the pools that a Return may launch in: a policy need only select the fallback pool.
func (j *judge) searchedPools() []string {
	pools := slices.Clone(j.governed)
	for _, pool := range j.Snap.Pools {
		preferred := slices.ContainsFunc(j.governed, func(name string) bool { return weight(pool) > weight(j.Snap.Pool(name)) })
		if j.settings.Returns && preferred && !j.governs(pool.Name) {
			pools = append(pools, pool.Name)
		}
	}
	return pools
}

// keep returns why the policy leaves a node alone, or "".
func (j *judge) keep(node *snapshot.Node) string {
	grown := node.Created.Add(j.settings.MinNodeAge)
	switch {
	case !j.governs(node.Pool()):
		return "the policy does not govern its pool"
	case j.history.wanted[node.Name] != "":
		return "Move " + j.history.wanted[node.Name] + " is to retire it"
	case j.Now.Before(grown):
		return "it is younger than minNodeAge until " + stamp(grown)
	case j.Due(node):
		return "it is due for rotation"
	}
	if b := j.history.backoffOf(j.settings.RetryBackoff, retires(v1alpha1.ReasonConsolidation, node.Name)); j.Now.Before(b.until) {
		return b.String()
	}
	return ""
}

func (b backoff) String() string {
	return fmt.Sprintf("Move %s did not succeed (%s), and is not tried again before %s", b.last.Name, b.last.Status.Cause, stamp(b.until))
}

func (j *judge) avoid(node *snapshot.Node) bool {
	return j.history.wanted[node.Name] != "" || j.Due(node)
}

// Basis changes when the cluster has changed in a way that calls for a new survey soon: its policies, pools, nodes
// or Moves. Pods come and go all the time, and wait for the next regular one.
func Basis(snap *snapshot.Snapshot, prices Prices) uint64 {
	hash := fnv.New64a()
	fmt.Fprintln(hash, prices.State)
	for _, policy := range snap.ConsolidationPolicies {
		fmt.Fprintln(hash, policy.UID, policy.Generation)
	}
	for _, pool := range snap.Pools {
		fmt.Fprintln(hash, pool.Name, pool.Generation, pool.Labels)
	}
	for _, node := range snap.Nodes {
		fmt.Fprintln(hash, node.Name, node.InService())
	}
	for _, move := range snap.Moves {
		fmt.Fprintln(hash, move.Name, move.Status.Phase.Finished())
	}
	return hash.Sum64()
}
