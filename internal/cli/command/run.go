package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/term"
)

// ExitCode is how a command ends.
type ExitCode int

// The exit codes. An error that carries none gives ExitUsage.
const (
	// ExitOK means that all is well.
	ExitOK ExitCode = 0
	// ExitFindings means that the command ran, and has findings or could not make its change.
	ExitFindings ExitCode = 1
	// ExitUsage means a wrong call or unreadable input.
	ExitUsage ExitCode = 2
	// ExitDegraded means that a change was neither made everywhere nor undone.
	ExitDegraded ExitCode = 3
)

type exitError struct {
	code  ExitCode
	cause error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.cause.Error()
}

func (e exitError) Unwrap() error { return e.cause }

// Exit returns an error that ends the process with this code. With a nil cause, nothing more is printed.
func Exit(code ExitCode, cause error) error { return exitError{code, cause} }

// Group is a function that makes some of the commands.
type Group func(*App) []*cobra.Command

// NewRoot returns the root command with the groups' commands below it.
func NewRoot(app *App, groups ...Group) *cobra.Command {
	root := &cobra.Command{
		Use:           "belay",
		Short:         "Change running Karpenter clusters without hurting them",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(app.In)
	root.SetOut(app.Out)
	root.SetErr(app.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, group := range groups {
		root.AddCommand(group(app)...)
	}
	return root
}

// Run executes the root command with the process's arguments. The first interrupt cancels the command's context,
// and a second one ends the process.
func Run(root *cobra.Command) ExitCode {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return ExitOK
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{ExitUsage, err}
	}
	if exit.cause != nil {
		root.PrintErrln("belay:", term.PlainLines(err.Error()))
	}
	return exit.code
}

// Main returns a main function for these groups alone, as testscript wants one.
func Main(groups ...Group) func() {
	return func() { os.Exit(int(Run(NewRoot(NewApp(), groups...)))) }
}
