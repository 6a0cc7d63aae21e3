package inspectcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

func driftCommand(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drift NEW.yaml...",
		Short: "List the nodes that an edit to a NodePool would replace",
		Long: `Compare the NodePools in NEW.yaml (files, folders or -) with the cluster, or with the files given by -f. List the nodes
that Karpenter would mark Drifted, the field that causes it, their Pods, and how fast the budgets let them go. Nothing is changed.

A change to the NodeClass, or a new image, also drifts nodes. Only the cloud provider can tell, so it is not shown.

Exits with 1 if any node would be drifted.`,
		Example: `  belay drift nodepool.yaml
  belay drift examples/lint/edited-pool.yaml -f examples/clusters/fleet.json.gz
  kustomize build overlays/prod | belay drift - -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the file with the edited NodePool, as in \"belay drift NEW.yaml\"; -f gives the cluster to compare it with")
			}
			return nil
		},
	}
	files, format := input.AddFlags(cmd, app), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if slices.Contains(paths, "-") && slices.Contains(files.Files, "-") {
			return errors.New("standard input can hold the edit or the cluster, but not both")
		}
		edits, err := readEdits(cmd.Context(), app, paths)
		if err != nil {
			return err
		}
		in, err := files.Read(cmd.Context(), source.Request{
			Need: []snapshot.Kind{source.NodePool, source.NodeClaim}, Also: []snapshot.Kind{source.Node, source.Pod, source.PDB},
			Expect: []snapshot.Kind{source.PDB},
		})
		if err != nil {
			return err
		}
		previews, err := previewAll(in.Snapshot, edits.Snapshot.Pools)
		if err != nil {
			return err
		}
		drifted := driftedNodes(previews)
		if *format == command.JSON {
			err = command.WriteJSON(app.Out, map[string][]driftedNode{"drifted": drifted})
			printCaveats(app.Err, in, previews)
		} else {
			err = printPreviews(app.Out, in, previews, in.Moment(app.Now()))
		}
		if err != nil {
			return err
		}
		return input.Outcome(edits, len(drifted) > 0)
	}
	return cmd
}

// readEdits fails on a pool that could not be applied, since there is then nothing to preview.
func readEdits(ctx context.Context, app *command.App, paths []string) (*source.Input, error) {
	edits := source.Files(ctx, paths, app.In, source.Request{Need: []snapshot.Kind{source.NodePool}, Also: []snapshot.Kind{}})
	input.PrintProblems(app, edits)
	if edits.Incomplete() || slices.ContainsFunc(edits.Manifests, func(m *source.Manifest) bool { _, refused := m.Refusal(); return refused }) {
		return nil, errors.New("the edit cannot be applied as it is, so there is nothing to preview")
	}
	return edits, nil
}

type poolPreview struct {
	edited *karpv1.NodePool
	// isNew says that the cluster has no such pool.
	isNew bool
	karpenter.DriftPreview
}

func previewAll(snap *snapshot.Snapshot, pools []*karpv1.NodePool) ([]poolPreview, error) {
	var previews []poolPreview
	for _, edited := range pools {
		current := snap.Pool(edited.Name)
		if current == nil {
			previews = append(previews, poolPreview{edited: edited, isNew: true})
			continue
		}
		if err := karpenter.CheckEdit(current, edited); err != nil {
			return nil, fmt.Errorf("an API server would refuse this edit to NodePool %s: %w", edited.Name, err)
		}
		previews = append(previews, poolPreview{edited: edited, DriftPreview: karpenter.PreviewDrift(snap, current, edited)})
	}
	return previews, nil
}

type driftedNode struct {
	Node   string                `json:"node"`
	Reason karpenter.DriftReason `json:"reason"`
}

func driftedNodes(previews []poolPreview) []driftedNode {
	nodes := []driftedNode{}
	for _, preview := range previews {
		for _, d := range preview.Drifted {
			nodes = append(nodes, driftedNode{d.Name(), d.Reason})
		}
	}
	return nodes
}
