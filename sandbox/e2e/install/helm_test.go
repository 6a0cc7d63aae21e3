package install

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

const values = `
nodeSelector: {` + kit.ScenarioLabel + `: ` + kit.Namespace + `}
liveConfig: {namespaces: [bystander]}
rotationPolicies:
  - name: from-values
    spec:
      nodePoolSelector: {matchLabels: {` + kit.ScenarioLabel + `: rotating}}
      ageThreshold: 1s
      maintenanceWindows: [{timezone: Asia/Tokyo, days: [Mon, Tue, Wed, Thu, Fri, Sat, Sun], start: "00:00", end: "24:00"}]
`

// The release is uninstalled while one Move waits for a node, and another, having moved its Pods, for a Job.
func TestUninstallLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	belay, err := cluster.Binary("belay")
	check(t, err)

	rotating, handing, bystander := site.Scenario(t, "rotating"), site.Scenario(t, "handing"), site.Scenario(t, "bystander")
	slow := rotating.Pool()
	handing.Pool()
	bystander.Pool(kit.Static(1))
	rotating.Deployment("web", 3, "1")
	handing.Deployment("web", 3, "1")
	rotated, handed, own := rotating.Settle()[0], handing.Settle()[0], bystander.Node(bystander.Settle()[0])
	slow.Change(kit.Boot(time.Hour))
	bystander.Update(own, func() { own.Spec.Unschedulable = true })
	bystander.Annotate(own, karpv1.DoNotDisruptAnnotationKey, "true")
	job := handing.Job("batch", "100m", kit.Select(corev1.LabelHostname, handing.Node(handed).Labels[corev1.LabelHostname]))
	handing.Settle()

	// Waiting shows that the operator's Pods pass the restricted Pod Security level.
	install := site.command(t, "helm", "install", "belay", filepath.Join(repository(t), "charts/belay"),
		"--namespace", kit.Namespace, "--values", "-", "--wait", "--timeout", cluster.Patience.String())
	install.Stdin = strings.NewReader(values)
	run(t, install)
	operator := site.runOperator(t, belay)

	handing.AwaitPhase(handing.Move(handed), v1alpha1.MoveHandingOver)
	rotating.AwaitPhase(rotating.AwaitMove(), v1alpha1.MoveReserving)
	rotating.Eventually("a node is launching for a placeholder", func() bool { return len(rotating.Claims()) == 2 })
	handing.Eventually("a Pod has moved", func() bool {
		return slices.ContainsFunc(handing.Pods("web"), func(p corev1.Pod) bool { return kit.Ready(&p) && p.Spec.NodeName != handed })
	})
	if !rotating.Node(rotated).Spec.Unschedulable || !handing.Node(handed).Spec.Unschedulable {
		t.Fatal("the Moves have not cordoned their nodes, so there is nothing to undo")
	}
	checkMetricsAgainstReference(t, operator.Metrics(t))

	uninstall(t, site, belay, operator)

	for scenario, node := range map[*kit.Scenario]string{rotating: rotated, handing: handed} {
		scenario.AssertClean()
		if !slices.Contains(scenario.NodeNames(), node) {
			t.Errorf("%s was not put back into service", node)
		}
	}
	if handing.Get(job); job.Status.Active != 1 {
		t.Errorf("the Job on the old node did not keep running: %+v", job.Status)
	}
	if bystander.Get(own); !own.Spec.Unschedulable || own.Annotations[karpv1.DoNotDisruptAnnotationKey] != "true" {
		t.Errorf("a person's own cordon or protection is gone: %v, %v", own.Spec.Unschedulable, own.Annotations)
	}
	kinds := "deployments,jobs,services,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,priorityclasses,rotationpolicies"
	if left := run(t, site.command(t, "kubectl", "get", kinds, "-A", "-l", "app.kubernetes.io/instance=belay", "-o", "name")); left != "" {
		t.Errorf("the release left:\n%s", left)
	}
	// A finalizer left on a Move would make this hang.
	run(t, site.command(t, "kubectl", "delete", "-f", filepath.Join(repository(t), "charts/belay/crds"), "--timeout", cluster.Patience.String()))

}

// uninstall runs helm uninstall, and plays the kubelet of the operator and of the hook's Job.
func uninstall(t *testing.T, site site, belay string, operator *kit.Operator) {
	var output bytes.Buffer
	helm := site.command(t, "helm", "uninstall", "belay", "--namespace", kit.Namespace, "--timeout", cluster.Patience.String())
	helm.Stdout, helm.Stderr = &output, &output
	check(t, helm.Start())

	var pod corev1.Pod
	site.Eventually(t, "the hook's Pod runs", func() bool {
		pods := slices.DeleteFunc(site.system.Pods(), func(p corev1.Pod) bool { return p.Labels["app.kubernetes.io/component"] != "cleanup" })
		if len(pods) > 0 {
			pod = pods[0]
		}
		return pod.Status.Phase == corev1.PodRunning
	})
	// The operator is left running, as on a node that is slow to stop it. Having lost its roles must be enough.
	cleanup := site.runPod(t, belay, pod.Spec)
	site.Eventually(t, "belay cleanup has ended", func() bool { return cleanup.Exited() != nil })
	if !cleanup.Exited().Success() {
		t.Fatalf("belay cleanup: %s", cleanup.Exited())
	}
	operator.Process.Kill()
	site.system.Finish(&pod)
	if err := helm.Wait(); err != nil {
		t.Fatalf("helm uninstall: %v\n%s", err, &output)
	}
}

// The reference takes a metric's type from its name, and the alert for a missing leader reads a metric that is not Belay's.
func checkMetricsAgainstReference(t *testing.T, metrics kit.Metrics) {
	reference, err := os.ReadFile(filepath.Join(repository(t), "docs/reference/metrics.md"))
	check(t, err)
	if metrics.Sum("leader_election_master_status", "name", lease) != 1 || len(metrics["noderotation_in_progress"]) == 0 {
		t.Error("the operator does not report that it leads and rotates")
	}
	for name, series := range metrics {
		kind := "gauge"
		if series[0].Counter != nil {
			kind = "counter"
		} else if series[0].Histogram != nil {
			kind = "histogram"
		}
		ours := strings.HasPrefix(name, "belay_") || strings.HasPrefix(name, "noderotation_")
		if ours && !bytes.Contains(reference, fmt.Appendf(nil, "| `%s` | %s |", name, kind)) {
			t.Errorf("the metrics reference does not list the %s %s", kind, name)
		}
	}
}
