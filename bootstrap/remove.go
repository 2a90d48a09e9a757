package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/remove"
)

// RemoveOptions are the options of Remove.
type RemoveOptions struct {
	AmendOptions
	// Name is that of one of the Addons, or of a bundle.
	Name string
	// KeepAccount leaves what the add-on made at NetBird or Headscale.
	KeepAccount     bool
	HeadscaleAPIKey string
	// Confirm, if set, is called before a plan that writes. An error from it ends the command.
	Confirm func(ctx context.Context, cluster string, changes []Change) error
}

// Remove takes an add-on out of git, out of its account and out of the cluster.
// It refuses while anything in git uses it, and deletes no namespace or volume.
func Remove(ctx context.Context, opts RemoveOptions) (Result, error) {
	r := newRunOnGit(opts.AmendOptions)
	r.Confirm = opts.Confirm
	return r.execute(ctx, func() []pipeline.Step {
		return []pipeline.Step{
			preflight.SameTarget(),
			preflight.FluxIsUp(),
			agekey.OpensTree(),
			pipeline.StopIfRefused,
			remove.Step(remove.Options{Name: opts.Name, KeepAccount: opts.KeepAccount, AccountKey: opts.HeadscaleAPIKey}, builtin.All(netbird.Wanted{})),
			pipeline.StopIfRefused,
			r.publisher.Step(),
			publish.AwaitsRelease(),
			deliver.Step(&deliver.Goal{}, false, &r.outcome),
		}
	})
}
