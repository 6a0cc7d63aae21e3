package bench

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

const (
	podsPerNode     = 40
	podsPerWorkload = 20
)

//go:embed crowd.yaml
var crowdYAML []byte

// crowd fills a cluster that has no controllers with nodes and running Pods.
type crowd struct {
	*kit.Scenario
	models struct {
		Pool  karpv1.NodePool
		Claim karpv1.NodeClaim
		Node  corev1.Node
		Pod   corev1.Pod
	}
	nodes, pods int
}

func newCrowd(s *kit.Scenario) *crowd {
	c := &crowd{Scenario: s}
	s.Must(yaml.UnmarshalStrict(crowdYAML, &c.models))
	c.models.Pool.Labels = s.Selector()
	s.Create(&c.models.Pool)
	return c
}

func nodeName(i int) string     { return fmt.Sprintf("ip-10-0-%d-%d.ec2.internal", i/200, i%200) }
func workloadName(i int) string { return fmt.Sprintf("service-%d", i) }
func podName(i int) string {
	return fmt.Sprintf("%s-6d4cf56db6-%05d", workloadName(i/podsPerWorkload), i)
}

func (c *crowd) grow(pods int) {
	group, ctx := errgroup.WithContext(c.T.Context())
	group.SetLimit(8)
	nodes := pods / podsPerNode
	for i := c.nodes; i < nodes; i++ {
		group.Go(func() error { return c.addNode(ctx, i) })
	}
	for first := c.pods; first < pods; first += podsPerWorkload {
		// Each workload is spread over the nodes that this step adds.
		group.Go(func() error {
			return c.addWorkload(ctx, first, func(pod int) int { return c.nodes + pod%(nodes-c.nodes) })
		})
	}
	c.Must(group.Wait())
	c.nodes, c.pods = nodes, pods
}

// create creates the object. On a busy machine a write can time out, and may have been made all the same.
func (c *crowd) create(ctx context.Context, object client.Object) error {
	return cluster.Retry(ctx, func() error {
		err := c.Env.Client.Create(ctx, object)
		if apierrors.IsAlreadyExists(err) {
			return c.Env.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
		}
		return err
	})
}

// createWithStatus creates the object, and then gives it the status that creating it has dropped.
func (c *crowd) createWithStatus(ctx context.Context, object client.Object, setStatus func()) error {
	if err := c.create(ctx, object); err != nil {
		return err
	}
	setStatus()
	return cluster.Retry(ctx, func() error {
		// Nothing else writes here, so a conflict is with a try that timed out.
		if err := c.Env.Client.Status().Update(ctx, object); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}

func (c *crowd) addNode(ctx context.Context, i int) error {
	node, claim := c.models.Node.DeepCopy(), c.models.Claim.DeepCopy()
	node.Name, node.Spec.ProviderID = nodeName(i), fmt.Sprintf("sandbox://i-%017x", i)
	node.Labels[corev1.LabelHostname] = node.Name
	claim.Name, claim.Labels = fmt.Sprintf("general-%05d", i), maps.Clone(node.Labels)
	status := claim.Status
	status.NodeName, status.ProviderID, status.Capacity, status.Allocatable = node.Name, node.Spec.ProviderID, node.Status.Capacity, node.Status.Allocatable
	if err := c.createWithStatus(ctx, claim, func() { claim.Status = status }); err != nil {
		return err
	}
	return c.create(ctx, node)
}

func (c *crowd) addWorkload(ctx context.Context, first int, nodeOf func(pod int) int) error {
	name := workloadName(first / podsPerWorkload)
	model := c.models.Pod.DeepCopy()
	model.Namespace, model.Labels[kit.AppLabel] = c.Name, name
	model.Spec.Containers[0].Image = "registry.example.com/" + name + ":1.42.0"
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{kit.AppLabel: name}}
	model.Spec.TopologySpreadConstraints[0].LabelSelector = selector
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: model.Labels, Annotations: model.Annotations}, Spec: model.Spec}
	replicas := int32(podsPerWorkload)

	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Name, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: *template.DeepCopy()},
	}
	if err := c.create(ctx, deployment); err != nil {
		return err
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Name, Name: name + "-6d4cf56db6", OwnerReferences: ownedBy(deployment, "Deployment")},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: *template.DeepCopy()},
	}
	if err := c.create(ctx, set); err != nil {
		return err
	}
	for i := first; i < first+podsPerWorkload; i++ {
		pod := model.DeepCopy()
		pod.Name, pod.OwnerReferences, pod.Spec.NodeName = podName(i), ownedBy(set, "ReplicaSet"), nodeName(nodeOf(i))
		status := pod.Status
		status.PodIP = fmt.Sprintf("127.64.%d.%d", i/250, i%250+1)
		pod.Status = corev1.PodStatus{}
		if err := c.createWithStatus(ctx, pod, func() { pod.Status = status }); err != nil {
			return err
		}
	}
	return nil
}

func ownedBy(owner client.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

// churn makes Pods stop and start being Ready, which the operator has to take in.
func (c *crowd) churn(perSecond int, period time.Duration) {
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	for i := range perSecond * int(period.Seconds()) {
		<-ticker.C
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Name, Name: podName(i / 2 % c.pods)}}
		ready := []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue}[i%2]
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, ready)
		c.Await("the Pod is updated", func() error {
			return c.Env.Client.Status().Patch(c.T.Context(), pod, client.RawPatch(types.StrategicMergePatchType, patch))
		})
	}
}
