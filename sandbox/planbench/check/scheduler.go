package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/belay-sh/belay/sandbox/planbench/fleet"
)

var filterNames = []string{
	names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity, names.NodePorts,
	names.NodeResourcesFit, names.PodTopologySpread, names.InterPodAffinity,
}

// scheduler is kube-scheduler's filters, in their default configuration, over nodes that can be changed.
type scheduler struct {
	// SharedLister is nil: the filters in use ask only for nodes.
	fwk.SharedLister
	filters []fwk.FilterPlugin
	nodes   []fwk.NodeInfo
	byName  map[string]*framework.NodeInfo
	// volumes holds each bound volume under the namespace/name of its claim.
	volumes map[string]*corev1.PersistentVolume
	// repelling names, for each namespace, the nodes that have ever had a Pod with anti-affinity to Pods in it.
	repelling map[string]sets.Set[string]
	// namespace is that of the Pod being filtered.
	namespace string
}

const anyNamespace = "*"

func newScheduler(ctx context.Context, cluster *fleet.Cluster) (*scheduler, error) {
	s := &scheduler{byName: map[string]*framework.NodeInfo{}, volumes: map[string]*corev1.PersistentVolume{}, repelling: map[string]sets.Set[string]{}}
	for _, pv := range cluster.Volumes {
		if claim := pv.Spec.ClaimRef; claim != nil {
			s.volumes[claim.Namespace+"/"+claim.Name] = pv
		}
	}
	// The informers are never started, so they need no client.
	factory := informers.NewSharedInformerFactory(nil, 0)
	for _, namespace := range cluster.Namespaces {
		if err := factory.Core().V1().Namespaces().Informer().GetStore().Add(namespace); err != nil {
			return nil, err
		}
	}
	metrics.Register()
	handle, err := frameworkruntime.NewFramework(ctx, nil, nil,
		frameworkruntime.WithSnapshotSharedLister(s), frameworkruntime.WithInformerFactory(factory), frameworkruntime.WithParallelism(1))
	if err != nil {
		return nil, err
	}
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	args := map[string]runtime.Object{}
	for _, config := range defaults.Profiles[0].PluginConfig {
		args[config.Name] = config.Args
	}
	registry := plugins.NewInTreeRegistry()
	for _, name := range filterNames {
		plugin, err := registry[name](ctx, args[name], handle)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		s.filters = append(s.filters, plugin.(fwk.FilterPlugin))
	}
	return s, nil
}

// filter returns why the Pod, which is on no node, cannot run on this one.
func (s *scheduler) filter(ctx context.Context, pod *corev1.Pod, node *framework.NodeInfo) error {
	s.namespace = pod.Namespace
	state := framework.NewCycleState()
	for _, filter := range s.filters {
		var status *fwk.Status
		if pre, ok := filter.(fwk.PreFilterPlugin); ok {
			var result *fwk.PreFilterResult
			if result, status = pre.PreFilter(ctx, state, pod, s.nodes); !result.AllNodes() && !result.NodeNames.Has(node.Node().Name) {
				return fmt.Errorf("%s: the Pod asks for another node by name", filter.Name())
			}
		}
		if status.IsSuccess() {
			status = filter.Filter(ctx, state, pod, node)
		}
		if !status.IsSuccess() && !status.IsSkip() {
			return fmt.Errorf("%s: %s", filter.Name(), status.Message())
		}
	}
	return s.reachesVolumes(pod, node.Node())
}

// reachesVolumes is the test that the VolumeBinding plugin makes of bound claims.
func (s *scheduler) reachesVolumes(pod *corev1.Pod, node *corev1.Node) error {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		pv := s.volumes[pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName]
		if pv == nil {
			return fmt.Errorf("%s: the claim %s is not bound", names.VolumeBinding, v.PersistentVolumeClaim.ClaimName)
		}
		if err := volume.CheckNodeAffinity(pv, node.Labels); err != nil {
			return fmt.Errorf("%s: %w", names.VolumeBinding, err)
		}
	}
	return nil
}

func (s *scheduler) addNode(node *corev1.Node) *framework.NodeInfo {
	info := framework.NewNodeInfo()
	info.SetNode(node)
	s.nodes, s.byName[node.Name] = append(s.nodes, info), info
	return info
}

func (s *scheduler) bind(pod *corev1.Pod, node *framework.NodeInfo) {
	node.AddPod(pod)
	for _, term := range fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity) {
		namespace := pod.Namespace
		if len(term.Namespaces) > 0 || term.NamespaceSelector != nil {
			namespace = anyNamespace
		}
		if s.repelling[namespace] == nil {
			s.repelling[namespace] = sets.New[string]()
		}
		s.repelling[namespace].Insert(node.Node().Name)
	}
}

func (s *scheduler) removeNode(info *framework.NodeInfo) {
	s.nodes = slices.DeleteFunc(s.nodes, func(other fwk.NodeInfo) bool { return other == info })
	delete(s.byName, info.Node().Name)
}

// move hands one Pod over: it is gone before its successor is scheduled. It stays where it is if that fails.
func (s *scheduler) move(ctx context.Context, pod *corev1.Pod, to *framework.NodeInfo) (*corev1.Pod, error) {
	from := s.byName[pod.Spec.NodeName]
	if err := from.RemovePod(klog.Background(), pod); err != nil {
		return nil, err
	}
	successor := *pod
	successor.Spec.NodeName = ""
	if err := s.filter(ctx, &successor, to); err != nil {
		from.AddPod(pod)
		return nil, err
	}
	successor.Spec.NodeName = to.Node().Name
	s.bind(&successor, to)
	return &successor, nil
}

func (s *scheduler) NodeInfos() fwk.NodeInfoLister { return s }

func (s *scheduler) List() ([]fwk.NodeInfo, error) { return s.nodes, nil }

// HavePodsWithAffinityList may name more nodes than it has to.
func (s *scheduler) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) { return s.nodes, nil }

// HavePodsWithRequiredAntiAffinityList leaves out the nodes whose Pods' terms cannot reach the namespace of the Pod
// being filtered. Looking at them all takes minutes for 5,000 nodes.
func (s *scheduler) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	var nodes []fwk.NodeInfo
	for name := range s.repelling[s.namespace].Union(s.repelling[anyNamespace]) {
		if node := s.byName[name]; node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func (s *scheduler) Get(name string) (fwk.NodeInfo, error) {
	if node := s.byName[name]; node != nil {
		return node, nil
	}
	return nil, errors.New("no node " + name)
}
