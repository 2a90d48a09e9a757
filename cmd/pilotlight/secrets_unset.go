package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func secretsUnsetCommand(a *app) *cobra.Command {
	return a.runsOnGit(&cobra.Command{
		Use:   "unset NAMESPACE/NAME [KEY...]",
		Short: "Remove keys of a Secret from git, or the whole Secret",
		Long: `Commits the Secret without these keys. With no KEY it removes the whole Secret:
its file, and its line in kustomization.yaml. Flux then deletes it from the cluster.

It refuses while something in git, or a running pod, needs what would go. It also
works with no cluster. Git's history keeps the old values, encrypted.`,
		Example: `  pilotlight secrets unset db/login old-password
  pilotlight secrets unset db/login --dry-run`,
		Args: cobra.MinimumNArgs(1),
	}, func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		return bootstrap.UnsetSecret(ctx, secretNamed(args[0], opts), args[1:]...)
	})
}

func secretsMendCommand(a *app) *cobra.Command {
	return a.runsOnGit(&cobra.Command{
		Use:   "mend FILE...",
		Short: "Accept a change that was made by hand to an encrypted file",
		Long: `A sops file has a checksum, its MAC. If a line is deleted from the file by hand,
the MAC no longer matches, and neither sops nor pilotlight will edit the file. This
command commits a new MAC for what the file holds now. It also works with no cluster.

First see in "git log -p FILE" that the change is one that you meant, since the MAC
is there to show tampering. FILE is a path from the repository's root.`,
		Example: "  pilotlight secrets mend clusters/home/secrets/db/login.sops.yaml",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		return bootstrap.MendSecrets(ctx, opts, args...)
	})
}
