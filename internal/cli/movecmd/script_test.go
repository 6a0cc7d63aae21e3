package movecmd_test

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/movecmd"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"belay": command.Main(movecmd.Commands)})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		clusters, err := filepath.Abs("../../../examples/clusters")
		env.Setenv("CLUSTERS", clusters)
		return err
	}})
}
