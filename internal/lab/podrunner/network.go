package podrunner

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pluginImages are the last elements of the images of Cilium, Calico and Flannel.
var pluginImages = []string{"cilium", "node", "flannel"}

// nodeCondition is what a kubelet reports, with and without a network plug-in.
func nodeCondition(hasNetwork bool) corev1.NodeCondition {
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if !hasNetwork {
		ready.Status, ready.Reason = corev1.ConditionFalse, "KubeletNotReady"
		ready.Message = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized"
	}
	return ready
}

// nodeTaints are those that the node controller would set.
func nodeTaints(hasNetwork bool) []corev1.Taint {
	if hasNetwork {
		return nil
	}
	return []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
}

// awaitNetwork keeps a pod that needs the pods' network off a Node that has none.
func (p *pod) awaitNetwork(context.Context) error {
	if p.Spec.HostNetwork || p.runner.hasNetwork.Load() {
		return nil
	}
	return unschedulable("0/1 nodes are available: 1 node(s) had untolerated taint(s).")
}

// bringNetwork turns the Nodes Ready if the pod is a network plug-in's. The
// network outlasts the pod, as the plug-in's files on a real node do.
func (p *pod) bringNetwork(ctx context.Context) error {
	image, _ := splitImage(p.Spec.Containers[0].Image)
	if p.runner.hasNetwork.Load() || !slices.Contains(pluginImages, image) {
		return nil
	}
	changes := map[string]any{
		"spec":   map[string]any{"taints": nodeTaints(true)},
		"status": map[string]any{"conditions": []corev1.NodeCondition{nodeCondition(true)}},
	}
	for _, node := range p.runner.Nodes() {
		if err := errors.Join(p.runner.patchNode(ctx, node.Name, changes), p.runner.patchNode(ctx, node.Name, changes, "status")); err != nil {
			return err
		}
	}
	p.runner.hasNetwork.Store(true)
	return nil
}
