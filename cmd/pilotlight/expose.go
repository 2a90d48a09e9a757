package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// nextPort is the value of --tcp and --udp when they stand alone.
const nextPort = "next"

type exposeFlags struct {
	opts     bootstrap.ExposeOptions
	tcp, udp string
}

func exposeCommand(a *app) *cobra.Command {
	var flags exposeFlags
	cmd := &cobra.Command{
		Use:   "expose [NAMESPACE/SERVICE[:PORT] | URL]",
		Short: "Publish a Service, port or host on the private network",
		Long: `Commits a way to reach a Service from the private network, and waits until Flux has
applied it. With --host, --tcp or --udp it goes through the private ingress, and
otherwise through NetBird. The same command with --remove takes it back.`,
		Example: `  # On NetBird
  pilotlight expose monitoring/grafana

  # On the private ingress
  pilotlight expose monitoring/grafana --host grafana
  pilotlight expose http://192.168.1.20:8080 --host printer
  pilotlight expose data/postgres --tcp 5432
  pilotlight expose dns/resolver:53 --udp

  pilotlight expose --list
  pilotlight expose --remove --host printer`,
		Args: cobra.MaximumNArgs(2),
	}
	cmd.Flags().StringVar(&flags.opts.Host, "host", "", "a `name` in the private domain, for HTTPS")
	cmd.Flags().StringVar(&flags.tcp, "tcp", "", "a TCP `port` of the private ingress, or the next free one")
	cmd.Flags().StringVar(&flags.udp, "udp", "", "a UDP `port` of the private ingress, or the next free one")
	cmd.Flags().Lookup("tcp").NoOptDefVal, cmd.Flags().Lookup("udp").NoOptDefVal = nextPort, nextPort
	cmd.Flags().BoolVar(&flags.opts.Remove, "remove", false, "take back what the other arguments describe")
	list := cmd.Flags().Bool("list", false, "list what git exposes")

	var common amendFlags
	a.runsAmendmentWith(cmd, &common, func(ctx context.Context, args []string, amend bootstrap.AmendOptions) (bootstrap.Result, error) {
		opts, err := flags.read(cmd, args)
		if opts.AmendOptions = amend; err != nil {
			return bootstrap.Result{}, err
		}
		return bootstrap.Expose(ctx, opts)
	})

	var exposures []bootstrap.Exposure
	return a.listsInstead(cmd, list, func(cmd *cobra.Command) (err error) {
		if flags.opts.Remove || flags.opts.Host+flags.tcp+flags.udp != "" {
			return report.Errorf(report.Usage, "--list goes with none of --host, --tcp, --udp and --remove").WithHint("give it alone")
		}
		exposures, err = a.listExposures(cmd.Context(), &common)
		return err
	}, func(errorText string) any {
		return struct {
			Exposures []bootstrap.Exposure `json:"exposures"`
			Error     string               `json:"error"`
		}{append([]bootstrap.Exposure{}, exposures...), errorText}
	})
}

func (f *exposeFlags) read(cmd *cobra.Command, args []string) (bootstrap.ExposeOptions, error) {
	opts, port := f.opts, cmp.Or(f.tcp, f.udp)
	opts.TCP, opts.UDP = f.tcp != "", f.udp != ""
	for _, name := range []string{"host", "tcp", "udp"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return opts, report.Errorf(report.Usage, "--%s is empty", name).WithHint("give it a value")
		}
	}
	for _, arg := range args {
		// A flag with an optional value does not take the next word, but people write --tcp 5432.
		if _, err := strconv.Atoi(arg); err == nil && port == nextPort {
			port = arg
		} else if opts.Target == "" {
			opts.Target = arg
		} else {
			return opts, report.Errorf(report.Usage, "more than one target is given").WithHint("run the command once for each")
		}
	}
	if port == "" || port == nextPort {
		return opts, nil
	}
	var err error
	if opts.Port, err = strconv.Atoi(port); err != nil || opts.Port == 0 {
		return opts, report.Errorf(report.Usage, "%q is not a TCP or UDP port", port).WithHint("give a number, or none for the next free one")
	}
	return opts, nil
}

func (a *app) listExposures(ctx context.Context, flags *amendFlags) ([]bootstrap.Exposure, error) {
	opts, err := flags.read(ctx, a)
	if err != nil {
		return nil, err
	}
	exposures, err := bootstrap.Exposures(ctx, opts)
	if err != nil || a.output != outputText {
		return exposures, err
	}
	a.ui.Close()
	if len(exposures) == 0 {
		a.ui.Println("Nothing is exposed.")
		return nil, nil
	}
	rows := [][]string{{"VIA", "ADDRESS", "TARGET", "FILE"}}
	for _, each := range exposures {
		rows = append(rows, []string{each.Via, each.Address, each.Target, each.File})
	}
	a.ui.Columns(rows)
	return exposures, nil
}
