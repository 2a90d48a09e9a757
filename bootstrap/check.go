package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/inspect"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type (
	// Finding is one thing that a rule has to say about a repository.
	Finding = report.Finding
	// CheckedCluster is what Check has learnt about one cluster.
	CheckedCluster = report.Checked
)

// CheckOptions are the options of Check. All are optional.
type CheckOptions struct {
	// Dir is the root of a working copy, or the folder of a cluster in one. If it
	// and Repository.URL are empty, it is the working copy around the current folder.
	Dir string
	// Repository.Path picks one cluster; otherwise each is checked.
	Repository RepositoryOptions
	Keys       KeyOptions
	// Kubernetes and Flux are the versions to check against, in place of the
	// newest known and the one that git pins.
	Kubernetes, Flux string
	// NetBirdURL is the management server that the NetBird key is for.
	NetBirdURL string
	// Online also pulls charts, remote bases and other sources, and looks up images.
	Online bool
	// CacheDir keeps what Online downloads. It defaults to a folder in the user's cache.
	CacheDir string
	// Architectures are the nodes', such as "arm64", for Online to hold images against.
	Architectures []string
	// Graph asks for each cluster's start-up order.
	Graph bool
	// Events receives progress. It may be nil.
	Events func(Event)
}

// CheckResult sums up the Clusters.
type CheckResult struct {
	// Findings holds one that several clusters share only once.
	Findings       []Finding        `json:"findings"`
	Kustomizations int              `json:"kustomizations"`
	HelmReleases   int              `json:"helmReleases"`
	Clusters       []CheckedCluster `json:"clusters"`
}

// Check says, with no cluster, whether a repository comes up on an empty one.
// If it does not, the result comes with an error of exit status 3.
func Check(ctx context.Context, opts CheckOptions) (CheckResult, error) {
	clusters, err := inspect.Check(ctx,
		inspect.Options{Dir: opts.Dir, Repository: remote.Options(opts.Repository), Keys: keyring.Options(opts.Keys), Events: opts.Events},
		inspect.Against{
			Kubernetes: opts.Kubernetes, Flux: opts.Flux, NetBirdURL: opts.NetBirdURL, Graph: opts.Graph,
			Online: inspect.Online{Enabled: opts.Online, CacheDir: opts.CacheDir, Architectures: opts.Architectures},
		})

	result := CheckResult{Findings: report.FindingsOf(clusters), Clusters: append([]CheckedCluster{}, clusters...)}
	for _, cluster := range clusters {
		result.Kustomizations += cluster.Kustomizations
		result.HelmReleases += cluster.HelmReleases
	}
	return result, err
}
