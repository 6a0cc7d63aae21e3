// Package fleet makes the clusters on which the planner is measured, as plain Kubernetes objects.
//
// The generator and its seeds were fixed before the planner was tuned. A test holds their output still.
package fleet

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Cluster is a set of objects. They share their parts, so copy one before changing it.
type Cluster struct {
	Pools          []*karpv1.NodePool
	Claims         []*karpv1.NodeClaim
	Nodes          []*corev1.Node
	Pods           []*corev1.Pod
	PDBs           []*policyv1.PodDisruptionBudget
	DaemonSets     []*appsv1.DaemonSet
	Namespaces     []*corev1.Namespace
	StorageClasses []*storagev1.StorageClass
	Volumes        []*corev1.PersistentVolume
	VolumeClaims   []*corev1.PersistentVolumeClaim
}

// Add files objects under their kinds, and ignores other kinds.
func (c *Cluster) Add(objects ...client.Object) {
	for _, object := range objects {
		switch o := object.(type) {
		case *karpv1.NodePool:
			c.Pools = append(c.Pools, o)
		case *karpv1.NodeClaim:
			c.Claims = append(c.Claims, o)
		case *corev1.Node:
			c.Nodes = append(c.Nodes, o)
		case *corev1.Pod:
			c.Pods = append(c.Pods, o)
		case *policyv1.PodDisruptionBudget:
			c.PDBs = append(c.PDBs, o)
		case *appsv1.DaemonSet:
			c.DaemonSets = append(c.DaemonSets, o)
		case *corev1.Namespace:
			c.Namespaces = append(c.Namespaces, o)
		case *storagev1.StorageClass:
			c.StorageClasses = append(c.StorageClasses, o)
		case *corev1.PersistentVolume:
			c.Volumes = append(c.Volumes, o)
		case *corev1.PersistentVolumeClaim:
			c.VolumeClaims = append(c.VolumeClaims, o)
		}
	}
}

// Objects returns every object, kind by kind.
func (c *Cluster) Objects() []client.Object {
	return slices.Concat(objects(c.Pools), objects(c.Claims), objects(c.Nodes), objects(c.Pods), objects(c.PDBs),
		objects(c.DaemonSets), objects(c.Namespaces), objects(c.StorageClasses), objects(c.Volumes), objects(c.VolumeClaims))
}

func objects[T client.Object](typed []T) []client.Object {
	all := make([]client.Object, len(typed))
	for i, object := range typed {
		all[i] = object
	}
	return all
}

// Pool returns the NodePool of that name, or nil.
func (c *Cluster) Pool(name string) *karpv1.NodePool {
	if i := slices.IndexFunc(c.Pools, func(p *karpv1.NodePool) bool { return p.Name == name }); i >= 0 {
		return c.Pools[i]
	}
	return nil
}

// Cost returns the price per hour of all nodes.
func (c *Cluster) Cost(catalog Catalog) (float64, error) {
	var cost float64
	for _, node := range c.Nodes {
		t, ok := catalog.Type(node.Labels[corev1.LabelInstanceTypeStable])
		if !ok {
			return 0, fmt.Errorf("the catalog lacks %s, the type of %s", node.Labels[corev1.LabelInstanceTypeStable], node.Name)
		}
		cost += t.Price
	}
	return cost, nil
}

// Encode writes the cluster as `kubectl get -o json` prints it.
func (c *Cluster) Encode(w io.Writer) error {
	const indent = "    "
	out := bufio.NewWriterSize(w, 1<<20)
	separator := "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n"
	for _, object := range c.Objects() {
		item, err := json.MarshalIndent(object, indent+indent, indent)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s%s%s", separator, indent+indent, item); err != nil {
			return err
		}
		separator = ",\n"
	}
	_, err := out.WriteString("\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n")
	return errors.Join(err, out.Flush())
}

// Write saves the cluster to a file.
func (c *Cluster) Write(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(c.Encode(file), file.Close())
}

// Read loads a `kubectl get -o json` list, which is gzipped if its name ends in .gz.
func Read(path string) (_ *Cluster, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var in io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if in, err = gzip.NewReader(file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	var list metav1.List
	if err := json.NewDecoder(in).Decode(&list); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cluster := &Cluster{}
	for _, item := range list.Items {
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(item.Raw, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if object, ok := decoded.(client.Object); ok {
			cluster.Add(object)
		}
	}
	return cluster, nil
}
