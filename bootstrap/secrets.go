package bootstrap

import (
	"cmp"
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/inspect"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/backup"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rotate"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/internal/steps/setsecret"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// SetSecretOptions are the options of SetSecret.
type SetSecretOptions struct {
	AmendOptions
	Namespace, Name string
	// Type is that of a new Secret, such as kubernetes.io/tls. It may be empty.
	Type string
	// Values reach the cluster byte for byte. The Secret's other keys stay.
	Values map[string][]byte
}

// SetSecret commits values of a Secret, encrypted, where Flux will apply them:
// in the file that defines it, or else in a new one.
func SetSecret(ctx context.Context, opts SetSecretOptions) (Result, error) {
	secret, err := setsecret.Parse(opts.Namespace, opts.Name, opts.Type, opts.Values)
	if err != nil {
		return failed(err)
	}
	return amend(ctx, opts.AmendOptions, func(c addon.Context) pipeline.Step { return secret.Step(c.Key, c.Goal) })
}

// RotateKeyOptions are the options of RotateKey.
type RotateKeyOptions struct {
	AmendOptions
	// NewKey is one identity. If it is empty, one is generated and saved as
	// NewKeyFile, which must not exist then.
	NewKey     secrets.Keyring
	NewKeyFile string
	// RemoveRecipients are public keys to take out of the cluster's files and
	// rules. With these and no new key, the cluster keeps its key.
	RemoveRecipients []string
	// ForceRetire retires the old key although a Kustomization that is suspended,
	// failing or reads files from elsewhere, may need it.
	ForceRetire bool
	// MoveBackupTo, if set, is a new store for the backups, whose password the old key
	// never gets to see. BackupEnv has its login, as the text of an env file.
	MoveBackupTo, BackupEnv string
}

// Leftover is a file that an old or a removed key still opens, and why.
type Leftover = rekey.Leftover

// RotateKeyResult is what RotateKey has done, also when it failed.
type RotateKeyResult struct {
	Result
	// Recipient is the new public key.
	Recipient string `json:"recipient"`
	// Retired says that the cluster no longer holds an old key.
	Retired bool `json:"retired"`
	// LeftBehind are the files that an old or a removed key still opens.
	LeftBehind []Leftover `json:"leftBehind"`
}

// RotateKey replaces the cluster's age key: it adds the new key to the cluster,
// re-encrypts the files in one commit, waits for Flux, and retires the old key.
// Flux can decrypt at every point, and a second call finishes an interrupted one.
func RotateKey(ctx context.Context, opts RotateKeyOptions) (RotateKeyResult, error) {
	opts.NoCluster = false
	r := newRunOnGit(opts.AmendOptions)
	rotation, err := rotate.Parse(rotate.Options{
		Keys: r.Keys, NewKey: opts.NewKey, NewKeyFile: opts.NewKeyFile, Remove: opts.RemoveRecipients, ForceRetire: opts.ForceRetire,
	})
	r.note(err)
	move := &backup.Move{Repository: opts.MoveBackupTo, Env: opts.BackupEnv}

	result, err := r.execute(ctx, func() []pipeline.Step {
		return []pipeline.Step{
			preflight.SameTarget(),
			preflight.FluxIsUp(),
			pipeline.StopIfRefused,
			rotation.Step(),
			pipeline.StopIfRefused,
			move.Check(),
			pipeline.StopIfRefused,
			seed.Namespaces(),
			r.publisher.Step(),
			r.outcome.ForFlux(),
		}
	})
	end := rotation.Conclude(result.Commit, err)
	if err == nil && move.Values() != nil {
		result, err = moveBackup(ctx, opts.AmendOptions, rotation.NewKey, move, result)
	}
	if err == nil || result.Commit != "" {
		move.Advise(opts.Events, err == nil)
	}
	return RotateKeyResult{Result: result, Recipient: end.Recipient, Retired: end.Retired, LeftBehind: append([]Leftover{}, end.LeftBehind...)}, err
}

// moveBackup is a second run, with the new key alone. Its result takes in the rotation's.
func moveBackup(ctx context.Context, opts AmendOptions, newKey secrets.Keyring, move *backup.Move, rotated Result) (Result, error) {
	if opts.Update = true; !opts.DryRun && !newKey.Empty() {
		opts.Keys.Key = newKey
	}
	result, err := add(ctx, opts, []addon.Addon{backup.New()}, store.Addon, move.Values())
	result.Changes, result.Commit = append(rotated.Changes, result.Changes...), cmp.Or(result.Commit, rotated.Commit)
	if err != nil && !opts.DryRun {
		err = move.Unfinished(err)
	}
	return result, err
}

// ListSecretsOptions are the options of ListSecrets.
type ListSecretsOptions struct {
	// Without a URL, the working copy around the current folder is read. A Path
	// keeps to the files that this cluster reads, or has in its folder.
	Repository RepositoryOptions
	Keys       KeyOptions
	Events     func(Event)
}

// SecretFile is a file that sops has encrypted.
type SecretFile = inspect.SecretFile

// ListSecrets lists a repository's encrypted files. It needs no cluster and no key.
func ListSecrets(ctx context.Context, opts ListSecretsOptions) ([]SecretFile, error) {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	return inspect.ListSecrets(ctx, inspect.Options{Repository: remote.Options(opts.Repository), Keys: keyring.Options(opts.Keys), Events: opts.Events})
}

// ExportKeyOptions are the options of ExportKey.
type ExportKeyOptions struct {
	Cluster ClusterOptions
	// File must not exist.
	File   string
	Events func(Event)
}

// ExportKey saves every age key that the cluster's Flux decrypts with to a new
// file that only its owner can read, and returns their public keys. It needs no
// repository.
func ExportKey(ctx context.Context, opts ExportKeyOptions) ([]string, error) {
	return agekey.Export(ctx, opts.Cluster.config(opts.Events), opts.File)
}
