// Package explain_test holds `belay explain` against real Karpenter.
package explain_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/explain"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMain(m *testing.M) { kit.Main(m, kit.Options{}) }

// holdFor outlasts Karpenter's idle loop of 10 s and its validation of 15 s.
const holdFor = 30 * time.Second

// blocker is one way to keep a node.
type blocker struct {
	name string
	pool []kit.PoolOption
	// fillers is how many nodes are brought up and then emptied. web is how many Pods of one CPU stay.
	fillers, web int32
	pods         []kit.PodOption
	// arm runs while the node is still protected.
	arm func(*trial)
	// want is the verdict and the kinds of reason. event is part of the Unconsolidatable Event, if there is one.
	want, event string
	// remedy follows what explain says in words. Without it, the commands that explain prints are run.
	remedy func(*trial)
}

// trial is a blocker at work on a node.
type trial struct {
	blocker
	*kit.Scenario
	// bystander has a pool without nodes, whose budgets can be changed to make Karpenter search again.
	bystander   *kit.Scenario
	nodePool    *kit.Pool
	filler, app *appsv1.Deployment
	node        string
	said        explain.Node
}

// The trials go through each stage together. Karpenter works on one command at a time, so a node that stayed while it
// was busy with another's would prove nothing.
func TestExplainAgreesWithKarpenterAndItsRemediesWork(t *testing.T) {
	bystander := kit.Shared(t).Scenario(t, "bystander")
	bystander.Pool()
	var trials []*trial
	for _, b := range blockers {
		trials = append(trials, &trial{blocker: b, Scenario: kit.Shared(t).Scenario(t, b.name), bystander: bystander})
	}
	stage := func(name string, step func(*trial)) {
		start := time.Now()
		for _, trial := range trials {
			step(trial)
		}
		t.Logf("%s took %s", name, time.Since(start).Round(time.Second))
	}
	stage("launching", (*trial).launch)
	stage("deploying", (*trial).deploy)
	stage("emptying", (*trial).empty)
	stage("blocking", (*trial).block)
	stage("agreeing", (*trial).agree)
	trials[0].Consistently("every node stays", holdFor, func() bool {
		return !slices.ContainsFunc(trials, func(trial *trial) bool { return !trial.stays() })
	})
	stage("remedying", (*trial).applyRemedy)
	stage("leaving", func(trial *trial) { trial.awaitKarpenter("the node is gone", trial.gone) })
}

// launch has every node start protected, so that Karpenter sees nothing but the finished scene.
func (t *trial) launch() {
	protect := func(p *kit.Pool) {
		p.Spec.Template.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
	}
	t.nodePool = t.Pool(append([]kit.PoolOption{kit.Consolidate, protect}, t.pool...)...)
	t.filler = t.Deployment("filler", t.fillers, "2500m", toleratesStartup)
}

func toleratesStartup(p *corev1.PodTemplateSpec) {
	p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: startupTaint, Operator: corev1.TolerationOpExists})
}

func (t *trial) awaitPods(app string, want int32) []corev1.Pod {
	var pods []corev1.Pod
	t.Eventually(fmt.Sprintf("%s: %d Pods of %s are Ready", t.name, want, app), func() bool {
		pods = t.Pods(app)
		return len(pods) == int(want) && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !kit.Ready(&pod) })
	})
	return pods
}

func (t *trial) deploy() {
	t.node = t.awaitPods("filler", t.fillers)[0].Spec.NodeName
	t.app = t.Deployment("web", t.web, "1", t.pods...)
}

func (t *trial) empty() {
	if pods := t.awaitPods("web", t.web); len(pods) > 0 {
		t.node = pods[0].Spec.NodeName
	}
	t.Scale(t.filler, 0)
}

func (t *trial) block() {
	t.awaitPods("filler", 0)
	if t.arm != nil {
		t.arm(t)
	}
	if t.name != protectedNode {
		t.Annotate(t.Node(t.node), karpv1.DoNotDisruptAnnotationKey, "")
	}
}

func (t *trial) explain() string {
	t.said = explain.Node{}
	t.Must(json.Unmarshal([]byte(t.Env.MustCLI(t.T, "explain", t.node, "--catalog", t.Env.CatalogFile, "-o", "json")), &t.said))
	return fmt.Sprint(t.said.Verdict, t.said.Kinds())
}

func (t *trial) agree() {
	t.Await(t.name+": explain names the blocker", func() error {
		if got := t.explain(); got != t.want {
			return fmt.Errorf("got %s, want %s: %+v", got, t.want, t.said.Reasons)
		}
		return nil
	})
	if t.event != "" {
		t.awaitKarpenter("an Event says "+t.event, func() bool {
			return slices.ContainsFunc(t.Events("Unconsolidatable"), func(e corev1.Event) bool { return strings.Contains(e.Message, t.event) })
		})
	}
}

func (t *trial) awaitKarpenter(what string, done func() bool) {
	t.Eventually(t.name+": "+what, func() bool {
		if done() {
			return true
		}
		t.bystander.NudgeKarpenter()
		return false
	})
}

func (t *trial) gone() bool { return !slices.Contains(t.NodeNames(), t.node) }

func disrupted(taint corev1.Taint) bool { return taint.Key == karpv1.DisruptedTaintKey }

func (t *trial) stays() bool {
	stays := !t.gone() && (t.said.Verdict == explain.Leaving || !slices.ContainsFunc(t.Node(t.node).Spec.Taints, disrupted))
	if !stays {
		t.T.Logf("%s: Karpenter has taken %s", t.name, t.node)
	}
	return stays
}

func (t *trial) applyRemedy() {
	if t.remedy != nil {
		t.remedy(t)
		return
	}
	for _, reason := range t.said.Reasons {
		if reason.Command == "" {
			continue
		}
		cmd := exec.CommandContext(t.T.Context(), "sh", "-c", reason.Command)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+t.Env.Kubeconfig, "KUBECACHEDIR="+t.Env.Kubeconfig+".cache")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.T.Fatalf("%s: %v\n%s", reason.Command, err, out)
		}
	}
}
