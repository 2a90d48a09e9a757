package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	outputGitHub = "github"
	readInPlace  = "a repository's `address`, to read it in place of the current folder"
)

func checkCommand(a *app) *cobra.Command {
	var (
		opts       bootstrap.CheckOptions
		repository repositoryFlags
		keys       keyFlags
		cluster    bootstrap.ClusterOptions
	)
	result := bootstrap.CheckResult{Findings: []bootstrap.Finding{}, Clusters: []bootstrap.CheckedCluster{}}
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Say whether the repository would come up on an empty cluster",
		Long: `Simulates a rebuild, offline and with no cluster, and finds what a running
cluster hides: a namespace made by hand, a Secret that was never committed, a CRD
that happened to be there first. It ends with what a rebuild needs from outside git.

It reads the working copy around the current folder, DIR, or --url, and checks each
cluster in it. Outside any clone, it reads the repository that your cluster follows.
Only what is certain to fail is an error, and exits with 3.

With --online it also pulls charts, remote bases and other sources, judges by what
they render, and finds a chart or an image that is gone or not built for the nodes.`,
		Example: `  pilotlight check
  pilotlight check --url https://github.com/OWNER/fleet --age-key-file keys.txt
  pilotlight check --online --arch arm64
  pilotlight check --path clusters/home --graph > order.mmd`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				opts.Dir = args[0]
			}
			errs := make([]error, 2)
			opts.Repository, errs[0] = a.readChecked(repository, opts.Dir)
			opts.Keys, errs[1] = keys.read(cmd.Context(), a)
			err := errors.Join(errs...)
			if err != nil {
				return err
			}
			opts.Events = a.ui.Event
			result, err = bootstrap.Check(cmd.Context(), opts)
			if report.Wanted(err) == "url" && opts.Dir+opts.Repository.URL == "" {
				if opts.Repository, errs[0] = a.findForReading(cmd.Context(), repository, cluster); errs[0] != nil {
					return errs[0]
				} else if opts.Repository.URL != "" {
					result, err = bootstrap.Check(cmd.Context(), opts)
				}
			}
			a.ui.Close()
			a.printCheck(result)
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	repository.add(flags)
	flags.Lookup("url").Usage = readInPlace
	flags.Lookup("path").Usage = "the cluster's `folder` in the repository (default each cluster)"
	keys.addFile(flags)
	addClusterFlags(flags, &cluster)
	flags.StringVar(&opts.Kubernetes, "kubernetes-version", "", "the `version` of Kubernetes to check against (default "+check.AssumedKubernetes+")")
	flags.StringVar(&opts.Flux, "flux-version", "", "the `version` of Flux to check against (default git's)")
	flags.StringVar(&opts.NetBirdURL, "netbird-management-url", "", "the `address` of the NetBird server that your key is for")
	flags.BoolVar(&opts.Online, "online", false, "also pull charts, remote bases and other sources, and look up images")
	flags.StringSliceVar(&opts.Architectures, "arch", nil, "with --online, an `architecture` of the nodes; repeatable (default "+check.AssumedArchitecture+", with warnings only)")
	flags.StringVar(&opts.CacheDir, "cache-dir", "", "with --online, the `folder` that keeps downloads (default pilotlight in your cache folder)")
	flags.BoolVar(&opts.Graph, "graph", false, "print the start-up order as a Mermaid flowchart")
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.CheckResult
			Error string `json:"error"`
		}{result, errorText}
	}, outputGitHub)
	return cmd
}

// readChecked leaves out the settings that are set for `up` and do not suit a folder.
func (a *app) readChecked(flags repositoryFlags, dir string) (bootstrap.RepositoryOptions, error) {
	if dir != "" && a.inherited("url") {
		flags.opts.URL = ""
	}
	if flags.opts.URL != "" {
		return flags.read(a)
	}
	if a.inherited("branch") {
		flags.opts.Branch = ""
	}
	return flags.opts, nil
}

func (a *app) printCheck(result bootstrap.CheckResult) {
	for i, cluster := range result.Clusters {
		if a.output == outputJSON {
			return
		}
		if i > 0 {
			a.ui.Println("")
		}
		switch {
		case cluster.Graph != "":
			a.ui.Println(strings.TrimSuffix(cluster.Graph, "\n"))
			for _, finding := range cluster.Findings {
				a.ui.Event(finding)
			}
		case a.output == outputGitHub:
			a.ui.Annotations(cluster)
		default:
			a.ui.Findings(cluster)
		}
	}
}
