package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const cliIntroduction = `# Commands

This is what ` + "`--help`" + ` prints. Linked as ` + "`kubectl-belay`" + `, the binary is also a kubectl plugin. A command that has
` + "`--context`" + ` takes kubectl's other connection flags too, and ` + "`belay completion`" + ` sets up your shell.

| Exit code | Meaning |
|---|---|
| 0 | All is well |
| 1 | The command has findings, or could not make its change |
| 2 | A wrong call, or input that cannot be read |
| 3 | A config change was neither made everywhere nor undone |
`

func cliPage(root *cobra.Command) string {
	var index [][]string
	var sections strings.Builder
	for _, cmd := range runnable(root) {
		index = append(index, []string{link(cmd.CommandPath()), prose(cmd.Short)})
		fmt.Fprintf(&sections, "\n## %s\n\n%s.\n\n```text\n%s\n", cmd.CommandPath(), prose(cmd.Short), cmd.UseLine())
		if cmd.Long != "" {
			// Help is laid out for a terminal, and Markdown would reflow its lists.
			fmt.Fprintf(&sections, "\n%s\n", strings.TrimSpace(cmd.Long))
		}
		sections.WriteString("```\n" + table([]string{"Flag", "Default", "Meaning"}, flagRows(cmd)))
		if cmd.Example != "" {
			fmt.Fprintf(&sections, "\n```sh\n%s\n```\n", strings.TrimSpace(strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")))
		}
	}
	return cliIntroduction + table([]string{"Command", "What it does"}, index) + sections.String()
}

// runnable lists the commands below this one that do something, in the order of their names.
func runnable(parent *cobra.Command) []*cobra.Command {
	var commands []*cobra.Command
	for _, cmd := range parent.Commands() {
		if cmd.Runnable() && !cmd.Hidden {
			commands = append(commands, cmd)
		}
		commands = append(commands, runnable(cmd)...)
	}
	return commands
}

func flagRows(cmd *cobra.Command) [][]string {
	var rows [][]string
	add := func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name, fallback := strings.TrimSpace("--"+flag.Name+" "+value), flag.DefValue
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if slices.Contains([]string{"false", "0", "0s", "[]"}, fallback) {
			fallback = ""
		}
		rows = append(rows, []string{code(name), code(fallback), prose(usage)})
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return rows
}
