package doctest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli"
	"github.com/belay-sh/belay/internal/cli/command"
)

// offline lists the commands that need neither files nor a cluster.
var offline = []string{"belay budgets generate", "belay version"}

func newRoot(app *command.App) *cobra.Command {
	root := cli.New(app)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	return root
}

func find(args []string) (*cobra.Command, []string, error) {
	cmd, rest, err := newRoot(command.NewApp()).Find(args)
	if err == nil {
		cmd.InitDefaultHelpFlag()
	}
	return cmd, rest, err
}

// belay really runs a call that has all it needs on disk. Of any other it checks the flags and arguments.
func belay(args []string) error {
	cmd, rest, err := find(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil || cmd.Flags().Changed("help") {
		return err
	}
	if err := errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), namedFilesExist(args)); err != nil {
		return err
	}
	stdin, err := io.ReadAll(os.Stdin)
	if err != nil || !runsOnFiles(cmd, stdin) {
		return err
	}
	var stderr bytes.Buffer
	app := command.NewApp()
	app.In, app.Err = bytes.NewReader(stdin), &stderr
	root := newRoot(app)
	root.SetArgs(args)
	if code := command.Run(root); code > command.ExitFindings {
		return fmt.Errorf("exit code %d: %s", code, &stderr)
	}
	return nil
}

func runsOnFiles(cmd *cobra.Command, stdin []byte) bool {
	if slices.Contains(offline, cmd.CommandPath()) {
		return true
	}
	inputs, _ := cmd.Flags().GetStringArray("filename")
	if len(inputs) == 0 {
		return false
	}
	if catalog := cmd.Flag("catalog"); catalog != nil && catalog.Changed {
		inputs = append(inputs, catalog.Value.String())
	}
	// A file is absent or empty if it is the reader's own, or comes from a command that needs a cluster.
	return !slices.ContainsFunc(append(inputs, fileArguments(cmd.Flags().Args())...), func(path string) bool {
		if path == "-" {
			return len(stdin) == 0
		}
		file, err := os.Stat(path)
		return err != nil || file.Size() == 0
	})
}

func fileArguments(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg != "-" && filepath.Ext(arg) != ".yaml" })
}

// namedFilesExist checks the arguments that point into the repository.
func namedFilesExist(args []string) error {
	var problems []error
	for _, arg := range args {
		if path := arg[strings.LastIndex(arg, "=")+1:]; strings.HasPrefix(path, "examples/") || strings.HasPrefix(path, "charts/") {
			_, err := os.Stat(path)
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// checkNames checks the command and the long flags in part of a call.
func checkNames(words []string) error {
	if words[0] == strings.ToUpper(words[0]) {
		return nil
	}
	cmd, rest, err := find(words)
	if err != nil {
		return err
	}
	for _, word := range rest {
		flag, long := strings.CutPrefix(strings.Trim(word, "[]"), "--")
		if name, _, _ := strings.Cut(flag, "="); long && cmd.Flag(name) == nil {
			return fmt.Errorf("%s has no flag --%s", cmd.CommandPath(), name)
		}
	}
	return nil
}

// checkFlags has the real program parse the call. With --help it does no more than that.
func checkFlags(program string, args []string) error {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	_, err := output(exec.Command(program, append(slices.Clone(args), "--help")...))
	return errors.Join(err, namedFilesExist(args))
}

func kubectl(args []string) error {
	if len(args) > 0 && args[0] == "belay" {
		return belay(args[1:])
	}
	stdin, err := io.ReadAll(os.Stdin)
	if slices.Contains(args, "-") {
		err = errors.Join(err, admit(string(stdin)))
	}
	return errors.Join(err, checkFlags("kubectl", args))
}

// helm renders the chart with the values of a call that installs or renders it.
func helm(args []string) error {
	if err := checkFlags("helm", args); err != nil {
		return err
	}
	if !slices.Contains([]string{"install", "upgrade", "template"}, args[0]) {
		return nil
	}
	render := []string{"template", "belay", "charts/belay"}
	ours := false
	for i, arg := range args {
		ours = ours || arg == "charts/belay" || strings.HasPrefix(arg, "dist/belay-")
		if i+1 == len(args) {
			break
		}
		_, err := os.Stat(args[i+1][strings.LastIndex(args[i+1], "=")+1:])
		if arg == "--set" || arg == "--set-string" || err == nil && slices.Contains([]string{"-f", "--values", "--set-file"}, arg) {
			render = append(render, arg, args[i+1])
		}
	}
	if !ours {
		return nil
	}
	_, err := output(exec.Command("helm", render...))
	return err
}

func makeTool(args []string) error {
	makefile, err := os.ReadFile(filepath.Join(os.Getenv(rootVariable), "Makefile"))
	return errors.Join(err, checkTargets(string(makefile), args))
}

func checkTargets(makefile string, args []string) error {
	for _, arg := range args {
		defined := "\n" + arg + ":"
		if variable, _, ok := strings.Cut(arg, "="); ok {
			defined = variable + " ?="
		}
		if !strings.Contains(makefile, defined) {
			return fmt.Errorf("the Makefile does not know %s", arg)
		}
	}
	return nil
}

// goTool checks that the packages exist in one of the modules.
func goTool(args []string) error {
	for _, arg := range args {
		if !strings.HasPrefix(arg, "./") {
			continue
		}
		if !slices.ContainsFunc([]string{".", "sandbox"}, func(module string) bool {
			_, err := os.Stat(filepath.Join(os.Getenv(rootVariable), module, strings.TrimSuffix(arg, "...")))
			return err == nil
		}) {
			return fmt.Errorf("there is no package %s", arg)
		}
	}
	return nil
}
