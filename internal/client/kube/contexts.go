package kube

import (
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Contexts lists the contexts of the kubeconfig that Connect would read, and
// names the current one. It contacts no cluster.
func Contexts(kubeconfig string) (names []string, current string, err error) {
	files, err := findKubeconfig(Config{Kubeconfig: kubeconfig}, K3sKubeconfig)
	if err != nil {
		return nil, "", err
	}
	merged, err := (&clientcmd.ClientConfigLoadingRules{Precedence: files}).Load()
	if err != nil {
		return nil, "", nil // Connect explains it, without the parser's words.
	}
	return sets.Keys(merged.Contexts), merged.CurrentContext, nil
}
