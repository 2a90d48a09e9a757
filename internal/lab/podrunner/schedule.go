package podrunner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func unschedulable(message string) error {
	return &obstacle{reason: corev1.PodReasonUnschedulable, message: message, eventReason: "FailedScheduling", eventMessage: message}
}

// schedule binds the pod to the first Node by name that suits it and its claims.
func (p *pod) schedule(ctx context.Context) error {
	if p.Spec.NodeName != "" {
		return nil
	}
	claims, err := p.readClaims(ctx)
	if err != nil {
		return err
	}
	nodes, err := p.runner.core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	objections := map[string]int{}
	for _, node := range nodes.Items {
		if objection := p.objectionTo(node, claims); objection != "" {
			objections[objection]++
			continue
		}
		if err := p.bindClaims(ctx, claims, node); err != nil {
			return err
		}
		err := p.runner.core.Pods(p.Namespace).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: p.Name, UID: p.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
		}, metav1.CreateOptions{})
		// A conflict says that an earlier attempt got through.
		if err != nil && !apierrors.IsConflict(err) {
			return err
		}
		p.Spec.NodeName = node.Name
		return nil
	}
	if len(objections) == 0 {
		return unschedulable("no nodes available to schedule pods")
	}
	var counted []string
	for _, objection := range slices.Sorted(maps.Keys(objections)) {
		counted = append(counted, fmt.Sprintf("%d node(s) %s", objections[objection], objection))
	}
	return unschedulable(fmt.Sprintf("0/%d nodes are available: %s.", len(nodes.Items), strings.Join(counted, ", ")))
}

// objectionTo says why the pod cannot go to a node, in the scheduler's words, or nothing.
func (p *pod) objectionTo(node corev1.Node, claims []claim) string {
	var required *corev1.NodeSelector
	if affinity := p.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	silent := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	switch {
	case node.Spec.Unschedulable && !p.tolerates(corev1.TaintNodeUnschedulable):
		return "were unschedulable"
	case silent && !p.tolerates(corev1.TaintNodeUnreachable):
		return "had untolerated taint(s)"
	case !labels.SelectorFromSet(p.Spec.NodeSelector).Matches(labels.Set(node.Labels)) || !selectsNode(required, node):
		return "didn't match Pod's node affinity/selector"
	case p.isReal() && p.runner.bootOf(node.Name) == nil:
		return "had no kubelet"
	}
	for _, c := range claims {
		if objection := c.objectionTo(node); objection != "" {
			return objection
		}
	}
	return ""
}

// tolerates is about the taints that follow from a Node's state, which have no value.
func (p *pod) tolerates(taint string) bool {
	return slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == taint) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

func selectsNode(selector *corev1.NodeSelector, node corev1.Node) bool {
	return selector == nil || slices.ContainsFunc(selector.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return meets(term.MatchExpressions, node.Labels) && meets(term.MatchFields, labels.Set{metav1.ObjectNameField: node.Name})
	})
}

func meets(requirements []corev1.NodeSelectorRequirement, set labels.Set) bool {
	var wanted metav1.LabelSelector
	for _, each := range requirements {
		wanted.MatchExpressions = append(wanted.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: each.Key, Operator: metav1.LabelSelectorOperator(each.Operator), Values: each.Values,
		})
	}
	return selects(&wanted, set)
}

func selects(wanted *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(wanted)
	return err == nil && selector.Matches(set)
}
