package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodePressure = rule[*cluster]{"node-pressure", checkNodePressure}

// pressures maps each condition to what the node lacks, and the way out.
var pressures = map[corev1.NodeConditionType]struct{ lacks, fix string }{
	corev1.NodeDiskPressure:   {"disk space", "free some disk space on that machine, starting with `sudo k3s crictl rmi --prune`"},
	corev1.NodeMemoryPressure: {"memory", "stop or move what `kubectl top pods -A --sort-by=memory` lists first"},
	corev1.NodePIDPressure:    {"process IDs", "stop what keeps starting processes on that machine"},
}

func checkNodePressure(c *cluster) ([]report.Finding, error) {
	nodes, err := c.nodes()
	strains := func(node corev1.Node) []corev1.NodeCondition {
		return where(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			_, known := pressures[condition.Type]
			return known && condition.Status == corev1.ConditionTrue
		})
	}
	everywhere := !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return len(strains(node)) == 0 })
	var findings []report.Finding
	for _, node := range nodes {
		for _, condition := range strains(node) {
			pressure := pressures[condition.Type]
			findings = append(findings, findingf(errorIf(everywhere), "node %s is short of %s (%s), so it evicts pods and takes no new ones", node.Name, pressure.lacks, condition.Type).
				fix("%s", pressure.fix))
		}
	}
	return findings, err
}
