package server

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/config"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	"sigs.k8s.io/kwok/pkg/utils/client"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"

	"github.com/belay-sh/belay/sandbox/cluster"
)

//go:embed stages.yaml
var stagesYAML string

// runKWOK plays the kubelet of every node. It sends no heartbeats: the controller manager is told not to expect any.
func runKWOK(ctx context.Context) error {
	settings, err := kwokClients()
	if err != nil {
		return err
	}
	if settings.LocalStages, err = loadStages(); err != nil {
		return err
	}
	settings.ManageNodesWithLabelSelector = "!" + cluster.DeadLabel
	settings.CIDR = cluster.PodCIDR
	settings.NodeIP = "127.0.0.1"
	settings.ID = "kwok"
	settings.Clock = clock.RealClock{}
	settings.PodPlayStageParallelism = 8
	settings.NodePlayStageParallelism = 4
	settings.PodsOnNodeSyncParallelism = 4

	var kubelets *controllers.Controller
	settings.FuncMap = gotpl.FuncMap{"BadImage": func(name string) bool {
		node, found := kubelets.GetNodeCache().Get(name)
		return found && hasBadImage(node)
	}}
	if kubelets, err = controllers.NewController(settings); err != nil {
		return err
	}
	if err := kubelets.Start(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func hasBadImage(node *corev1.Node) bool { return node.Annotations[cluster.BadImageAnnotation] != "" }

func kwokClients() (controllers.Config, error) {
	var settings controllers.Config
	clients, err := client.NewClientset("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return settings, err
	}
	restConfig, err := clients.ToRESTConfig()
	if err != nil {
		return settings, err
	}
	if settings.DynamicClient, err = clients.ToDynamicClient(); err != nil {
		return settings, err
	}
	if settings.RESTMapper, err = clients.ToRESTMapper(); err != nil {
		return settings, err
	}
	if settings.RESTClient, err = rest.RESTClientFor(restConfig); err != nil {
		return settings, err
	}
	settings.TypedClient, err = kubernetes.NewForConfig(restConfig)
	return settings, err
}

func loadStages() (map[internalversion.StageResourceRef][]*internalversion.Stage, error) {
	stages := map[internalversion.StageResourceRef][]*internalversion.Stage{}
	for document := range strings.SplitSeq(stagesYAML, "\n---\n") {
		stage, err := config.UnmarshalWithType[*internalversion.Stage](document)
		if err != nil {
			return nil, fmt.Errorf("reading a stage: %w", err)
		}
		stages[stage.Spec.ResourceRef] = append(stages[stage.Spec.ResourceRef], stage)
	}
	return stages, nil
}
