package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

type upFlags struct {
	opts       bootstrap.UpOptions
	repository repositoryFlags
	keys       keyFlags
	hosts      hostFlags
	netBird    netBirdFlags

	instanceValuesFile string
	k3sConfigFile      string
	seedFiles          []string
}

func upCommand(a *app) *cobra.Command {
	var flags upFlags
	var result bootstrap.Result
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Bring a cluster up from git, the first time or after a disaster",
		Long: `Installs the Flux Operator and Flux, seeds the secrets that they need, commits
what the repository does not say yet, and waits until the cluster is ready.
On nodes that have no network, it first installs the network plug-in that git has.

If git lists the nodes, or you name them with --server and --agent, it first
installs k3s on them over SSH, and adds the cluster to your kubeconfig.

On a terminal it asks for what is missing, shows the plan before it writes, and
prints the command that rebuilds the cluster. Elsewhere it never asks.

Everything is checked before the first write. It is safe to stop and to run again.
Git wins: an option that disagrees with it is refused, unless you add --update.`,
		Example: `  # The first time
  pilotlight up

  # From freshly flashed machines
  pilotlight up --url https://github.com/OWNER/fleet --server pi@one.local --agent pi@two.local

  # In a script
  pilotlight up --url https://github.com/OWNER/fleet --token-file token.txt --yes

  # After a disaster
  pilotlight up --url https://github.com/OWNER/fleet --token-file token.txt --age-key-file keys.txt

  # The same, with a backup of the keys of Sealed Secrets
  pilotlight up --url https://github.com/OWNER/fleet --token-file token.txt --age-key-file keys.txt --seed sealed-secrets-keys.yaml

  # Try that on a throwaway cluster, such as kind's
  pilotlight up --url https://github.com/OWNER/fleet --token-file token.txt --age-key-file keys.txt --rehearse

  # See what an upgrade of Flux would commit
  pilotlight up --url https://github.com/OWNER/fleet --update --version ` + versions.Flux + ` --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			result, err = a.runUp(cmd, &flags)
			return err
		},
	}
	flags.add(cmd.Flags())
	a.addOutput(cmd, resultDocument(&result))
	return cmd
}

func (a *app) runUp(cmd *cobra.Command, flags *upFlags) (result bootstrap.Result, _ error) {
	started := time.Now()
	opts, err := flags.read(cmd, a)
	if err == nil {
		opts.Repository, err = a.findForUp(cmd.Context(), opts, len(opts.Hosts.Servers) > 0)
	}
	if err != nil {
		return result, err
	}
	defer func() { a.adviseToPull(opts.Repository, result.Commit) }()
	var planIsOnScreen bool
	if !a.mayAsk(cmd.Flags()) {
		result, err = bootstrap.Up(cmd.Context(), opts)
	} else {
		guide := a.newGuide(cmd.Flags(), &opts)
		result, err = guide.run(bootstrap.Up)
		planIsOnScreen = a.ui.ResultsOnTerminal() && !opts.DryRun
		if guide.lastAnswer.After(started) {
			started = guide.lastAnswer
		}
	}
	if a.output != outputText {
		return result, err
	}
	a.ui.Close()
	if !planIsOnScreen {
		a.ui.Plan(result.Changes, opts.DryRun || opts.Update)
	}
	if result.Recovery != nil && cmd.Context().Err() == nil && (a.ui.Interactive() || savedNewKey(result)) {
		a.ui.Println(recoveryAdvice(cmd.Flags(), opts, *result.Recovery) + "\n")
	}
	printOutcome(a.ui, opts, result, err, time.Since(started))
	return result, err
}

func (f *upFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.repository.add(flags)
	f.keys.add(flags)
	flags.StringArrayVar(&f.seedFiles, "seed", nil, "a `file` of saved objects to put in before Flux, such as the keys of Sealed Secrets; may be repeated")
	addClusterFlags(flags, &f.opts.Cluster)
	flags.StringVar(&f.opts.ClusterName, "cluster-name", "", "the cluster's `name` in NetBird (default the path's last element)")
	flags.StringVar(&f.opts.AddonsDir, "addons-dir", "", "the `folder` for add-ons (default <path>/addons)")

	f.hosts.add(flags)
	flags.StringVar(&f.opts.K3s.Version, "k3s-version", "", "the `version` of k3s (default git's, or its stable release)")
	flags.StringVar(&f.k3sConfigFile, "k3s-config", "", "a config.yaml `file` of k3s, whose keys are committed")
	flags.StringVar(&f.opts.K3s.Mirror, "k3s-mirror", "", "a `URL` to download k3s from (default its releases on GitHub)")
	flags.BoolVar(&f.opts.K3s.NewCluster, "new-cluster", false, "start a new cluster although a listed server cannot be reached")

	flux := &f.opts.Flux
	flags.StringVar(&flux.Version, "version", "", "the `version` of Flux (default git's, or "+versions.Flux+")")
	flags.StringVar(&flux.Registry, "registry", "", "the `registry` of Flux's images (default ghcr.io/fluxcd)")
	flags.StringSliceVar(&flux.Components, "components", nil, "Flux's `controllers` (default source-, kustomize-, helm- and notification-controller)")
	flags.StringSliceVar(&flux.ComponentsExtra, "components-extra", nil, "more `controllers`, such as image-reflector-controller")
	flags.StringVar(&flux.ClusterType, "cluster-type", "", "the cluster's `type`: kubernetes (default), openshift, aws, azure, gcp")
	flags.StringVar(&flux.ClusterSize, "cluster-size", "", "the controllers' `size`: small (default), medium, large")
	flags.StringVar(&f.instanceValuesFile, "instance-values", "", "a values `file` of the flux-instance chart")
	flags.StringVar(&flux.OperatorChart, "operator-chart", "", "the operator chart's `address` (default "+manifests.DefaultOperatorChart+")")
	flags.StringVar(&flux.OperatorVersion, "operator-version", "", "the operator's `version` (default git's, or "+versions.Operator+")")

	f.netBird.add(flags)
	addRunFlags(flags, &f.opts.RunOptions)
	flags.BoolVar(&f.opts.Update, "update", false, "commit the options that disagree with git")
	flags.BoolVar(&f.opts.Migrate, "migrate", false, "move a repository of flux bootstrap to the operator")
	flags.BoolVar(&f.opts.NoCommit, "no-commit", false, "bring the cluster up without adding to git what it lacks")
	addRestoreFlags(flags, &f.opts.Restore)
	addRehearsalFlags(flags, &f.opts.Rehearsal)
	flags.StringVar((*string)(&f.opts.Wait), "wait", string(bootstrap.WaitTree), "`what` to wait for: tree, flux, none")
	flags.Bool("yes", false, "ask no question")
}

func (f *upFlags) read(cmd *cobra.Command, a *app) (bootstrap.UpOptions, error) {
	opts := f.opts
	opts.Events, opts.Restore.Choose = a.ui.Event, a.chooser(cmd.Flags())
	errs := make([]error, 6)
	opts.Repository, errs[0] = f.repository.read(a)
	opts.Keys, errs[1] = f.keys.read(cmd.Context(), a)
	opts.Flux.InstanceValues, errs[2] = a.readText("instance-values", f.instanceValuesFile)
	opts.NetBird, errs[3] = f.netBird.read(a)
	opts.Hosts, errs[4] = f.hosts.read(a)
	opts.K3s.Config, errs[5] = a.readText("k3s-config", f.k3sConfigFile)
	for _, name := range f.seedFiles {
		content, err := a.readFile("seed", name)
		opts.Seeds, errs = append(opts.Seeds, bootstrap.SeedFile{Name: sourceOf("seed", name), Content: content}), append(errs, err)
	}
	return opts, errors.Join(errs...)
}

func printOutcome(out *ui.UI, opts bootstrap.UpOptions, result bootstrap.Result, err error, took time.Duration) {
	if result.Rehearsal != nil {
		printRehearsal(out, *result.Rehearsal, err == nil, took)
		return
	}
	done := "Nothing to change."
	switch {
	case len(result.Changes) == 0 && !result.WasBehind:
	case len(result.Changes) == 0 && !result.Ready:
		done = "Nothing to write, but Flux has yet to apply the branch's head."
	case opts.DryRun:
		done = "This was a dry run: nothing was written."
	case result.Commit != "":
		done = fmt.Sprintf("Pushed %.8s.", result.Commit)
	default:
		done = "Git is unchanged."
	}
	switch {
	case err != nil && (!opts.DryRun || len(result.Changes) == 0):
	case opts.DryRun:
		out.Println(done)
	case !result.Ready:
		out.Println(done + " Follow the cluster with `pilotlight status --watch`.")
	case opts.Wait == bootstrap.WaitFlux:
		out.Println(fmt.Sprintf("%s Flux is ready%s, after %s.", done, atCommit(result), took.Round(100*time.Millisecond)))
	default:
		out.Println(fmt.Sprintf("%s The cluster is ready%s, after %s.", done, atCommit(result), took.Round(100*time.Millisecond)))
	}
}

// atCommit is empty for a cluster whose source is not a git repository.
func atCommit(result bootstrap.Result) string {
	if result.AppliedCommit == "" {
		return ""
	}
	return fmt.Sprintf(" at commit %.8s", result.AppliedCommit)
}
