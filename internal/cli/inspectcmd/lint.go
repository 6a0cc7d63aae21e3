package inspectcmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/input"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/snapshot"
	"github.com/belay-sh/belay/internal/source"
)

const formatSARIF command.Format = "sarif"

// failNever is the value of --fail-on that no finding reaches.
const failNever = "never"

type lintOptions struct {
	files  *input.Flags
	format *command.Format
	failOn string
	ignore []string
}

func lintCommand(app *command.App) *cobra.Command {
	var o lintOptions
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find NodePool, PDB and policy settings that do not do what they seem to",
		Long: `Check NodePools, PodDisruptionBudgets and Belay's policies, in the cluster or in files. Each finding gives its
consequence and a fix. A PATH is the same as -f PATH.

To silence a rule on one object, list it in the object's annotation ` + lint.IgnoreAnnotation + `, or use --ignore.

Exits with 1 if a finding is as grave as --fail-on, and with 2 if some input could not be read.`,
		Example: `  belay lint
  belay lint -f examples/lint/
  helm template . | belay lint -f - -o sarif --fail-on error
  belay lint --ignore budget-blocks-empty=NodePool/batch`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			o.files.Files = append(o.files.Files, paths...)
			return o.run(cmd, app)
		},
	}
	o.files, o.format = input.AddFlags(cmd, app), command.AddOutputFlag(cmd, formatSARIF)
	cmd.Flags().StringVar(&o.failOn, "fail-on", string(lint.Warning), "exit with 1 from this `severity` up: error, warning, info or never")
	cmd.Flags().StringSliceVar(&o.ignore, "ignore", nil, "silence a `rule` everywhere, or RULE=Kind/name on one object (repeatable)")
	complete(cmd, "fail-on", append(slices.Clone(lint.Severities), failNever)...)
	var ids []lint.RuleID
	for _, rule := range lint.Rules() {
		ids = append(ids, rule.ID)
	}
	complete(cmd, "ignore", ids...)
	return cmd
}

func (o *lintOptions) validate() error {
	if o.failOn != failNever && !slices.Contains(lint.Severities, lint.Severity(o.failOn)) {
		return fmt.Errorf("--fail-on: %q is not error, warning, info or never", o.failOn)
	}
	for _, entry := range o.ignore {
		id, _, _ := strings.Cut(entry, "=")
		if _, ok := lint.Lookup(lint.RuleID(id)); !ok {
			return fmt.Errorf("--ignore: there is no rule %q", id)
		}
	}
	return nil
}

func (o *lintOptions) ignores(f lint.Finding) bool {
	return slices.ContainsFunc(o.ignore, func(entry string) bool {
		return entry == string(f.Rule) || strings.EqualFold(entry, string(f.Rule)+"="+f.Object)
	})
}

func (o *lintOptions) run(cmd *cobra.Command, app *command.App) error {
	if err := o.validate(); err != nil {
		return err
	}
	request := lint.Request()
	if o.files.Live() {
		request.Need = []snapshot.Kind{source.NodePool}
	}
	in, err := o.files.ReadPartial(cmd.Context(), request)
	if err != nil {
		return err
	}
	if len(in.Manifests) == 0 && !in.Incomplete() && !o.files.Live() && in.Taken.IsZero() {
		return errors.New("the input has no NodePool, PodDisruptionBudget or policy to check")
	}
	findings := slices.DeleteFunc(lint.Run(in, in.Moment(app.Now())), o.ignores)
	switch *o.format {
	case command.JSON:
		err = command.WriteJSON(app.Out, map[string][]lint.Finding{"findings": findings})
	case formatSARIF:
		err = command.WriteJSON(app.Out, sarifOf(findings, in))
	default:
		err = printFindings(app.Out, findings, in)
	}
	if err != nil {
		return err
	}
	return input.Outcome(in, slices.ContainsFunc(findings, func(f lint.Finding) bool {
		return o.failOn != failNever && f.Severity.AtLeast(lint.Severity(o.failOn))
	}))
}

func printFindings(w io.Writer, findings []lint.Finding, in *source.Input) error {
	out := term.New(w)
	tones := map[lint.Severity]term.Tone{lint.Error: term.Bad, lint.Warning: term.Warn, lint.Info: term.Faint}
	counts := map[lint.Severity]int{}
	for _, f := range findings {
		counts[f.Severity]++
		place := ""
		if f.File != "" {
			place = source.Position{File: f.File, Line: f.Line}.String() + ": "
		}
		out.Linef("%s%s %s %s", place, tones[f.Severity].Of(string(f.Severity)), term.Strong.Of(string(f.Rule)), f.Object)
		paragraph(out, f.Message)
		paragraph(out, "Fix: "+f.Fix)
		out.Linef("")
	}
	checked := count(len(in.Manifests), "object")
	switch {
	case len(findings) > 0:
		out.Linef("%s, %s and %d info in %s.", count(counts[lint.Error], "error"), count(counts[lint.Warning], "warning"), counts[lint.Info], checked)
	case in.Incomplete():
		out.Linef("No findings in the %s that could be read.", checked)
	default:
		out.Linef("%s in %s.", term.Good.Of("No findings"), checked)
	}
	return out.Err()
}

// paragraph prints indented text, broken between words.
func paragraph(out *term.Printer, text string) {
	const width = 110
	line := " "
	for word := range strings.SplitSeq(text, " ") {
		if len(line)+len(word) >= width && line != " " {
			out.Linef("%s", line)
			line = " "
		}
		line += " " + word
	}
	out.Linef("%s", line)
}
