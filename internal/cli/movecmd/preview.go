package movecmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/move"
)

// preview is what a Move would do, and the JSON of --dry-run.
type preview struct {
	Retire    []string          `json:"retire"`
	Launch    []previewLaunch   `json:"launch"`
	Pods      []previewPod      `json:"pods"`
	Obstacles []previewObstacle `json:"obstacles"`
}

type previewLaunch struct {
	Name     string                           `json:"name"`
	NodePool string                           `json:"nodePool"`
	Requests corev1.ResourceList              `json:"requests"`
	Slots    int32                            `json:"slots"`
	Required []corev1.NodeSelectorRequirement `json:"required,omitempty"`
}

type previewPod struct {
	Pod   string                 `json:"pod"`
	To    string                 `json:"to,omitempty"`
	State v1alpha1.HandOverState `json:"state"`
}

type previewObstacle struct {
	Kind    move.ObstacleKind `json:"kind"`
	Passing bool              `json:"passing"`
	Message string            `json:"message"`
}

func newPreview(spec v1alpha1.MoveSpec, layout move.Layout, obstacles []move.Obstacle) preview {
	p := preview{Retire: spec.Retire, Launch: []previewLaunch{}, Pods: []previewPod{}, Obstacles: []previewObstacle{}}
	for _, l := range layout.Launches {
		p.Launch = append(p.Launch, previewLaunch{l.Name, l.NodePool, l.Requests, l.Slots, l.Required})
	}
	for _, entry := range layout.Pods {
		p.Pods = append(p.Pods, previewPod{entry.Pod, entry.To, entry.State})
	}
	for _, o := range obstacles {
		p.Obstacles = append(p.Obstacles, previewObstacle{o.Kind, o.Passing, o.Message})
	}
	return p
}

func printPreview(app *command.App, format command.Format, p preview) error {
	if format == command.JSON {
		return command.WriteJSON(app.Out, p)
	}
	out := term.New(app.Out)
	out.Linef("%s %s", term.Strong.Of("Retire"), strings.Join(p.Retire, ", "))
	for _, launch := range p.Launch {
		out.Linef("%s %s in the pool %s, for %s", term.Strong.Of("Launch"), launch.Name, launch.NodePool, launch.needs())
		for _, r := range launch.Required {
			out.Linef("  %s %s %s", r.Key, r.Operator, strings.Join(r.Values, ", "))
		}
	}
	if len(p.Launch) == 0 && len(p.Obstacles) == 0 {
		out.Linef("No node has to be launched.")
	}
	var rows [][]term.Span
	for _, pod := range p.Pods {
		rows = append(rows, term.Normal.Row(pod.Pod, pod.destination()))
	}
	if len(rows) > 0 {
		out.Linef("")
		out.Table([]string{"POD", "GOES TO"}, rows)
	}
	if len(p.Obstacles) > 0 {
		out.Linef("")
		out.Linef("%s", term.Bad.Of("The Move cannot start now:"))
	}
	for _, obstacle := range p.Obstacles {
		out.Linef("  - %s", obstacle.Message)
	}
	return out.Err()
}

func (l previewLaunch) needs() string {
	needs := []string{fmt.Sprintf("pods=%d", l.Slots)}
	for _, name := range slices.Sorted(maps.Keys(l.Requests)) {
		amount := l.Requests[name]
		needs = append(needs, fmt.Sprintf("%s=%s", name, &amount))
	}
	return strings.Join(needs, " ")
}

func (p previewPod) destination() string {
	switch p.State {
	case v1alpha1.PodFinishing:
		return "(left to finish)"
	case v1alpha1.PodStaying:
		return "(cannot move)"
	default:
		return p.To
	}
}
