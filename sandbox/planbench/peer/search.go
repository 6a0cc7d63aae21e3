// Package peer runs Karpenter's own consolidation search in this process, as the planner's yardstick.
//
// Karpenter is given every advantage that leaves its search unchanged: no 15 s validation, nodes that start at once,
// and Pods that land exactly where its simulation put them.
package peer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/dynamicresources/deviceallocation"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/state/virtualpods"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

// Result is where Karpenter's search ended.
type Result struct {
	Cluster *fleet.Cluster
	// Cost is per hour.
	Cost     float64
	Commands int
	// Reached is the time spent searching until the last command was found; Searched includes the rest.
	// Neither counts loading the cluster or carrying commands out.
	Reached, Searched time.Duration
	// ReachedCPU and SearchedCPU are the CPU time of the whole process during those.
	ReachedCPU, SearchedCPU time.Duration
	// InClient is the part of Searched that went into the fake client.
	InClient time.Duration
	// Timeouts counts the searches that ran into Karpenter's own limits of one and three minutes.
	Timeouts int
	// Finished is false if the time limit stopped the search.
	Finished bool
}

type search struct {
	Result
	start       *fleet.Cluster
	catalog     fleet.Catalog
	store       *store
	provider    *provider
	state       *state.Cluster
	provisioner *provisioning.Provisioner
	queue       *disruption.Queue
	launched    int
}

// Consolidate searches until Karpenter finds nothing more, or for the time limit. Karpenter breaks ties at random,
// so two runs may differ.
func Consolidate(ctx context.Context, cluster *fleet.Cluster, catalog fleet.Catalog, limit time.Duration) (Result, error) {
	ctx = withDefaults(ctx)
	s := newSearch(cluster, catalog)
	if err := s.add(ctx, cluster.Objects()...); err != nil {
		return Result{}, err
	}
	for !s.Finished && s.Searched < limit {
		commands, err := s.next(ctx, limit)
		if err != nil {
			return Result{}, err
		}
		for _, command := range commands {
			if err := s.carryOut(ctx, command); err != nil {
				return Result{}, err
			}
			s.Commands, s.Reached, s.ReachedCPU = s.Commands+1, s.Searched, s.SearchedCPU
		}
		s.Finished = len(commands) == 0 && s.Searched < limit
	}
	s.Cluster = &fleet.Cluster{}
	s.Cluster.Add(s.store.objects()...)
	var err error
	s.Cost, err = s.Cluster.Cost(catalog)
	return s.Result, err
}

func withDefaults(ctx context.Context) context.Context {
	return options.ToContext(log.IntoContext(ctx, logr.Discard()), &options.Options{
		BatchMaxDuration: 10 * time.Second, PreferencePolicy: options.PreferencePolicyRespect, MinValuesPolicy: options.MinValuesPolicyStrict,
		IgnoreDRARequests: true, FeatureGates: options.DefaultFeatureGates(),
	})
}

func newSearch(cluster *fleet.Cluster, catalog fleet.Catalog) *search {
	s := &search{start: cluster, catalog: catalog, provider: newProvider(cluster.Pools, catalog)}
	s.store = &store{indexes: map[index]map[client.ObjectKey]client.Object{}}
	s.state = state.NewCluster(clock.RealClock{}, s.store, s.provider)
	s.provisioner = provisioning.NewProvisioner(s.store, silence{}, s.provider, s.state, clock.RealClock{},
		deviceallocation.NewController(s.store), virtualpods.NewVirtualPodCache(s.store))
	s.queue = disruption.NewQueue(s.store, silence{}, s.state, clock.RealClock{}, s.provisioner)
	return s
}

// next is one pass of Karpenter's disruption loop: the first method that finds something wins.
func (s *search) next(ctx context.Context, limit time.Duration) ([]disruption.Command, error) {
	start, cpu, inClient := time.Now(), ownCPU(), s.store.spent.Load()
	defer func() {
		s.Searched += time.Since(start)
		s.SearchedCPU += ownCPU() - cpu
		s.InClient += time.Duration(s.store.spent.Load() - inClient)
	}()
	limited, cancel := context.WithTimeout(ctx, limit-s.Searched)
	defer cancel()

	// The methods remember having found nothing, so each pass gets new ones.
	shared := disruption.MakeConsolidation(clock.RealClock{}, s.state, s.store, s.provisioner, s.provider, silence{}, s.queue)
	unchecked := disruption.WithValidator(trusting{})
	for _, method := range []struct {
		disruption.Method
		timeout time.Duration
	}{
		{disruption.NewEmptiness(shared, unchecked), limit},
		{disruption.NewMultiNodeConsolidation(shared, unchecked), disruption.MultiNodeConsolidationTimeoutDuration},
		{disruption.NewSingleNodeConsolidation(shared, unchecked), disruption.SingleNodeConsolidationTimeoutDuration},
	} {
		began := time.Now()
		commands, err := s.compute(limited, method.Method)
		if time.Since(began) > method.timeout {
			s.Timeouts++
		}
		if len(commands) > 0 || limited.Err() != nil {
			return commands, ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (s *search) compute(ctx context.Context, method disruption.Method) ([]disruption.Command, error) {
	candidates, totals, err := disruption.GetCandidatesWithTotals(ctx, s.state, s.store, silence{}, clock.RealClock{}, s.provider,
		method.ShouldDisrupt, method.Class(), s.queue, nil)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	if setter, ok := method.(disruption.NodePoolTotalsSetter); ok {
		setter.SetNodePoolTotals(totals)
	}
	budgets, err := disruption.BuildDisruptionBudgetMapping(ctx, s.state, clock.RealClock{}, s.store, s.provider, silence{}, method.Reason())
	if err != nil {
		return nil, err
	}
	commands, err := method.ComputeCommands(ctx, budgets, candidates...)
	return slices.DeleteFunc(commands, func(c disruption.Command) bool { return c.Decision() == disruption.NoOpDecision }), err
}

func (s *search) carryOut(ctx context.Context, command disruption.Command) error {
	old := map[client.ObjectKey]*corev1.Pod{}
	for _, candidate := range command.Candidates {
		for _, pod := range s.store.podsOn(candidate.Node.Name) {
			old[client.ObjectKeyFromObject(pod)] = pod.(*corev1.Pod)
			s.store.remove(pod)
			s.state.DeletePod(client.ObjectKeyFromObject(pod))
		}
		s.store.remove(candidate.Node)
		s.store.remove(candidate.NodeClaim)
		s.state.DeleteNode(candidate.Node.Name)
		s.state.DeleteNodeClaim(candidate.NodeClaim.Name)
	}
	var added []client.Object
	bind := func(pods []*corev1.Pod, node string) {
		for _, pod := range pods {
			// The simulation's copy may have had its preferences relaxed.
			successor := old[client.ObjectKeyFromObject(pod)].DeepCopy()
			successor.Spec.NodeName = node
			added = append(added, successor)
		}
	}
	for _, replacement := range command.Replacements {
		machine, err := s.launch(replacement)
		if err != nil {
			return err
		}
		added = append(added, machine.Objects()...)
		bind(replacement.Pods, machine.Node.Name)
	}
	for _, node := range command.Results.ExistingNodes {
		bind(node.Pods, node.Name())
	}
	return s.add(ctx, added...)
}

// launch takes the cheapest type that the replacement allows, as a cloud provider does.
func (s *search) launch(replacement *disruption.Replacement) (fleet.Machine, error) {
	zones := slices.DeleteFunc(slices.Clone(fleet.Zones), func(zone string) bool {
		return !replacement.Requirements.Get(corev1.LabelTopologyZone).Has(zone)
	})
	cheapest, ok := s.catalog.Type(replacement.InstanceTypeOptions.OrderByPrice(replacement.Requirements)[0].Name)
	if !ok || len(zones) == 0 {
		return fleet.Machine{}, fmt.Errorf("nothing on offer meets %s", replacement.Requirements)
	}
	s.launched++
	name := fmt.Sprintf("%s-replacement-%04d", replacement.NodePoolName, s.launched)
	return s.start.Launch(name, s.start.Pool(replacement.NodePoolName), cheapest, zones[rand.IntN(len(zones))]), nil
}

// add does the work of the API server and of Karpenter's informers. Nodes must precede their Pods.
func (s *search) add(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		s.store.add(object)
	}
	var errs []error
	for _, object := range objects {
		switch o := object.DeepCopyObject().(type) {
		case *karpv1.NodeClaim:
			s.state.UpdateNodeClaim(o)
		case *corev1.Node:
			errs = append(errs, s.state.UpdateNode(ctx, o))
		case *corev1.Pod:
			errs = append(errs, s.state.UpdatePod(ctx, o))
		}
	}
	return errors.Join(errs...)
}

type silence struct{}

func (silence) Publish(...events.Event) {}

// trusting skips the validation: nothing else changes the cluster.
type trusting struct{}

func (trusting) Validate(_ context.Context, command disruption.Command, _ time.Duration) (disruption.Command, error) {
	return command, nil
}

// ownCPU returns the CPU time that this process has used.
func ownCPU() time.Duration {
	var own syscall.Rusage
	// It fails only for a bad argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
	return time.Duration(own.Utime.Nano() + own.Stime.Nano())
}
