package bootstrap

import (
	"context"
	"fmt"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// HostOptions name the machines of a cluster, and say how to log in to them.
type HostOptions struct {
	// Servers and Agents are addresses of the form [USER@]HOST[:PORT].
	Servers, Agents []string
	SSH             SSHOptions
}

// SSHOptions say how to log in to the nodes. With none, ssh-agent, ~/.ssh/config
// and ~/.ssh/known_hosts are used, and no question is asked.
type SSHOptions = ssh.Options

// Prompter asks the user for passwords, and to confirm host keys.
type Prompter = ssh.Prompter

// hostsInGit needs no age key and no cluster. One that answers lends its
// credential, its branch and its path. The Clone is nil if nothing names a repository.
func hostsInGit(ctx context.Context, repository RepositoryOptions, cluster ClusterOptions, events report.Sink) (*remote.Clone, []machine.Member, error) {
	var clues remote.Clues
	reader := sync.OnceValue(func() (present remote.Reader) {
		clues.Context, present, _ = glance(ctx, cluster.config(nil))
		return present
	})
	found, err := remote.Options(repository), error(nil)
	if found.URL == "" {
		clues.Followed, clues.Clone = reader().Following, remote.Around(".")
		if found, err = clues.Find(found, events); err != nil || found.URL == "" {
			return nil, nil, err
		}
	}
	target, err := remote.Parse(found, nil, events)
	if err != nil {
		return nil, nil, err
	}
	clone, err := target.Open(ctx, reader)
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
