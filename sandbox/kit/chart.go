package kit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// Namespace is where the chart is installed, and so where placeholders run. It enforces restricted Pod Security.
const Namespace = "belay-system"

// release is what the chart's Deployment would run the operator with.
type release struct {
	args, env  []string
	kubeconfig string
}

func chartDir() (string, error) {
	root, err := cluster.Root()
	return filepath.Join(root, "charts", "belay"), err
}

// CRDs returns the chart's CRDs.
func CRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	chart, err := chartDir()
	if err != nil {
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(chart, "crds", "*.yaml"))
	if err != nil {
		return nil, err
	}
	var manifest []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		manifest = slices.Concat(manifest, []byte("\n---\n"), data)
	}
	return cluster.Decode[apiextensionsv1.CustomResourceDefinition](manifest)
}

func (e *Env) installCRDs(ctx context.Context) error {
	crds, err := CRDs()
	if err != nil {
		return err
	}
	return e.InstallCRDs(ctx, crds...)
}

func (e *Env) renderChart(ctx context.Context) ([]*unstructured.Unstructured, error) {
	chart, err := chartDir()
	if err != nil {
		return nil, err
	}
	args := []string{"template", "belay", chart, "--namespace", Namespace, "--no-hooks"}
	// Scenarios run side by side, and must not hold each other up unless they ask to.
	for _, value := range append([]string{"moves.max=100", "moves.maxNotReady=100%"}, e.options.Values...) {
		args = append(args, "--set", value)
	}
	var problems bytes.Buffer
	helm := exec.CommandContext(ctx, "helm", args...)
	helm.Env, helm.Stderr = e.Environ(e.Kubeconfig), &problems
	manifest, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("rendering the chart: %w\n%s", err, &problems)
	}
	return cluster.Decode[unstructured.Unstructured](manifest)
}

// installChart applies everything but the Deployment, whose container runs as a local process instead.
func (e *Env) installChart(ctx context.Context) (release, error) {
	objects, err := e.renderChart(ctx)
	if err != nil {
		return release{}, err
	}
	if err := e.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}); client.IgnoreAlreadyExists(err) != nil {
		return release{}, err
	}
	var deployment appsv1.Deployment
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment)
		} else if err = e.ensureNamespace(ctx, object.GetNamespace()); err == nil {
			err = e.Apply(ctx, object)
		}
		if err != nil {
			return release{}, err
		}
	}
	pod := deployment.Spec.Template.Spec
	if len(pod.Containers) == 0 {
		return release{}, errors.New("the chart has no Deployment")
	}
	r := release{args: pod.Containers[0].Args}
	for _, variable := range pod.Containers[0].Env {
		if variable.ValueFrom == nil {
			r.env = append(r.env, variable.Name+"="+variable.Value)
		}
	}
	r.kubeconfig, err = e.accountKubeconfig(ctx, pod.ServiceAccountName)
	return r, err
}

// ensureNamespace creates a namespace unless it exists, and returns once Pods are admitted to it.
func (e *Env) ensureNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return errors.Join(
		client.IgnoreAlreadyExists(e.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})),
		client.IgnoreAlreadyExists(e.Client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}})))
}

func (e *Env) accountKubeconfig(ctx context.Context, name string) (string, error) {
	const month = 30 * 24 * 60 * 60
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month))}}
	if err := e.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return "", err
	}
	return e.WriteKubeconfig(name, request.Status.Token)
}

// InstallChart applies the chart's objects, which starting an operator otherwise does. It returns the kubeconfig of the
// chart's ServiceAccount.
func (e *Env) InstallChart(t T) string {
	t.Helper()
	r, err := e.release()
	must(t, err)
	return r.kubeconfig
}
