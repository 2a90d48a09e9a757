package doctor

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// These rules need a host that was reached over SSH.
var (
	nodeRules = []rule[*Host]{
		{"node-name", checkNodeName}, {clock.name, checkHostClock}, {"systemd", checkSystemd}, {"ports", checkPorts}, {"mounts", checkMounts},
	}
	// installedRules judge what `up` would mend, or explains better itself.
	installedRules = []rule[*Host]{{"k3s-service", checkK3sService}}
)

// checkNodeName blames the later of two namesakes.
func checkNodeName(h *Host) ([]report.Finding, error) {
	name := h.node.name()
	const fix = "give it a name of its own, of small letters, digits and hyphens, with `sudo hostnamectl set-hostname NAME`"
	if len(validation.IsDNS1123Subdomain(name)) > 0 || name == "localhost" {
		return found(errorf("Kubernetes does not take %q as the name of a node", name).fix(fix))
	}
	if first, _ := sets.Find(h.fleet, func(n Node) bool { return n.name() == name }); first.Facts != h.node.Facts {
		return found(errorf("it is called %s, and so is %s; two nodes cannot share a name", name, first.Address).fix("if they are two machines, %s", fix))
	}
	return found()
}

func checkHostClock(h *Host) ([]report.Finding, error) {
	skew, side := h.node.Skew.Abs(), "ahead of"
	if skew < slightSkew {
		return found()
	}
	if h.node.Skew < 0 {
		side = "behind"
	}
	return found(findingf(errorIf(skew > graveSkew), "its clock is %s %s this machine's; the one that is behind takes new certificates for not yet valid", skew.Round(time.Second), side).
		fix("a Pi that has just started may need a minute; otherwise turn on time sync on both machines with `sudo timedatectl set-ntp true`"))
}

func checkSystemd(h *Host) ([]report.Finding, error) {
	if h.node.Systemd {
		return found()
	}
	return found(errorf("it has no systemd, with which pilotlight runs k3s").fix("install a system that has it, such as Raspberry Pi OS Lite (64-bit), Debian or Ubuntu"))
}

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

func checkMounts(h *Host) ([]report.Finding, error) {
	if len(h.node.Fstab) == 0 {
		return nil, errNoEvidence
	}
	if missing := sets.Without(h.node.Fstab, h.node.Mounts); len(missing) > 0 {
		return found(warnf("/etc/fstab lists %s, where nothing is mounted; what is written there goes to the card", strings.Join(missing, " and ")).
			fix("connect the disk, and run `sudo mount -a`"))
	}
	return found()
}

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
