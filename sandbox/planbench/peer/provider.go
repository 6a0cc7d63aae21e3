package peer

import (
	"context"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	kwokv1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

// provider offers the catalog. A search launches nothing, so it needs no more of the interface.
type provider struct {
	cloudprovider.CloudProvider
	// types holds only what each pool allows, which spares Karpenter from filtering the rest in every simulation.
	types map[string][]*cloudprovider.InstanceType
}

func newProvider(pools []*karpv1.NodePool, catalog fleet.Catalog) *provider {
	p := &provider{types: map[string][]*cloudprovider.InstanceType{}}
	for _, pool := range pools {
		p.types[pool.Name] = instanceTypes(catalog.AllowedBy(pool))
	}
	return p
}

func instanceTypes(catalog fleet.Catalog) (types []*cloudprovider.InstanceType) {
	for _, t := range catalog {
		reserved := fleet.Size{MilliCPU: t.Capacity.MilliCPU - t.Allocatable.MilliCPU, MiB: t.Capacity.MiB - t.Allocatable.MiB}
		instanceType := &cloudprovider.InstanceType{
			Name: t.Name, Requirements: scheduling.NewLabelRequirements(t.Labels()),
			Capacity: t.Capacity.List(), Overhead: &cloudprovider.InstanceTypeOverhead{KubeReserved: reserved.List()},
		}
		instanceType.Requirements.Add(scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, fleet.Zones...))
		for _, zone := range fleet.Zones {
			instanceType.Offerings = append(instanceType.Offerings, &cloudprovider.Offering{
				Price: t.Price, Available: true,
				Requirements: scheduling.NewLabelRequirements(map[string]string{
					corev1.LabelTopologyZone: zone, karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand,
				}),
			})
		}
		types = append(types, instanceType)
	}
	return types
}

func (p *provider) GetInstanceTypes(_ context.Context, pool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	return p.types[pool.Name], nil
}

func (p *provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&kwokv1.KWOKNodeClass{}}
}
