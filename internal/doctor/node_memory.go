package doctor

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodeMemory = rule[*cluster]{"node-memory", checkNodeMemory}

const (
	// The operator and Flux's four controllers, at the size small, request this much each.
	fluxPods, fluxPodMemory = 5, 64 * mebibyte
	// smallestServer is below what a board of 2 GB has left after its firmware and kernel.
	smallestServer = 1600 * mebibyte
)

func checkNodeMemory(c *cluster) ([]report.Finding, error) {
	nodes, err := c.nodes()
	if err != nil || len(nodes) == 0 {
		return nil, cmp.Or(err, errNoEvidence)
	}
	pods, err := list[corev1.Pod](c, "v1", "Pod")
	if err != nil {
		return nil, err
	}
	var findings []report.Finding
	var room, unclaimed int64
	for _, node := range nodes {
		free := max(node.Status.Allocatable.Memory().Value()-c.requestedOn(node, pods), 0)
		room, unclaimed = room+free/fluxPodMemory, unclaimed+free
		if _, server := node.Labels["node-role.kubernetes.io/control-plane"]; server && node.Status.Capacity.Memory().Value() < smallestServer {
			findings = append(findings, warnf("node %s has %s of memory, and a k3s server needs 2 GB before any workload", node.Name, size(node.Status.Capacity.Memory().Value())).
				fix("use a larger board as the server, or start k3s with --disable=traefik,metrics-server and run little else on it"))
		}
	}
	if room < fluxPods {
		findings = slices.Insert(findings, 0, errorf("Flux and its operator request %s of memory, and other pods leave %s", size(fluxPods*fluxPodMemory), size(unclaimed)).
			fix("add a node, or lower the requests that `kubectl describe nodes` lists"))
	}
	return findings, nil
}

// requestedOn leaves out Flux's own pods, so that they are not counted twice.
func (c *cluster) requestedOn(node corev1.Node, pods []corev1.Pod) (bytes int64) {
	for _, pod := range pods {
		over := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if pod.Spec.NodeName != node.Name || pod.Namespace == c.flux.Namespace || over {
			continue
		}
		for _, container := range pod.Spec.Containers {
			bytes += container.Resources.Requests.Memory().Value()
		}
	}
	return bytes
}
