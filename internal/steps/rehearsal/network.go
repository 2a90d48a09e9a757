package rehearsal

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// The canary is a Pod that listens on two ports, of which the fence allows one.
// A Pod that reaches that one and not the other has seen the fence at work, with
// no packet sent beyond the cluster.
const (
	probeImage              = "registry.k8s.io/e2e-test-images/busybox:1.37.0-1"
	allowedPort, deniedPort = 8080, 8081
	kubeletPort             = 10250
	// noCanary in place of its address tells a Pod that its network is open.
	noCanary = "none"
	// podPatience bounds the wait for the canary and for the probe.
	podPatience = 3 * time.Minute
)

var (
	canaryPod = report.Ref{Kind: kindPod, Namespace: Name, Name: "canary"}
	probePod  = report.Ref{Kind: kindPod, Namespace: Name, Name: "probe"}

	fencedFunction = fmt.Sprintf(`reaches() { nc -z -w 2 "$CANARY" "$1"; }; fenced() { reaches %[1]d && ! reaches %[2]d && reaches %[1]d; }; `, allowedPort, deniedPort)
)

// Network is what a rehearsal has observed of the cluster's network.
type Network struct {
	// Canary is the canary's address. It is set only if the probe has seen that
	// the cluster enforces NetworkPolicies; otherwise Doubt says what happened.
	Canary, Doubt string
}

// Enforced reports whether a Pod's network can be closed.
func (n Network) Enforced() bool { return n.Canary != "" }

// Fence is the NetworkPolicy that lets a namespace's closed Pods reach other
// Pods, and so DNS and Flux, the API server and the kubelets, and nothing else.
func Fence(namespace string, apiServers []discoveryv1.EndpointSlice, nodes []corev1.Node) *networkingv1.NetworkPolicy {
	namespaces := func(operator metav1.LabelSelectorOperator) []networkingv1.NetworkPolicyPeer {
		return []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: operator, Values: []string{Name}},
		}}}}
	}
	tcp := func(port int32) []networkingv1.NetworkPolicyPort {
		return []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))}}
	}
	rules := []networkingv1.NetworkPolicyEgressRule{
		{To: namespaces(metav1.LabelSelectorOpNotIn)},
		{To: namespaces(metav1.LabelSelectorOpIn), Ports: tcp(allowedPort)},
	}
	allow := func(address string, port int32) {
		if ip, err := netip.ParseAddr(address); err == nil {
			block := &networkingv1.IPBlock{CIDR: netip.PrefixFrom(ip, ip.BitLen()).String()}
			rules = append(rules, networkingv1.NetworkPolicyEgressRule{To: []networkingv1.NetworkPolicyPeer{{IPBlock: block}}, Ports: tcp(port)})
		}
	}
	for _, slice := range apiServers {
		for _, endpoint := range slice.Endpoints {
			for _, port := range slice.Ports {
				allow(endpoint.Addresses[0], *port.Port)
			}
		}
	}
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				allow(address.Address, kubeletPort)
			}
		}
	}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: kindNetworkPolicy},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: Name},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{networkLabel: closed}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress:      rules,
		},
	}
}

// shell is a container that any Pod Security level admits.
func shell(script string) corev1.Container {
	return corev1.Container{
		Name: Name, Image: probeImage, Command: []string{"sh", "-c", script},
		Env: []corev1.EnvVar{{Name: "CANARY", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + canaryAnnotation + "']"},
		}}},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// waiter is the first init container of every Pod. k3s and kind apply a policy
// to a Pod only some time after it has started.
func waiter() corev1.Container {
	return shell(fencedFunction + `[ "$CANARY" = ` + noCanary + ` ] || until fenced; do sleep 1; done`)
}

func canary() *corev1.Pod {
	pod := ownPod(canaryPod, fmt.Sprintf("httpd -h /tmp -p %d && exec httpd -f -h /tmp -p %d", deniedPort, allowedPort))
	pod.Spec.Containers[0].Env = nil
	return pod
}

// prober is a closed Pod that succeeds once it has seen the fence at work.
func prober(canaryAddress string) *corev1.Pod {
	pod := ownPod(probePod, fencedFunction+"for try in `seq 30`; do fenced && exit 0; sleep 1; done; exit 1")
	pod.Labels, pod.Annotations = map[string]string{networkLabel: closed}, map[string]string{canaryAnnotation: canaryAddress}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return pod
}

func ownPod(ref report.Ref, script string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kindPod},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{shell(script)}, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
}

func toUnstructured(object any) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // A type of the API always converts.
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}
}

// PlanProbe fills n in, at once if an earlier rehearsal's probe has succeeded.
// That is safe to rely on, since each Pod's waiter looks again.
func (n *Network) PlanProbe(ctx context.Context, cluster *kube.Client) (plan.Plan, error) {
	listener, err := cluster.Get(ctx, "v1", canaryPod)
	if err != nil {
		return nil, err
	}
	last, err := cluster.Get(ctx, "v1", probePod)
	if err != nil {
		return nil, err
	}
	if nested.Text(listener, "status", "phase") == string(corev1.PodRunning) && nested.Text(last, "status", "phase") == string(corev1.PodSucceeded) {
		n.Canary = nested.Text(listener, "status", "podIP")
		return nil, nil
	}
	groundwork := []*unstructured.Unstructured{
		toUnstructured(&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: Name}}),
		toUnstructured(&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Namespace: Name, Name: "default"}}),
		toUnstructured(Fence(Name, nil, nil)),
		toUnstructured(canary()),
	}
	change := &plan.Change{Title: "See whether the cluster enforces NetworkPolicies"}
	if listener == nil {
		for _, object := range groundwork {
			change.Writes = append(change.Writes, report.Change{Verb: report.Create, Ref: kube.RefOf(object)})
		}
	}
	change.Writes = append(change.Writes, report.Change{Verb: report.Create, Ref: probePod})
	change.Apply = func(ctx plan.WriteContext) (err error) {
		if err = cluster.Apply(ctx, groundwork...); err == nil {
			*n, err = runProbe(ctx, cluster)
		}
		return err
	}
	return plan.Plan{change}, nil
}

// runProbe takes a probe that gives no answer for a cluster that enforces nothing.
func runProbe(ctx plan.WriteContext, cluster *kube.Client) (Network, error) {
	patient, cancel := plan.WithTimeout(ctx, podPatience)
	defer cancel()
	var address, phase string
	for _, step := range []func() error{
		func() error { return cluster.Delete(patient, "v1", probePod) },
		func() error {
			return cluster.Await(patient, "v1", probePod, func(pod *unstructured.Unstructured) (bool, error) { return pod == nil, nil })
		},
		func() error {
			return cluster.Await(patient, "v1", canaryPod, func(pod *unstructured.Unstructured) (bool, error) {
				address = nested.Text(pod, "status", "podIP")
				return address != "" && nested.Text(pod, "status", "phase") == string(corev1.PodRunning), nil
			})
		},
		func() error { return cluster.Apply(patient, toUnstructured(prober(address))) },
		func() error {
			return cluster.Await(patient, "v1", probePod, func(pod *unstructured.Unstructured) (bool, error) {
				phase = nested.Text(pod, "status", "phase")
				return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed), nil
			})
		},
	} {
		if err := step(); err != nil && patient.Err() != nil && ctx.Err() == nil {
			return Network{Doubt: "the Pods that try NetworkPolicies out, in the namespace " + Name + ", did not run"}, nil
		} else if err != nil {
			return Network{}, err
		}
	}
	if phase != string(corev1.PodSucceeded) {
		return Network{Doubt: "this cluster does not enforce NetworkPolicies"}, nil
	}
	return Network{Canary: address}, nil
}
