package main

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

// keyFlags are the flags that name the age key.
type keyFlags struct {
	file       string
	recipients []string
}

func (f *keyFlags) add(flags *pflag.FlagSet) {
	f.addFile(flags)
	flags.StringSliceVar(&f.recipients, "age-recipient", nil, "one more public `key` to encrypt to, such as a backup key's")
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
	return bootstrap.KeyOptions{Key: key, Passphrase: a.passphrase(ctx), Recipients: recipients}, err
}
