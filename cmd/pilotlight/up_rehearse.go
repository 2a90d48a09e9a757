package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func addRehearsalFlags(flags *pflag.FlagSet, opts *bootstrap.RehearsalOptions) {
	flags.BoolVar(&opts.Enabled, "rehearse", false, "try a recovery on a throwaway cluster, and write nothing anywhere else")
	flags.StringVar(&opts.Ref, "ref", "", "the branch, commit or pull request `ref` to rehearse (default the branch's head)")
	flags.StringSliceVar(&opts.Include, "include", nil, "an `object` that a rehearsal would hold and is to run, as KIND/NAMESPACE/NAME")
}

func (a *app) printRehearsal(bootstrap.Rehearsal, time.Duration) {}
