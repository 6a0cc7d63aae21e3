//go:build unix

package configcmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// trial is five real servers, and belay as a real process.
type trial struct {
	*testing.T
	servers []*redistest.Server
	journal string
	// stderr, if set, takes the place of each process's own.
	stderr *os.File
}

func newTrial(t *testing.T) trial {
	t.Parallel()
	return trial{T: t, servers: redistest.StartMany(t, 5, redistest.Options{}), journal: filepath.Join(t.TempDir(), "journal")}
}

type process struct {
	*exec.Cmd
	out, err bytes.Buffer
}

func (t trial) start(args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), "belay", slices.Concat([]string{"config"}, args, []string{"--journal", t.journal, "-o", "json"})...)}
	p.Stdout, p.Stderr = &p.out, &p.err
	if t.stderr != nil {
		p.Stderr = t.stderr
	}
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (t trial) apply(flags ...string) *process {
	args := append([]string{"apply", "--driver=redis", "--settle=100ms", "--target-timeout=5m", "--timeout=1h"}, flags...)
	for _, server := range t.servers {
		args = append(args, "--target="+server.Addr)
	}
	for key, value := range redistest.Change {
		args = append(args, key+"="+value)
	}
	return t.start(args...)
}

// expect holds the exit code, the output and the servers to the phase, and to each other.
func (t trial) expect(p *process, phase txn.Phase, cause string, down ...int) {
	t.Helper()
	_ = p.Wait()
	var got result
	_ = json.Unmarshal(p.out.Bytes(), &got)
	code := map[txn.Phase]command.ExitCode{txn.RolledBack: command.ExitFindings, txn.Degraded: command.ExitDegraded}[phase]
	if got.Phase != phase || !strings.Contains(got.Cause, cause) || p.ProcessState.ExitCode() != int(code) {
		t.Fatalf("want %s for %q, got %s:\n%s%s", phase, cause, p.ProcessState, &p.out, &p.err)
	}
	for i, target := range got.Targets {
		if slices.Contains(down, i) {
			if target.Problem == "" {
				t.Errorf("no problem is given for server %d", i)
			}
			continue
		}
		observed, actual := map[string]string{}, t.servers[i].Values()
		for _, cell := range target.Cells {
			observed[cell.Key] = cell.Observed
		}
		want := redistest.Old
		if phase == txn.Committed {
			want = redistest.New
		}
		if !maps.Equal(observed, actual) || !maps.Equal(actual, want) && target.Problem == "" {
			t.Errorf("server %d has %v; belay says %v, and %s", i, actual, observed, phase)
		}
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for _, fault := range redistest.Faults {
		t.Run(fault.Name, func(t *testing.T) {
			trial := newTrial(t)
			fault.Arm(trial.servers[2])
			request, rollback := fault.Limits()
			var down []int
			if fault.Down {
				down = []int{2}
			}
			trial.expect(trial.apply("--target-timeout="+request.String(), "--rollback-timeout="+rollback.String()), fault.Ends, fault.Cause, down...)
			if fault.Ends == txn.Degraded {
				fault.Heal(trial.servers[2])
				trial.expect(trial.start("resume", "--rollback-timeout=1m"), txn.RolledBack, fault.Cause)
			}
		})
	}
}

func (t trial) applyUntil(moment redistest.Moment) (p *process, release func()) {
	reached, release := moment.Hold(t.servers)
	t.Cleanup(release)
	p = t.apply()
	<-reached
	return p, release
}

func TestKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, moment := range redistest.Moments {
		t.Run(moment.Name, func(t *testing.T) {
			trial := newTrial(t)
			p, release := trial.applyUntil(moment)
			_, _ = p.Process.Kill(), p.Wait()
			release()
			switch _, err := os.Stat(trial.journal); {
			case moment.Name == "validation":
				if err == nil || slices.ContainsFunc(trial.servers, func(s *redistest.Server) bool { return !maps.Equal(s.Values(), redistest.Old) }) {
					t.Error("validation left a journal or a change")
				}
			case moment.Refused:
				trial.expect(trial.start("resume"), txn.RolledBack, "maxclients")
			default:
				trial.expect(trial.start("resume"), txn.Committed, "")
			}
		})
	}
}

func TestASignalRollsBackAndTheJournalIsLockedMeanwhile(t *testing.T) {
	trial := newTrial(t)
	p, _ := trial.applyUntil(redistest.MomentNamed("rest-write-2"))
	if second := trial.start("resume"); second.Wait() == nil || !strings.Contains(second.err.String(), "in use by another") {
		t.Errorf("a second process said: %s", &second.err)
	}
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	trial.expect(p, txn.RolledBack, "cancelled")
}

func TestARollbackOutlivesItsTerminalAndItsReader(t *testing.T) {
	// Under nohup a process would inherit that hang-ups are ignored. It does not inherit a handler.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	trial := newTrial(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	trial.stderr = writer
	p, _ := trial.applyUntil(redistest.MomentNamed("rest-write-2"))
	if err := errors.Join(reader.Close(), writer.Close(), p.Process.Signal(syscall.SIGHUP)); err != nil {
		t.Fatal(err)
	}
	trial.expect(p, txn.RolledBack, "cancelled")
}

func TestACommitThatTheJournalLacksIsNotReportedAsOnNoTarget(t *testing.T) {
	trial := newTrial(t)
	p, release := trial.applyUntil(redistest.MomentNamed("last-check"))
	if err := os.RemoveAll(filepath.Dir(trial.journal)); err != nil {
		t.Fatal(err)
	}
	release()
	_ = p.Wait()
	if p.ProcessState.ExitCode() != int(command.ExitDegraded) || !strings.Contains(p.err.String(), "on all targets, but") ||
		!maps.Equal(trial.servers[4].Values(), redistest.New) {
		t.Errorf("got %s:\n%s%s", p.ProcessState, &p.out, &p.err)
	}
}
