package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func removeCommand(a *app) *cobra.Command {
	var opts bootstrap.RemoveOptions
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take an add-on back, and keep its data",
		Long: `Removes an add-on from git and from the cluster, together with what it made in the
NetBird or Headscale account. It shows what goes, and asks first.

It refuses while anything else in git uses the add-on. Namespaces, volumes and
backups stay.`,
		Example: `  pilotlight remove private-ingress
  pilotlight remove netbird --dry-run
  pilotlight remove tailscale --headscale-api-key-file api-key.txt`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(sets.Map(bootstrap.Addons(), func(r manifests.Recipe) string { return r.Name }), cobra.ShellCompDirectiveNoFileComp),
	}
	const keyFlag, keyVariable = "headscale-api-key-file", "PILOTLIGHT_HEADSCALE_API_KEY"
	keyFile := cmd.Flags().String(keyFlag, "", "a `file` with an API key of Headscale, to delete the router and its key there (or set "+keyVariable+")")
	cmd.Flags().BoolVar(&opts.KeepAccount, "keep-account", false, "leave what the add-on made at NetBird or Headscale")
	return a.runsAmendment(cmd, func(ctx context.Context, args []string, amend bootstrap.AmendOptions) (_ bootstrap.Result, err error) {
		opts.AmendOptions, opts.Name = amend, args[0]
		if opts.HeadscaleAPIKey, err = a.readToken(keyFlag, *keyFile, keyVariable); err != nil {
			return bootstrap.Result{}, err
		}
		if yes, _ := cmd.Flags().GetBool("yes"); !yes { // The flag is one of the common ones.
			opts.Confirm = func(ctx context.Context, cluster string, changes []bootstrap.Change) error {
				return a.confirmRemoval(ctx, opts.Name, cluster, changes)
			}
		}
		return bootstrap.Remove(ctx, opts)
	})
}

func (a *app) confirmRemoval(ctx context.Context, name, cluster string, changes []bootstrap.Change) error {
	if !a.ui.Interactive() {
		return report.Errorf(report.Usage, "there is no terminal to ask on before removing %s", name).
			WithHint("add --yes, or see what would go with --dry-run")
	}
	question := "This deletes:\n"
	for _, change := range sets.Where(changes, func(c bootstrap.Change) bool { return c.Verb == report.Delete }) {
		question += "  " + change.String() + "\n"
	}
	agreed, err := a.ui.Confirm(ctx, fmt.Sprintf("%sRemove %s from %s?", question, name, cluster))
	if err == nil && !agreed {
		return report.Errorf(report.Refused, "not confirmed, so nothing was removed").WithHint("answer y, or add --yes")
	}
	return err
}
