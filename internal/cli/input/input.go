// Package input gives a command its -f flag and the cluster flags, and reads what they name.
package input

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/source"
)

// Flags says where a command's input comes from.
type Flags struct {
	// Files holds the values of -f. With none, the input is the live cluster.
	Files []string

	app *command.App
}

// AddFlags gives a command -f and kubectl's usual flags.
func AddFlags(cmd *cobra.Command, app *command.App) *Flags {
	f := &Flags{app: app}
	cmd.Flags().StringArrayVarP(&f.Files, "filename", "f", nil, "read this `path` instead of the cluster: a file, a folder or - (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json", "gz"))
	app.AddClusterFlags(cmd)
	return f
}

// Live reports whether the input is a cluster and not files.
func (f *Flags) Live() bool { return len(f.Files) == 0 }

// Read reads the input and prints its problems. It fails unless all of the input could be read, because an answer
// about part of a cluster would mislead.
func (f *Flags) Read(ctx context.Context, request source.Request) (*source.Input, error) {
	in, err := f.ReadPartial(ctx, request)
	if err != nil {
		return nil, err
	}
	return in, Outcome(in, false)
}

// ReadPartial is Read for a command whose answers stand each on their own. It fails only if a needed kind is missing.
// The command ends with Outcome.
func (f *Flags) ReadPartial(ctx context.Context, request source.Request) (*source.Input, error) {
	in, err := f.read(ctx, request)
	if err != nil {
		return nil, err
	}
	PrintProblems(f.app, in)
	if len(in.Missing) > 0 {
		return nil, command.Exit(command.ExitUsage, nil)
	}
	return in, nil
}

func (f *Flags) read(ctx context.Context, request source.Request) (*source.Input, error) {
	if !f.Live() {
		in := source.Files(ctx, f.Files, f.app.In, request)
		if ctx.Err() != nil {
			return nil, errors.New("interrupted")
		}
		return in, nil
	}
	config, err := f.app.RESTConfig()
	if err != nil {
		return nil, fmt.Errorf("%w, or read files with -f", err)
	}
	return source.Cluster(ctx, config, request)
}

// PrintProblems writes the problems of an input to the error stream.
func PrintProblems(app *command.App, in *source.Input) {
	for _, problem := range in.Problems {
		if problem.Notice {
			Notef(app, "%s", problem)
		} else {
			term.New(app.Err).Linef("%s %s", term.Bad.Of("belay:"), problem)
		}
	}
}

// Notef writes a remark on the input to the error stream.
func Notef(app *command.App, format string, args ...any) {
	term.New(app.Err).Linef("%s %s", term.Faint.Of("note:"), fmt.Sprintf(format, args...))
}

// Outcome returns the error that gives a command its exit code once it has printed its answer.
func Outcome(in *source.Input, findings bool) error {
	switch {
	case in.Incomplete():
		return command.Exit(command.ExitUsage, nil)
	case findings:
		return command.Exit(command.ExitFindings, nil)
	}
	return nil
}
