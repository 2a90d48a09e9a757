package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
)

// machine is a Node that has no SSH host. Its files go with the cluster.
func (c *cluster) machine(name string) podrunner.Node {
	return podrunner.Node{Name: name, Root: c.rig.path("cluster", "nodes", name), IP: c.rig.host.IP}
}

// ownNode is the one Node of a lab without hosts.
func (c *cluster) ownNode() podrunner.Node {
	node := c.machine(podrunner.NodeName)
	node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": "true"}
	return node
}

// AddNode joins a Ready Node to the cluster, or powers one on again. The first Node's name is "lab".
func (l *Lab) AddNode(name string) {
	l.t.Helper()
	l.must(l.cluster.pods.AddNode(l.t.Context(), l.cluster.machine(name)))
}

// PowerOff kills all that runs on a Node, which then is not Ready. Its files stay.
func (l *Lab) PowerOff(name string) {
	l.t.Helper()
	l.must(l.cluster.pods.PowerOff(l.t.Context(), name))
}

// RemoveNode deletes a Node with its pods and its files.
func (l *Lab) RemoveNode(name string) {
	l.t.Helper()
	l.must(l.cluster.pods.RemoveNode(l.t.Context(), name))
	l.must(os.RemoveAll(l.cluster.machine(name).Root))
}

// NodeRoot returns the folder that is a Node's /, under which every hostPath lies.
func (l *Lab) NodeRoot(name string) string {
	l.t.Helper()
	for _, node := range l.cluster.pods.Nodes() {
		if node.Name == name {
			return node.Root
		}
	}
	l.t.Fatalf("the lab has no Node %s", name)
	return ""
}

// VolumeDir waits until a claim is bound to a local volume, and returns that volume's folder.
func (l *Lab) VolumeDir(namespace, claim string) string {
	l.t.Helper()
	api, err := kubernetes.NewForConfig(l.cluster.restConfig(l.cluster.node))
	l.must(err)
	var volume *corev1.PersistentVolume
	l.Eventually(fmt.Sprintf("the claim %s/%s to be bound", namespace, claim), func() error {
		object, err := api.CoreV1().PersistentVolumeClaims(namespace).Get(l.t.Context(), claim, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if object.Status.Phase != corev1.ClaimBound {
			return errors.New(string(object.Status.Phase))
		}
		volume, err = api.CoreV1().PersistentVolumes().Get(l.t.Context(), object.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	if volume.Spec.Local == nil {
		l.t.Fatalf("the volume of the claim %s/%s is not a local one", namespace, claim)
	}
	return volume.Spec.Local.Path
}

// Processes returns this machine's IDs of the processes of a pod that runs in a sandbox.
func (l *Lab) Processes(namespace, pod string) []int {
	l.t.Helper()
	pids, err := l.cluster.pods.Processes(namespace, pod)
	l.must(err)
	return pids
}

// Restic prepares bare restic, with the address and the login of Store.
func (l *Lab) Restic(password string, args ...string) *Command {
	l.t.Helper()
	return l.Command("restic", args...).Env(l.Store.Login()...).Env("RESTIC_REPOSITORY="+l.Store.Repository, "RESTIC_PASSWORD="+password)
}

// removeVolumes deletes the folders of local-path, on hosts too.
func removeVolumes(nodes []podrunner.Node) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, os.RemoveAll(filepath.Join(node.Root, podrunner.StorageDir)))
	}
	return err
}
