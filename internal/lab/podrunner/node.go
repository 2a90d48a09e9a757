package podrunner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// NodeName names the Node that a lab starts with.
const NodeName = "lab"

// Node is a machine whose kubelet the runner plays.
type Node struct {
	Name string
	// Root is the folder that holds the machine's files.
	Root string
	// IP is the loopback address at which it serves its pods' logs.
	IP string
	// Version is its kubelet's. If it is empty, it is the API server's.
	Version string
	Labels  map[string]string
}

// boot is the time from a machine's start until its power is cut, which ends ctx.
type boot struct {
	Node
	ctx     context.Context
	cut     context.CancelFunc
	pods    sync.WaitGroup
	kubelet *http.Server
	port    int

	mu sync.Mutex
	// sandbox is nil until a pod needs it.
	sandbox *sandbox.Node
}

// AddNode starts a machine, unless it runs, and registers or updates its Node, which is then Ready.
func (r *Runner) AddNode(ctx context.Context, node Node) error {
	b, err := r.powerOn(node)
	if err != nil {
		return err
	}
	if err := r.configureLocalPath(ctx); err != nil {
		return err
	}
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
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{
			corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
		}},
		Spec: corev1.NodeSpec{Taints: nodeTaints(r.hasNetwork.Load())},
		Status: corev1.NodeStatus{
			Capacity:        capacity,
			Allocatable:     capacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: b.IP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(b.port)}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH, KubeletVersion: cmp.Or(node.Version, version.GitVersion)},
			Conditions:      []corev1.NodeCondition{nodeCondition(r.hasNetwork.Load())},
		},
	}
	maps.Copy(object.Labels, node.Labels)
	if _, err = r.core.Nodes().Create(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// Whoever has registered it knows its hardware better.
	return r.patchNode(ctx, node.Name, map[string]any{
		"metadata": metav1.ObjectMeta{Labels: node.Labels},
		"status": map[string]any{
			"addresses": object.Status.Addresses, "daemonEndpoints": object.Status.DaemonEndpoints, "conditions": object.Status.Conditions,
			"nodeInfo": map[string]string{"kubeletVersion": object.Status.NodeInfo.KubeletVersion},
		},
	}, "status")
}

func (r *Runner) powerOn(node Node) (*boot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.boots[node.Name]; b != nil && b.ctx.Err() == nil {
		return b, nil
	}
	if err := linkRoot(node.Root); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(node.IP, "0"))
	if err != nil {
		return nil, err
	}
	b := &boot{Node: node, port: listener.Addr().(*net.TCPAddr).Port, kubelet: r.serveLogs(listener)}
	b.ctx, b.cut = context.WithCancel(r.ctx)
	r.boots[node.Name] = b
	return b, nil
}

// linkRoot lets a machine find its files under the path that they have on this one, which is the path that its volumes name.
func linkRoot(root string) error {
	link := filepath.Join(root, root)
	if _, err := os.Lstat(link); err == nil {
		return nil
	}
	top, err := filepath.Rel(filepath.Dir(link), root)
	return errors.Join(err, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(top, link))
}

// SetNodeReady changes only what a Node says of itself, as when k3s stops or starts: its pods run on.
func (r *Runner) SetNodeReady(ctx context.Context, name string, ready bool) error {
	condition := nodeCondition(r.hasNetwork.Load())
	if !ready {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
	}
	return r.patchNode(ctx, name, map[string]any{"status": map[string]any{"conditions": []corev1.NodeCondition{condition}}}, "status")
}

// patchNode does nothing to a Node that has been deleted.
func (r *Runner) patchNode(ctx context.Context, name string, changes map[string]any, subresource ...string) error {
	patch, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	if _, err = r.core.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, subresource...); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// PowerOff kills all that runs on a machine. Its Node and its pods stay, and are not Ready until AddNode.
func (r *Runner) PowerOff(ctx context.Context, name string) error {
	return errors.Join(r.cutPower(name), r.SetNodeReady(ctx, name, false))
}

func (r *Runner) cutPower(name string) error {
	r.mu.Lock()
	b := r.boots[name]
	if b == nil {
		r.mu.Unlock()
		return nil
	}
	b.cut() // Under the lock, so that no pod enters after it.
	r.mu.Unlock()
	b.pods.Wait()

	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.kubelet.Close()
	if b.sandbox != nil {
		err = errors.Join(err, b.sandbox.Close())
		b.sandbox = nil
	}
	return err
}

// RemoveNode is PowerOff, and then deletes the Node and its pods.
func (r *Runner) RemoveNode(ctx context.Context, name string) error {
	if err := r.cutPower(name); err != nil {
		return err
	}
	if err := r.core.Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	pods, err := r.core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if err := r.deletePod(ctx, &pod); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// Nodes returns every machine that the cluster has had.
func (r *Runner) Nodes() []Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	var nodes []Node
	for _, b := range r.boots {
		nodes = append(nodes, b.Node)
	}
	return nodes
}

func (r *Runner) bootOf(name string) *boot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.boots[name]
}
