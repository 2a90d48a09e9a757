package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/bundle"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Addons describes the built-in add-ons.
func Addons() []manifests.Recipe { return builtin.Recipes() }

// AddOptions are the options of Add.
type AddOptions struct {
	AmendOptions
	// Name is that of one of the Addons.
	Name string
	// Values are by the name of an option of that add-on, or of one that it depends
	// on. One that is left out is not a choice: git's value counts, or else the default.
	Values map[string]string
}

// Add commits a built-in add-on and those that it depends on, and waits until
// they are ready. Of one that git has, it changes only what the values change.
func Add(ctx context.Context, opts AddOptions) (Result, error) {
	return add(ctx, opts.AmendOptions, builtin.All(netbird.Wanted{}), opts.Name, opts.Values)
}

// AddNetBirdOptions are the options of AddNetBird.
type AddNetBirdOptions struct {
	AmendOptions
	NetBird NetBirdOptions
	// ClusterName defaults to the last element of the path.
	ClusterName string
}

// AddNetBird does Up's part for NetBird on a cluster that is up, and waits for
// the add-on alone.
func AddNetBird(ctx context.Context, opts AddNetBirdOptions) (Result, error) {
	wanted, err := netbird.Parse(netbird.Options(opts.NetBird), opts.ClusterName, opts.Events)
	if err != nil {
		return failed(err)
	}
	return add(ctx, opts.AmendOptions, builtin.All(wanted), netbird.Name, nil)
}

// AddBundleOptions are the options of AddBundle.
type AddBundleOptions struct {
	AmendOptions
	// Name is the add-on's.
	Name string
	// Content is what one would give to kubectl apply. File names it in messages.
	Content []byte
	File    string
	// Namespace takes the objects that name none. It defaults to the bundle's
	// only namespace, or else to Name.
	Namespace string
}

// AddBundle commits an operator's install bundle as an add-on, with removed APIs
// converted and Secrets encrypted, and waits for it.
func AddBundle(ctx context.Context, opts AddBundleOptions) (Result, error) {
	made, err := bundle.New(bundle.Options{Name: opts.Name, Content: opts.Content, File: opts.File, Namespace: opts.Namespace}, builtin.IsTaken)
	if err != nil {
		return failed(err)
	}
	return add(ctx, opts.AmendOptions, []addon.Addon{made}, opts.Name, nil)
}

func add(ctx context.Context, opts AmendOptions, among []addon.Addon, name string, values map[string]string) (Result, error) {
	opts.NoCluster = false
	request, err := addon.Ask(among, name, values, opts.Events)
	if err != nil {
		return failed(err)
	}
	return amend(ctx, opts, func(c addon.Context) pipeline.Step { return c.Add(request) })
}
