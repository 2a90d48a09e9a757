// Package locate finds the repository and the hosts of a command that names
// neither, from the cluster that it is pointed at and the clone that it runs in.
package locate

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Cluster is what a cluster shows of the repository that it follows. The zero value follows none.
type Cluster struct {
	Context string
	remote.Reader
}

// Glance reads what a cluster follows, and does not wait long for one that is dead.
func Glance(ctx context.Context, config kube.Config) (Cluster, error) {
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, patience, report.Errorf(report.Failed, "it did not answer within %s", patience).
		WithHint("check that the server is on, and that the kubeconfig has its address"))
	defer cancel()
	cluster, err := kube.Connect(ctx, config)
	if err != nil {
		return Cluster{}, err
	}
	present, err := live.Read(ctx, cluster)
	return Cluster{Context: cluster.Context(), Reader: present.Reader()}, err
}

// Address is that of the repository, without any credential. It is empty if the cluster follows none.
func (c Cluster) Address() string {
	url, err := git.ParseURL(c.URL)
	if err != nil {
		return ""
	}
	return url.String()
}

// Repository completes options that have no address, from the cluster or else from the clone around dir.
func (c Cluster) Repository(given remote.Options, dir string, events report.Sink) (remote.Options, error) {
	if given.URL != "" {
		return given, nil
	}
	return remote.Clues{Context: c.Context, Followed: c.Following, Clone: remote.Around(dir)}.Find(given, events)
}

// Hosts gives those that git lists, and needs no age key and no cluster. One that answers
// lends its credential, its branch and its path. The Clone is nil if nothing names a repository.
func Hosts(ctx context.Context, repository remote.Options, config kube.Config, events report.Sink) (_ *remote.Clone, _ []machine.Member, err error) {
	cluster := sync.OnceValue(func() Cluster {
		found, _ := Glance(ctx, config)
		return found
	})
	if repository.URL == "" {
		if repository, err = cluster().Repository(repository, ".", events); err != nil || repository.URL == "" {
			return nil, nil, err
		}
	}
	target, err := remote.Parse(repository, nil, events)
	if err != nil {
		return nil, nil, err
	}
	clone, err := target.Open(ctx, func() remote.Reader { return cluster().Reader })
	if err != nil {
		return nil, nil, err
	}
	file, err := nodefile.Read(clone.Git.FS(), clone.Path)
	if file == nil {
		return clone, nil, err
	}
	members := make([]machine.Member, len(file.Nodes))
	for i, node := range file.Nodes {
		members[i] = machine.Member{Role: k3s.Role(node.Role), Name: node.Name}
		if members[i].Address, err = ssh.ParseAddress(node.Address); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", nodefile.Path(clone.Path), err)
		}
	}
	return clone, members, nil
}
