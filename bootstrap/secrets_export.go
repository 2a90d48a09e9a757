package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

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
	if opts.File == "" || opts.File == "-" {
		return nil, usage("the key is saved only to a file, never printed", "give the name of a new file, such as keys.txt")
	}
	cluster, err := opts.Cluster.connect(ctx, opts.Events)
	if err != nil {
		return nil, err
	}
	live, err := readLiveFlux(ctx, cluster)
	if err != nil {
		return nil, err
	}
	held, err := readKeySecrets(ctx, cluster, live)
	if err != nil {
		return nil, err
	}
	keys := live.keys.Merge(keysOf(held))
	if keys.Empty() {
		return nil, report.Errorf(report.Refused, "the cluster of context %s holds no age key for Flux", cluster.Context()).
			WithHint("choose another cluster with --context; after a wipe, only your backup has the key")
	}
	if err := keys.Save(opts.File); err != nil {
		return nil, err
	}
	return keys.Recipients(), nil
}
