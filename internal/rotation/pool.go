package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/window"
)

// Pool is a NodePool that some RotationPolicy selects. It is not safe for concurrent use.
type Pool struct {
	NodePool *karpv1.NodePool
	// Policies holds the most specific policy, or those that tie.
	Policies []*nrv1.RotationPolicy
	// Policy is nil when a tie or an invalid policy stops rotation. Problem then
	// says so, and the fields below are empty.
	Policy  *Policy
	Problem string

	Cadence window.Cadence
	// Lead is that of the nodes which the pool launches now.
	Lead Lead
	// Nodes holds those that are not being deleted, the most urgent first.
	Nodes []*Node
	// Moves are the pool's rotations whose outcome has not been recorded yet, oldest first.
	Moves []*v1alpha1.Move
	// LastRotation and LastFailure start the cooldown and the failure pause.
	LastRotation, LastFailure time.Time
	// DrainingSince is when the oldest NodeClaim that a rotation has retired, and that is still there, was deleted.
	DrainingSince time.Time

	// halt is the message of a pool that has halted.
	halt string
	// window remembers the answer of Window, which holds from asked until it ends.
	window window.Interval
	asked  time.Time
}

// Pools gives every NodePool that a RotationPolicy selects, by name.
func Pools(snap *snapshot.Snapshot, now time.Time) []*Pool {
	var pools []*Pool
	for _, nodePool := range snap.Pools {
		if pool := PoolOf(snap, nodePool, now); pool != nil {
			pools = append(pools, pool)
		}
	}
	return pools
}

// PoolOf gives rotation's view of one NodePool, or nil if no policy selects it.
func PoolOf(snap *snapshot.Snapshot, nodePool *karpv1.NodePool, now time.Time) *Pool {
	selector := func(policy *nrv1.RotationPolicy) *metav1.LabelSelector { return policy.Spec.NodePoolSelector }
	policies := window.MostSpecific(snap.RotationPolicies, selector, nodePool.Labels)
	if len(policies) == 0 {
		return nil
	}
	return Under(policies, snap, nodePool, now)
}

// Under gives rotation's view of a NodePool for which these policies are the most specific.
func Under(policies []*nrv1.RotationPolicy, snap *snapshot.Snapshot, nodePool *karpv1.NodePool, now time.Time) *Pool {
	pool := &Pool{NodePool: nodePool, Policies: policies}
	if len(policies) > 1 {
		pool.Problem = fmt.Sprintf("the RotationPolicies %s select the pool with the same number of terms", strings.Join(pool.PolicyNames(), " and "))
		return pool
	}
	policy, err := Compile(policies[0])
	if err != nil {
		pool.Problem = fmt.Sprintf("the RotationPolicy %s is invalid: %s", policies[0].Name, OneLine(err))
		return pool
	}
	template := nodePool.Spec.Template.Spec
	pool.Policy, pool.Cadence = policy, policy.Schedule.Cadence(now)
	pool.Lead = policy.lead(lifetimeOf(template.ExpireAfter, template.TerminationGracePeriod), pool.Cadence.Period)
	pool.LastRotation = markedTime(nodePool, nrv1.LastRotationAtAnnotation)
	pool.LastFailure = markedTime(nodePool, nrv1.LastFailureAtAnnotation)
	pool.halt, _ = Halt(nodePool)
	pool.addNodes(snap, now)
	pool.addMoves(snap)
	return pool
}

// Name is the NodePool's name.
func (p *Pool) Name() string { return p.NodePool.Name }

// PolicyNames names the pool's policy, or those that tie.
func (p *Pool) PolicyNames() []string {
	names := make([]string, len(p.Policies))
	for i, policy := range p.Policies {
		names[i] = policy.Name
	}
	return names
}

// Node finds a node by its name or its NodeClaim's, or gives nil.
func (p *Pool) Node(name string) *Node {
	if i := slices.IndexFunc(p.Nodes, func(n *Node) bool { return n.Name == name || n.Claim == name }); i >= 0 {
		return p.Nodes[i]
	}
	return nil
}

// Begin notes a rotation that has just been made, so that Decide can be asked again.
func (p *Pool) Begin(node *Node, move *v1alpha1.Move) {
	node.Rotating, p.Moves = move.Spec.Mode, append(p.Moves, move)
}

// Window gives the window that is open now, or else the next one. It is zero if none ever opens.
func (p *Pool) Window(now time.Time) window.Interval {
	if now.Before(p.asked) || !now.Before(p.window.End) {
		p.window, _ = p.Policy.Schedule.Next(now)
		p.asked = now
	}
	return p.window
}

func (p *Pool) addNodes(snap *snapshot.Snapshot, now time.Time) {
	for _, claim := range snap.Claims {
		if claim.Labels[karpv1.NodePoolLabelKey] != p.Name() || claim.DeletionTimestamp != nil {
			continue
		}
		node := p.NewNode(claim.Name, claim.CreationTimestamp.Time, lifetimeOf(claim.Spec.ExpireAfter, claim.Spec.TerminationGracePeriod))
		if registered := snap.NodeOfClaim(claim.Name); registered != nil {
			node.Name, node.OptedOut = registered.Name, karpenter.OptedOut(registered)
		}
		node.Drifted = p.Policy.Source.Spec.RotateDrifted && karpenter.IsTrue(claim.Status.Conditions, karpv1.ConditionTypeDrifted)
		node.Failures = Failures(claim)
		if failed := markedTime(claim, nrv1.FailedAtAnnotation); !failed.IsZero() {
			node.RetryAt = failed.Add(p.Policy.backoff(node.Failures))
		}
		if name := claim.Annotations[nrv1.RotationAnnotation]; name != "" && snap.Move(name) == nil {
			// Its Move was deleted, a failure that the operator is about to record.
			p.LastFailure, node.RetryAt = now, now.Add(p.Policy.backoff(node.Failures+1))
		}
		p.Nodes = append(p.Nodes, node)
	}
	slices.SortFunc(p.Nodes, p.Policy.Compare)
}

func (p *Pool) addMoves(snap *snapshot.Snapshot) {
	for _, move := range Rotations(snap) {
		if PoolName(move) != p.Name() {
			continue
		}
		if !Recorded(move) {
			p.Moves = append(p.Moves, move)
			// The mark comes only once the Move has ended, and no other node may go meanwhile.
			if p.halt == "" && move.Status.Cause == v1alpha1.CauseSuccessorsNotReady {
				p.halt = "Pods did not become Ready on their new node in the Move " + move.Name + ", which is being undone"
			}
		}
		if claim := snap.Claim(ClaimName(move)); claim != nil && claim.DeletionTimestamp != nil && move.Status.Phase == v1alpha1.MoveSucceeded {
			p.DrainingSince = earlier(p.DrainingSince, claim.DeletionTimestamp.Time)
		}
		node := p.Node(ClaimName(move))
		switch {
		case node == nil:
		case !Recorded(move):
			node.Rotating = move.Spec.Mode
		case move.Status.Cause == v1alpha1.CausePodsRemain:
			node.Emptied = true
		}
	}
}
