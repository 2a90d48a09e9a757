package doctor

import (
	"cmp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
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
