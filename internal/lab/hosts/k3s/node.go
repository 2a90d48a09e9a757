package k3s

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const (
	balancerFile = "agent/etc/k3s-agent-load-balancer.json"

	memberAnnotation  = "etcd.k3s.cattle.io/node-name"
	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
)

// joinAsAgent finds an agent's cluster. One that has joined before also knows the other servers.
func (r *run) joinAsAgent() error {
	address := r.config.text("server")
	token, err := r.secret("token")
	switch {
	case err != nil:
		return err
	case token == "":
		return errors.New("--token is required")
	case address == "":
		return errors.New("--server is required")
	}
	n, balancer := r.Network, fmt.Sprintf(`{"ServerURL": %q}`, address)
	n.mu.Lock()
	defer n.mu.Unlock()
	c, err := n.clusterAt(address)
	if err != nil && r.read(r.config.data(balancerFile)) == balancer {
		c, _ = sets.Find(n.clusters, func(c *Cluster) bool {
			return c.hasQuorum() && r.read(r.config.data("agent/server-ca.crt")) == strings.TrimSpace(string(c.ca.PEM))
		})
	}
	if c != nil {
		err = c.checkToken(token, c.secret, c.agentSecret)
	}
	if err != nil {
		return waiting(err.Error())
	}
	r.cluster = c
	return r.writeData(map[string]string{balancerFile: balancer})
}

// registerNode does what the kubelet and k3s do for a Node when they start.
func (r *run) registerNode() error {
	node, err := r.newNode()
	if err != nil {
		return err
	}
	if err := r.checkNodePassword(); err != nil {
		return err
	}
	c := r.cluster
	// Labels and taints from the flags count only for a Node that is new.
	if _, err := c.core.Nodes().Create(c.ctx, node, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return waiting(fmt.Sprint("Unable to register node with API server: ", err))
	}
	status := map[string]any{"addresses": node.Status.Addresses, "conditions": node.Status.Conditions, "nodeInfo": node.Status.NodeInfo}
	if err := errors.Join(
		r.runPods(),
		c.patchNode(r.name, map[string]any{"metadata": map[string]any{"annotations": node.Annotations, "labels": r.roleLabels()}}),
		c.patchNode(r.name, map[string]any{"status": status}, "status"),
	); err != nil {
		return waiting(err.Error())
	}
	r.closers = append(r.closers, func() {
		silent := readiness(corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status.")
		_ = c.patchNode(r.name, map[string]any{"status": map[string]any{"conditions": silent}}, "status") // The Node or the cluster may be gone.
	})
	ca := string(c.ca.PEM)
	return r.writeData(map[string]string{"agent/server-ca.crt": ca, "agent/client-ca.crt": ca, "agent/kubelet.kubeconfig": "kind: Config\n"})
}

func passwordSecret(node string) string { return node + ".node-password.k3s" }

func (r *run) checkNodePassword() error {
	password, err := r.nodePassword()
	if err != nil {
		return err
	}
	c, hash := r.cluster, fmt.Appendf(nil, "%x", sha256.Sum256([]byte(password)))
	secrets := c.core.Secrets(metav1.NamespaceSystem)
	secret, err := secrets.Get(c.ctx, passwordSecret(r.name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: passwordSecret(r.name)}, Type: "k3s.cattle.io/node-password", Data: map[string][]byte{"hash": hash}}
		_, err = secrets.Create(c.ctx, secret, metav1.CreateOptions{})
	}
	switch {
	case err != nil:
		return waiting(err.Error())
	case slices.Equal(secret.Data["hash"], hash):
	case r.isServer: // It checks its own password only once it runs.
		r.log("warning", "Deferred node password secret validation failed: hash does not match")
	default:
		return waiting("Waiting to retrieve agent configuration; server is not ready: Node password rejected, duplicate hostname or " +
			"contents of '/etc/rancher/node/password' may not match server node-passwd entry, try enabling a unique node name with the --with-node-id flag")
	}
	return nil
}

func (r *run) roleLabels() map[string]string {
	labels := map[string]string{}
	if r.isServer {
		labels["node-role.kubernetes.io/control-plane"] = "true"
	}
	if r.isServer && r.cluster.Members() != nil {
		labels["node-role.kubernetes.io/etcd"] = "true"
	}
	return labels
}

func (r *run) newNode() (*corev1.Node, error) {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("4Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("28Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        r.name,
			Labels:      map[string]string{corev1.LabelHostname: r.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: r.Arch, corev1.LabelInstanceTypeStable: "k3s"},
			Annotations: map[string]string{"k3s.io/hostname": r.name, "k3s.io/internal-ip": r.IP, "k3s.io/node-args": r.shownArguments()},
		},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: r.IP}, {Type: corev1.NodeHostName, Address: r.name}},
			Conditions: readiness(corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status"),
			NodeInfo: corev1.NodeSystemInfo{
				MachineID: r.read("/etc/machine-id"), BootID: r.BootID, OperatingSystem: "linux", Architecture: r.Arch, KubeletVersion: r.Version,
			},
		},
	}
	if r.isServer && r.cluster.Members() != nil {
		node.Annotations[memberAnnotation] = r.member
	}
	for _, label := range r.config.list("node-label") {
		key, value, _ := strings.Cut(label, "=")
		if domain, _, found := strings.Cut(key, "/"); found && isReserved(domain) {
			return nil, fmt.Errorf("failed to validate kubelet flags: unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [%s]", key)
		}
		node.Labels[key] = value
	}
	for _, taint := range r.config.list("node-taint") {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
			return nil, fmt.Errorf("invalid taint spec: %s", taint)
		}
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return node, nil
}

// isReserved says whether the kubelet refuses to give its Node a label of this domain.
func isReserved(domain string) bool {
	under := func(parents ...string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) })
	}
	return under("kubernetes.io", "k8s.io") && !under("node.kubernetes.io", "kubelet.kubernetes.io", "topology.kubernetes.io")
}

// shownArguments has the configuration as arguments, with secrets masked.
func (r *run) shownArguments() string {
	args := []string{r.Args[0]}
	for _, flag := range sets.Keys(r.config) {
		for _, value := range r.config[flag] {
			if slices.Contains([]string{"token", "agent-token", "datastore-endpoint"}, flag) {
				value = "********"
			}
			args = append(args, "--"+flag, value)
		}
	}
	text, _ := json.Marshal(args) // Strings always can be.
	return string(text)
}

func readiness(status corev1.ConditionStatus, reason, message string) []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Reason: reason, Message: message, LastHeartbeatTime: now, LastTransitionTime: now}}
}

func (c *Cluster) patchNode(name string, patch map[string]any, subresource ...string) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.core.Nodes().Patch(c.ctx, name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// watchNodes plays the controllers of k3s that clean up after a Node.
func (c *Cluster) watchNodes() {
	for ; c.ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		nodes, err := c.core.Nodes().Watch(c.ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for event := range nodes.ResultChan() {
			switch node, isNode := event.Object.(*corev1.Node); {
			case !isNode:
			case event.Type == watch.Deleted:
				c.removeMember(node.Name)
				_ = c.core.Secrets(metav1.NamespaceSystem).Delete(c.ctx, passwordSecret(node.Name), metav1.DeleteOptions{}) // There may be none.
			case node.Annotations[removeAnnotation] == "true" && node.Annotations[memberAnnotation] != "" && c.removeMember(node.Name):
				annotations := map[string]any{removedAnnotation: node.Annotations[memberAnnotation], memberAnnotation: nil}
				_ = c.patchNode(node.Name, map[string]any{"metadata": map[string]any{"annotations": annotations}}) // The Node may be gone.
			}
		}
	}
}
