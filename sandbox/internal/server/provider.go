package server

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokv1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/belay-sh/belay/sandbox/cluster"
)

const (
	// shortageMemory is how long an offering counts as unavailable after a failed launch, as on AWS.
	shortageMemory = 3 * time.Minute
	// refusalDelay keeps a refused claim alive until Karpenter has seen it. Karpenter 1.14.1 otherwise remembers it
	// as not launched for ever, and stops provisioning.
	refusalDelay = 2 * time.Second
)

// provider is Karpenter's KWOK provider with capacity errors, and with nodes that report their true size.
type provider struct {
	*kwok.CloudProvider
	kube  client.Client
	live  client.Reader
	types []*cloudprovider.InstanceType

	mu sync.Mutex
	// shortages holds, by node class, the last shortage that a launch ran into.
	shortages map[string]knownShortage
}

type knownShortage struct {
	shortage shortage
	until    time.Time
	types    []*cloudprovider.InstanceType
}

// shortage is the value of cluster.NoCapacityAnnotation.
type shortage string

func (s shortage) covers(o option) bool {
	return slices.ContainsFunc(strings.Split(string(s), ","), func(name string) bool {
		return name == cluster.Everything || name == o.kind.Name || name == o.offering.Zone() || name == o.offering.CapacityType()
	})
}

// option is one way to launch a claim.
type option struct {
	kind     *cloudprovider.InstanceType
	offering *cloudprovider.Offering
}

func newProvider(ctx context.Context, kube client.Client, live client.Reader, types []*cloudprovider.InstanceType) *provider {
	return &provider{
		CloudProvider: kwok.NewCloudProvider(ctx, kube, types),
		kube:          kube, live: live, types: types,
		shortages: map[string]knownShortage{},
	}
}

// Create launches the cheapest offering that has capacity.
func (p *provider) Create(ctx context.Context, claim *karpv1.NodeClaim) (*karpv1.NodeClaim, error) {
	var class kwokv1.KWOKNodeClass
	if err := p.live.Get(ctx, client.ObjectKey{Name: claim.Spec.NodeClassRef.Name}, &class); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	short := shortage(class.Annotations[cluster.NoCapacityAnnotation])
	for _, o := range p.options(claim) {
		if !short.covers(o) {
			return p.launch(ctx, claim, &class, o)
		}
		p.remember(class.Name, short)
	}
	time.Sleep(refusalDelay)
	return nil, cloudprovider.NewInsufficientCapacityError(fmt.Errorf("no capacity for %s", cmp.Or(short, "these requirements")))
}

// options lists what the claim allows, cheapest first and with ties in random order.
func (p *provider) options(claim *karpv1.NodeClaim) []option {
	required := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	var options []option
	for _, kind := range p.types {
		if required.Intersects(kind.Requirements) != nil || !resources.Fits(claim.Spec.Resources.Requests, kind.Allocatable()) {
			continue
		}
		for _, offering := range kind.Offerings.Compatible(required) {
			options = append(options, option{kind, offering})
		}
	}
	rand.Shuffle(len(options), func(i, j int) { options[i], options[j] = options[j], options[i] })
	slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(a.offering.Price, b.offering.Price) })
	return options
}

func (p *provider) launch(ctx context.Context, claim *karpv1.NodeClaim, class *kwokv1.KWOKNodeClass, o option) (*karpv1.NodeClaim, error) {
	pinned := claim.DeepCopy()
	// The KWOK provider reports a claim's requests as the node's capacity.
	pinned.Spec.Resources.Requests = o.kind.Capacity.DeepCopy()
	for key, value := range map[string]string{
		corev1.LabelInstanceTypeStable: o.kind.Name,
		corev1.LabelTopologyZone:       o.offering.Zone(),
		karpv1.CapacityTypeLabelKey:    o.offering.CapacityType(),
	} {
		pinned.Spec.Requirements = append(
			slices.DeleteFunc(pinned.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key }),
			karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	boot := machine{Client: p.kube, claim: claim.Name, class: class}
	launched, err := kwok.NewCloudProvider(ctx, boot, p.types).Create(context.WithoutCancel(ctx), pinned)
	if err != nil {
		return nil, err
	}
	launched.Status.NodeName, launched.Status.ProviderID = boot.nodeName(), boot.providerID()
	return launched, nil
}

func (p *provider) remember(class string, short shortage) {
	// An instance type caches its available offerings, so each is copied.
	types := make([]*cloudprovider.InstanceType, len(p.types))
	for i, kind := range p.types {
		types[i] = &cloudprovider.InstanceType{Name: kind.Name, Requirements: kind.Requirements, Capacity: kind.Capacity, Overhead: kind.Overhead}
		for _, offering := range kind.Offerings {
			types[i].Offerings = append(types[i].Offerings, &cloudprovider.Offering{
				Requirements: offering.Requirements, Price: offering.Price, Available: !short.covers(option{kind, offering}),
			})
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shortages[class] = knownShortage{shortage: short, until: time.Now().Add(shortageMemory), types: types}
}

// GetInstanceTypes marks offerings unavailable once a launch has run into their shortage, until it ends.
func (p *provider) GetInstanceTypes(ctx context.Context, pool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	if pool == nil || pool.Spec.Template.Spec.NodeClassRef == nil {
		return p.types, nil
	}
	name := pool.Spec.Template.Spec.NodeClassRef.Name
	p.mu.Lock()
	known := p.shortages[name]
	p.mu.Unlock()
	if time.Now().After(known.until) {
		return p.types, nil
	}
	var class kwokv1.KWOKNodeClass
	if err := p.kube.Get(ctx, client.ObjectKey{Name: name}, &class); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if shortage(class.Annotations[cluster.NoCapacityAnnotation]) != known.shortage {
		return p.types, nil
	}
	return known.types, nil
}

// machine is the client through which the KWOK provider registers one node, once it has booted.
type machine struct {
	client.Client
	claim string
	class *kwokv1.KWOKNodeClass
}

func (m machine) nodeName() string   { return "node-" + m.claim }
func (m machine) providerID() string { return "kwok://" + m.nodeName() }

func (m machine) held(ctx context.Context) bool {
	var class kwokv1.KWOKNodeClass
	return m.Get(ctx, client.ObjectKeyFromObject(m.class), &class) == nil && class.Annotations[cluster.HoldBootAnnotation] != ""
}

// Create registers the node, unless its instance was terminated while it booted.
func (m machine) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	for m.held(ctx) {
		time.Sleep(100 * time.Millisecond)
	}
	var claim karpv1.NodeClaim
	if err := m.Get(ctx, client.ObjectKey{Name: m.claim}, &claim); err != nil || claim.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	node := object.(*corev1.Node).DeepCopy()
	node.Name, node.Spec.ProviderID = m.nodeName(), m.providerID()
	if value, bad := m.class.Annotations[cluster.BadImageAnnotation]; bad {
		node.Annotations[cluster.BadImageAnnotation] = value
	}
	if value, set := m.class.Annotations[cluster.ExtraCPUAnnotation]; set {
		cpu, err := resource.ParseQuantity(value)
		if err != nil {
			return fmt.Errorf("%s: %w", cluster.ExtraCPUAnnotation, err)
		}
		cpu.Add(node.Status.Allocatable[corev1.ResourceCPU])
		node.Status.Allocatable[corev1.ResourceCPU] = cpu
	}
	// The provider gives up after a second, and the API server may be restarting.
	return cluster.Retry(ctx, func() error { return client.IgnoreAlreadyExists(m.Client.Create(ctx, node, options...)) })
}
