package podrunner

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"
)

// NodeName names the cluster's one Node.
const NodeName = "lab"

func (r *Runner) registerNode(ctx context.Context) error {
	version, err := discovery.NewDiscoveryClient(r.core.RESTClient()).ServerVersion()
	if err != nil {
		return err
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("4"),
		corev1.ResourceMemory:           resource.MustParse("8Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("64Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	_, err = r.core.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{
			corev1.LabelHostname:                    NodeName,
			corev1.LabelOSStable:                    "linux",
			corev1.LabelArchStable:                  runtime.GOARCH,
			"node-role.kubernetes.io/control-plane": "true",
		}},
		Spec: corev1.NodeSpec{Taints: nodeTaints(!r.NoNetwork)},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: r.Host.IP}},
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH, KubeletVersion: version.GitVersion},
			Conditions:  []corev1.NodeCondition{nodeCondition(!r.NoNetwork)},
		},
	}, metav1.CreateOptions{})
	return err
}

// schedule binds the pod to the first Node that its nodeSelector and affinity allow.
func (p *pod) schedule(ctx context.Context) error {
	if p.Spec.NodeName != "" {
		return nil
	}
	for _, volume := range p.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			if _, err := p.runner.core.PersistentVolumeClaims(p.Namespace).Get(ctx, claim.ClaimName, metav1.GetOptions{}); err != nil {
				return &obstacle{reason: corev1.PodReasonUnschedulable, message: err.Error(), eventReason: "FailedScheduling", eventMessage: err.Error()}
			}
		}
	}
	nodes, err := p.runner.core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if !labels.SelectorFromSet(p.Spec.NodeSelector).Matches(labels.Set(node.Labels)) || !p.hasAffinityFor(node) {
			continue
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
	message := fmt.Sprintf("0/%[1]d nodes are available: %[1]d node(s) didn't match Pod's node affinity/selector.", len(nodes.Items))
	return &obstacle{reason: corev1.PodReasonUnschedulable, message: message, eventReason: "FailedScheduling", eventMessage: message}
}

// hasAffinityFor knows required node affinity by labels, and nothing else.
func (p *pod) hasAffinityFor(node corev1.Node) bool {
	affinity := p.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	return slices.ContainsFunc(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		var wanted metav1.LabelSelector
		for _, each := range term.MatchExpressions {
			wanted.MatchExpressions = append(wanted.MatchExpressions, metav1.LabelSelectorRequirement{
				Key: each.Key, Operator: metav1.LabelSelectorOperator(each.Operator), Values: each.Values,
			})
		}
		selector, err := metav1.LabelSelectorAsSelector(&wanted)
		return err == nil && selector.Matches(labels.Set(node.Labels))
	})
}
