package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// keyFlags are the flags that name the keys for sops.
type keyFlags struct {
	file, pgpFile string
	recipients    []string
}

func (f *keyFlags) add(flags *pflag.FlagSet) {
	f.addFile(flags)
	flags.StringSliceVar(&f.recipients, "age-recipient", nil, "one more public `key` to encrypt to, such as a backup key's")
	f.addPGP(flags)
}

func (f *keyFlags) addPGP(flags *pflag.FlagSet) {
	flags.StringVar(&f.pgpFile, "sops-pgp-key-file", "", "a `file` with the armored private key, for a repository that sops encrypts with PGP")
}

// addFile is add for a command that encrypts nothing.
func (f *keyFlags) addFile(flags *pflag.FlagSet) {
	flags.StringVar(&f.file, "age-key-file", "", "a `file` with the cluster's age key (default where sops looks)")
}

func (f *keyFlags) read(ctx context.Context, a *app) (bootstrap.KeyOptions, error) {
	key, err := a.readAgeKey(ctx, "age-key-file", f.file)
	recipients := make([]string, len(f.recipients))
	for i, each := range f.recipients {
		recipients[i] = strings.TrimSpace(each)
	}
	pgp, pgpErr := f.readPGP(a)
	return bootstrap.KeyOptions{Key: key, Passphrase: a.passphrase(ctx), Recipients: recipients, PGP: pgp}, errors.Join(err, pgpErr)
}

func (f *keyFlags) readPGP(a *app) (secrets.PGPKeys, error) {
	data, err := a.readFile("sops-pgp-key-file", f.pgpFile)
	if data == nil {
		return secrets.PGPKeys{}, err
	}
	return secrets.ParsePGP(sourceOf("sops-pgp-key-file", f.pgpFile), data)
}
