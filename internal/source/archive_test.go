package source

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/belay-sh/belay/internal/snapshot"
)

var taken = time.Date(2027, time.January, 6, 12, 0, 0, 0, time.UTC)

func archived(t *testing.T, path, stdin string) (original *Input, text string) {
	t.Helper()
	var out bytes.Buffer
	archive := NewArchive(&out, taken)
	original = Files(t.Context(), []string{path}, strings.NewReader(stdin), Request{Archive: archive})
	if err := archive.Close(); err != nil || len(original.Problems) > 0 {
		t.Fatal(err, original.Problems)
	}
	return original, out.String()
}

func sameSnapshot(t *testing.T, want, got *snapshot.Snapshot) {
	t.Helper()
	if diff := cmp.Diff(want, got,
		cmp.Exporter(func(reflect.Type) bool { return true }), cmp.Comparer(resource.Quantity.Equal),
		cmp.FilterPath(func(p cmp.Path) bool { return p.Last().Type() != nil && p.Last().Type().Kind() == reflect.Func }, cmp.Ignore()),
	); diff != "" {
		t.Error(diff)
	}
}

func TestArchiveGivesTheSameSnapshot(t *testing.T) {
	original, text := archived(t, "../../examples/clusters/blocker.json.gz", "")
	again := read(t, text)
	for _, claim := range original.Snapshot.Claims {
		claim.Annotations = redactAnnotations(claim.Annotations)
	}
	sameSnapshot(t, original.Snapshot, again.Snapshot)
	if len(again.Snapshot.Nodes) != 5 || !again.Taken.Equal(taken) {
		t.Errorf("%d nodes, taken at %v", len(again.Snapshot.Nodes), again.Taken)
	}
}

const secretivePodSpec = `{
  priority: 5, hostNetwork: true, schedulerName: own, nodeSelector: {a: b}, overhead: {cpu: 1m}, nodeName: node,
  resourceClaims: [{name: gpu}], imagePullSecrets: [{name: SECRET}], serviceAccountName: SECRET, tolerations: [{operator: Exists}],
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}, topologySpreadConstraints: [{maxSkew: 1}],
  initContainers: [{name: side, restartPolicy: Always, command: [SECRET], resources: {requests: {cpu: 2}}}],
  ephemeralContainers: [{name: debug, command: [SECRET]}],
  containers: [{
    name: app, image: SECRET, args: [SECRET], env: [{name: A, value: SECRET}], envFrom: [{secretRef: {name: SECRET}}],
    livenessProbe: {exec: {command: [SECRET]}}, lifecycle: {preStop: {exec: {command: [SECRET]}}},
    ports: [{containerPort: 80}], resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}],
  volumes: [
    {name: a, secret: {secretName: SECRET}}, {name: b, csi: {volumeAttributes: {key: SECRET}}}, {name: c, iscsi: {targetPortal: SECRET}},
    {name: d, persistentVolumeClaim: {claimName: data}}, {name: e, ephemeral: {volumeClaimTemplate: {metadata: {annotations: {a: SECRET}}}}}]}`

const secretiveMeta = `metadata: {name: x, annotations: {kubectl.kubernetes.io/last-applied-configuration: SECRET, karpenter.sh/do-not-disrupt: "true"}}`

func TestArchiveHoldsNoSecrets(t *testing.T) {
	input := `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: SECRET}}
---
{apiVersion: v1, kind: Pod, META, spec: SPEC, status: {
  message: SECRET, phase: Running, startTime: "2027-01-01T00:00:00Z", conditions: [{type: Ready, status: "False", message: SECRET}],
  containerStatuses: [{name: app, image: SECRET, lastState: {terminated: {message: SECRET}}, resources: {requests: {cpu: 3}}}]}}
---
{apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {kind: Pod, namespace: default}, message: SECRET}
---
{apiVersion: v1, kind: Node, META, status: {images: [{names: [SECRET]}], addresses: [{address: SECRET}]}}
---
{apiVersion: v1, kind: PersistentVolume, META, spec: {accessModes: [ReadWriteMany], mountOptions: [SECRET], csi: {driver: d, volumeAttributes: {key: SECRET}}},
  status: {message: SECRET}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, META, spec: {volumeName: x, dataSource: {name: SECRET}}, status: {conditions: [{message: SECRET}]}}
---
{apiVersion: v1, kind: Namespace, META, status: {conditions: [{message: SECRET}]}}
---
{apiVersion: v1, kind: Event, metadata: {name: f}, involvedObject: {kind: ClusterPolicy, name: no-plain-passwords}, message: SECRET}
`
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"} {
		input += "---\n{apiVersion: apps/v1, kind: " + kind + ", META, spec: {template: {META, spec: SPEC}}}\n"
	}
	original, text := archived(t, "-", strings.NewReplacer("META", secretiveMeta, "SPEC", secretivePodSpec).Replace(input))
	sameSnapshot(t, original.Snapshot, read(t, text).Snapshot)
	_, pool := archived(t, "-", strings.Replace(poolYAML, "metadata:\n  name: web", secretiveMeta, 1))
	if strings.Contains(text+pool, "SECRET") || original.Snapshot.Pods[0].Spec.Requests.MilliCPU != 5001 {
		t.Error(text, pool)
	}
}

func TestArchiveHoldsNoDatabaseSettings(t *testing.T) {
	_, text := archived(t, "-", `{apiVersion: belay.sh/v1alpha1, kind: LiveConfig, `+secretiveMeta+`,
  spec: {selector: {matchLabels: {app: db}}, driver: redis, credentials: {secretName: SECRET}, settings: {masterauth: SECRET}},
  status: {committed: {masterauth: SECRET}, edit: {message: SECRET}, live: {settings: [{key: masterauth, old: SECRET}]}, transaction: {
    phase: Applying, cause: SECRET, intent: {masterauth: SECRET}, settings: [{wanted: SECRET}],
    pods: [{name: a, uid: held, problem: SECRET}, {name: b, uid: gone, gone: true}]}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, `+secretiveMeta+`, stringData: {a: SECRET}}`)
	again := read(t, text)
	if held := again.Snapshot.LiveConfigs[0].HeldPods(); strings.Contains(text, "SECRET") || len(again.Problems) > 0 || len(held) != 1 || held[0] != "held" {
		t.Error(text, again.Problems)
	}
}

// Reading skips most of a Pod. Decoding all of it must give the same snapshot.
func TestSkippedFieldsDoNotMatter(t *testing.T) {
	text := "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: a, creationTimestamp: '2027-01-01T01:00:00+01:00'}, spec: " + secretivePodSpec + "}"
	sameSnapshot(t, snapshot.Of(decodeWhole[corev1.Pod](text)), read(t, text).Snapshot)
}

func TestArchiveKeepsEmptyLists(t *testing.T) {
	original, text := archived(t, "-", poolYAML+"      taints: []\n  disruption: {consolidateAfter: 0s, budgets: [{reasons: []}]}\n")
	pool := read(t, text).Snapshot.Pool("web")
	if pool.Hash() != original.Snapshot.Pool("web").Hash() || pool.Spec.Disruption.Budgets[0].Reasons == nil {
		t.Error(text)
	}
}
