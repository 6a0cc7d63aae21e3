package bench

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/sandbox/cluster"
	"github.com/belay-sh/belay/sandbox/kit"
)

const (
	mebibyte     = 1 << 20
	memoryTarget = 110 * mebibyte

	// The operator is watched for this long after it has started, while this many Pods change each second.
	churnTime = 60 * time.Second
	churnRate = 20
)

var podCounts = []int{2000, 20000}

// Memory measures the operator's peak resident memory, start-up included, beside a growing number of Pods. It fails
// if the peak is over the target. It needs Linux.
func Memory(ctx context.Context, out *term.Printer) error {
	out.Linef("Memory: the operator's start, then %s with %d Pod updates a second. Making the Pods takes some minutes.", churnTime, churnRate)
	return kit.Run(ctx, func(t kit.T) {
		// The objects are made as their controllers would leave them, which is far quicker than running those.
		env := kit.Start(t, kit.Options{Cluster: cluster.Options{
			Without: []cluster.Component{cluster.Scheduler, cluster.ControllerManager, cluster.KWOK, cluster.Karpenter},
		}})
		crowd := newCrowd(env.Scenario(t, "memory"))
		policy := crowd.Policy()
		var table [][]term.Span
		for _, pods := range podCounts {
			crowd.grow(pods)
			crowd.UpdateStatus(policy, func() { policy.Status.Conditions = nil })
			operator := env.StartOperator(t)
			crowd.Eventually("the operator has judged the pool", func() bool {
				return crowd.Get(policy) && meta.IsStatusConditionTrue(policy.Status.Conditions, "Ready")
			})
			atStart := peakMemory(t, operator)
			crowd.churn(churnRate, churnTime)
			peak := peakMemory(t, operator)
			operator.Kill()

			out.Linef("Measured beside %d Pods: %s.", pods, mebibytes(peak))
			cpu := operator.Exited().UserTime() + operator.Exited().SystemTime()
			table = append(table, term.Strong.Row(strconv.Itoa(pods), strconv.Itoa(crowd.nodes), mebibytes(atStart), mebibytes(peak), seconds(cpu)))
			if peak > memoryTarget {
				t.Errorf("beside %d Pods the peak is %s; the target is %s", pods, mebibytes(peak), mebibytes(memoryTarget))
			}
		}
		out.Table([]string{"PODS", "NODES", "PEAK AT START", "PEAK", "CPU TIME"}, table)
	})
}

func peakMemory(t kit.T, operator *kit.Operator) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", operator.PID()))
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &bytes)
	}
	if err != nil {
		t.Fatalf("reading the operator's peak memory, which needs Linux: %v", err)
	}
	return bytes << 10
}

func mebibytes(bytes int) string { return fmt.Sprintf("%.0f MiB", float64(bytes)/mebibyte) }
