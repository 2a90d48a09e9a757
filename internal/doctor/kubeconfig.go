package doctor

import "github.com/pilotlight-sh/pilotlight/internal/report"

var kubeconfig = rule[contact]{"kubeconfig", checkKubeconfig}

func checkKubeconfig(c contact) ([]report.Finding, error) {
	switch {
	case !c.badKubeconfig():
		return found()
	case !c.expectsKubeconfig():
		return explained(c.err)
	case c.node.IsAgent():
		return found(notef("the cluster was not examined: this machine is a k3s agent, and has no kubeconfig").
			fix("run `pilotlight doctor` on the server too"))
	case c.node.HasK3s():
		return found(errorf("k3s is installed, but has not got as far as writing its kubeconfig").
			fix("mend any other finding and run `sudo systemctl restart k3s`; `journalctl -u k3s` says why it stops"))
	}
	return found(errorf("k3s is not installed on this Pi, and no kubeconfig names another cluster").
		fix("mend any other finding, then install it with `pilotlight up --server USER@HOST`"))
}
