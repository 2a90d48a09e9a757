package main

import (
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// netBirdFlags are the flags of the NetBird add-on.
type netBirdFlags struct {
	opts    bootstrap.NetBirdOptions
	keyFile string
}

func (f *netBirdFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.keyFile, "netbird-api-key-file", "", "a `file` with a NetBird API key, to add its operator (default NB_API_KEY)")
	flags.StringVar(&f.opts.ManagementURL, "netbird-management-url", "", "NetBird's `address` (default "+manifests.DefaultNetBirdManagementURL+")")
	flags.StringVar(&f.opts.Chart, "netbird-chart", "", "the NetBird chart's `address` (default "+manifests.DefaultNetBirdChart+")")
	flags.StringVar(&f.opts.Version, "netbird-version", "", "the NetBird chart's `version` (default git's, or "+manifests.DefaultNetBirdVersion+")")
	flags.StringVar(&f.opts.Zone, "netbird-zone", "", "a DNS `domain` under which the NetBird network reaches this cluster, such as home.internal")
	flags.StringSliceVar(&f.opts.AllowGroups, "netbird-allow-group", nil, "the NetBird `groups` whose peers may connect")
	flags.BoolVar(&f.opts.Prune, "netbird-prune", false, "fail, rather than warn, if what a rebuild left in NetBird cannot be deleted")
}

func (f *netBirdFlags) read(a *app) (_ bootstrap.NetBirdOptions, err error) {
	opts := f.opts
	opts.APIKey, err = a.readToken("netbird-api-key-file", f.keyFile, "NB_API_KEY")
	return opts, err
}
