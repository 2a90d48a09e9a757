package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodeArchitecture = rule[*cluster]{"node-architecture", checkNodeArchitecture}

func checkNodeArchitecture(c *cluster) ([]report.Finding, error) {
	nodes, err := c.nodes()
	narrow := where(nodes, is32Bit)
	names := nodeNames(narrow)
	switch {
	case len(narrow) == 0:
		return nil, err
	case !c.flux.Needs64Bit:
		return found(notef("some nodes are 32-bit (%s), which works only because this cluster does not run the Flux Operator's standard image", names).
			fix("before you move to that image, %s", reinstall64))
	case len(narrow) == len(nodes):
		return found(errorf("every node is 32-bit (%s), and the Flux Operator needs a 64-bit system", names).fix(reinstall64))
	case slices.ContainsFunc(narrow, func(node corev1.Node) bool { return selects(c.flux.Pod, node) }):
		return found(warnf("some nodes are 32-bit (%s), and nothing keeps the Flux Operator, which has no image for them, on the 64-bit ones", names).
			fix("give its HelmRelease in git the value nodeSelector: {%s: arm64}, or %s", corev1.LabelArchStable, reinstall64))
	}
	return found(warnf("some nodes are 32-bit (%s): the Flux Operator is kept on the 64-bit ones, but other images may not run there either", names).
		fix("give such workloads, NetBird's operator among them, the nodeSelector %s: arm64, or %s", corev1.LabelArchStable, reinstall64))
}
