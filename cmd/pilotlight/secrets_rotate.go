package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const newKeyFlag = "new-age-key-file"

var ageKeyShape = regexp.MustCompile(`AGE-SECRET-KEY-|^age1\w{58,}$`)

func secretsRotateCommand(a *app) *cobra.Command {
	var opts bootstrap.RotateKeyOptions
	result := bootstrap.RotateKeyResult{Result: bootstrap.Result{Changes: []bootstrap.Change{}}, LeftBehind: []bootstrap.Leftover{}}
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the cluster's age key",
		Long: `Adds the new key to the cluster, re-encrypts this cluster's files and updates
.sops.yaml in one commit, waits for Flux, and then retires the old key, unless
something may still need it. Each file gets the recipients of its rule in
.sops.yaml. It is safe to stop: the same command finishes the job.

With --remove-recipient and no new key, the cluster keeps its key.

Git's history still opens with the old key. If that has leaked, change the secrets too. That
includes the password of the backups: --move-backup-to gives them a new store and a new
password, and the old store stays restorable.`,
		Example: `  pilotlight secrets rotate --new-age-key-file new-key.txt --dry-run
  pilotlight secrets rotate --new-age-key-file new-key.txt
  pilotlight secrets rotate --remove-recipient age1…`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&opts.NewKeyFile, newKeyFlag, "", "a `file` with the new age key, which is generated if it does not exist")
	cmd.Flags().StringSliceVar(&opts.RemoveRecipients, "remove-recipient", nil, "a public `key` to take out of .sops.yaml and of this cluster's files")
	cmd.Flags().BoolVar(&opts.ForceRetire, "force-retire", false, "retire the old key despite a Kustomization that is suspended, failing or reads files from elsewhere")
	cmd.Flags().StringVar(&opts.MoveBackupTo, "move-backup-to", "", "the `URL` of a new store for the backups, which the old key cannot read")
	envFile := cmd.Flags().String("repository-env-file", "", "a `file` with that store's login, as KEY=value lines (default the old one's, on the same server)")
	a.runsAmendment(cmd, func(ctx context.Context, _ []string, amend bootstrap.AmendOptions) (_ bootstrap.Result, err error) {
		opts.AmendOptions = amend
		for i, recipient := range opts.RemoveRecipients {
			opts.RemoveRecipients[i] = strings.TrimSpace(recipient)
		}
		env, err := a.readText("repository-env-file", *envFile)
		if opts.BackupEnv = string(env); err != nil {
			return result.Result, err
		}
		if opts.NewKey, err = a.readNewKey(ctx, opts.NewKeyFile); err == nil {
			result, err = bootstrap.RotateKey(ctx, opts)
		}
		return result.Result, err
	})
	a.documents[cmd] = func(errorText string) any {
		return struct {
			bootstrap.RotateKeyResult
			Error string `json:"error"`
		}{result, errorText}
	}
	return cmd
}

// readNewKey gives no key for a file that is yet to be generated.
func (a *app) readNewKey(ctx context.Context, name string) (secrets.Keyring, error) {
	if ageKeyShape.MatchString(name) {
		return secrets.Keyring{}, report.Errorf(report.Usage, "--%s holds a key instead of a file's name", newKeyFlag).
			WithHint("name the private key's file, or one that does not exist to have a key generated")
	}
	if _, err := os.Lstat(name); name != "-" && errors.Is(err, fs.ErrNotExist) {
		return secrets.Keyring{}, nil
	}
	return a.readAgeKey(ctx, newKeyFlag, name)
}
