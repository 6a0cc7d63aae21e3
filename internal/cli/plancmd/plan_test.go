package plancmd

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/consolidation"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"belay": command.Main(Commands)}) }

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("CLUSTERS", filepath.Join(examples, "clusters"))
		env.Setenv("PLAN", filepath.Join(examples, "plan"))
		return nil
	}})
}

func TestProgressShowsOnlyInLongRuns(t *testing.T) {
	var stderr bytes.Buffer
	now := time.Unix(0, 0)
	report := (&Search{app: &command.App{Err: &stderr, Now: func() time.Time { return now }}}).progress(true)
	for second := range 4 {
		report(consolidation.Progress{Done: float64(second) / 4, CostBefore: 10, Cost: float64(10 - second), Moves: second})
		now = now.Add(time.Second)
	}
	if got, want := strings.TrimSpace(stderr.String()), "Searching, 50% done: 2 Moves, from $10.0000/h to $8.0000/h"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
