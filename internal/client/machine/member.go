package machine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Member is a machine that the options or git name as part of a cluster.
type Member struct {
	Address ssh.Address
	Role    k3s.Role
	// Name is the node's, if git has it.
	Name string
}

// ParseMembers reads the values of --server and --agent, and reports all their faults.
func ParseMembers(servers, agents []string) (members []Member, _ error) {
	var errs []error
	add := func(role k3s.Role, addresses []string) {
		for _, text := range addresses {
			switch address, err := ssh.ParseAddress(text); {
			case err != nil:
				errs = append(errs, fmt.Errorf("--%s: %w", role, err))
			case slices.ContainsFunc(members, func(other Member) bool { return other.Address.Host == address.Host }):
				errs = append(errs, report.BadUsage(address.Host.String()+" is given twice", "name each machine once: a server runs pods too"))
			default:
				members = append(members, Member{Address: address, Role: role})
			}
		}
	}
	add(k3s.Server, servers)
	add(k3s.Agent, agents)
	return members, errors.Join(errs...)
}
