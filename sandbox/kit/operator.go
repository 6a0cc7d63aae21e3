package kit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-sh/belay/sandbox/cluster"
)

// Operator is a `belay operator` process that runs under the chart's ServiceAccount.
type Operator struct {
	*cluster.Process
	// MetricsAddress and ProbeAddress are its loopback host:port pairs.
	MetricsAddress, ProbeAddress string

	env *Env
}

// StartOperator starts another operator with the chart's arguments and then these, and waits until it is ready.
func (e *Env) StartOperator(t T, args ...string) *Operator {
	t.Helper()
	operator, err := e.startOperator(t.Context(), args...)
	must(t, err)
	return operator
}

func (e *Env) startOperator(ctx context.Context, args ...string) (*Operator, error) {
	operator, err := e.spawnOperator(args)
	if err != nil {
		return nil, err
	}
	if err := operator.Await(ctx, func() error {
		_, err := httpGet(ctx, operator.ProbeAddress, "/readyz")
		return err
	}); err != nil {
		operator.Kill()
		return nil, fmt.Errorf("the operator did not become ready: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.operators = append(e.operators, operator)
	return operator, nil
}

// SpawnOperator starts an operator that is not expected to become ready, or to stay up. It ends with the test.
func (e *Env) SpawnOperator(t T, args ...string) *Operator {
	t.Helper()
	operator, err := e.spawnOperator(args)
	must(t, err)
	t.Cleanup(operator.Kill)
	return operator
}

func (e *Env) spawnOperator(args []string) (*Operator, error) {
	r, releaseErr := e.release()
	program, programErr := cluster.Binary("belay")
	metrics, metricsErr := cluster.FreeAddress()
	probes, probesErr := cluster.FreeAddress()
	if err := errors.Join(releaseErr, programErr, metricsErr, probesErr); err != nil {
		return nil, err
	}
	local := []string{
		"--metrics-bind-address=" + metrics, "--health-probe-bind-address=" + probes,
		"--leader-elect=" + strconv.FormatBool(e.options.Operators > 1),
	}
	_, port, _ := strings.Cut(metrics, ":")
	process, err := cluster.StartProcess(filepath.Join(e.Dir, "operator-"+port+".log"), append(e.Environ(r.kubeconfig), r.env...),
		program, slices.Concat(r.args, local, e.options.OperatorArgs, args)...)
	return &Operator{Process: process, MetricsAddress: metrics, ProbeAddress: probes, env: e}, err
}

// Kill ends the operator without warning, as a crash would.
func (o *Operator) Kill() {
	o.env.mu.Lock()
	o.env.operators = slices.DeleteFunc(o.env.operators, func(other *Operator) bool { return other == o })
	o.env.mu.Unlock()
	o.Process.Kill()
}

// Operators returns the operators that have been started and not killed.
func (e *Env) Operators() []*Operator {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.operators)
}

// Leader waits until one of the operators has been elected, and returns it.
func (e *Env) Leader(t T) *Operator {
	t.Helper()
	var leader *Operator
	e.Eventually(t, "an operator leads", func() bool {
		for _, operator := range e.Operators() {
			if operator.Metrics(t).Sum("leader_election_master_status") == 1 {
				leader = operator
			}
		}
		return leader != nil
	})
	return leader
}

func httpGet(ctx context.Context, address, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.ExitCode, r.Stdout, r.Stderr) }

// CLI runs belay as the cluster's administrator.
func (e *Env) CLI(t T, args ...string) Result {
	t.Helper()
	program, err := cluster.Binary("belay")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = e.Environ(e.Kubeconfig), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("running belay: %v", err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// MustCLI runs belay, fails the test unless it exits with 0, and returns its standard output.
func (e *Env) MustCLI(t T, args ...string) string {
	t.Helper()
	result := e.CLI(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("belay %s: %s", strings.Join(args, " "), result)
	}
	return result.Stdout
}
