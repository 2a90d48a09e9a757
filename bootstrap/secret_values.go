package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/setsecret"
)

// SecretOptions name one Secret of a cluster's definition.
type SecretOptions struct {
	AmendOptions
	Namespace, Name string
}

// StoredSecret is a Secret as git has it.
type StoredSecret = setsecret.Stored

// GetSecret decrypts a Secret from git, and writes nothing.
func GetSecret(ctx context.Context, opts SecretOptions) (StoredSecret, error) {
	ref, err := setsecret.ParseName(opts.Namespace, opts.Name)
	if err != nil {
		return StoredSecret{}, err
	}
	return look(ctx, opts.AmendOptions, func(ctx context.Context, view pipeline.View, s *pipeline.Snapshot) (StoredSecret, error) {
		if err := preflight.SameTarget().Edit(ctx, view, nil); err != nil {
			return StoredSecret{}, err
		}
		return setsecret.Read(s, ref)
	})
}

// EditSecret commits the differences between two sets of a Secret's values. It
// refuses if git no longer has the first value of a key that differs.
func EditSecret(ctx context.Context, opts SecretOptions, from, to map[string][]byte) (Result, error) {
	secret, err := setsecret.ParseEdit(opts.Namespace, opts.Name, from, to)
	if err != nil {
		return failed(err)
	}
	return amend(ctx, opts.AmendOptions, func(c addon.Context) pipeline.Step { return secret.Step(c.Key, c.Goal) })
}

// UnsetSecret takes keys out of a Secret in git or, if none is given, the whole
// Secret. It refuses while something uses them.
func UnsetSecret(ctx context.Context, opts SecretOptions, keys ...string) (Result, error) {
	secret, err := setsecret.ParseUnset(opts.Namespace, opts.Name, keys)
	if err != nil {
		return failed(err)
	}
	return amend(ctx, opts.AmendOptions, func(c addon.Context) pipeline.Step {
		if len(keys) == 0 {
			return setsecret.Remove(secret.Ref, c.Goal)
		}
		return secret.Step(c.Key, c.Goal)
	})
}

// MendSecrets accepts a change that was made to sops files without sops, such as
// a deleted line. The files are named from the repository's root.
func MendSecrets(ctx context.Context, opts AmendOptions, files ...string) (Result, error) {
	cleaned := make([]string, len(files))
	for i, file := range files {
		var err error
		if cleaned[i], err = flux.ParseFolder("the file", file); err != nil {
			return failed(report.BadUsage("a file is not named from the repository's root", "give its path as `pilotlight check` prints it"))
		}
	}
	return amend(ctx, opts, func(addon.Context) pipeline.Step { return setsecret.Mend(cleaned) })
}
