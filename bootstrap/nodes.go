package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/steps/nodes"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
)

// K3sOptions describe the k3s that Up installs on the hosts. An empty field is
// not a choice: git's value counts, or else the default.
type K3sOptions struct {
	// Version defaults to the release of k3s's stable channel.
	Version string
	// Config is a config.yaml of k3s. Its secret keys are committed encrypted.
	Config []byte
	// Mirror is a URL that stands in for k3s's own downloads.
	Mirror string
	// NewCluster starts a cluster although a server that cannot be reached may still have one.
	NewCluster bool
}

func newFleet(opts UpOptions) (*nodes.Fleet, error) {
	return nodes.Parse(nodes.Options{
		Servers: opts.Hosts.Servers, Agents: opts.Hosts.Agents, SSH: opts.Hosts.SSH, Cluster: opts.Cluster.config(opts.Events),
		Version: opts.K3s.Version, Config: opts.K3s.Config, Mirror: opts.K3s.Mirror, NewCluster: opts.K3s.NewCluster,
		Volumes: nodes.Volumes{Folders: restore.FoldersOn, Hold: restore.HoldNode},
	}, opts.Events)
}

func survivorsOf(fleet *nodes.Fleet) func(context.Context) ([]restore.Folder, error) {
	return func(ctx context.Context) ([]restore.Folder, error) {
		folders, err := fleet.Folders(ctx)
		return sets.Map(folders, func(folder nodes.Folder) restore.Folder { return restore.Folder(folder) }), err
	}
}
