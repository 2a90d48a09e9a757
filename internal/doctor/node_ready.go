package doctor

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodeReady = rule[*cluster]{"node-ready", checkNodeReady}

func checkNodeReady(c *cluster) ([]report.Finding, error) {
	nodes, err := c.nodes()
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return found(errorf("the cluster has no node, so no pod can start").
			fix("join a node, or start k3s without --disable-agent; `journalctl -u k3s` says why a server has not registered itself"))
	}
	down := where(nodes, func(node corev1.Node) bool { return conditionOf(node, corev1.NodeReady).Status != corev1.ConditionTrue })
	var findings []report.Finding
	for _, node := range down {
		ready := conditionOf(node, corev1.NodeReady)
		if len(down) == len(nodes) && live.BlamesNetwork(ready.Message) {
			if !c.flux.BringsNetwork {
				findings = append(findings, errorf("node %s is not Ready, since it has no network plug-in", node.Name).
					fix("`pilotlight up` installs Cilium, Calico or Flannel first if git has it; k3s starts its own unless it has --flannel-backend=none"))
			}
			continue
		}
		findings = append(findings, findingf(errorIf(len(down) == len(nodes)), "node %s is not Ready: %s", node.Name, cmp.Or(ready.Message, ready.Reason, "it gives no reason")).
			fix("run `pilotlight doctor` and `journalctl -u 'k3s*'` on that machine; if it is gone for good, `kubectl delete node %s`", node.Name))
	}
	return findings, nil
}
