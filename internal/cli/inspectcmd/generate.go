package inspectcmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	rotationv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/rotation"
	"github.com/belay-sh/belay/internal/window"
)

type generateOptions struct {
	format                  *command.Format
	reasons, days, hours    []string
	timezone, nodes, others string
}

func generateCommand(app *command.App) *cobra.Command {
	var o generateOptions
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Write budgets that allow disruption only in a local-time window",
		Long: `Write the budgets for "only on these days, at these hours, so many nodes at a time". Karpenter can only block, and
only in UTC, so the result blocks every minute that is outside the window in either half of the year. Where the clocks
change, the window is therefore shorter by that change. A window that passes midnight belongs to the day on which it starts.

The output is a merge patch for a NodePool, which replaces all of its budgets.`,
		Example: `  belay budgets generate --reasons Drifted --days Tue,Thu --window 22:00-02:00 --timezone Europe/Berlin --nodes 10%
  belay budgets generate --days Mon-Fri --window 09:00-16:00 --nodes 2 > patch.yaml
  kubectl patch nodepool web --type merge --patch-file patch.yaml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return o.run(app) },
	}
	o.format = command.AddOutputFlag(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&o.reasons, "reasons", []string{string(karpv1.DisruptionReasonDrifted)}, "the `reasons` to keep to the window: Drifted, Underutilized, Empty")
	flags.StringSliceVar(&o.days, "days", []string{"Mon-Sun"}, "the `days` on which the window opens, such as Tue,Thu or Mon-Fri")
	flags.StringSliceVar(&o.hours, "window", []string{"00:00-24:00"}, "the `hours` of the window, such as 22:00-02:00 (repeatable)")
	flags.StringVar(&o.timezone, "timezone", "UTC", "the IANA `zone` of the days and hours")
	flags.StringVar(&o.nodes, "nodes", "10%", "the `count` or percentage of nodes that may go at a time inside the window")
	flags.StringVar(&o.others, "others", "10%", "the `count` or percentage that caps the other reasons, at all times")
	cmd.MarkFlagsOneRequired("days", "window")
	complete(cmd, "reasons", budget.Reasons...)
	complete(cmd, "days", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Mon-Fri", "Sat-Sun")
	return cmd
}

func (o *generateOptions) run(app *command.App) error {
	reasons, reasonsErr := parseReasons(o.reasons)
	windows, windowsErr := o.windows()
	if err := errors.Join(reasonsErr, windowsErr); err != nil {
		return err
	}
	budgets, err := budget.Generate(budget.Wish{Reasons: reasons, Windows: windows, Nodes: o.nodes, Others: o.others}, app.Now())
	if err != nil {
		return err
	}
	if *o.format == command.JSON {
		return command.WriteJSON(app.Out, map[string]map[string]map[string][]karpv1.Budget{"spec": {"disruption": {"budgets": budgets}}})
	}
	set := budget.Of(&karpv1.NodePool{Spec: karpv1.NodePoolSpec{Disruption: karpv1.Disruption{Budgets: budgets}}})
	return printBudgets(app.Out, set, reasons, set.Seasons(reasons[0], windows.Zone(), app.Now()))
}

func parseReasons(names []string) ([]karpv1.DisruptionReason, error) {
	var reasons []karpv1.DisruptionReason
	for _, name := range names {
		i := slices.IndexFunc(budget.Reasons, func(r karpv1.DisruptionReason) bool { return abbreviates(name, string(r)) })
		if i < 0 {
			return nil, fmt.Errorf("--reasons: %q is not Drifted, Underutilized or Empty", name)
		}
		reasons = append(reasons, budget.Reasons[i])
	}
	if len(reasons) == 0 {
		return nil, errors.New("--reasons: name at least one")
	}
	return reasons, nil
}

// abbreviates reports whether text is the word or at least its first three letters, in any case.
func abbreviates(text, word string) bool {
	text = strings.TrimSpace(text)
	return len(text) >= 3 && len(text) <= len(word) && strings.EqualFold(text, word[:len(text)])
}

func parseDays(entries []string) ([]rotationv1.Weekday, error) {
	weekday := func(name string) time.Weekday {
		d := time.Saturday
		for d >= time.Sunday && !abbreviates(name, d.String()) {
			d--
		}
		return d
	}
	var days []rotationv1.Weekday
	for _, entry := range entries {
		ends := strings.SplitN(entry, "-", 2)
		first, last := weekday(ends[0]), weekday(ends[len(ends)-1])
		if first < time.Sunday || last < time.Sunday {
			return nil, fmt.Errorf("--days: %q is not a day or a range of days, such as Tue or Mon-Fri", entry)
		}
		for later := range (last-first+7)%7 + 1 {
			days = append(days, rotationv1.Weekday(((first + later) % 7).String()[:3]))
		}
	}
	return days, nil
}

func (o *generateOptions) windows() (*window.Schedule, error) {
	days, err := parseDays(o.days)
	if err != nil {
		return nil, err
	}
	var windows []rotationv1.MaintenanceWindow
	for _, hours := range o.hours {
		start, end, ok := strings.Cut(strings.ReplaceAll(hours, " ", ""), "-")
		if !ok {
			return nil, fmt.Errorf("--window: %q is not a start and an end, such as 22:00-02:00", hours)
		}
		windows = append(windows, rotationv1.MaintenanceWindow{
			Timezone: rotationv1.Timezone(o.timezone), Days: days, Start: twoDigitHour(start), End: twoDigitHour(end),
		})
	}
	if len(windows) == 0 {
		return nil, errors.New("--window: give at least one")
	}
	schedule, err := window.New(windows, nil)
	if err != nil {
		// The error starts with the path that the window would have in a policy.
		_, cause, _ := strings.Cut(strings.SplitN(err.Error(), "\n", 2)[0], "].")
		return nil, fmt.Errorf("the window's %s", cause)
	}
	return schedule, nil
}

func twoDigitHour(clock string) string {
	if strings.Index(clock, ":") == 1 {
		return "0" + clock
	}
	return clock
}

func printBudgets(w io.Writer, budgets budget.Set, reasons []karpv1.DisruptionReason, seasons []budget.Season) error {
	list := func(reasons []karpv1.DisruptionReason) string {
		return strings.ReplaceAll(fmt.Sprint(reasons), " ", ", ")
	}
	out := term.New(w)
	for _, season := range seasons {
		out.Linef("# %s allowed %s (%s)", strings.Trim(list(reasons), "[]"), season.Times, season.Zone)
	}
	out.Linef("spec:\n  disruption:\n    budgets:")
	for _, b := range budgets {
		out.Linef("      - nodes: %q", b.Nodes)
		if b.Reasons != nil {
			out.Linef("        reasons: %s", list(b.Reasons))
		}
		if b.Schedule != nil {
			out.Linef("        schedule: %q\n        duration: %s", *b.Schedule, rotation.Span(b.Length()))
		}
	}
	return out.Err()
}
