package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func doctorCommand(a *app) *cobra.Command {
	var opts bootstrap.DoctorOptions
	var caFile string
	diagnosis := report.NewDiagnosis()
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether the cluster, and this Pi, are fit to run Flux",
		Long: `Examines the cluster through its API, and gives each finding with its fix. On a
k3s node, or a Pi that is to be one, it examines the machine too, even when k3s
will not start. It changes nothing.

With --root it examines a mounted SD card, and a cluster only if --kubeconfig or
--context names one. The exit status is 3 if a finding is an error.`,
		Example: `  pilotlight doctor
  sudo pilotlight doctor                # on the Pi, with k3s's own kubeconfig
  pilotlight doctor --root /media/$USER/bootfs
  pilotlight doctor --url https://github.com/OWNER/fleet
  pilotlight doctor -o json | jq -r '.findings[].fix'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.CA, err = a.readText("ca-file", caFile); err != nil {
				return err
			}
			opts.Events = a.ui.Event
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
	flags.StringVar(&opts.URL, "url", "", "a repository's `address`, to try its host from here, with no credential")
	flags.StringVar(&caFile, "ca-file", "", "a `file` with the CA of the git host")
	flags.DurationVar(&opts.Timeout, "timeout", time.Minute, "how long the whole command may take")
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.Diagnosis
			Error string `json:"error"`
		}{diagnosis, errorText}
	})
	return cmd
}
