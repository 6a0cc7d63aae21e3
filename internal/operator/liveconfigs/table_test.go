package liveconfigs

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// fleet returns validated targets with long names. The first keys have another old value on every Pod.
func fleet(pods, keys, differing int) []txn.Target {
	targets := make([]txn.Target, pods)
	for i := range targets {
		targets[i] = txn.Target{
			Name: fmt.Sprintf("%s-%03d", strings.Repeat("p", 59), i), UID: fmt.Sprintf("%036d", i), Port: 3000,
			Process: txn.Process{ID: fmt.Sprintf("%040d", i), Started: 1_800_000_000},
		}
		for k := range keys {
			cell := txn.Cell{Key: fmt.Sprintf("namespace.customers.storage-engine.some-long-key-%02d", k), Old: "1073741824", Wanted: "8589934592", State: txn.Pending}
			if k < differing {
				cell.Old = fmt.Sprint(1e9 + i)
			}
			targets[i].Cells = append(targets[i].Cells, cell)
		}
	}
	return targets
}

// ravage gives every Pod a long problem, and every cell any state and a value of its own.
func ravage(targets []txn.Target, random *rand.Rand) {
	for i := range targets {
		t := &targets[i]
		t.Problem, t.Restarted, t.Gone = strings.Repeat("x", liveconfig.MaxProblemLength+3), true, true
		for k := range t.Cells {
			t.Cells[k].State, t.Cells[k].Observed = txn.States[random.IntN(len(txn.States))], fmt.Sprint(random.Uint64())
		}
	}
}

func TestARecordSurvivesTheStatus(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		record := txn.Record{
			Phase: txn.RollingBack, Cause: "why", Interrupted: true, Repair: true, Step: 1, Stage: txn.Confirm, Resumes: 2,
			Steps: []txn.Step{{}, {Lockstep: true, Together: true, Soak: time.Second}}, Deadline: time.Unix(1e9, 0),
			Targets: fleet(1+random.IntN(60), 1+random.IntN(4), random.IntN(2)),
		}
		for _, target := range record.Targets {
			last := &target.Cells[len(target.Cells)-1]
			last.State, last.Step, last.Release = txn.States[random.IntN(3)], random.IntN(2), seed%2 == 0
			if random.IntN(5) == 0 {
				target.Cells[0], *last = *last, target.Cells[0]
			}
		}
		got, err := recordOf(withRecord(v1alpha1.ConfigTransaction{}, record))
		if diff := cmp.Diff(record, got); err != nil || diff != "" {
			t.Fatalf("seed %d: %v\n%s", seed, err, diff)
		}
	}
}

func TestTheStatusFitsAtTwoHundredPodsWhateverHappens(t *testing.T) {
	targets := fleet(200, liveconfig.MaxSettings, 2)
	if !fits(targets) {
		t.Fatal("it would be rejected")
	}
	calm := encodedSize(bounded(fleet(200, liveconfig.MaxSettings, 0)))
	ravage(targets, rand.New(rand.NewPCG(1, 0)))
	worst := encodedSize(bounded(targets))
	t.Logf("a table takes %d KiB where the Pods agree, and %d KiB at worst", calm>>10, worst>>10)
	if worst > maxTableBytes || 2*maxTableBytes > 1536<<10-200<<10 {
		t.Errorf("a table takes %d bytes", worst)
	}
}

func TestWhatFitsAtTheStartFitsAtTheEnd(t *testing.T) {
	random, admitted := rand.New(rand.NewPCG(2, 0)), 0
	const shapes = 12
	for range shapes {
		targets := fleet(1+random.IntN(300), 1+random.IntN(liveconfig.MaxSettings), random.IntN(30))
		if !fits(targets) {
			continue
		}
		admitted++
		if ravage(targets, random); encodedSize(bounded(targets)) > maxTableBytes {
			t.Errorf("%d Pods with %d keys outgrew the limit", len(targets), len(targets[0].Cells))
		}
	}
	if admitted == 0 || admitted == shapes {
		t.Errorf("%d of %d shapes were admitted", admitted, shapes)
	}
}

func TestADamagedTableIsAnError(t *testing.T) {
	for _, row := range []v1alpha1.ConfigRow{{Pods: []string{"b"}}, {PodIndexes: "0-1"}, {PodIndexes: "-1"}, {PodIndexes: "x"}} {
		if _, err := targetsOf(v1alpha1.ConfigTable{Pods: []v1alpha1.ConfigPod{{Name: "a"}}, Settings: []v1alpha1.ConfigRow{row}}); err == nil {
			t.Errorf("%+v was read", row)
		}
	}
}
