package doctor

import (
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var ports = rule[*Host]{"ports", checkPorts}

func checkPorts(h *Host) ([]report.Finding, error) {
	if h.node.K3s.Unit != "" {
		return nil, errNoEvidence // They are k3s's own.
	}
	needed := []int{6444, 10250}
	if h.node.Role == k3s.Server {
		needed = append(needed, 6443)
		if len(sets.Where(h.fleet, func(n Node) bool { return n.Role == k3s.Server })) > 1 {
			needed = append(needed, 2379, 2380) // etcd's
		}
	}
	var findings []report.Finding
	for _, port := range sets.Common(needed, h.node.Ports) {
		findings = append(findings, errorf("something else listens on port %d, which k3s needs", port).
			fix("`sudo ss -ltnp 'sport = :%d'` on the host names it; stop and disable that", port))
	}
	return findings, nil
}
