package live

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
)

var networkNotReady = regexp.MustCompile(`NetworkPluginNotReady|NetworkReady=false`)

// BlamesNetwork reports whether the message of a node's Ready condition says
// that the node has no network plug-in.
func BlamesNetwork(message string) bool { return networkNotReady.MatchString(message) }

// NodesWithoutNetwork lists the nodes that wait for a network plug-in. It is
// empty if any node is Ready: the cluster has one then, and the others are joining.
func NodesWithoutNetwork(nodes []*unstructured.Unstructured) []*unstructured.Unstructured {
	if slices.ContainsFunc(nodes, kube.IsReady) {
		return nil
	}
	return sets.Where(nodes, func(node *unstructured.Unstructured) bool {
		ready, _ := kube.Condition(node, "Ready")
		return ready.Status == metav1.ConditionFalse && BlamesNetwork(ready.Message)
	})
}
