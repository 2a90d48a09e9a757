package bootstrap

import (
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/steps/nodes"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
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
