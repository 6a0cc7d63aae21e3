package reportcmd

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-sh/belay/internal/cli/command"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"belay": command.Main(Commands)}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		examples, err := filepath.Abs("../../../examples")
		env.Setenv("EXAMPLES", examples)
		return err
	}})
}
