package kube

import (
	"io/fs"
	"slices"
)

// K3sKubeconfig is where a k3s server writes its administrator's kubeconfig.
const K3sKubeconfig = "/etc/rancher/k3s/k3s.yaml"

// PrivateCopyHint says how to use that file, which only root may read. The
// variable is set because many guides point it at the original.
const PrivateCopyHint = `run pilotlight with sudo, or use a private copy: mkdir -p ~/.kube && sudo install -m 600 -o "$USER" ` +
	K3sKubeconfig + " ~/.kube/config && export KUBECONFIG=~/.kube/config"

// K3sInstalled says whether the machine with this root folder has k3s. Its
// kubeconfig does not count: people copy that to the same place on a laptop.
func K3sInstalled(root fs.FS) bool {
	traces := []string{"var/lib/rancher/k3s", "etc/systemd/system/k3s.service", "etc/systemd/system/k3s-agent.service", "etc/init.d/k3s"}
	return slices.ContainsFunc(traces, func(name string) bool {
		_, err := fs.Lstat(root, name)
		return err == nil
	})
}
