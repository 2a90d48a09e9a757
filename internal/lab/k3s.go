package lab

import (
	"errors"
	"os"
	"path/filepath"
)

const bundledTraefik = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: traefik, namespace: kube-system}\n"

// PlayK3s gives the cluster what tells a stock k3s apart: its kinds for Helm
// charts, the HelmChart of its Traefik, and Traefik's CRDs. Nothing acts on
// them, and a wipe removes them.
func (l *Lab) PlayK3s() {
	l.t.Helper()
	here := filepath.Join(Root(), "internal", "lab")
	crds := filepath.Join(os.Getenv("LAB_CHARTS"), "traefik", "crds")
	if _, err := os.Stat(crds); err != nil {
		crds = filepath.Join(here, "registry", "charts", "traefik", "crds")
	}
	l.Kubectl("apply", "--server-side", "-f", filepath.Join(here, "k3s.yaml"), "-f", crds)
	l.Eventually("the kinds of k3s", func() error {
		if result := l.Command("kubectl", "apply", "-f", "-").Stdin(bundledTraefik).Run(); result.Code != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
}
