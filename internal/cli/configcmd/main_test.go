//go:build unix

package configcmd

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"belay": command.Main(Commands)})
}

func TestScripts(t *testing.T) {
	redis := func(ts *testscript.TestScript, number string) *redistest.Server {
		i, err := strconv.Atoi(number)
		ts.Check(err)
		return ts.Value("redis").([]*redistest.Server)[i-1]
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		// Each script has two Redis servers, $R1 and $R2, and an Aerospike stand-in, $AEROSPIKE.
		Setup: func(env *testscript.Env) error {
			servers := redistest.StartMany(t, 2, redistest.Options{})
			env.Values["redis"] = servers
			for i, server := range servers {
				env.Setenv(fmt.Sprint("R", i+1), server.Addr)
			}
			nodes := standin.Start(t, standin.Options{Nodes: 2}).Nodes
			env.Setenv("AEROSPIKE", nodes[0].Addr+","+nodes[1].Addr)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE ARG... runs belay config, and wants that exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := "0"
				if err := ts.Exec("belay", append([]string{"config"}, args[1:]...)...); err != nil {
					code = strings.TrimPrefix(err.Error(), "exit status ")
				}
				if code != args[0] {
					ts.Fatalf("exit code %s, want %s", code, args[0])
				}
			},
			// has N KEY VALUE wants the value on a server.
			"has": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := redis(ts, args[0]).Get(args[1]); got != args[2] {
					ts.Fatalf("%s is %q", args[1], got)
				}
			},
			// redis N ARG... sends a server a command.
			"redis": func(ts *testscript.TestScript, _ bool, args []string) {
				var words []any
				for _, word := range args[1:] {
					words = append(words, word)
				}
				redis(ts, args[0]).Do(words...)
			},
			// expand FROM TO copies a file, with variables and \r and \ufeff filled in.
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				text := strings.NewReplacer("$R1", ts.Getenv("R1"), "$R2", ts.Getenv("R2"), `\r`, "\r", `\ufeff`, "\ufeff").Replace(ts.ReadFile(args[0]))
				ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text), 0o600))
			},
		},
	})
}
