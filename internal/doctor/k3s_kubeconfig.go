package doctor

import (
	"io/fs"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var k3sKubeconfig = rule[*Host]{"k3s-kubeconfig", checkK3sKubeconfig}

func checkK3sKubeconfig(h *Host) ([]report.Finding, error) {
	name := strings.TrimPrefix(kube.K3sKubeconfig, "/")
	info, err := fs.Stat(h.files, name)
	if err != nil {
		return nil, errNoEvidence
	}
	const group, others = 0o040, 0o004
	switch {
	case info.Mode()&others != 0:
		return found(warnf("every user of the machine may read k3s's kubeconfig, and so owns the cluster").in(h.path(name)).
			fix("on that machine, take write-kubeconfig-mode out of k3s's options and run `sudo chmod 600 %s`; then %s", kube.K3sKubeconfig, kube.PrivateCopyHint))
	// On the running machine, the rule kubeconfig knows whether this is in the way.
	case info.Mode()&group == 0 && h.mounted:
		return found(notef("only root may read k3s's kubeconfig, which is as it should be").in(h.path(name)).
			fix("on the Pi, %s", kube.PrivateCopyHint))
	}
	return found()
}
