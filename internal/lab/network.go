package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
)

// enforcementFile makes the lab enforce NetworkPolicies for as long as it exists.
const enforcementFile = "enforce-network-policies"

// EnforceNetworkPolicies plays a cluster that enforces rules for egress, through
// wipes too. Only Reaches and the scripts of busybox Pods notice.
func (l *Lab) EnforceNetworkPolicies() {
	l.t.Helper()
	l.must(os.WriteFile(l.path(enforcementFile), nil, 0o600))
}

// Reaches tells whether the Pods that a selector finds may all open a TCP
// connection to an address. It sends nothing.
func (l *Lab) Reaches(namespace, selector, address string) bool {
	l.t.Helper()
	seen, err := l.cluster.readNetwork(l.t.Context())
	l.must(err)
	wanted, err := labels.Parse(selector)
	l.must(err)
	pods := slices.DeleteFunc(slices.Clone(seen.pods), func(pod corev1.Pod) bool {
		return pod.Namespace != namespace || !wanted.Matches(labels.Set(pod.Labels)) || pod.DeletionTimestamp != nil
	})
	if len(pods) == 0 {
		l.t.Fatalf("the namespace %s has no Pod with %s", namespace, selector)
	}
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !seen.allows(&pod, netip.MustParseAddrPort(address)) })
}

// network is what decides where a Pod may connect to.
type network struct {
	pods       []corev1.Pod
	namespaces []corev1.Namespace
	// policies is empty unless they are enforced.
	policies []networkingv1.NetworkPolicy
}

func (c *cluster) readNetwork(ctx context.Context) (network, error) {
	api, err := kubernetes.NewForConfig(c.restConfig(c.node))
	if err != nil {
		return network{}, err
	}
	pods, podsErr := api.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	namespaces, namespacesErr := api.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	policies, err := api.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{})
	if err = errors.Join(podsErr, namespacesErr, err); err != nil {
		return network{}, err
	}
	if _, err := os.Stat(c.rig.path(enforcementFile)); err != nil {
		policies.Items = nil
	}
	return network{pods.Items, namespaces.Items, policies.Items}, nil
}

// allows follows the specification of NetworkPolicy, for TCP and numbered ports.
func (n network) allows(from *corev1.Pod, to netip.AddrPort) bool {
	isolated := false
	for _, policy := range n.policies {
		if policy.Namespace != from.Namespace || !selects(&policy.Spec.PodSelector, from.Labels) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Egress {
			port := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
				return *p.Protocol == corev1.ProtocolTCP && (p.Port == nil || p.Port.IntValue() == int(to.Port()))
			})
			if port && (len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(p networkingv1.NetworkPolicyPeer) bool { return n.isPeer(p, from.Namespace, to.Addr()) })) {
				return true
			}
		}
	}
	return !isolated || from.Spec.HostNetwork
}

func (n network) isPeer(peer networkingv1.NetworkPolicyPeer, home string, address netip.Addr) bool {
	if block := peer.IPBlock; block != nil {
		covers := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(address) }
		return covers(block.CIDR) && !slices.ContainsFunc(block.Except, covers)
	}
	return slices.ContainsFunc(n.pods, func(pod corev1.Pod) bool {
		inNamespace := peer.NamespaceSelector == nil && pod.Namespace == home || slices.ContainsFunc(n.namespaces, func(namespace corev1.Namespace) bool {
			return namespace.Name == pod.Namespace && selects(peer.NamespaceSelector, namespace.Labels)
		})
		return pod.Status.PodIP == address.String() && inNamespace && (peer.PodSelector == nil || selects(peer.PodSelector, pod.Labels))
	})
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// runScript runs the `sh -c` of a Pod that has Kubernetes' own busybox image.
// There, sleep returns at once, and `nc -z -w SECONDS IP PORT` sends nothing: it
// succeeds if another Pod's `httpd -p PORT` listens there and no policy forbids it.
func (c *cluster) runScript(ctx context.Context, pod *corev1.Pod) int {
	container := pod.Spec.Containers[0]
	if !strings.Contains(container.Image, "/e2e-test-images/busybox:") || len(container.Command) != 3 {
		return 0
	}
	seen, err := c.readNetwork(ctx)
	if err != nil {
		c.runnerLog.Warn(err.Error())
		return 1
	}
	script := `sleep() { :; }; nc() { case "$4:$5" in `
	for _, server := range seen.pods {
		words := strings.Fields(strings.Join(server.Spec.Containers[0].Command, " "))
		for i := 1; i < len(words) && slices.Contains(words, "httpd"); i++ {
			if to, err := netip.ParseAddrPort(server.Status.PodIP + ":" + words[i]); err == nil && words[i-1] == "-p" && seen.allows(pod, to) {
				script += fmt.Sprintf("%s) return 0 ;; ", to)
			}
		}
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", script+"*) return 1 ;; esac; }; "+container.Command[2])
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variable.Value = pod.Annotations[strings.TrimSuffix(strings.TrimPrefix(from.FieldRef.FieldPath, "metadata.annotations['"), "']")]
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	if err := cmd.Run(); err != nil {
		c.runnerLog.Info(err.Error(), "pod", pod.Namespace+"/"+pod.Name)
		return 1
	}
	return 0
}
