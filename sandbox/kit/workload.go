package kit

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// AppLabel holds the workload's name on its Pods.
const AppLabel = "app"

// PodOption changes a workload's Pods before it is created.
type PodOption func(*corev1.PodTemplateSpec)

func appSelector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: name}}
}

// Template returns Pods that request the CPU, run only on the scenario's nodes, and start and stop at once.
func (s *Scenario) Template(name, cpu string, options ...PodOption) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: appSelector(name).MatchLabels},
		Spec: corev1.PodSpec{
			NodeSelector: s.Selector(),
			Containers: []corev1.Container{{
				Name: "app", Image: "example.com/app:1",
				Resources:      corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
				ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}}},
			}},
		},
	}
	for _, option := range options {
		option(&template)
	}
	return template
}

// Deployment creates a Deployment. Settle waits for its Pods.
func (s *Scenario) Deployment(name string, replicas int32, cpu string, options ...PodOption) *appsv1.Deployment {
	s.T.Helper()
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: appSelector(name), Template: s.Template(name, cpu, options...)},
	}
	s.Create(deployment)
	return deployment
}

// Scale sets a Deployment's replicas.
func (s *Scenario) Scale(deployment *appsv1.Deployment, replicas int32) {
	s.T.Helper()
	s.Update(deployment, func() { deployment.Spec.Replicas = &replicas })
}

// StatefulSet creates a StatefulSet whose Pods start in parallel and have no volume.
func (s *Scenario) StatefulSet(name string, replicas int32, cpu string, options ...PodOption) *appsv1.StatefulSet {
	s.T.Helper()
	set := s.statefulSet(name, replicas, cpu, options)
	s.Create(set)
	return set
}

func (s *Scenario) statefulSet(name string, replicas int32, cpu string, options []PodOption) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: appSelector(name), Template: s.Template(name, cpu, options...),
		PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

// ZonalStatefulSet creates a StatefulSet with a replica for each zone given, whose volume lies in that zone.
func (s *Scenario) ZonalStatefulSet(name string, zones []string, cpu string, options ...PodOption) *appsv1.StatefulSet {
	s.T.Helper()
	set := s.statefulSet(name, int32(len(zones)), cpu, options)
	for i, zone := range zones {
		claim := s.Volume(fmt.Sprintf("data-%s-%d", name, i), corev1.LabelTopologyZone, zone)
		claim.Spec.VolumeName = ""
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claim.Spec}}
	}
	s.Create(set)
	return set
}

// Volume creates a bound ReadWriteOnce claim whose volume can be reached only from nodes with the label.
func (s *Scenario) Volume(name, key, value string) *corev1.PersistentVolumeClaim {
	s.T.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-" + name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.sandbox.belay.sh", VolumeHandle: s.Name + "-" + name}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}}}},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: volume.Name, StorageClassName: new(""),
	}}
	s.Create(volume)
	s.Create(claim)
	s.Eventually("claim "+name+" is bound", func() bool { return s.Get(claim) && claim.Status.Phase == corev1.ClaimBound })
	return claim
}

// DaemonSet creates a DaemonSet on the scenario's nodes.
func (s *Scenario) DaemonSet(name, cpu string, options ...PodOption) *appsv1.DaemonSet {
	s.T.Helper()
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: appSelector(name), Template: s.Template(name, cpu, options...)},
	}
	s.Create(set)
	return set
}

// Job creates a Job with backoffLimit: 0. Its Pod runs for as long as RunsFor says, or until Finish.
func (s *Scenario) Job(name, cpu string, options ...PodOption) *batchv1.Job {
	s.T.Helper()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: s.Template(name, cpu, options...)},
	}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.Create(job)
	s.Eventually("Job "+name+" has a Pod", func() bool { return len(s.Pods(name)) > 0 })
	return job
}

// Finish makes a running Pod succeed.
func (s *Scenario) Finish(pod *corev1.Pod) {
	s.T.Helper()
	s.Cue(pod, cluster.RunAnnotation)
}

// Cue ends one of a Pod's waits, named by its annotation. The Pod may be gone already.
func (s *Scenario) Cue(pod *corev1.Pod, annotation string) {
	s.T.Helper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"0s"}}}`, annotation))
	s.Must(client.IgnoreNotFound(s.Env.Client.Patch(s.T.Context(), pod, patch)))
}

// Pod creates a Pod without an owner.
func (s *Scenario) Pod(name, cpu string, options ...PodOption) *corev1.Pod {
	s.T.Helper()
	template := s.Template(name, cpu, options...)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = name
	s.Create(pod)
	return pod
}

// PDB creates a PodDisruptionBudget, named after the workload that it covers.
func (s *Scenario) PDB(app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	s.T.Helper()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: appSelector(app), MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
	}
	s.Create(budget)
	return budget
}

// SetPDB changes a PDB's maxUnavailable, and waits until its status has followed.
func (s *Scenario) SetPDB(budget *policyv1.PodDisruptionBudget, maxUnavailable int32) {
	s.T.Helper()
	s.Update(budget, func() { budget.Spec.MaxUnavailable = new(intstr.FromInt32(maxUnavailable)) })
	s.Eventually("the PDB's status is up to date", func() bool { return s.Get(budget) && budget.Status.ObservedGeneration == budget.Generation })
}

// Service creates a Service for the workload, whose outages a Watcher then measures.
func (s *Scenario) Service(app string) {
	s.T.Helper()
	s.Create(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       corev1.ServiceSpec{Selector: appSelector(app).MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
	})
}

// Annotation annotates the Pods.
func Annotation(key, value string) PodOption {
	return func(p *corev1.PodTemplateSpec) { p.Annotations = with(p.Annotations, key, value) }
}

// StartsIn is how long the Pods take from binding to Ready.
func StartsIn(d time.Duration) PodOption { return Annotation(cluster.StartAnnotation, d.String()) }

// StopsIn is how long the Pods take to terminate.
func StopsIn(d time.Duration) PodOption { return Annotation(cluster.StopAnnotation, d.String()) }

// RunsFor is how long the Pods run before they succeed.
func RunsFor(d time.Duration) PodOption { return Annotation(cluster.RunAnnotation, d.String()) }

// NeverReady makes Pods that run without becoming Ready.
func NeverReady(p *corev1.PodTemplateSpec) { Annotation(cluster.NeverReadyAnnotation, "true")(p) }

// DoNotDisrupt gives the Pods Karpenter's do-not-disrupt annotation.
func DoNotDisrupt(p *corev1.PodTemplateSpec) { Annotation(karpv1.DoNotDisruptAnnotationKey, "true")(p) }

// Select adds to the Pods' node selector.
func Select(key, value string) PodOption {
	return func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector[key] = value }
}

// InPool keeps the Pods to one of the scenario's pools.
func InPool(pool *Pool) PodOption { return Select(karpv1.NodePoolLabelKey, pool.Name) }

// OnePerNode gives the Pods required hostname anti-affinity to each other.
func OnePerNode(p *corev1.PodTemplateSpec) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: appSelector(p.Labels[AppLabel]),
		}},
	}}
}

// Needs requests a resource besides CPU, with an equal limit.
func Needs(name corev1.ResourceName, quantity string) PodOption {
	return func(p *corev1.PodTemplateSpec) {
		resources := &p.Spec.Containers[0].Resources
		if resources.Limits == nil {
			resources.Limits = corev1.ResourceList{}
		}
		resources.Requests[name], resources.Limits[name] = resource.MustParse(quantity), resource.MustParse(quantity)
	}
}

// Mounts gives the Pods a claim's volume.
func Mounts(claim *corev1.PersistentVolumeClaim) PodOption {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
}
