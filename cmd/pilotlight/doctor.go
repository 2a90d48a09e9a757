package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func doctorCommand(a *app) *cobra.Command {
	var opts bootstrap.DoctorOptions
	var hosts hostFlags
	var repository repositoryFlags
	diagnosis := report.NewDiagnosis()
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether the cluster, and its machines, are fit to run Flux",
		Long: `Examines the cluster through its API, and gives each finding with its fix. On a
k3s node, or a Pi that is to be one, it examines the machine too, even when k3s
will not start. It changes nothing.

It examines the hosts of --server and --agent over SSH, with or without k3s. If
none is named, it takes the nodes that git lists.

With --root it examines a mounted SD card, and a cluster only if --kubeconfig or
--context names one. The exit status is 3 if a finding is an error.`,
		Example: `  pilotlight doctor
  pilotlight doctor --server pi@one.local --agent pi@two.local
  sudo pilotlight doctor                # on the Pi, with k3s's own kubeconfig
  pilotlight doctor --root /media/$USER/bootfs
  pilotlight doctor --url https://github.com/OWNER/fleet
  pilotlight doctor -o json | jq -r '.findings[].fix'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var hostsErr error
			opts.Hosts, hostsErr = hosts.read(a)
			opts.Repository, err = repository.read(a)
			if err = errors.Join(hostsErr, err); err != nil {
				return err
			}
			opts.URL, opts.CA, opts.Events = opts.Repository.URL, opts.Repository.Auth.CA, a.ui.Event
			diagnosis, err = bootstrap.Doctor(cmd.Context(), opts)
			if a.output == outputText && len(diagnosis.Examined)+len(diagnosis.Findings) > 0 {
				a.ui.Close()
				a.ui.Diagnosis(diagnosis)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addClusterFlags(flags, &opts.Cluster)
	flags.StringVar(&opts.Root, "root", "", "the `folder` of a mounted SD card: its root or its boot partition")
	flags.StringVar(&opts.Flux, "flux-version", "", "the `version` of Flux to check against (default the cluster's, or the one that up installs)")
	hosts.add(flags)
	repository.add(flags)
	flags.DurationVar(&opts.Timeout, "timeout", time.Minute, "how long the whole command may take")
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.Diagnosis
			Error string `json:"error"`
		}{diagnosis, errorText}
	})
	return cmd
}
