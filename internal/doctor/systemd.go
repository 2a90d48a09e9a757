package doctor

import "github.com/pilotlight-sh/pilotlight/internal/report"

var systemd = rule[*Host]{"systemd", checkSystemd}

func checkSystemd(h *Host) ([]report.Finding, error) {
	if h.node.Systemd {
		return found()
	}
	return found(errorf("it has no systemd, with which pilotlight runs k3s").fix("install a system that has it, such as Raspberry Pi OS Lite (64-bit), Debian or Ubuntu"))
}
