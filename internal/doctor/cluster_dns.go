package doctor

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var clusterDNS = rule[*cluster]{"cluster-dns", checkClusterDNS}

func checkClusterDNS(c *cluster) ([]report.Finding, error) {
	deployments, err := c.deployments()
	if err != nil {
		return nil, err
	}
	servers := where(deployments, func(d appsv1.Deployment) bool {
		return d.Namespace == "kube-system" && (d.Name == "coredns" || d.Labels["k8s-app"] == "kube-dns")
	})
	switch {
	case len(servers) == 0:
		return found(warnf("kube-system has no CoreDNS; unless something else serves DNS, Flux finds neither the git host nor its own controllers").
			fix("start k3s without --disable=coredns"))
	case !slices.ContainsFunc(servers, func(d appsv1.Deployment) bool { return d.Status.ReadyReplicas > 0 }):
		return found(errorf("CoreDNS has no ready pod, so Flux finds neither the git host nor its own controllers").
			fix("see `kubectl -n kube-system describe deployment %[1]s` and `kubectl -n kube-system logs deployment/%[1]s`; "+
				"if it reports a loop, give k3s a --resolv-conf that names no local resolver", servers[0].Name))
	}
	return found()
}
