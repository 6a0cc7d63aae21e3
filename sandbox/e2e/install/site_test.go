// Package install tests the ways in which Belay gets onto a machine and into a cluster, and out again.
package install

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

const lease = "belay.belay.sh"

// site is a cluster with Karpenter and nothing of Belay's, not even its CRDs.
type site struct {
	*kit.Env
	// system has a pool for Belay's own Pods.
	system *kit.Scenario
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func repository(t *testing.T) string {
	t.Helper()
	root, err := cluster.Root()
	check(t, err)
	return root
}

func newSite(t *testing.T) site {
	env := kit.Start(t, kit.Options{})
	s := site{Env: env, system: env.Scenario(t, kit.Namespace)}
	s.system.Pool(kit.Static(1))
	s.system.Settle()
	run(t, s.command(t, "kubectl", "delete", "-f", filepath.Join(repository(t), "charts/belay/crds")))
	run(t, s.command(t, "kubectl", "label", "namespace", kit.Namespace, "pod-security.kubernetes.io/enforce=restricted"))
	return s
}

// command returns a command of the cluster's administrator, in an empty directory.
func (s site) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = t.TempDir(), s.Environ(s.Kubeconfig)
	return cmd
}

// run returns what a command prints. It has to succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// runPod does what a kubelet would, since KWOK runs no containers: it runs the Pod's arguments under the Pod's
// ServiceAccount.
func (s site) runPod(t *testing.T, program string, pod corev1.PodSpec, args ...string) *cluster.Process {
	t.Helper()
	process, err := cluster.StartProcess(filepath.Join(t.TempDir(), "log"), s.Environ(s.AccountKubeconfig(t, pod.ServiceAccountName)),
		program, slices.Concat(pod.Containers[0].Args, args)...)
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("belay %s:\n%s", pod.Containers[0].Args[0], process.Tail(40, ""))
		}
	})
	return process
}

// runOperator runs one replica of the installed Deployment.
func (s site) runOperator(t *testing.T, program string) *kit.Operator {
	t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	if !s.system.Get(deployment) {
		t.Fatal("no Deployment was installed")
	}
	metrics, err := cluster.FreeAddress()
	check(t, err)
	process := s.runPod(t, program, deployment.Spec.Template.Spec, "--metrics-bind-address="+metrics, "--health-probe-bind-address=0")
	check(t, process.Await(t.Context(), func() error {
		return s.command(t, "kubectl", "get", "lease", lease, "--namespace", kit.Namespace).Run()
	}))
	return &kit.Operator{Process: process, MetricsAddress: metrics}
}
