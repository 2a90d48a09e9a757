package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

// bundleFlags are the flags of `add NAME -f FILE`.
type bundleFlags struct{ file, namespace string }

func (f *bundleFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&f.file, "file", "f", "", "an install bundle: the `file` that you would give to kubectl apply")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the `namespace` for the bundle's objects that name none (default its only one, or NAME)")
}

func (f *bundleFlags) given() bool { return f.file != "" }

func (f *bundleFlags) run(ctx context.Context, a *app, name string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
	content, err := a.readText("file", f.file)
	if err != nil {
		return bootstrap.Result{}, err
	}
	source := f.file
	if source == "-" {
		source = "standard input"
	}
	return bootstrap.AddBundle(ctx, bootstrap.AddBundleOptions{AmendOptions: opts, Name: name, Content: content, File: source, Namespace: f.namespace})
}
