package doctor

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var k3sService = rule[*Host]{"k3s-service", checkK3sService}

func checkK3sService(h *Host) ([]report.Finding, error) {
	has := h.node.K3s
	if has.Unit == "" {
		return nil, errNoEvidence
	}
	var findings []report.Finding
	if _, err := has.Config(); err != nil {
		findings, _ = explained(err)
	}
	if has.Role != h.node.Role {
		findings = append(findings, errorf("it is listed as %s, but its k3s runs as %s", withArticle(h.node.Role), withArticle(has.Role)).fix("list it as %s", withArticle(has.Role)))
	}
	if !has.Running() {
		findings = append(findings, errorf("k3s is installed, but does not run: its service is %s", has.State).fix("`journalctl -u %s` on the host says why", has.Unit))
	} else if !has.Enabled {
		findings = append(findings, warnf("k3s will not start after a reboot").fix("run `sudo systemctl enable %s` on the host", has.Unit))
	}
	at := slices.IndexFunc(h.fleet, func(n Node) bool { return n.K3s.ServerCA != "" })
	if has.ServerCA != "" && h.fleet[at].K3s.ServerCA != has.ServerCA {
		findings = append(findings, errorf("it belongs to another cluster than %s", h.fleet[at].Address).
			fix("if the server was flashed anew, `pilotlight up` joins the others to it; otherwise list only the hosts of one cluster"))
	}
	return findings, nil
}

func withArticle(role k3s.Role) string {
	if role == k3s.Agent {
		return "an agent"
	}
	return "a server"
}
