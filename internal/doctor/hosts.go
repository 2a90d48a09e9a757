package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Node is a host that has been looked at over SSH, and the part that it is to play.
type Node struct {
	*machine.Facts
	Role k3s.Role
	// Name is the node's, if it is not to be the one that the host has.
	Name string
}

func (n Node) name() string { return cmp.Or(n.Name, n.NodeName()) }

// Member is a Node that has yet to be looked at.
type Member struct {
	Address ssh.Address
	Role    k3s.Role
	Name    string
}

// overSSH is the Host behind a node, among all those of its cluster.
func overSSH(n Node, all []Node) *Host {
	return &Host{dir: "/", files: n.Files, pageSize: n.PageSize, node: &n, fleet: all, space: func(name string) (disk, bool) {
		found, measured := n.Space(name)
		return disk{free: found.Free, total: found.Total}, measured
	}}
}

func checkNode(h *Host, rules []rule[*Host]) []Outcome {
	outcomes := run(h, rules)
	for _, outcome := range outcomes {
		for i := range outcome.Findings {
			// The file is on another machine, so it is none to open here.
			outcome.Findings[i].Message, outcome.Findings[i].File = h.node.Address.String()+": "+outcome.Findings[i].Message, ""
		}
	}
	return outcomes
}

// CheckNodes says what stands in the way of installing k3s. It leaves out a
// memory cgroup that MemoryCgroupFix can turn on.
func CheckNodes(nodes []Node) (findings []report.Finding) {
	for _, n := range nodes {
		for _, outcome := range checkNode(overSSH(n, nodes), slices.Concat(hostRules, nodeRules)) {
			if _, mended := MemoryCgroupFix(n.Facts); !mended || outcome.Rule != memoryCgroup.name {
				findings = append(findings, outcome.Findings...)
			}
		}
	}
	return findings
}

var sshLogin = rule[error]{"ssh", explained}

// lookAt visits the hosts side by side. A host that turns the user away is in failures.
func lookAt(ctx context.Context, dialer *ssh.Dialer, members []Member) (nodes []Node, failures []error) {
	nodes, failures = make([]Node, len(members)), make([]error, len(members))
	jobs := make([]func() error, len(members))
	for i, member := range members {
		jobs[i] = func() error {
			conn, err := dialer.Dial(ctx, member.Address)
			if nodes[i] = (Node{Role: member.Role, Name: member.Name}); err == nil {
				nodes[i].Facts, err = machine.Look(ctx, conn)
			}
			failures[i] = err
			return nil
		}
	}
	_ = parallel.All(jobs...) // None fails.
	return sets.Where(nodes, func(n Node) bool { return n.Facts != nil }), failures
}

// examineHosts reports whether any of them has k3s, or may have.
func (e *examination) examineHosts(ctx context.Context) (hasK3s bool, _ error) {
	dialer := ssh.NewDialer(e.opts.SSH, e.Sink)
	defer dialer.Close()
	nodes, failures := lookAt(ctx, dialer, e.opts.Hosts)
	if err := errors.Join(failures...); errors.Is(err, context.Canceled) || report.CodeOf(err) == report.Usage {
		return false, cmp.Or(failures...)
	}
	for _, failure := range failures {
		e.hosts = append(e.hosts, examined{outcomes: run(failure, []rule[error]{sshLogin})})
	}
	for _, n := range nodes {
		h := overSSH(n, nodes)
		traits := []string{h.Model(), n.Arch, "no k3s yet"}
		if n.K3s.Unit != "" {
			hasK3s, traits[2] = true, fmt.Sprintf("k3s %s %s", n.K3s.Role, n.K3s.Version)
		}
		title := fmt.Sprintf("%s, the %s %s (%s)", n.Address, n.Role, n.name(), strings.Join(sets.Without(traits, []string{""}), ", "))
		e.hosts = append(e.hosts, examined{title, checkNode(h, slices.Concat(hostRules, nodeRules, installedRules))})
	}
	return hasK3s, nil
}
