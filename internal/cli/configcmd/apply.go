package configcmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/drivers"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

type applyOptions struct {
	driver, journal string
	targets, allow  []string
	dryRun          bool
	connection      connection
	output          *command.Format
}

func applyCommand(app *command.App) *cobra.Command {
	o := applyOptions{connection: defaultConnection()}
	cmd := &cobra.Command{
		Use:   "apply --driver DRIVER --target HOST:PORT... --journal FILE KEY=VALUE...",
		Short: "Set values on all targets, or on none",
		Long: `Validate the change on every target, write the old values to the journal, apply it to the first target,
check the cluster's health, then apply it to the rest. Every value is read back. On any failure, on Ctrl-C
and when the terminal is closed, every target is rolled back.

Aerospike keys are written service.KEY, network.KEY, namespace.NAME.KEY, namespace.NAME.set.SET.KEY and
logging.CONTEXT, and the targets must be all the nodes of the cluster.`,
		Example: `  belay config apply --driver redis --target 10.0.0.1:6379 --target 10.0.0.2:6379 \
    --journal change.json maxmemory=2gb maxmemory-policy=allkeys-lru

  belay config apply --driver aerospike --target 10.0.0.1:3000,10.0.0.2:3000,10.0.0.3:3000 \
    --dry-run namespace.test.nsup-period=2m namespace.test.default-ttl=30d`,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), app, args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.driver, "driver", "", "kind of database: aerospike, or redis (also for Valkey)")
	flags.StringSliceVar(&o.targets, "target", nil, "a server's HOST:PORT; repeat the flag, or separate with commas")
	flags.StringVar(&o.journal, "journal", "", "file for the old values and the progress; not needed with --dry-run")
	flags.StringSliceVar(&o.allow, "allow", nil, "key that may change although that is dangerous or cannot be undone")
	flags.BoolVar(&o.dryRun, "dry-run", false, "validate on every target and show what would change")
	flags.AddFlagSet(o.connection.flags())
	o.output = command.AddOutputFlag(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("driver"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("driver", cobra.FixedCompletions([]string{"aerospike", "redis"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *applyOptions) run(ctx context.Context, app *command.App, args []string) error {
	kind, err := drivers.Named(o.driver)
	if err != nil {
		return err
	}
	request, err := o.request(kind, args)
	if err != nil {
		return err
	}
	engine, err := o.connection.engine(app, kind, nil)
	if err != nil {
		return err
	}
	if o.dryRun {
		return finish(app, *o.output, engine.Validate(ctx, request), nil)
	}
	j, err := openJournal(app, o.journal)
	if err != nil {
		return err
	}
	defer j.unlock()
	if err := j.makeRoom(); err != nil {
		return err
	}
	j.content = journalContent{Driver: o.driver, Connection: o.connection}
	engine.Journal = j
	ctx, stop := outliveTerminal(ctx)
	defer stop()
	record := engine.Validate(ctx, request)
	if record.Phase == txn.Validated {
		record, err = engine.Apply(ctx, record)
	}
	return finish(app, *o.output, record, err)
}

func (o *applyOptions) request(kind drivers.Kind, args []string) (request liveconfig.Request, err error) {
	written, addresses := liveconfig.Settings{}, o.targets
	for _, arg := range args {
		key, value, isSetting := strings.Cut(arg, "=")
		switch _, twice := written[key]; {
		case !isSetting && strings.Contains(arg, ":"):
			addresses = append(addresses, arg) // as in --target A B C
		case !isSetting:
			return request, fmt.Errorf("%q is not KEY=VALUE", arg)
		case twice:
			return request, fmt.Errorf("%s is given twice", key)
		default:
			written[key] = value
		}
	}
	if len(written) == 0 {
		return request, errors.New("give at least one KEY=VALUE")
	}
	if request.Targets, err = parseTargets(addresses); err != nil {
		return request, err
	}
	if request.Settings, err = liveconfig.Parse(kind, written); err != nil {
		return request, command.Exit(command.ExitFindings, fmt.Errorf("rejected, and nothing was changed: %w", err))
	}
	request.Allow, err = liveconfig.ParseAllowed(kind, o.allow)
	return request, err
}

func parseTargets(addresses []string) ([]txn.Target, error) {
	if n := len(addresses); n == 0 || n > liveconfig.MaxTargets {
		return nil, fmt.Errorf("give --target HOST:PORT for each server, from 1 to %d of them", liveconfig.MaxTargets)
	}
	var targets []txn.Target
	for _, address := range addresses {
		address = strings.TrimSpace(address)
		host, port, err := net.SplitHostPort(address)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" {
			return nil, fmt.Errorf("--target %q is not HOST:PORT", address)
		}
		if slices.ContainsFunc(targets, func(t txn.Target) bool { return t.Name == address }) {
			return nil, fmt.Errorf("--target %s is given twice", address)
		}
		targets = append(targets, txn.Target{Name: address})
	}
	return targets, nil
}
