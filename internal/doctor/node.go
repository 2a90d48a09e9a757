package doctor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

func where[T any](all []T, keep func(T) bool) []T { return sets.Where(all, keep) }

func nodeNames(nodes []corev1.Node) string {
	return strings.Join(sets.Map(nodes, func(node corev1.Node) string { return node.Name }), ", ")
}

func conditionOf(node corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	condition, _ := sets.Find(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
	return condition
}

func is32Bit(node corev1.Node) bool {
	return slices.ContainsFunc([]string{node.Status.NodeInfo.Architecture, node.Labels[corev1.LabelArchStable]}, func(architecture string) bool {
		return architecture == "arm" || architecture == "386"
	})
}

// mayGrow says that the cluster is in a cloud, which may add a node for a pod that fits none.
func mayGrow(nodes []corev1.Node) bool {
	return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		provider, _, _ := strings.Cut(node.Spec.ProviderID, "://")
		return !slices.Contains([]string{"", "k3s", "rke2", "kind"}, provider)
	})
}

// candidates are the nodes that Flux's first pod asks for and could run on.
func (c *cluster) candidates() ([]corev1.Node, error) {
	nodes, err := c.nodes()
	return where(nodes, func(node corev1.Node) bool {
		return selects(c.flux.Pod, node) && (!c.flux.Needs64Bit || !is32Bit(node))
	}), err
}

// selects says whether a pod's node selector and required affinity allow a node.
func selects(pod corev1.PodSpec, node corev1.Node) bool {
	if !labels.SelectorFromSet(pod.NodeSelector).Matches(labels.Set(node.Labels)) {
		return false
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	return slices.ContainsFunc(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return meets(node.Labels, term.MatchExpressions) && meets(labels.Set{"metadata.name": node.Name}, term.MatchFields)
	})
}

var selectorOperators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

func meets(set labels.Set, requirements []corev1.NodeSelectorRequirement) bool {
	return !slices.ContainsFunc(requirements, func(each corev1.NodeSelectorRequirement) bool {
		requirement, err := labels.NewRequirement(each.Key, selectorOperators[each.Operator], each.Values)
		return err != nil || !requirement.Matches(set)
	})
}
