package bootstrap

import "github.com/pilotlight-sh/pilotlight/internal/client/ssh"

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
