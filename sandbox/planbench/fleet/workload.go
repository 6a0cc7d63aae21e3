package fleet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// constraint is what, beyond its pool, limits where a workload's Pods may run.
type constraint int

const (
	anywhere     constraint = iota
	zoneSpread              // at most one more Pod in a zone than in another
	onePerNode              // required anti-affinity
	oneZone                 // a node selector
	zonalVolumes            // a StatefulSet whose volumes lie in turn in each zone
)

const (
	dedicatedTaint = "dedicated"
	storageClass   = "zonal"
	storageDriver  = "disk.example.invalid"
)

type workload struct {
	namespace, name string
	pool            *pool
	size            Size
	constraint      constraint
	firstZone       int
	pdb, protected  bool
	// hosts has the node of each replica.
	hosts []*host
}

// zoneOf returns the zone in which a replica must run, or "".
func (w *workload) zoneOf(replica int) string {
	switch w.constraint {
	case oneZone:
		return Zones[w.firstZone]
	case zoneSpread, zonalVolumes:
		return Zones[(w.firstZone+replica)%len(Zones)]
	}
	return ""
}

func (w *workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.name}}
}

func (w *workload) template() *corev1.PodTemplateSpec {
	template := podTemplate(w.name, w.size)
	spec := &template.Spec
	spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: w.pool.name}
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: dedicatedTaint, Value: w.pool.name, Effect: corev1.TaintEffectNoSchedule})
	if w.protected {
		template.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true"
	}
	switch w.constraint {
	case zoneSpread:
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.selector()},
		}
	case onePerNode:
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: w.selector()}},
		}}
	case oneZone:
		spec.NodeSelector[corev1.LabelTopologyZone] = w.zoneOf(0)
	case zonalVolumes:
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	return template
}

func (w *workload) addTo(cluster *Cluster) {
	template := w.template()
	revision := string(uid(w.namespace, w.name)[:8])
	if w.constraint != zonalVolumes {
		template.Labels["pod-template-hash"] = revision
	}
	for replica, host := range w.hosts {
		if w.constraint == zonalVolumes {
			w.addStatefulPod(cluster, *template, replica)
			continue
		}
		set := w.name + "-" + revision
		cluster.Add(runningPod(w.namespace, fmt.Sprintf("%s-%05d", set, replica), owner("ReplicaSet", w.namespace, set), template, host.name))
	}
	if replicas := int32(len(w.hosts)); w.pdb && replicas > 0 {
		allowed := (replicas + 1) / 2
		cluster.Add(&policyv1.PodDisruptionBudget{
			TypeMeta: kind("policy/v1", "PodDisruptionBudget"), ObjectMeta: meta(w.namespace, w.name, nil),
			Spec:   policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromString("50%")), Selector: w.selector()},
			Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: replicas, DesiredHealthy: replicas - allowed, ExpectedPods: replicas, DisruptionsAllowed: allowed},
		})
	}
}

func (w *workload) addStatefulPod(cluster *Cluster, template corev1.PodTemplateSpec, replica int) {
	name := fmt.Sprintf("%s-%d", w.name, replica)
	claim := &corev1.PersistentVolumeClaim{TypeMeta: kind("v1", "PersistentVolumeClaim"), ObjectMeta: meta(w.namespace, "data-"+name, nil)}
	volume := &corev1.PersistentVolume{TypeMeta: kind("v1", "PersistentVolume"), ObjectMeta: meta("", "pvc-"+string(claim.UID), nil)}
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	claim.Spec = corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, StorageClassName: new(storageClass), VolumeName: volume.Name,
	}
	volume.Spec = corev1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size, StorageClassName: storageClass,
		ClaimRef:               &corev1.ObjectReference{Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: storageDriver, VolumeHandle: volume.Name}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{w.zoneOf(replica)}}},
		}}}},
	}
	claim.Status.Phase, volume.Status.Phase = corev1.ClaimBound, corev1.VolumeBound

	template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}}}
	pod := runningPod(w.namespace, name, owner("StatefulSet", w.namespace, w.name), &template, w.hosts[replica].name)
	pod.Labels = map[string]string{"app": w.name, "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": fmt.Sprint(replica)}
	cluster.Add(claim, volume, pod)
}

func zonalStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		TypeMeta: kind("storage.k8s.io/v1", "StorageClass"), ObjectMeta: meta("", storageClass, nil),
		Provisioner: storageDriver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}
