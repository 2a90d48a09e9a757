package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var sshLogin = rule[error]{"ssh", explained}

// Visit looks at the members side by side. It gives the Nodes of those that have
// let the user in, and for each member an error or nil.
func Visit(ctx context.Context, dialer *ssh.Dialer, members []machine.Member) (nodes []Node, failures []error) {
	nodes, failures = make([]Node, len(members)), make([]error, len(members))
	var visits sync.WaitGroup
	for i, member := range members {
		visits.Go(func() {
			conn, err := dialer.Dial(ctx, member.Address)
			if nodes[i] = (Node{Role: member.Role, Name: member.Name}); err == nil {
				nodes[i].Facts, err = machine.Look(ctx, conn)
			}
			failures[i] = err
		})
	}
	visits.Wait()
	return sets.Where(nodes, func(n Node) bool { return n.Facts != nil }), failures
}

// examineNodes covers the hosts and the cluster, but expects no cluster of hosts that have no k3s yet.
func (e *examination) examineNodes(ctx context.Context, card *Host) error {
	members, fromGit := e.opts.Hosts, false
	if len(members) == 0 && e.opts.HostsInGit != nil && card == nil && !thisMachine().HasK3s() {
		listed, err := e.opts.HostsInGit(ctx)
		if members, fromGit = listed, true; err != nil {
			e.Say(report.Info, "any nodes that git lists are not examined: %v", report.Split(err)[0])
		}
	}
	dialer := ssh.NewDialer(e.opts.SSH, e.Sink)
	defer dialer.Close()
	nodes, failures := Visit(ctx, dialer, members)
	if fatal, found := sets.Find(failures, func(err error) bool { return errors.Is(err, context.Canceled) || report.CodeOf(err) == report.Usage }); found {
		return fatal
	}
	for _, n := range nodes {
		h := overSSH(n, nodes)
		e.hosts = append(e.hosts, examined{describe(h), checkNode(h, slices.Concat(hostRules, nodeRules, installedRules))})
	}

	e.remote = len(members) > 0
	hasK3s := slices.ContainsFunc(nodes, func(n Node) bool { return n.K3s.Unit != "" })
	if !e.remote || hasK3s || card != nil || fromGit && cmp.Or(failures...) != nil {
		e.examineCluster(ctx, card)
	}
	for _, failure := range failures {
		outcomes := run(failure, []rule[error]{sshLogin})
		// A CI job may have the repository and a kubeconfig, and no way to the hosts.
		if answers := e.cluster.title != ""; failure != nil && fromGit && answers {
			outcomes[0].Findings[0].Severity = report.SeverityWarning
		}
		e.hosts = append(e.hosts, examined{outcomes: outcomes})
	}
	return nil
}

func describe(h *Host) string {
	n, installed := h.node, "no k3s yet"
	if n.K3s.Unit != "" {
		installed = "k3s " + n.K3s.Version
	}
	return fmt.Sprintf("the %s %s at %s (%s)", n.Role, n.name(), n.Address, strings.Join(sets.Without([]string{h.Model(), n.Arch, installed}, []string{""}), ", "))
}
