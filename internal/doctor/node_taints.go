package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodeTaints = rule[*cluster]{"node-taints", checkNodeTaints}

// passingTaint matches those that a controller lifts by itself. Kubernetes' own
// only repeat a condition or a cordon.
var passingTaint = regexp.MustCompile(`(?i)^node\.kubernetes\.io/|not-?ready|uninitialized|unregistered|startup|readiness`)

func checkNodeTaints(c *cluster) ([]report.Finding, error) {
	nodes, err := c.candidates()
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, errNoEvidence
	}
	var reasons []string
	var firstFix string
	for _, node := range slices.Backward(nodes) {
		reason, fix := whyUnschedulable(node, c.flux.Pod.Tolerations)
		if reason == "" {
			return found()
		}
		reasons, firstFix = slices.Insert(reasons, 0, reason), fix
	}
	if c.flux.CanWait || mayGrow(nodes) {
		return found(warnf("no node would take a new pod of Flux: %s", strings.Join(reasons, "; ")).fix("%s", firstFix))
	}
	return found(errorf("no node will take the pods of Flux: %s", strings.Join(reasons, "; ")).fix("%s", firstFix))
}

// whyUnschedulable says what keeps a pod off a node until a person acts, or gives "".
func whyUnschedulable(node corev1.Node, tolerations []corev1.Toleration) (reason, fix string) {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(logr.Discard(), &taint, true)
		})
	}
	if node.Spec.Unschedulable && repels(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return node.Name + " is cordoned", "run `kubectl uncordon " + node.Name + "`"
	}
	for _, taint := range node.Spec.Taints {
		if repels(taint) && !passingTaint.MatchString(taint.Key) {
			return node.Name + " has the taint " + taint.ToString(),
				fmt.Sprintf("join a node without it, or run `kubectl taint node %s %s-` and take it out of k3s's node-taint option", node.Name, taint.Key)
		}
	}
	return "", ""
}
