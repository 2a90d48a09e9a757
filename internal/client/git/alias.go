package git

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
)

const aliasLookupTime = 3 * time.Second

// WithoutAlias writes out what ~/.ssh/config adds to an address, since Flux has
// no such file. Where that only leads this machine to a name of DNS by another
// way, the address stays. The alias still chooses the key and the jump host.
func (u URL) WithoutAlias() URL {
	return u.withoutAlias(func(name string) bool {
		ctx, cancel := context.WithTimeout(context.Background(), aliasLookupTime)
		defer cancel()
		_, err := net.DefaultResolver.LookupHost(ctx, name)
		return err == nil
	})
}

func (u URL) withoutAlias(inDNS func(name string) bool) URL {
	if !u.IsSSH() {
		return u
	}
	behind := ssh.Resolve(ssh.Address{User: u.sshUser, Host: u.SSHHost()})
	if behind.Name != u.hostname && inDNS(u.hostname) {
		return u
	}
	plain := u
	plain.sshUser, plain.hostname, plain.port = behind.User, behind.Name, behind.Port
	if plain.port == defaultPorts[u.scheme] {
		plain.port = u.port
	}
	if plain.validate() != nil {
		return u
	}
	plain.alias = u.dialled()
	return plain
}

func (u URL) dialled() ssh.Host { return cmp.Or(u.alias, u.SSHHost()) }

// WithAlias undoes WithoutAlias.
func (u URL) WithAlias() URL {
	u.hostname, u.port = u.dialled().Name, u.dialled().Port
	return u
}
